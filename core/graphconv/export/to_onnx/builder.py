"""Records ONNX ops, and holds each against the standard's schema for the chosen opset."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, defs

from graphconv.export.table import KindTable, UnwritableError, require
from graphconv.export.values import holds_sizes, is_stored, stored_name
from graphconv.ir import Array, Attributes, Dim, Program, Scope, Step, Symbol, Value
from graphconv.ir.dtypes import cast, numpy_dtype
from graphconv.ir.symbols import outermost_operation
from graphconv.ops import literal

WRITERS = KindTable()
"""Each rule takes a Builder, and gives one Value for each output of the step."""

_TYPE_NAMES = {"float32": "float", "float64": "double", "float8_e8m0fnu": "float8e8m0"}
_SIZE_OPS = {"+": "Add", "-": "Sub", "*": "Mul", "min": "Min", "max": "Max"}


def _type_name(dtype: str | None) -> str:
    return _TYPE_NAMES.get(dtype or "", (dtype or "an unknown type").replace("_", ""))


def element_type(dtype: str | None) -> int:
    """ONNX's number for a dtype."""
    name = _type_name(dtype).upper()
    require(name in TensorProto.DataType.keys(), f"ONNX has no tensors of {dtype or 'an unknown type'}")  # noqa: SIM118
    return int(TensorProto.DataType.Value(name))


@dataclass(eq=False)
class Op:
    type: str
    inputs: list[Value | None]
    outputs: list[Value]
    attributes: dict[str, Any]
    scope: Scope


@dataclass(eq=False)
class Body:
    """The ops of the main graph, of a branch or of a loop."""

    inputs: Sequence[Value]
    ops: list[Op] = field(default_factory=list)
    outputs: Sequence[Value] = ()
    holders: dict[Dim, tuple[Value, int]] = field(default_factory=dict)
    """For each open size, the first tensor that has it, and at which axis."""
    sizes: dict[Dim, Value] = field(default_factory=dict)
    """The sizes that have been computed, each as a vector of one element."""


class _Schema(NamedTuple):
    attributes: Collection[str]
    inputs: dict[str, Collection[str]]
    """The types that each input allows, in order."""


@cache
def _schema(op_type: str, opset: int) -> _Schema | None:
    try:
        schema = defs.get_schema(op_type, opset)
    except defs.SchemaError:
        return None
    return _Schema(set(schema.attributes), {each.name: set(each.types) for each in schema.inputs})


class Builder:
    """The context of a writer. A tensor that a writer makes is a Value with a dtype, and mostly without a shape."""

    def __init__(self, opset: int, shared: Collection[Value] = (), *, on_trial: bool = False) -> None:
        self.opset = opset
        self.step = Step("identity", (), (), Attributes())
        """The step that is being written."""
        self.types: dict[Value, Value] = {}
        """For a tensor that a writer made, the program's value that it stands for."""
        self._shared = shared
        self._on_trial = on_trial
        self._bodies = [Body(())]
        self._tensors: dict[Value, Value] = {}

    def body(self, program: Program) -> Body:
        """Write a whole program, or a region of the current step."""
        body = Body(program.inputs)
        self._bodies.append(body)
        outer_step = self.step
        self._note_sizes(program.inputs)
        for step in [] if self._on_trial else program.steps:
            self.write(step)
        body.outputs = [self._tensor(value) for value in program.outputs]
        for tensor, value in zip(body.outputs, program.outputs, strict=True):
            self.types.setdefault(tensor, value)
        self.step = outer_step
        return self._bodies.pop()

    def write(self, step: Step) -> None:
        require(step.kind in WRITERS, f"ONNX has no op for {step.kind}")
        self.step = step
        results = WRITERS[step.kind](self, *step.inputs, **step.attrs)
        for value, result in zip(step.outputs, [results] if isinstance(results, Value) else results, strict=True):
            self._tensors[value] = self._tensor(result)
        self._note_sizes(step.outputs)

    @property
    def output(self) -> Value:
        """The first output of the step that is being written."""
        return self.step.outputs[0]

    def op(self, op_type: str, *inputs: Value | None, dtype: str | None = None, **attributes: Any) -> Value:
        """Add an op with one output, whose dtype is the first input's unless `dtype` says otherwise."""
        dtype = dtype or next(value.dtype for value in inputs if value is not None)
        return self.several(op_type, [dtype], inputs, attributes)[0]

    def several(
        self, op_type: str, dtypes: Sequence[str | None], inputs: Sequence[Value | None], attributes: dict[str, Any]
    ) -> list[Value]:
        """Add an op with an output for each dtype. An attribute that is None is left out."""
        schema = _schema(op_type, self.opset)
        if schema is None:
            raise UnwritableError(f"opset {self.opset} has no {op_type}")
        attributes = {name: value for name, value in attributes.items() if value is not None}
        if "axes" in attributes and "axes" not in schema.attributes:  # it became an input in later opsets
            inputs = [*inputs, self.integers(attributes.pop("axes"))]
        for name in attributes:
            require(name in schema.attributes, f"{op_type} of opset {self.opset} has no {name}")
        for value, allowed in zip(inputs, schema.inputs.values(), strict=False):
            if value is not None and value.dtype is not None and f"tensor({_type_name(value.dtype)})" not in allowed:
                raise UnwritableError(f"{op_type} of opset {self.opset} takes no {value.dtype}")
        outputs = [Value(None, dtype) for dtype in dtypes]
        tensors = [value and self._tensor(value) for value in inputs]
        scope = self.step.nodes[0].scope if self.step.nodes else ()
        self._bodies[-1].ops.append(Op(op_type, tensors, outputs, attributes, scope))
        return outputs

    def integers(self, dims: Sequence[Dim]) -> Value:
        """A vector of whole numbers, among which there may be open sizes."""
        if not any(isinstance(dim, Symbol) for dim in dims):
            return literal(np.array(dims, np.int64))
        parts = [self._size(dim) for dim in dims]
        return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=0)

    def scalar(self, number: Any, dtype: str | None) -> Value:
        if isinstance(number, Symbol):
            return self.cast(self.op("Squeeze", self._size(number), axes=[0]), dtype)
        return literal(number, dtype)

    def cast(self, x: Value, dtype: str | None) -> Value:
        if x.dtype == dtype:
            return x
        if x.const is not None and is_stored(x):
            return Value(x.shape, dtype, x.role, x.name, const=cast(x.const, dtype))
        return self.op("Cast", x, dtype=dtype, to=element_type(dtype))

    def reshape(self, x: Value, shape: Sequence[Dim]) -> Value:
        if x.shape == tuple(shape):
            return x
        if self._can_fold(x):
            return self._folded([x], shape, lambda array: array.reshape(shape))
        return self._shaped(self.op("Reshape", x, self.integers(shape)), shape)

    def transpose_matrix(self, x: Value) -> Value:
        if self._can_fold(x):
            return self._folded([x], x.dims[::-1], np.transpose)
        return self._shaped(self.op("Transpose", x, perm=[1, 0]), x.dims[::-1])

    def reorder_rows(self, x: Value, order: Array) -> Value:
        if self._can_fold(x):
            return self._folded([x], x.dims, lambda array: array[order])
        return self._shaped(self.op("Gather", x, literal(order, "int64")), x.dims)

    def join_vectors(self, a: Value, b: Value) -> Value:
        if self._can_fold(a) and self._can_fold(b):
            return self._folded([a, b], (a.size + b.size,), lambda *arrays: np.concatenate(arrays))
        return self._shaped(self.op("Concat", a, b, axis=0), (a.size + b.size,))

    def filled(self, shape: Sequence[Dim], number: Any, dtype: str | None) -> Value:
        """A constant that stands for an input which the step omits and the op needs."""
        if any(isinstance(dim, Symbol) for dim in shape):
            return self._shaped(self.op("Expand", self.scalar(number, dtype), self.integers(shape)), shape)
        return literal(np.full(shape, number, numpy_dtype(dtype)), dtype)

    def _can_fold(self, x: Value) -> bool:
        """A weight that several steps read is stored once, so each rearranges it with an op."""
        return is_stored(x) and (x not in self._shared or not x.is_weight)

    @staticmethod
    def _folded(sources: Sequence[Value], shape: Sequence[Dim], compute: Callable[..., Array]) -> Value:
        main = max(sources, key=lambda source: source.is_weight)
        name = next(filter(None, map(stored_name, sources)), "")
        return Value(tuple(shape), main.dtype, main.role, name, data=lambda: compute(*(x.array() for x in sources)))

    @staticmethod
    def _shaped(tensor: Value, shape: Sequence[Dim]) -> Value:
        tensor.shape = tuple(shape)
        return tensor

    def _tensor(self, value: Value) -> Value:
        if holds_sizes(value):
            assert value.const is not None
            if value.const.ndim == 0:
                return self.scalar(value.const.item(), value.dtype)
            vector = self.cast(self.integers(value.const.ravel().tolist()), value.dtype)
            return vector if value.rank == 1 else self.op("Reshape", vector, self.integers(value.dims))
        return value if value.const is not None else self._tensors.get(value, value)

    def _note_sizes(self, values: Sequence[Value]) -> None:
        for value in values:
            for axis, dim in enumerate(value.shape or ()):
                if isinstance(dim, Symbol):
                    self._bodies[-1].holders.setdefault(dim, (value, axis))

    def _size(self, dim: Dim) -> Value:
        if not isinstance(dim, Symbol) or self._on_trial:
            return literal([dim if isinstance(dim, int) else 1], "int64")
        for body in self._bodies:
            if dim in body.sizes:
                return body.sizes[dim]
        size = self._bodies[-1].sizes[dim] = self._computed_size(dim)
        return size

    def _computed_size(self, dim: Symbol) -> Value:
        for body in self._bodies:
            if dim in body.holders:
                holder, axis = body.holders[dim]
                return self.op("Gather", self.op("Shape", holder, dtype="int64"), self.integers([axis]))
        operation = outermost_operation(dim)
        if operation is None:
            raise UnwritableError(f"it needs the size {dim}, which no input and no earlier op gives")
        operator, left, right = operation[0], self._size(operation[1]), self._size(operation[2])
        if operator == "//":  # Div rounds towards zero
            return self.op("Div", self.op("Sub", left, self.op("Mod", left, right)), right)
        return self.op(_SIZE_OPS[operator], left, right)
