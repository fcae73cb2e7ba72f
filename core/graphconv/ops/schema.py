"""The types of a step's attributes, and the error for a step that does not fit its kind."""

from collections.abc import Callable
from typing import Any, NamedTuple

from graphconv.ir import Symbol, TensorType

REQUIRED: Any = object()
"""The default of an attribute that has none."""


class StepError(Exception):
    """A step does not fit the schema of its kind. That is a fault in the code that made it, never in a model."""


class Attribute(NamedTuple):
    """What one attribute of a kind may hold once it is normalised, and its default."""

    description: str
    accepts: Callable[[Any], bool]
    default: Any = REQUIRED

    def defaulting_to(self, default: Any) -> "Attribute":
        return self._replace(default=default)


def one_of(*choices: str) -> Attribute:
    return Attribute(" or ".join(map(repr, choices)), lambda value: value in choices)


def optional(attribute: Attribute) -> Attribute:
    """The same attribute, which may also be None and is so by default."""
    return Attribute(f"{attribute.description}, or None", lambda value: value is None or attribute.accepts(value), None)


def tuple_of(item: Attribute, description: str) -> Attribute:
    return Attribute(description, lambda value: isinstance(value, tuple) and all(map(item.accepts, value)))


def _instance_of(description: str, *types: type) -> Attribute:
    return Attribute(description, lambda value: isinstance(value, types))


FLAG = Attribute("true or false", lambda value: isinstance(value, int) and value in (0, 1))
INTEGER = _instance_of("a whole number", int)
COUNT = Attribute("a whole number above 0", lambda value: isinstance(value, int) and value > 0)
NUMBER = _instance_of("a number", int, float)
DIM = _instance_of("a whole number or a symbol", int, Symbol)
ELEMENT = _instance_of("a number or a symbol", int, float, complex, Symbol)
TEXT = _instance_of("text", str)
DTYPE = _instance_of("the name of a dtype", str, type(None))
AXIS = _instance_of("an axis of the first input", int)

INTEGERS = tuple_of(INTEGER, "whole numbers")
NUMBERS = tuple_of(NUMBER, "numbers")
AXES = tuple_of(AXIS, "axes of the first input")
SHAPE = tuple_of(DIM, "a shape")
PADS = tuple_of(Attribute("a pair", lambda pair: SHAPE.accepts(pair) and len(pair) == 2), "a (low, high) pair per axis")
TYPES = tuple_of(_instance_of("a tensor type", TensorType), "one tensor type per output")
