"""Quantised tensors carry their scale in their type. Rules compute with the real numbers that they stand for."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from graphconv.convert import Emitter, Value, literal
from graphconv_megengine.ops import lower_operator
from graphconv_megengine.read.tensors import DType, Quantization

_PRODUCTS = {"Convolution", "ConvolutionBackwardData", "ConvBiasForward", "BatchConvBiasForward"}
_PRODUCTS |= {"MatrixMul", "BatchedMatrixMul"}
_AVERAGES = {"Pooling", "AdaptivePooling", "Reduce", "Resize", "WarpPerspective", "WarpAffine", "Remap"}


class Scales(dict[Value, Quantization]):
    """The quantisation of each value that has one.

    An average is taken in units of its input's scale, where a result that lies between two levels does so exactly.
    """

    def apply(
        self, emit: Emitter, op: str, inputs: Sequence[Value], params: Mapping[str, Any], to: DType | None
    ) -> Sequence[Value | None]:
        """The outputs of an operator, the first of them in the type `to`, or in the one that it gives by default."""
        unit = 1.0
        if to is None and inputs and inputs[0] in self:
            if op in _PRODUCTS:
                to = DType("int32", Quantization(math.prod(self[x].scale for x in inputs[:2] if x in self)))
            elif op in _AVERAGES and params.get("mode") not in ("MAX", "MIN"):
                to, unit = DType(str(inputs[0].dtype), self[inputs[0]]), self[inputs[0]].scale
        operands = [self.real(emit, x, unit) for x in inputs] if to else inputs
        first, *rest = lower_operator(emit, op, operands, params)
        return [self.stored_as(emit, first, to, unit) if to and first else first, *rest]

    def note(self, value: Value, dtype: DType | None) -> Value:
        if dtype and dtype.quantization:
            self[value] = dtype.quantization
        return value

    def pass_on(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
        """What only moves or compares the integers keeps their scale."""
        if inputs and inputs[0] in self:
            self.update((y, self[inputs[0]]) for y in outputs if y.dtype == inputs[0].dtype)

    def real(self, emit: Emitter, x: Value, unit: float = 1.0) -> Value:
        return emit("dequantize", x, *_operands(self[x], x.dtype, unit)) if x in self else x

    def stored_as(self, emit: Emitter, x: Value, dtype: DType, unit: float = 1.0) -> Value:
        if dtype.quantization is None:
            return emit.cast(x, dtype.name)
        operands = _operands(dtype.quantization, dtype.name, unit)
        return self.note(emit("quantize", x, *operands, to=dtype.name, rounding="away"), dtype)


def _operands(quantization: Quantization, dtype: str | None, unit: float) -> tuple[Value, Value | None]:
    scale, zero_point = quantization
    return literal(scale / unit, "float32"), literal(zero_point, dtype) if zero_point else None
