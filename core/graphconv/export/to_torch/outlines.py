"""Describes a module without its numbers and its variables' names, so that alike ones can be found."""

from collections.abc import Callable, Hashable, Sequence
from itertools import groupby
from typing import Any

from graphconv.export.to_torch.lines import all_lines, body_of
from graphconv.export.to_torch.members import Container, Content, Module, Tensor, children, slots
from graphconv.export.to_torch.syntax.code import Line, Node, Setting, Spelled, leaves, render
from graphconv.export.to_torch.writers.table import Filler, Helper, Layer
from graphconv.ir import Symbol, Value


def forward_outline(module: Module, without: Line | None = None) -> str:
    """The text of `forward` with numbered variables. `without` is a call of one argument to read as that argument."""
    numbers: dict[Any, int] = {argument: place for place, argument in enumerate(module.arguments)}

    def spell(leaf: Node) -> Spelled:
        if without is not None and leaf is without.targets:
            leaf = without.code.args[0]
        if isinstance(leaf, Value | Symbol):
            return Spelled(f"v{numbers.setdefault(leaf, len(numbers))}")
        return _placeholder(leaf)

    def outline(lines: Sequence[Line]) -> list[Any]:
        kept = [line for line in lines if line is not without]
        return [(render([line.code, line.targets], spell).text, outline(body_of(line))) for line in kept]

    return repr((len(module.arguments), outline(module.lines), render(module.results, spell).text))


def forward_settings(module: Module) -> list[Setting]:
    code = [*(line.code for line in all_lines(module.lines)), *module.results]
    return [leaf for leaf in leaves(code) if isinstance(leaf, Setting)]


def _placeholder(leaf: Node) -> Spelled:
    if isinstance(leaf, Setting):
        return Spelled(f"<{leaf.name}>")
    return Spelled(leaf.name if isinstance(leaf, Helper) else str(leaf))


def member_outline(content: Content, of_module: Callable[[Module], Hashable]) -> Hashable:
    """What two members must share for one line of `__init__` to build both."""
    if isinstance(content, Layer):
        return render(content.constructor, _placeholder).text
    if isinstance(content, Tensor):
        formula = content.formula and render(content.formula.code, _placeholder).text
        return content.is_parameter, formula, content.value.dtype, content.value.rank
    if isinstance(content, Container):
        return content.kind, tuple(member_outline(run[0], of_module) for run in runs(content))
    return of_module(content)


def runs(container: Container) -> list[list[Content]]:
    """The members, with those in a row together that are built by the same call."""
    return [list(run) for _, run in groupby(container.children, exact_outline)]


def exact_outline(content: Content) -> Hashable:
    """All but the weights: two members that share this are built by the same call."""
    if isinstance(content, Layer):
        return _with_numbers(content.constructor)
    if isinstance(content, Tensor):
        return content.is_parameter, content.value.type, content.formula and _with_numbers(content.formula.code)
    members = tuple((name, exact_outline(child)) for name, child in children(content))
    if isinstance(content, Container):
        return content.kind, members
    return forward_outline(content), repr([each.value for each in forward_settings(content)]), members


def full_outline(content: Content) -> Hashable:
    """Two members that share this are one module, called twice."""
    stored = tuple(slot.value for _, slot in slots(content) if not isinstance(slot.value, Filler))
    return exact_outline(content), stored


def _with_numbers(code: Node) -> str:
    return render(code, lambda setting: Spelled(repr(setting.value))).text
