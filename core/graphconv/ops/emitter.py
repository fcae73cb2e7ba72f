"""Makes steps. A converter's rule lowers a native op with it, and a pass writes its replacements with it."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from graphconv.errors import UnknownError
from graphconv.ir import Dim, Exactness, Program, Role, Step, Symbol, TensorType, Value, product
from graphconv.ir.attributes import frozen
from graphconv.ir.dims import with_distinct_unknowns
from graphconv.ir.dtypes import cast, is_float, is_integer, limits_of, numpy_dtype
from graphconv.ops.folding import fold
from graphconv.ops.inference import infer
from graphconv.ops.shapes import axis_of, replaced

Operand: TypeAlias = Value | complex | Symbol | None


def literal(data: Any, dtype: str | None = None) -> Value:
    """A constant that belongs to one node, such as the 6 of a ReLU6. It may hold symbols."""
    array = np.asarray(data)
    if array.dtype == object and any(isinstance(item, Symbol) for item in array.flat):
        return Value(array.shape, dtype or "int64", Role.CONSTANT, const=array)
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


def _as_value(operand: Operand, neighbours: Sequence[Operand]) -> Value | None:
    """A Python number takes the type of the tensor beside it, if that can hold it."""
    if operand is None or isinstance(operand, Value):
        return operand
    dtype = next((x.dtype for x in reversed(neighbours) if isinstance(x, Value) and x.dtype != "bool"), None)
    if isinstance(operand, complex):
        return literal(operand, "complex128" if dtype in ("float64", "complex128") else "complex64")
    if is_float(dtype):
        return literal(operand, dtype)
    if isinstance(operand, float):
        return literal(operand, "float64" if dtype == "complex128" else "float32")
    return literal(operand, dtype if _holds(dtype, operand) else None)


def _holds(dtype: str | None, number: Dim) -> bool:
    if not is_integer(dtype) or isinstance(number, Symbol | bool):
        return False
    lowest, highest = limits_of(np.dtype(numpy_dtype(dtype)))
    return bool(lowest <= number <= highest)


class Emitter:
    """Collects steps. Each is checked against its kind, given its output types and folded as it is added.

    `emit("conv", x, w, strides=2)` adds a step. The methods add common rearrangements, and add nothing where there
    is nothing to do.
    """

    __slots__ = ("exactness", "inexact", "side_outputs", "steps")

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.side_outputs: list[Value] = []
        self.exactness = Exactness.EXACT
        self.inexact: str | None = None

    def __call__(self, kind: str, /, *operands: Operand, **attrs: Any) -> Value:
        return self.several(kind, *operands, **attrs)[0]

    def several(
        self, kind: str, /, *operands: Operand, regions: Sequence[Program] = (), **attrs: Any
    ) -> tuple[Value, ...]:
        """Add a step and return all its outputs. `axis` and `axes` refer to the first input, and may be negative."""
        inputs = [x if type(x) is Value else _as_value(x, operands) for x in operands]
        while inputs and inputs[-1] is None:
            inputs.pop()
        for name, value in attrs.items():
            attrs[name] = frozen(value)
        normalised, types = infer(kind, inputs, attrs, regions)
        outputs = tuple([Value(with_distinct_unknowns(shape), dtype) for shape, dtype in types])
        step = Step(kind, tuple(inputs), outputs, normalised, tuple(regions))
        fold(step)
        self.steps.append(step)
        return outputs

    def approximate(self, reason: str) -> None:
        """Say that the node's steps give values near the native ones, but not the same."""
        if self.exactness is Exactness.EXACT:
            self.exactness, self.inexact = Exactness.APPROXIMATE, reason

    def cost_only(self, reason: str) -> None:
        """Say that the node's steps give its shapes and its cost, but not its values."""
        if self.exactness is not Exactness.COST_ONLY:
            self.exactness, self.inexact = Exactness.COST_ONLY, reason

    def opaque(
        self, what: str, inputs: Sequence[Value], types: Sequence[TensorType], *, macs: Dim = 0, flops: Dim = 0
    ) -> tuple[Value, ...]:
        """An op that is counted but cannot be run in NumPy. `flops` is the arithmetic besides the MACs."""
        self.cost_only(f"there is no NumPy rule for {what}")
        return self.several("opaque", *inputs, what=what, types=tuple(types), macs=macs, flops=flops)

    def side_output(self, type: TensorType) -> Value:
        """A by-product that no step gives, such as a dropout's mask. The node stays exact, but no step can read it."""
        self.side_outputs.append(Value(*type))
        return self.side_outputs[-1]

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

    def select(self, x: Value, axis: int, index: Dim) -> Value:
        """`x[index]` along `axis`, which is dropped."""
        stop = None if index == -1 else index + 1
        return self.squeeze(self.slice(x, axis, index, stop), [axis])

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
