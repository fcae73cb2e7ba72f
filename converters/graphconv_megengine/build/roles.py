"""Tells parameters from buffers and constants. A dump stores all three alike, so use and name decide."""

import math
from typing import NamedTuple

from graphconv.convert.roles import names_a_buffer
from graphconv.ir import Role
from graphconv.ir.dtypes import is_float
from graphconv_megengine.build.naming import given_name
from graphconv_megengine.read.model import Dump, Operator, Var
from graphconv_megengine.read.tensors import Tensor

_MERGED_UP_TO = 28
"""MegEngine stores equal tensors once if they have at most this many elements."""

_CONVOLUTIONS = ["Convolution", "Convolution3D", "Local", "GroupLocal"]
_CONVOLUTIONS += ["DeformableConvForward", "LocalShareForward", "RegionRestrictedConvolution"]
_CELL = {1: "weight_ih", 2: "bias_ih", 4: "weight_hh", 5: "bias_hh"}
# By operator and input, what a stored tensor is called there.
_PRODUCTS: dict[str, dict[int, str]] = {
    **{name: {1: "weight"} for name in _CONVOLUTIONS},
    **{name: {0: "weight"} for name in ("ConvolutionBackwardData", "Convolution3DBackwardData")},
    **{name: {0: "weight", 1: "weight"} for name in ("MatrixMul", "BatchedMatrixMul", "Dot")},
    "ConvBiasForward": {1: "weight", 2: "bias"},
    "BatchConvBiasForward": {1: "weight", 2: "bias"},
    "RNNCellForward": _CELL,
    "LSTMCellForward": _CELL,
    "RNNForward": {2: "weight"},
    "LSTMForward": {3: "weight"},
    "MultiHeadAttn": {3: "weight"},
    "IndexingMultiAxisVec": {0: "weight"},
}
_NORMS: dict[str, dict[int, str]] = {
    **{name: {1: "weight", 2: "bias"} for name in ("LayerNorm", "GroupNorm", "InstanceNorm", "GeneralNorm")},
    "BatchNorm": {1: "weight", 2: "bias", 3: "running_mean", 4: "running_var"},
}
_SLOTS = _PRODUCTS | _NORMS
_KEEP_LAYER = {"Reshape", "Dimshuffle", "AxisAddRemove", "TypeCvt", "ADD"}
"""What may stand between a product and its bias."""


class Use(NamedTuple):
    role: Role
    label: str = ""
    layer: Operator | None = None
    """For a bias or a norm's vector, which may be stored once for several layers: the layer that it serves here."""


_LITERAL = Use(Role.CONSTANT)


class _End(NamedTuple):
    """The input at which a stored tensor, or what is made of stored tensors alone, meets the data."""

    reader: Operator
    slot: int

    @property
    def label(self) -> str | None:
        return _SLOTS.get(self.reader.type, {}).get(self.slot)


class Roles:
    def __init__(self, dump: Dump) -> None:
        self._live: set[Operator] = set()  # depends on the values of an input
        self._deep: set[Operator] = set()  # comes after a layer
        self._product_before: dict[Operator, Operator] = {}
        for operator in dump.operators:
            self._follow(operator)
        static = [operator for operator in dump.operators if operator not in self._live]
        self._has_names = any(var.tensor and given_name(var) for operator in static for var in operator.outputs)
        self._ends: dict[Operator | Var, _End] = {}
        for operator in reversed(static):
            for var in operator.outputs:
                if ends := [end for edge in var.readers if (end := self._end(*edge))]:
                    self._ends[operator] = self._ends[var] = max(ends, key=lambda end: end.label is not None)

    def use(self, var: Var, reader: Operator | None = None, slot: int = 0) -> Use:
        """What the stored `var` is to one reader, or, without one, to the net."""
        assert var.tensor is not None
        merged = reader is not None and may_be_merged(var)
        end = self._end(reader, slot) if reader and merged else self._ends.get(var)
        name = given_name(var)
        if end is None or not _could_learn(var.tensor):
            return Use(Role.BUFFER, name.last) if name and not merged else _LITERAL
        direct = end.reader.inputs[end.slot] is var
        use = self._use_at(var.tensor, end, direct)
        is_shared_number = not direct and math.prod(var.tensor.shape) == 1 and len(var.readers) > 1
        if use.label or name is None or is_shared_number:
            return use
        normalises_input = end.reader.label in ("SUB", "TRUE_DIV") and end.reader not in self._deep
        return Use(Role.BUFFER if normalises_input or names_a_buffer(name.last) else Role.PARAMETER, name.last)

    def _follow(self, operator: Operator) -> None:
        sources = [var.owner for var in operator.inputs]
        if operator.is_input or (operator.type != "GetVarShape" and not self._live.isdisjoint(sources)):
            self._live.add(operator)
        for source in sources:
            if source.type in _SLOTS or source in self._deep:
                self._deep.add(operator)
            if source.type in _PRODUCTS:
                self._product_before.setdefault(operator, source)
            elif source.label in _KEEP_LAYER and source in self._product_before and not _adds_stored(source):
                self._product_before.setdefault(operator, self._product_before[source])

    def _end(self, reader: Operator, slot: int) -> _End | None:
        if reader.type in ("GetVarShape", "Alloc"):  # a shape may be stored as floats
            return None
        adds_bias = reader.label == "ADD" and reader in self._product_before  # also to a product with a zero state
        meets_data = reader.type in _SLOTS or reader in self._live or adds_bias
        return _End(reader, slot) if meets_data else self._ends.get(reader)

    def _use_at(self, tensor: Tensor, end: _End, direct: bool) -> Use:
        """Judging by use alone. The label is empty where that settles little."""
        reader, label, shape = end.reader, end.label, tensor.shape
        size = math.prod(shape)
        could_be_literal = shape == (1,)
        if label and (direct or not could_be_literal):
            may_merge = reader.type in _NORMS or label.startswith("bias")
            return Use(Role.BUFFER if "running" in label else Role.PARAMETER, label, reader if may_merge else None)
        is_vector = size == max(shape, default=1) or shape[:1] + shape[2:-1] == (1, 1, 1)  # or a packed one
        product = self._product_before.get(reader)
        is_added = product is not None and is_vector and "ADD" in reader.label and "MUL" not in reader.label
        if product and is_added and (not could_be_literal or _has_one_output(product)):
            return Use(Role.PARAMETER, "bias", product)
        if size > 1 and reader.label == "PRELU":
            return Use(Role.PARAMETER, "weight", reader)
        if size > 1 and reader in self._deep and (is_vector or not self._has_names):
            return Use(Role.PARAMETER)
        return _LITERAL


def may_be_merged(var: Var) -> bool:
    return var.tensor is not None and math.prod(var.tensor.shape) <= _MERGED_UP_TO


def _adds_stored(operator: Operator) -> bool:
    """A layer has one bias. What is added after it belongs to another, such as a norm that could not be folded."""
    return operator.label == "ADD" and any(var.tensor and not var.owner.is_input for var in operator.inputs)


def _has_one_output(product: Operator) -> bool:
    return product.type == "MatrixMul" and any(
        var.tensor and var.tensor.shape[:1] == (1,) and not var.owner.is_input for var in product.inputs[1:2]
    )


def _could_learn(tensor: Tensor) -> bool:
    return is_float(tensor.dtype.name) or tensor.dtype.quantization is not None or tensor.dtype.name == "int8"
