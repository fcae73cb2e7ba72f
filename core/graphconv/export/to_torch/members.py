"""What a generated module holds: layers, tensors, other modules and lists of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

from graphconv.export.to_torch.constants import Formula, formula_for
from graphconv.export.to_torch.syntax.code import Line, Node
from graphconv.export.to_torch.syntax.identifiers import Names, attribute_name, is_index
from graphconv.export.to_torch.writers.table import Layer, Slot, layer
from graphconv.ir import Role, Scope, Symbol, Value
from graphconv.ir.dtypes import is_complex, is_float

Variable: TypeAlias = Value | Symbol
"""A tensor, or an open size."""

_MOST_GAPS = 4
"""How many `nn.Identity` may stand in a row for members of a list that the source has lost."""


@dataclass(eq=False)
class Tensor:
    """A parameter or a buffer that belongs to no layer."""

    value: Value

    @property
    def is_parameter(self) -> bool:
        return self.value.role is Role.PARAMETER and (is_float(self.value.dtype) or is_complex(self.value.dtype))

    @cached_property
    def formula(self) -> Formula | None:
        """A constant that has one is written into the source, and is no part of the state dict."""
        return formula_for(self.value)


@dataclass(eq=False)
class Container:
    kind: str
    """`Sequential` or `ModuleList`."""
    children: "list[Content]"


@dataclass(eq=False)
class Module:
    """One instance of a generated class."""

    scope: Scope
    members: "dict[str, Content]" = field(default_factory=dict)
    arguments: list[Variable] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    results: list[Node] = field(default_factory=list)


Content: TypeAlias = Layer | Tensor | Container | Module


@dataclass(eq=False)
class Member:
    """A use of some content in `forward`. Its attribute is chosen once all of the module's members are known."""

    content: Content
    path: Scope
    """The scope that its author gave it, from that of the module on."""
    stem: str
    """What to call it if it has none."""


@dataclass(frozen=True)
class Attribute:
    """`self.name`, and then any indices into lists."""

    name: str
    indices: tuple[int, ...] = ()

    def __str__(self) -> str:
        return f"self.{self.name}" + "".join(f"[{index}]" for index in self.indices)


def identity() -> Layer:
    return layer("Identity", "identity")


def children(content: Content) -> Iterator[tuple[str, Content]]:
    if isinstance(content, Module):
        yield from content.members.items()
    elif isinstance(content, Container):
        yield from ((str(index), child) for index, child in enumerate(content.children))


def slots(content: Content, path: Scope = ()) -> Iterator[tuple[Scope, Slot]]:
    """Each entry of the state dict, with its key in segments."""
    if isinstance(content, Layer):
        yield from (((*path, name), slot) for name, slot in content.slots.items())
    elif isinstance(content, Tensor) and not content.formula:
        yield path, Slot(content.value, content.value.dims, content.is_parameter)
    for name, child in children(content):
        yield from slots(child, (*path, name))


def has_room(indices: Sequence[int]) -> bool:
    """Whether numbered members lie close enough together to make a list."""
    ordered = sorted(indices)
    return all(later - earlier <= _MOST_GAPS + 1 for earlier, later in zip([-1, *ordered], ordered, strict=False))


def name_members(members: Sequence[Member]) -> tuple[dict[str, Content], dict[Member, Attribute]]:
    """The module's attributes, and where each member lies among them. Authors' names are served first."""
    families: dict[str, list[tuple[Member, tuple[int, ...]]]] = {}
    for member in members:
        if member.path:
            name, indices = _split_path(member.path)
            families.setdefault(name, []).append((member, indices))
    names = Names()
    contents: dict[str, Content] = {}
    places: dict[Member, Attribute] = {}
    for name, family in families.items():
        nested = _nested_list(family) if all(indices for _, indices in family) else None
        if nested is not None:
            name = names.claim(attribute_name(name))
            contents[name] = nested
            places.update((member, Attribute(name, indices)) for member, indices in family)
            continue
        for member, indices in family:
            places[member] = Attribute(names.claim(attribute_name("_".join(map(str, (name, *indices))))))
    _name_the_rest([member for member in members if not member.path], names, places)
    return {places[x].name: contents.get(places[x].name, x.content) for x in members}, places


def _name_the_rest(members: Sequence[Member], names: Names, places: dict[Member, Attribute]) -> None:
    """`fc` if there is one, and `fc1`, `fc2` if there are several."""
    by_stem: dict[str, list[Member]] = {}
    for member in members:
        by_stem.setdefault(attribute_name(member.stem), []).append(member)
    for stem, family in by_stem.items():
        separator = "_" if stem[-1].isdigit() else ""
        for count, member in enumerate(family, 1):
            places[member] = Attribute(names.claim(f"{stem}{separator}{count}" if len(family) > 1 else stem))


def _split_path(path: Scope) -> tuple[str, tuple[int, ...]]:
    """`("encoder", "layers", "0")` as the name `encoder_layers` and the index 0."""
    cut = len(path)
    while cut and is_index(path[cut - 1]):
        cut -= 1
    return "_".join(path[:cut]) or "layers", tuple(map(int, path[cut:]))


def _nested_list(family: Sequence[tuple[Member, tuple[int, ...]]]) -> Container | None:
    """None if two members want one place, or if the list would be mostly gaps."""
    by_index: dict[int, list[tuple[Member, tuple[int, ...]]]] = {}
    for member, indices in family:
        by_index.setdefault(indices[0], []).append((member, indices[1:]))
    if not has_room(list(by_index)):
        return None
    filled: list[Any] = [identity() for _ in range(max(by_index) + 1)]
    for index, inner in by_index.items():
        if all(indices for _, indices in inner):
            filled[index] = _nested_list(inner)
        else:
            filled[index] = inner[0][0].content if len(inner) == 1 else None
    return Container("ModuleList", filled) if all(filled) else None
