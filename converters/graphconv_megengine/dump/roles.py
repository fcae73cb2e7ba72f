"""Tells parameters from buffers and constants. A dump stores all three alike, so use and name decide."""

import math
import re
from typing import NamedTuple

from graphconv.ir import Role
from graphconv.ir.dtypes import is_float
from graphconv_megengine.content import Tensor
from graphconv_megengine.dump.model import Dump, Operator, Var
from graphconv_megengine.dump.naming import given_name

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
_STATISTIC = re.compile(r"(?i)(\b|_)(running|mean|std|var|mask|anchors?)(\b|_)")
_NORMALISING = ("SUB", "TRUE_DIV")
_KEEP_LAYER = {"Reshape", "Dimshuffle", "AxisAddRemove", "TypeCvt", "ADD"}
"""What may stand between a product and its bias."""


class Use(NamedTuple):
    role: Role
    label: str = ""
    layer: Operator | None = None
    """For a bias or a norm's vector, which may be stored once for several layers: the layer that it serves here."""


_LITERAL = Use(Role.CONSTANT)


class Roles:
    def __init__(self, dump: Dump) -> None:
        self._live: set[Var] = set()  # depends on the values of an input
        self._deep: set[Var] = set()  # has passed through a layer
        self._product: dict[Var, Operator] = {}
        for operator in dump.operators:
            self._follow(operator)
        stored = [
            var for operator in dump.operators for var in operator.outputs if var.tensor and var not in self._live
        ]
        self._has_names = any(map(given_name, stored))
        self._ends: dict[Var, tuple[Operator, int]] = {}  # where what is made of stored tensors meets the data
        for operator in reversed(dump.operators):
            for var in operator.outputs:
                ends = [] if var in self._live else [end for edge in var.readers if (end := self._end(*edge))]
                if ends:
                    self._ends[var] = max(ends, key=lambda end: end[1] in _SLOTS.get(end[0].type, ()))

    def use(self, var: Var, reader: Operator | None = None, slot: int = 0) -> Use:
        """What the stored `var` is to one reader, or, without one, to the net."""
        assert var.tensor is not None
        merged = reader is not None and self.may_be_merged(var)
        end = self._end(reader, slot) if reader and merged else self._ends.get(var)
        name = given_name(var)
        if end is None or not _could_learn(var.tensor):
            return Use(Role.BUFFER, name.last) if name and not merged else _LITERAL
        use = self._use_at(var.tensor, *end, direct=end[0].inputs[end[1]] is var)
        if use.label or name is None:
            return use
        if end[0].inputs[end[1]] is not var and math.prod(var.tensor.shape) == 1 and len(var.readers) > 1:
            return use
        is_fixed = _STATISTIC.search(name.last) or (
            end[0].label in _NORMALISING and self._deep.isdisjoint(end[0].inputs)
        )
        return Use(Role.BUFFER if is_fixed else Role.PARAMETER, name.last)

    @staticmethod
    def may_be_merged(var: Var) -> bool:
        return var.tensor is not None and math.prod(var.tensor.shape) <= _MERGED_UP_TO

    def _follow(self, operator: Operator) -> None:
        inputs = operator.inputs
        if operator.is_input or (operator.type != "GetVarShape" and not self._live.isdisjoint(inputs)):
            self._live.update(operator.outputs)
        if operator.type in _SLOTS or not self._deep.isdisjoint(inputs):
            self._deep.update(operator.outputs)
        product = operator if operator.type in _PRODUCTS else None
        if operator.label in _KEEP_LAYER:
            product = next((self._product[var] for var in inputs if var in self._product), None)
        if product:
            self._product.update(dict.fromkeys(operator.outputs, product))

    def _end(self, reader: Operator, slot: int) -> tuple[Operator, int] | None:
        if reader.type == "GetVarShape":
            return None
        if reader.type in _SLOTS or not self._live.isdisjoint(reader.outputs):
            return reader, slot
        return next((self._ends[var] for var in reader.outputs if var in self._ends), None)

    def _use_at(self, tensor: Tensor, reader: Operator, slot: int, direct: bool) -> Use:
        """Judging by use alone. The label is empty where that settles little."""
        size = math.prod(tensor.shape)
        label = _SLOTS.get(reader.type, {}).get(slot)
        if label and (size > 1 or direct or len(tensor.shape) > 1):
            may_merge = reader.type in _NORMS or label.startswith("bias")
            return Use(Role.BUFFER if "running" in label else Role.PARAMETER, label, reader if may_merge else None)
        product = next((self._product[var] for var in reader.inputs if var in self._product), None)
        is_vector = size == max(tensor.shape, default=1) or tensor.shape[:1] + tensor.shape[2:-1] == (
            1,
            1,
            1,
        )  # or packed
        if product and "ADD" in reader.label and "MUL" not in reader.label and is_vector:
            one_wide = any(var.tensor and 1 in var.tensor.shape for var in product.inputs[:2])
            if size > 1 or len(tensor.shape) > 1 or (one_wide and product.type == "MatrixMul"):
                return Use(Role.PARAMETER, "bias", product)
        if size > 1 and reader.label == "PRELU":
            return Use(Role.PARAMETER, "weight", reader)
        if size > 1 and not self._deep.isdisjoint(reader.inputs) and (is_vector or not self._has_names):
            return Use(Role.PARAMETER)
        return _LITERAL


def _could_learn(tensor: Tensor) -> bool:
    return is_float(tensor.dtype.name) or tensor.dtype.quantization is not None or tensor.dtype.name == "int8"
