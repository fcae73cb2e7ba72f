"""Describes a dump to the kit's rule for parameters, buffers and constants, since a dump stores all three alike.

MegEngine stores small equal tensors once, such as the biases of an untrained net. Each read of such a tensor is
therefore judged by itself.
"""

import math
from collections.abc import Hashable
from typing import NamedTuple

from graphconv.convert import OpUses, Origin, Role, Roles, StoredTensor, Use
from graphconv_megengine.build.naming import given_name
from graphconv_megengine.read.model import Dump, Operator, Var

_MERGED_UP_TO = 28
"""MegEngine stores equal tensors once if they have at most this many elements."""

_LAYER = (Use.OTHER, Use.WEIGHT, Use.OTHER)
_CELL = (Use.OTHER, Use.WEIGHT, Use.BIAS, Use.OTHER, Use.WEIGHT, Use.BIAS, Use.OTHER)
_PRODUCTS = {
    "Convolution Convolution3D Local GroupLocal DeformableConvForward LocalShareForward": _LAYER,
    "RegionRestrictedConvolution": _LAYER,
    "ConvolutionBackwardData Convolution3DBackwardData": (Use.WEIGHT, Use.OTHER, Use.SETTING),
    "ConvBiasForward BatchConvBiasForward": (Use.OTHER, Use.WEIGHT, Use.BIAS, Use.ADDED),
    "MatrixMul BatchedMatrixMul Dot": (Use.WEIGHT,),
    "RNNCellForward LSTMCellForward": _CELL,
    "RNNForward": (Use.OTHER, Use.OTHER, Use.WEIGHT),
    "LSTMForward MultiHeadAttn": (Use.OTHER, Use.OTHER, Use.OTHER, Use.WEIGHT, Use.OTHER),
    "IndexingMultiAxisVec": (Use.TABLE, Use.SETTING),
}
_OTHERS = {
    "BatchNorm LayerNorm GroupNorm InstanceNorm GeneralNorm": (Use.OTHER, Use.SCALE, Use.SHIFT, Use.STATISTIC),
    "Reshape Dimshuffle AxisAddRemove Broadcast Subtensor Split TypeCvt RelayoutFormat": (Use.PASSED, Use.SETTING),
    "Copy Identity Padding FakeQuant": (Use.PASSED, Use.SETTING),
    "Concat": (Use.PASSED,),
    "GetVarShape Alloc Eye Linspace UniformRNG GaussianRNG PermutationRNG": (Use.SETTING,),
    "Resize Resize3D AdaptivePooling WarpPerspective WarpAffine Remap ROIAlign ROIPooling": (Use.OTHER, Use.SETTING),
    "Reduce TopK MeshIndexing IndexingOneHot CondTake MaskedFill CLIP": (Use.OTHER, Use.SETTING),
    "SetSubtensor IncrSubtensor IndexingSetMultiAxisVec IndexingIncrMultiAxisVec": (Use.OTHER, Use.OTHER, Use.SETTING),
    "ADD FUSE_ADD_RELU FUSE_ADD_SIGMOID FUSE_ADD_TANH FUSE_ADD_H_SWISH": (Use.ADDED,),
    "MUL FUSE_MUL_ADD4": (Use.MULTIPLIED,),
    "FUSE_MUL_ADD3": (Use.MULTIPLIED, Use.MULTIPLIED, Use.ADDED),
    "SUB TRUE_DIV": (Use.OTHER, Use.OFFSET),
    "PRELU": (Use.OTHER, Use.MULTIPLIED),
}
_USES = {name: uses for names, uses in (_PRODUCTS | _OTHERS).items() for name in names.split()}
"""By operator or Elemwise mode, the use of each input. The last one holds for all further inputs."""
_PRODUCT_TYPES = {name for names in _PRODUCTS for name in names.split()}

_LABELS = {Use.WEIGHT: "weight", Use.TABLE: "weight", Use.SCALE: "weight", Use.BIAS: "bias", Use.SHIFT: "bias"}
_CELL_LABELS = {1: "weight_ih", 2: "bias_ih", 4: "weight_hh", 5: "bias_hh"}
_NORM_LABELS = {3: "running_mean", 4: "running_var"}


class Purpose(NamedTuple):
    """What a stored tensor is to the net."""

    role: Role
    label: str = ""
    """What MegEngine's layers call a tensor that is used in this way."""
    layer: Operator | None = None
    """For a bias or a norm's vector, which may be stored once for several layers: the layer that it serves here."""


def may_be_merged(var: Var) -> bool:
    return var.tensor is not None and math.prod(var.tensor.shape) <= _MERGED_UP_TO


class Purposes:
    def __init__(self, dump: Dump) -> None:
        variables = [var for operator in dump.operators for var in operator.outputs if var.is_stored]
        self._has_names = any(map(given_name, variables))
        stored = {
            _key(var, reader, slot): self._described(var, reader, slot)
            for var in variables
            for reader, slot in var.readers or [(var.owner, 0)]
        }
        self._product_before: dict[Operator, Operator] = {}
        for operator in dump.operators:
            self._follow_product(operator)
        self._roles = Roles(stored, [self._uses(operator) for operator in dump.operators if operator.inputs])
        self._stored = stored

    def of(self, var: Var, reader: Operator | None = None, slot: int = 0) -> Purpose:
        """What the stored `var` is to one reader, or else to its first."""
        if reader is None:
            reader, slot = var.readers[0] if var.readers else (var.owner, 0)
        key = _key(var, reader, slot)
        role, name = self._roles.role(key), self._stored[key].name
        if role is Role.CONSTANT:  # an attribute of a module is its state, even if it is no weight
            return Purpose(Role.BUFFER, name) if name and not may_be_merged(var) else Purpose(role)
        user, use = self._roles.readers.get(key, (reader, Use.OTHER))
        shape = self._stored[key].shape
        is_vector = math.prod(shape) == max(shape, default=1)
        if use in (Use.BIAS, Use.ADDED) and _use(user, 0) is Use.ADDED and is_vector and user in self._product_before:
            return Purpose(role, "bias", self._product_before[user])
        label = _LABELS.get(use, name)
        if user is reader and user.type.endswith("CellForward"):
            label = _CELL_LABELS.get(slot, label)
        elif use is Use.STATISTIC:
            label = _NORM_LABELS.get(slot, label)
        if use in (Use.SCALE, Use.SHIFT, Use.STATISTIC, Use.BIAS):
            return Purpose(role, label, user)
        return Purpose(role, "weight", user) if user.label == "PRELU" else Purpose(role, label)

    def _described(self, var: Var, reader: Operator, slot: int) -> StoredTensor:
        assert var.tensor is not None
        shape, dtype, name = var.tensor.shape, var.tensor.dtype, given_name(var)
        if shape[:1] + shape[2:-1] == (1, 1, 1):  # a vector whose channels are packed in blocks
            shape = (math.prod(shape),)
        is_quantised = dtype.quantization is not None or dtype.name == "int8"
        is_shared_number = math.prod(shape) == 1 and len(var.readers) > 1 and reader.label in ("Broadcast", "Concat")
        if name and not is_shared_number:
            return StoredTensor(shape, dtype.name, name.last, Origin.STATE, is_quantised)
        # Where a dump keeps no names at all, a tensor that lacks one may still be the author's.
        return StoredTensor(shape, dtype.name, "", Origin.UNNAMED if self._has_names else Origin.NAMED, is_quantised)

    def _follow_product(self, operator: Operator) -> None:
        """Record the product whose result reaches `operator` with nothing but rearrangements and sums between."""
        for source in (var.owner for var in operator.inputs):
            if source.type in _PRODUCT_TYPES:
                self._product_before.setdefault(operator, source)
            elif source in self._product_before and _keeps_layer(source):
                self._product_before.setdefault(operator, self._product_before[source])

    def _uses(self, operator: Operator) -> OpUses:
        inputs = [(_key(var, operator, slot), _use(operator, slot)) for slot, var in enumerate(operator.inputs)]
        measures = operator.outputs if operator.type == "GetVarShape" else ()
        return OpUses(operator, inputs, operator.outputs, measures, _features(operator))


def _keeps_layer(operator: Operator) -> bool:
    """A layer has one bias. What is added after it belongs to another, such as a norm that could not be folded."""
    if operator.label == "ADD":
        return not any(var.is_stored for var in operator.inputs)
    return operator.type in ("Reshape", "Dimshuffle", "AxisAddRemove", "TypeCvt")


def _key(var: Var, reader: Operator, slot: int) -> Hashable:
    return (reader, slot) if var.is_stored and may_be_merged(var) else var


def _use(operator: Operator, slot: int) -> Use:
    uses = _USES.get(operator.label.removeprefix("Q"), (Use.OTHER,))
    use = uses[min(slot, len(uses) - 1)]
    tensor = operator.inputs[slot].tensor
    is_number = tensor is not None and math.prod(tensor.shape) == 1
    # A number that is spread over a shape fills a missing weight or a first state. It does not become one.
    return Use.OTHER if use is Use.PASSED and is_number and operator.type in ("Broadcast", "Concat") else use


def _features(operator: Operator) -> int | None:
    """How many channels or columns a product gives, by the shape of its weight."""
    is_transposed = "BackwardData" in operator.type
    if operator.type not in _PRODUCT_TYPES or len(operator.inputs) < 2:
        return None
    weight = operator.inputs[0 if is_transposed else 1]
    shape = weight.tensor.shape if weight.tensor else weight.shape or ()
    if len(shape) < 2:
        return None
    if operator.type.endswith("MatrixMul"):
        return shape[-2] if operator.params.get("transposeB") else shape[-1]
    if "Convolution" not in operator.type:
        return None
    groups, *channels = shape if operator.params.get("sparse") == "GROUP" else (1, *shape)
    return groups * channels[1 if is_transposed and len(channels) > 1 else 0]
