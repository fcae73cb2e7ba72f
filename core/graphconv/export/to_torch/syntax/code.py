"""Python expressions as small trees, so that variables can be named and numbers made arguments afterwards.

A node is a Text, a Call, a Repeat, a Python number, string, tuple or list, or a leaf. Leaves are Settings, Values,
Symbols and whatever else a later stage knows how to spell.
"""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from graphconv.ir import Step

Node: TypeAlias = Any

NO_DEFAULT: Any = object()
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class Precedence(IntEnum):
    LOWEST = 0
    COMPARISON = 1
    OR = 2
    XOR = 3
    AND = 4
    SHIFT = 5
    SUM = 6
    PRODUCT = 7
    UNARY = 8
    POWER = 9
    ATOM = 10


_OPERATORS = {
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), Precedence.COMPARISON),
    **{"|": Precedence.OR, "^": Precedence.XOR, "&": Precedence.AND, "**": Precedence.POWER},  # noqa: PIE800
    **dict.fromkeys(("<<", ">>"), Precedence.SHIFT),
    **dict.fromkeys(("+", "-"), Precedence.SUM),
    **dict.fromkeys(("*", "/", "//", "%", "@"), Precedence.PRODUCT),
}


@dataclass(frozen=True, eq=False)
class Setting:
    """A number that may differ between modules of one class, and then becomes an argument of the class."""

    value: Any
    name: str
    default: Any = NO_DEFAULT
    """As a keyword of a call, it is left out where it has this value."""


@dataclass(frozen=True)
class Text:
    """A template of our own, with one `{}` for each part."""

    template: str
    parts: tuple[Node, ...] = ()
    precedence: int = Precedence.ATOM
    needs: tuple[int, ...] = ()
    """How tightly each part must bind to go without brackets."""


@dataclass(frozen=True)
class Call:
    function: Node
    args: tuple[Node, ...]
    keywords: tuple[tuple[str, Node], ...]


@dataclass(frozen=True)
class Repeat:
    """Several alike members of a container."""

    item: Node
    count: Node


@dataclass(eq=False)
class Line:
    """`targets = code`, or just `code` if there are no targets. With a body, it is the head of a block."""

    targets: Node
    code: Node
    body: "list[Line | Step]" = field(default_factory=list)
    stands_alone: bool = False
    """Its value reads better in a variable than inside the next expression."""


class Spelled(NamedTuple):
    text: str
    precedence: int = Precedence.ATOM


Speller: TypeAlias = Callable[[Node], Spelled | None]
"""Spells a leaf. None leaves a keyword out."""


def text(template: str, *parts: Node) -> Text:
    """An expression that binds as tightly as a call. A part that a dot or a bracket follows must do so too."""
    after = template.split("{}")[1:]
    needs = tuple(Precedence.ATOM if rest.startswith((".", "[")) else Precedence.LOWEST for rest in after)
    return Text(template, parts, Precedence.ATOM, needs)


def call(function: Node, /, *args: Node, **keywords: Node) -> Call:
    """A keyword that is None is left out."""
    given = tuple((name, value) for name, value in keywords.items() if value is not None)
    return Call(text(function) if isinstance(function, str) else function, args, given)


def method(receiver: Node, name: str, /, *args: Node, **keywords: Node) -> Call:
    return call(text(f"{{}}.{name}", receiver), *args, **keywords)


def binary(left: Node, operator: str, right: Node) -> Text:
    level = _OPERATORS[operator]
    groups_from_the_left = level not in (Precedence.POWER, Precedence.COMPARISON)
    needs = (level if groups_from_the_left else level + 1, Precedence.UNARY if operator == "**" else level + 1)
    return Text(f"{{}} {operator} {{}}", (left, right), level, needs)


def unary(operator: str, operand: Node) -> Text:
    return Text(f"{operator}{{}}", (operand,), Precedence.UNARY, (Precedence.POWER,))


def is_plain(node: Node) -> bool:
    return node is None or isinstance(node, bool | int | float | complex | str)


def transform(node: Node, change: Callable[[Node], Node]) -> Node:
    """`node` with `change` applied to each leaf."""
    if isinstance(node, Text):
        return replace(node, parts=transform(node.parts, change))
    if isinstance(node, Call):
        return Call(*(transform(part, change) for part in (node.function, node.args, node.keywords)))
    if isinstance(node, Repeat):
        return Repeat(transform(node.item, change), transform(node.count, change))
    if type(node) in (tuple, list):
        return type(node)(transform(each, change) for each in node)
    return node if is_plain(node) else change(node)


def leaves(node: Node) -> Iterator[Node]:
    found: list[Node] = []
    transform(node, found.append)
    return iter(found)


def render(node: Node, spell: Speller) -> Spelled:
    if isinstance(node, Text):
        return _render_text(node, spell)
    if isinstance(node, Call):
        return Spelled(f"{_bound(node.function, Precedence.ATOM, spell)}({', '.join(_arguments(node, spell))})")
    if isinstance(node, Repeat):
        item, count = render(node.item, spell).text, render(node.count, spell).text
        return Spelled(", ".join([item] * int(count)) if count in ("1", "2") else f"*({item} for _ in range({count}))")
    if type(node) in (tuple, list):
        items = ", ".join(render(each, spell).text for each in node)
        return Spelled(f"[{items}]" if isinstance(node, list) else f"({items}{',' if len(node) == 1 else ''})")
    if is_plain(node):
        return _plain(node)
    return spell(node) or render(node.value, spell)


def _render_text(node: Text, spell: Speller) -> Spelled:
    parts = [_bound(part, need, spell) for part, need in zip(node.parts, node.needs, strict=True)]
    is_simple_power = node.precedence == Precedence.POWER and not any(mark in "".join(parts) for mark in "([")
    return Spelled(
        (node.template.replace(" ", "") if is_simple_power else node.template).format(*parts), node.precedence
    )


def _bound(node: Node, need: int, spell: Speller) -> str:
    spelled = render(node, spell)
    return spelled.text if spelled.precedence >= need else f"({spelled.text})"


def _arguments(node: Call, spell: Speller) -> Iterator[str]:
    yield from (render(each, spell).text for each in node.args)
    for name, value in node.keywords:
        spelled = spell(value) if isinstance(value, Setting) else render(value, spell)
        if spelled is not None:
            yield f"{name}={spelled.text}"


def _plain(value: Any) -> Spelled:
    if isinstance(value, str):
        return Spelled(json.dumps(value))
    if isinstance(value, complex):
        return render(call("complex", value.real, value.imag), lambda _: None)
    if isinstance(value, float) and abs(value) == _LARGEST_FLOAT32:
        return Spelled(f"torch.finfo(torch.float32).{'max' if value > 0 else 'min'}")
    spelled = repr(value).replace("e+", "e")
    if isinstance(value, float) and not math.isfinite(value):
        spelled = spelled.replace("inf", "torch.inf").replace("nan", "torch.nan")
    return Spelled(spelled, Precedence.UNARY if spelled.startswith("-") else Precedence.ATOM)


def shortest(value: Any) -> Any:
    """A float32 in the fewest digits that give it back, such as 0.1 for 0.10000000149. Tuples and lists likewise."""
    if type(value) in (tuple, list):
        return type(value)(map(shortest, value))
    if isinstance(value, float) and abs(value) < _LARGEST_FLOAT32 and float(np.float32(value)) == value:
        return float(str(np.float32(value)))
    return value
