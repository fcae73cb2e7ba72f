"""A Keras model as its configuration describes it. A model is a layer too."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from graphconv.convert import TensorType
from graphconv_tensorflow.read.model import Tensor

MODELS = frozenset({"Sequential", "Functional", "Model"})


class Release(NamedTuple):
    major: int
    minor: int


@dataclass(frozen=True)
class Ref:
    """One output of one call of a layer."""

    layer: str
    call: int
    port: int


class Call(NamedTuple):
    """The arguments of a call. Each is a Python value, in which a `Ref` stands for a tensor."""

    args: list[Any]
    kwargs: dict[str, Any]


@dataclass(eq=False)
class Layer:
    name: str
    kind: str
    """The name of its class."""
    config: dict[str, Any]
    is_custom: bool = False
    """The file says that the class is not one of Keras's."""
    is_op: bool = False
    """It is a bare op of Keras 3, whose class may have the name of a layer's."""
    calls: list[Call] = field(default_factory=list)
    children: dict[str, Layer] = field(default_factory=dict)
    """A model's layers or a wrapper's, by the path under which a `.keras` file keeps their weights."""
    inputs: list[Ref] = field(default_factory=list)
    outputs: list[tuple[str, Ref]] = field(default_factory=list)
    """A model's outputs, each with its name."""
    types: dict[Ref, TensorType] = field(default_factory=dict)
    """What a model's configuration says of the tensors in it."""
    weights: dict[str, Tensor] = field(default_factory=dict)
    has_odd_weights: bool = False
    """Its weights are not those that its class has, so they go by the names that the file gives them."""
    live: Any = None
    """The object itself, if the model is a live one."""

    @property
    def is_model(self) -> bool:
        return self.kind in MODELS and not self.is_custom

    @property
    def is_trainable(self) -> bool:
        return bool(self.config.get("trainable", True))

    def family(self) -> Iterator[Layer]:
        """The layer and all within it."""
        yield self
        for child in self.children.values():
            yield from child.family()


def leaves(thing: Any, kind: type) -> list[Any]:
    """The objects of one type within nested lists, dicts and slices. Keras takes a dict in the order of its keys."""
    if isinstance(thing, kind):
        return [thing]
    if isinstance(thing, dict):
        thing = [thing[key] for key in sorted(thing)]
    elif isinstance(thing, slice):
        thing = [thing.start, thing.stop, thing.step]
    return [leaf for part in thing for leaf in leaves(part, kind)] if isinstance(thing, list | tuple) else []


def with_leaves(thing: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """A copy of `thing` in which each object of one type is changed."""
    if isinstance(thing, kind):
        return change(thing)
    if isinstance(thing, dict):
        return {key: with_leaves(part, kind, change) for key, part in thing.items()}
    if isinstance(thing, slice):
        return slice(*with_leaves([thing.start, thing.stop, thing.step], kind, change))
    return [with_leaves(part, kind, change) for part in thing] if isinstance(thing, list | tuple) else thing
