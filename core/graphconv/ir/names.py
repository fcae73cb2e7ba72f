"""Gives every scope and node a unique name that TensorBoard can draw."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from graphconv.ir.graph import Node, Place, Scope

# `/` opens a group, `:` starts a port, a leading `^` is a control edge; quotes and backslashes show escaped.
_UNSAFE = re.compile(r"""[/:"'\\]|^\^""")
# TensorBoard keeps top-level names as keys of a plain JavaScript object, and has two names of its own.
_RESERVED = re.compile(
    r"(constructor|hasOwnProperty|isPrototypeOf|propertyIsEnumerable|toLocaleString|toString|valueOf"
    r"|__(proto|root|(define|lookup)[GS]etter)__|__function_library__.*)"
)
_NUMBERED = re.compile(r"(\D*)(\d{1,9})", re.ASCII)
_SERIES_LENGTH = 5


def printable(text: str, mark: str = "_") -> str:
    """`text` without the characters that a terminal would obey or that UTF-8 cannot hold."""
    return text if text.isprintable() else "".join(c if c.isprintable() else mark for c in text)


@lru_cache(maxsize=4096)
def clean_segment(segment: str, top_level: bool = False) -> str:
    cleaned = _UNSAFE.sub("_", printable(segment).strip()) or "_"
    return f"{cleaned.strip('_')}_" if top_level and _RESERVED.fullmatch(cleaned) else cleaned


class Namespace:
    """Hands out the names within one scope. A counter per stem keeps a thousand `relu`s linear."""

    __slots__ = ("_counts", "_taken")

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._counts: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._taken)

    def claim(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._counts[stem] = count = self._counts.get(stem, 0) + 1
            name = f"{stem.rstrip('_')}_{count}"
        self._taken.add(name)
        return name


def assign_names(nodes: Sequence[Node], authored: Collection[Node]) -> dict[Scope, Scope]:
    """Give each node its final scope, label and name, and return what became of each scope.

    Where two want one name, a scope comes first, then an input or output, then a node that its author named.
    """
    spaces: defaultdict[Scope, Namespace] = defaultdict(Namespace)
    scopes: dict[Scope, Scope] = {(): ()}
    for node in nodes:
        if node.scope not in scopes:
            _claim_scope(node.scope, scopes, spaces)
        node.scope = scopes[node.scope]
    for node in sorted(nodes, key=lambda node: (node not in authored, node.place is Place.OP)):
        node.label = spaces[node.scope].claim(clean_segment(node.label, not node.scope))
    for node in _in_series([node for node in nodes if len(spaces[node.scope]) >= _SERIES_LENGTH]):
        node.label = _unnumbered(node.label, spaces[node.scope])
    prefixes = {scope: "".join(f"{segment}/" for segment in scope) for scope in scopes.values()}
    for node in nodes:
        node.name = prefixes[node.scope] + node.label
    return scopes


def _unnumbered(label: str, space: Namespace) -> str:
    """A free label that ends in `_`, and so in no number."""
    while True:
        wanted = f"{label}_"
        label = space.claim(wanted)
        if label == wanted:
            return label


def _claim_scope(scope: Scope, scopes: dict[Scope, Scope], spaces: defaultdict[Scope, Namespace]) -> None:
    for depth, segment in enumerate(scope):
        if scope[: depth + 1] not in scopes:
            parent = scopes[scope[:depth]]
            scopes[scope[: depth + 1]] = (*parent, spaces[parent].claim(clean_segment(segment, not depth)))


def _in_series(nodes: Sequence[Node]) -> list[Node]:
    """The numbered siblings that TensorBoard would fold into one stack, tearing their chain apart."""
    families: defaultdict[tuple[Scope, str, str], list[tuple[int, Node]]] = defaultdict(list)
    for node in nodes:
        if node.place is Place.OP or node.is_constant:
            match = _NUMBERED.fullmatch(node.label)
            stem, number = (match[1], int(match[2])) if match else (node.label, 0)
            families[node.scope, "" if node.is_constant else node.op, stem].append((number, node))
    stacked: list[Node] = []
    for family in families.values():
        numbers = {number for number, _ in family}
        if any(numbers.issuperset(range(number, number + _SERIES_LENGTH)) for number in numbers):
            stacked += (node for _, node in family if node.label[-1].isdigit())
    return stacked
