"""Adds each stored tensor to a graph once, however many ops, layers or traces read it."""

from collections.abc import Hashable

from graphconv.convert import GraphBuilder, Role, Scope, Value
from graphconv_tensorflow.read.model import Tensor


class Weights:
    def __init__(self, builder: GraphBuilder) -> None:
        self._builder = builder
        self._values: dict[Hashable, Value] = {}

    def has(self, tensor: Tensor) -> bool:
        return (tensor.variable or tensor) in self._values

    def __getitem__(self, tensor: Tensor) -> Value:
        return self._values[tensor.variable or tensor]

    def add(self, tensor: Tensor, role: Role, name: str, scope: Scope | None, label: str) -> Value:
        if not self.has(tensor):
            value = self._builder.stored(role, name, tensor.type, tensor.data, scope=scope, label=label)
            value.trainable, value.stored_bytes = tensor.trainable, tensor.stored_bytes
            self._values[tensor.variable or tensor] = value
        return self[tensor]
