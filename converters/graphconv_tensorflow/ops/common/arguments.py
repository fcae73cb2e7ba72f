"""Checks of what a file gives a rule. What does not fit leaves the op uncounted, with the reason."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from graphconv.convert import Dim, GraphconvError, StepError, Symbol, UnknownError, Value, items, number

_T = TypeVar("_T")


@contextmanager
def unchecked_settings() -> Iterator[None]:
    """Keras's settings are JSON without a schema, so a rule may meet a value of any type in any place."""
    try:
        yield
    except GraphconvError:
        raise
    except (StepError, TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
        raise UnknownError(f"its rule does not cover its settings ({error!s:.80})") from error


def choice(options: Mapping[Any, _T], key: Any, what: str) -> _T:
    if isinstance(key, dict | list) or key not in options:
        raise UnknownError(f"its rule does not cover the {what} {key!s:.60}")
    return options[key]


def sized(values: Any, count: int, what: str) -> tuple[Any, ...]:
    """`values`, which must be a list of `count` entries."""
    if not isinstance(values, Sequence) or len(values) != count:
        raise UnknownError(f"its {what} should have {count} entries, but it is {values!s:.60}")
    return tuple(values)


def scalar(value: Value) -> Any:
    """The one element of a constant."""
    return sized(items(value), 1, "setting")[0]


def dims(value: Value) -> list[Dim]:
    """The elements of a constant that holds sizes."""
    elements = items(value)
    if not all(isinstance(element, int | Symbol) for element in elements):
        raise UnknownError(f"a setting of it should hold whole numbers, but holds {value.dtype}")
    return elements


def integers(value: Value) -> list[int]:
    return [number(dim) for dim in dims(value)]


def integer(value: Value) -> int:
    return int(sized(integers(value), 1, "setting")[0])


def pairs(value: Value, count: int) -> list[tuple[Dim, Dim]]:
    """The rows of a constant of the shape [count, 2]."""
    flat = sized(dims(value), 2 * count, "padding")
    return list(zip(flat[::2], flat[1::2], strict=True))


def with_rank(x: Value, rank: int) -> Value:
    if x.rank != rank:
        raise UnknownError(f"its rule covers a tensor of rank {rank}, and not one of rank {x.rank}")
    return x
