"""Turns writes to shared memory into data flow.

A write to a view reaches its base, and a write to a base its views, only when the other is next read. Then a node
is added that undoes or repeats the view's steps.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from graphconv.convert import Emitter, GraphBuilder, Scope, Step, TensorType, Value
from graphconv_torch.program import Slot


@dataclass(eq=False, slots=True)
class _Memory:
    base: _Tensor | None = None
    version: int = 0
    writer: _Tensor | None = None
    """The view whose latest write has not reached the base yet."""
    scope: Scope | None = None
    """Where that write was."""


@dataclass(eq=False, slots=True)
class _Tensor:
    value: Value
    memory: _Memory | None = None
    version: int = 0
    parent: _Tensor | None = None
    view: tuple[Value, Value] | None = None
    """The input and the output of the op that made it from its parent."""


class Contents:
    """The Value that each Slot holds at the current point of a program."""

    def __init__(self, builder: GraphBuilder) -> None:
        self._builder = builder
        self._tensors: dict[Slot, _Tensor] = {}

    def __contains__(self, slot: Slot) -> bool:
        return slot in self._tensors

    def create(self, slot: Slot, value: Value) -> None:
        self._tensors[slot] = _Tensor(value)

    def create_view(self, slot: Slot, value: Value, of: Slot) -> None:
        parent = self._tensors[of]
        memory = parent.memory = parent.memory or _Memory(parent)
        self._tensors[slot] = _Tensor(value, memory, memory.version, parent, (parent.value, value))

    def write(self, slot: Slot, value: Value, into: Slot, scope: Scope | None) -> None:
        """From now on the two Slots are one tensor."""
        tensor = self._tensors[slot] = self._tensors.setdefault(into, _Tensor(value))
        if memory := tensor.memory:
            if memory.writer is not tensor:
                self._flush(memory)
            tensor.version = memory.version = memory.version + 1
            memory.writer, memory.scope = tensor if tensor.parent else None, scope
        tensor.value = value

    def read(self, slot: Slot, scope: Scope | None) -> Value:
        tensor = self._tensors[slot]
        if tensor.memory and tensor.version != tensor.memory.version:
            self._flush(tensor.memory)
            if tensor.parent and tensor.memory.base:
                base, path = tensor.memory.base.value, _path(tensor)
                tensor.value = self._node("view", [base], tensor.value, scope, path, None)
                tensor.version = tensor.memory.version
        return tensor.value

    def _flush(self, memory: _Memory) -> None:
        if memory.writer and memory.base:
            base, update = memory.base.value, memory.writer.value
            memory.base.value = self._node("write", [base, update], base, memory.scope, _path(memory.writer), update)
            memory.base.version, memory.writer = memory.version, None

    def _node(
        self,
        op: str,
        inputs: Sequence[Value],
        like: Value,
        scope: Scope | None,
        path: Sequence[Step] | None,
        update: Value | None,
    ) -> Value:
        result = TensorType(like.shape, like.dtype)

        def meaning(emit: Emitter) -> Value:
            if path is None or (update and any(step.kind not in _UNDONE for step in path)):
                return emit.opaque(op, inputs, [result])[0]
            return _written(emit, inputs[0], path, update) if update else _repeated(emit, inputs[0], path)[-1]

        return self._builder.op(op, inputs, meaning, outputs=[result], scope=scope)[0]


def _path(tensor: _Tensor) -> list[Step] | None:
    """The steps from the base to a view, if each of them only picks elements of the one before."""
    path: list[Step] = []
    while tensor.parent and tensor.view:
        source, value = tensor.view
        makers = {step.outputs[0]: step for step in (value.producer.steps if value.producer else ())}
        while value is not source:
            step = makers.get(value)
            if step is None or len(step.inputs) != 1 or step.inputs[0] is None or step.kind == "opaque":
                return None
            path.append(step)
            value = step.inputs[0]
        tensor = tensor.parent
    return path[::-1]


def _repeated(emit: Emitter, base: Value, path: Sequence[Step]) -> list[Value]:
    values = [base]
    for step in path:
        values.append(emit(step.kind, values[-1], **step.attrs))
    return values


_UNDONE = frozenset({"identity", "reshape", "transpose", "slice"})


def _written(emit: Emitter, base: Value, path: Sequence[Step], update: Value) -> Value:
    for step, whole in reversed(list(zip(path, _repeated(emit, base, path[:-1]), strict=False))):
        if step.kind == "slice":
            update = emit("set_slice", whole, update, **step.attrs)
        elif step.kind == "transpose":
            update = emit.transpose(update, sorted(range(whole.rank), key=step.attrs["perm"].__getitem__))
        else:
            update = emit.reshape(update, whole.dims)
    return update
