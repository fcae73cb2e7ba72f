"""Finds the modules that can share a class, and names the classes."""

import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass

from graphconv.export.to_torch.lines import all_lines, plain_call
from graphconv.export.to_torch.members import Attribute, Content, Module, children
from graphconv.export.to_torch.outlines import forward_outline, member_outline
from graphconv.export.to_torch.syntax.code import Line, leaves
from graphconv.export.to_torch.syntax.identifiers import RESERVED_VARIABLES, Names, class_name, is_index, singular
from graphconv.export.to_torch.writers.table import Layer
from graphconv.ir import Scope

_GENERIC_CLASSES = ("Sequential", "Module", "ModuleList", "ModuleDict", "Functional", "Model")
_STAGE = re.compile(r"(layer|stage|feature|body|net|model|main|h|m)s?_?\d+|features|body|net|model|main|h|m")
"""The name of a list that says nothing about its members."""
_FEWEST_COMMON_MEMBERS = 2
_MOST_LAYERS_IN_A_NAME = 3
"""A chain of so few layers is named after them, as in `ConvBnRelu`."""


@dataclass(eq=False)
class Class:
    instances: list[Module]
    """The first has all members. Another may lack some, each of which is then `nn.Identity` in it."""
    name: str = ""


def find_classes(root: Content, authored: Mapping[Scope, str]) -> tuple[list[Class], dict[Module, Class]]:
    """The classes in an order in which each comes after those that it uses, and the class of each module."""
    finder = _Finder(authored)
    by_height: dict[int, list[Module]] = {}
    _sort_by_height(root, by_height)
    for _, modules in sorted(by_height.items()):
        finder.add([module for module in modules if module is not root])
    if isinstance(root, Module):
        finder.class_of[root] = Class([root], "Net")
    ordered: dict[Class, None] = {}
    _add_in_order(root, finder.class_of, ordered)
    _name(list(ordered), authored)
    return list(ordered), finder.class_of


def _sort_by_height(content: Content, by_height: dict[int, list[Module]]) -> int:
    height = max((_sort_by_height(child, by_height) for _, child in children(content)), default=0)
    if not isinstance(content, Module):
        return height
    by_height.setdefault(height, []).append(content)
    return height + 1


def _add_in_order(content: Content, class_of: Mapping[Module, Class], ordered: dict[Class, None]) -> None:
    found = class_of[content] if isinstance(content, Module) else None
    if found not in ordered:
        for _, child in children(found.instances[0] if found else content):
            _add_in_order(child, class_of, ordered)
        if found:
            ordered[found] = None


class _Finder:
    def __init__(self, authored: Mapping[Scope, str]) -> None:
        self.class_of: dict[Module, Class] = {}
        self._authored = authored
        self._by_outline: dict[Hashable, Module] = {}

    def add(self, modules: list[Module]) -> None:
        """The modules within these have their classes already."""
        firsts = []
        for module in modules:
            first = self._by_outline.setdefault(self._outline(module), module)
            if first is module:
                firsts.append(module)
                self.class_of[module] = Class([])
            self.class_of[module] = self.class_of[first]
            self.class_of[module].instances.append(module)
        for module in firsts:
            for line in _optional_calls(module):
                smaller = self._by_outline.get(self._outline(module, line))
                if smaller is not None and self.class_of[smaller].instances[0] is smaller:
                    self._merge(self.class_of[smaller], self.class_of[module])

    def _merge(self, smaller: Class, larger: Class) -> None:
        larger.instances += smaller.instances
        self.class_of.update(dict.fromkeys(smaller.instances, larger))

    def _outline(self, module: Module, without: Line | None = None) -> Hashable:
        left_out = without.code.function.name if without else None
        members = frozenset(
            (name, member_outline(content, self.class_of.__getitem__))
            for name, content in module.members.items()
            if name != left_out
        )
        return self._authored.get(module.scope), forward_outline(module, without), members


def _optional_calls(module: Module) -> Iterator[Line]:
    """The calls that a sibling block might do without, as one does without its `downsample`."""
    if len(module.members) <= _FEWEST_COMMON_MEMBERS:
        return
    code = [line.code for line in all_lines(module.lines)]
    used = [leaf.name for leaf in leaves(code) if isinstance(leaf, Attribute)]
    for line in module.lines:
        function, args = plain_call(line) or (None, ())
        if isinstance(function, Attribute) and not function.indices and len(args) == 1:
            is_at_an_end = args[0] in module.arguments or line.targets in module.results
            if is_at_an_end and used.count(function.name) == 1:
                yield line


def _name(classes: list[Class], authored: Mapping[Scope, str]) -> None:
    names = Names(("Net", *RESERVED_VARIABLES))
    for each in classes:
        if not each.name:
            choices = list(map(class_name, _name_choices(each, authored)))
            each.name = names.claim(next((choice for choice in choices if choice not in names), choices[0]))


def _name_choices(found: Class, authored: Mapping[Scope, str]) -> Iterator[str]:
    scope = found.instances[0].scope
    given = authored.get(scope, "").rpartition(".")[2]
    if given and given not in _GENERIC_CLASSES:
        yield given
        return
    module = found.instances[0]
    layers = [content for content in module.members.values() if isinstance(content, Layer)]
    has_no_common_name = is_index(scope[-1]) or len({each.scope[-1] for each in found.instances}) > 1
    is_a_chain = 0 < len(layers) == len(module.members) == len(module.lines) <= _MOST_LAYERS_IN_A_NAME
    if has_no_common_name and is_a_chain and len({layer.stem for layer in layers}) == len(layers):
        yield "_".join(layer.stem for layer in layers) if len(layers) > 1 else f"{layers[0].stem}_layer"
    words = [segment for segment in scope if not is_index(segment)] or ["block"]
    word = words[-1]
    if is_index(scope[-1]):
        is_one_of_many = singular(word) != word or word.endswith(("layer", "block"))
        word = "block" if _STAGE.fullmatch(word) else singular(word) if is_one_of_many else f"{word}_block"
    if len(found.instances) > 1:
        word = word.rstrip("0123456789_") or word
    if has_no_common_name and not is_index(scope[-1]) and "block" in word:
        word = "block"
    if word != "self":
        yield word
    if len(words) > 1 and word != "block":
        yield f"self_{words[-2]}" if word == "self" else f"{singular(words[-2])}_{word}"
    if not word.endswith("block"):
        yield f"{word}_block"
