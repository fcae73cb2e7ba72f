"""Walks over the lines of a `forward`, and folds the calls of a list's members into a loop."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from graphconv.export.to_torch.members import Attribute, Container, Module, Variable
from graphconv.export.to_torch.syntax.code import Call, Line, Node, leaves, transform
from graphconv.export.to_torch.syntax.identifiers import singular
from graphconv.export.to_torch.writers.table import Local
from graphconv.ir import Symbol, Value


def body_of(line: Line) -> list[Line]:
    """The lines of a block. No step is left among them once a module is built."""
    return [each for each in line.body if isinstance(each, Line)]


def all_lines(lines: Sequence[Line]) -> Iterator[Line]:
    for line in lines:
        yield line
        yield from all_lines(body_of(line))


def variables_in(node: Node) -> list[Variable]:
    return [leaf for leaf in leaves(node) if isinstance(leaf, Value | Symbol)]


def transform_lines(lines: Sequence[Line], change: Callable[[Node], Node]) -> list[Line]:
    return [
        replace(line, code=transform(line.code, change), body=list(transform_lines(body_of(line), change)))
        for line in lines
    ]


def read_counts(module: Module) -> Counter[Variable]:
    return Counter(variables_in([*(line.code for line in all_lines(module.lines)), *module.results]))


def plain_call(line: Line) -> tuple[Node, tuple[Node, ...]] | None:
    """The function and the arguments of a line that assigns a call without keywords to one variable."""
    if isinstance(line.code, Call) and isinstance(line.targets, Value) and not line.code.keywords and not line.body:
        return line.code.function, line.code.args
    return None


def fold_loops(module: Module) -> None:
    """`x = self.layers[0](x, mask)` and so on, as `for layer in self.layers: x = layer(x, mask)`."""
    reads = read_counts(module)
    folded, place = [], 0
    while place < len(module.lines):
        found = plain_call(module.lines[place])
        first = found[0] if found else None
        members = module.members[first.name] if isinstance(first, Attribute) and first.indices == (0,) else None
        count = len(members.children) if isinstance(members, Container) else 1
        loop = _as_loop(module.lines[place : place + count], count, reads) if count > 1 else None
        folded += loop or [module.lines[place]]
        place += count if loop else 1
    module.lines = folded


def _as_loop(lines: list[Line], count: int, reads: Counter[Variable]) -> list[Line] | None:
    calls = [found for line in lines if (found := plain_call(line))]
    name = calls[0][0].name
    if [function for function, _ in calls] != [Attribute(name, (index,)) for index in range(count)]:
        return None
    if lines[0].targets not in calls[1][1] or any(reads[line.targets] != 1 for line in lines[:-1]):
        return None
    args, carried_at = list(calls[0][1]), calls[1][1].index(lines[0].targets)
    if carried_at >= len(args):
        return None
    start = args[carried_at]
    for earlier, (_, given) in zip(lines, calls[1:], strict=False):
        args[carried_at] = earlier.targets
        if list(given) != args:
            return None
    args[carried_at] = carried = lines[-1].targets
    member = Local(None, None, name=singular(name) if len(name) > 2 else "block")
    return [Line(carried, start), Line(member, Attribute(name), [Line(carried, Call(member, tuple(args), ()))])]
