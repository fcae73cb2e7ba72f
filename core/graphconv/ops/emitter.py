"""What a converter's rule uses to spell a native op in canonical kinds."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from graphconv.errors import UnknownError
from graphconv.ir import Attributes, Dim, Role, Step, TensorType, Value, product
from graphconv.ir.attributes import frozen
from graphconv.ir.dims import with_distinct_unknowns
from graphconv.ir.dtypes import cast, is_float
from graphconv.ops.folding import fold
from graphconv.ops.kind import KINDS, axis_of, replaced

Operand: TypeAlias = Value | float | None


def literal(data: Any, dtype: str | None = None) -> Value:
    """A constant that belongs to one node, such as the 6 of a ReLU6."""
    with np.errstate(over="ignore"):
        array = cast(data, dtype)
    return Value(array.shape, dtype or array.dtype.name, Role.CONSTANT, const=array)


def contents(value: Value) -> Any:
    """The elements of a folded constant, as Python numbers and Symbols in nested lists."""
    if value.const is None:
        raise UnknownError("it depends on values that are not known before the net runs")
    return value.const.tolist()


def items(value: Value) -> list[Any]:
    """The elements of a folded constant, in a flat list."""
    return list(np.ravel(np.array(contents(value), object)))


def _operand(operand: Operand, others: Sequence[Operand]) -> Value | None:
    """A Python number takes the type of the tensor beside it, if that can hold it."""
    if operand is None or isinstance(operand, Value):
        return operand
    dtype = next((x.dtype for x in reversed(others) if isinstance(x, Value) and x.dtype != "bool"), None)
    if is_float(dtype):
        return literal(operand, dtype)
    if isinstance(operand, float):
        return literal(operand, "float32")
    return literal(operand, dtype if dtype == "int32" and abs(operand) < 2**31 else None)


class Emitter:
    """Collects the steps of one node. Each is given its output types, and is folded, as it is added.

    `emit("conv", x, w, strides=2)` adds a step. The methods spell common rearrangements, and add nothing
    where there is nothing to do.
    """

    __slots__ = ("steps",)

    def __init__(self) -> None:
        self.steps: list[Step] = []

    def __call__(self, kind: str, *operands: Operand, **attrs: Any) -> Value:
        return self.several(kind, *operands, **attrs)[0]

    def several(self, kind: str, *operands: Operand, **attrs: Any) -> tuple[Value, ...]:
        """Add a step and return all its outputs. `axis` and `axes` refer to the first input, and may be negative."""
        rules = KINDS[kind]
        inputs = [_operand(operand, operands) for operand in operands]
        while inputs and inputs[-1] is None:
            inputs.pop()
        attrs = {**rules.defaults, **{key: frozen(value) for key, value in attrs.items()}}
        first = inputs[0] if inputs else None
        if first is not None and "axis" in attrs:
            attrs["axis"] = axis_of(attrs["axis"], first.rank)
        if first is not None and attrs.get("axes") is not None:
            attrs["axes"] = tuple(sorted(axis_of(axis, first.rank) for axis in attrs["axes"]))
        if rules.settle:
            attrs = rules.settle(*inputs, **attrs)
        types = rules.shape(*inputs, **attrs)
        types = [types] if isinstance(types, TensorType) else types
        outputs = tuple(Value(with_distinct_unknowns(shape), dtype) for shape, dtype in types)
        step = Step(kind, tuple(inputs), outputs, Attributes(attrs))
        fold(step)
        self.steps.append(step)
        return outputs

    def opaque(
        self, what: str, inputs: Sequence[Value], types: Sequence[TensorType], *, macs: Dim = 0, flops: Dim = 0
    ) -> tuple[Value, ...]:
        """An op that is counted but cannot be run in NumPy. `flops` is the arithmetic besides the MACs."""
        return self.several("opaque", *inputs, what=what, types=tuple(types), macs=macs, flops=flops)

    def reshape(self, x: Value, shape: Sequence[Dim]) -> Value:
        return x if x.shape == tuple(shape) else self("reshape", x, shape=tuple(shape))

    def transpose(self, x: Value, perm: Sequence[int]) -> Value:
        return x if list(perm) == list(range(x.rank)) else self("transpose", x, perm=tuple(perm))

    def cast(self, x: Value, dtype: str | None) -> Value:
        return x if dtype is None or x.dtype == dtype else self("cast", x, to=dtype)

    def move_axis(self, x: Value, source: int, target: int) -> Value:
        """`move_axis(x, -1, 1)` puts channels first, and `move_axis(x, -1, -2)` transposes matrices."""
        perm = list(range(x.rank))
        perm.insert(axis_of(target, x.rank), perm.pop(axis_of(source, x.rank)))
        return self.transpose(x, perm)

    def squeeze(self, x: Value, axes: Sequence[int]) -> Value:
        dropped = {axis_of(axis, x.rank) for axis in axes}
        return self.reshape(x, [dim for axis, dim in enumerate(x.dims) if axis not in dropped])

    def unsqueeze(self, x: Value, axes: Sequence[int]) -> Value:
        """`axes` are places in the result."""
        shape = list(x.dims)
        for axis in sorted(axis_of(axis, x.rank + len(axes)) for axis in axes):
            shape.insert(axis, 1)
        return self.reshape(x, shape)

    def flatten(self, x: Value, first: int = 0, last: int = -1) -> Value:
        """Merge the axes from `first` to `last`, both included."""
        first, last = axis_of(first, x.rank), axis_of(last, x.rank)
        return self.reshape(x, (*x.dims[:first], product(x.dims[first : last + 1]), *x.dims[last + 1 :]))

    def unflatten(self, x: Value, axis: int, sizes: Sequence[Dim]) -> Value:
        return self.reshape(x, replaced(x.dims, axis_of(axis, x.rank), *sizes))

    def slice(self, x: Value, axis: int, start: Dim | None, stop: Dim | None, step: int = 1) -> Value:
        return self("slice", x, axis=axis, start=start, stop=stop, step=step)

    def select(self, x: Value, axis: int, index: int) -> Value:
        """`x[index]` along `axis`, which is dropped."""
        return self.squeeze(self.slice(x, axis, index, index + 1 or None), [axis])

    def flip(self, x: Value, axes: Sequence[int]) -> Value:
        for axis in axes:
            x = self.slice(x, axis, None, None, -1)
        return x

    def split(self, x: Value, axis: int, sizes: Sequence[Dim]) -> list[Value]:
        parts = []
        start: Dim = 0
        for size in sizes:
            parts.append(self.slice(x, axis, start, start + size))
            start += size
        return parts

    def stack(self, parts: Sequence[Value], axis: int) -> Value:
        return self("concat", *(self.unsqueeze(part, [axis]) for part in parts), axis=axis)
