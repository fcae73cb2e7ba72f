"""Writes the text of a `forward`: short expressions are nested, and variables get few, plain names."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

from graphconv.export.to_torch.lines import all_lines, body_of, read_counts, variables_in
from graphconv.export.to_torch.members import Attribute, Module, Variable
from graphconv.export.to_torch.syntax.code import Call, Line, Node, Spelled, Speller, Text, render, text, transform
from graphconv.export.to_torch.syntax.identifiers import RESERVED_VARIABLES, Names, identifier
from graphconv.export.to_torch.syntax.wrapping import INDENT, LINE_LENGTH, wrapped
from graphconv.export.to_torch.writers.table import Local
from graphconv.ir import Symbol, Value

ATTENTION_INPUTS = ("query", "key", "value", "mask")
_MOST_NESTED_CALLS = 3
_ROOM_FOR_TARGET = len("hidden = ")
_PLAIN_NAMES = ("x", "h", "y", "z")


def forward_lines(module: Module, spell: Speller, hints: Mapping[Value, str], reserved: Sequence[str]) -> list[str]:
    """`spell` spells all leaves but variables. `hints` has better names than `x` for some tensors."""
    result = Line(None, text("return " + ", ".join(["{}"] * len(module.results)), *module.results))
    body = module.lines
    if not module.results:
        result = Line(None, text("return ()"))
    elif body and body[-1].targets == tuple(module.results) and _calls_a_module(body[-1]):
        body, result = body[:-1], Line(None, text("return {}", body[-1].code))
    reads = read_counts(module)
    lines = _Nester(module, reads, spell, hints).nested([*body, result], depth=2)
    names = _variable_names(module.arguments, lines, reads, hints, reserved)

    def spell_all(leaf: Node) -> Spelled | None:
        return Spelled(names[leaf]) if isinstance(leaf, Value | Symbol) else spell(leaf)

    head = f"def forward({', '.join(['self', *(names[each] for each in module.arguments)])}):"
    return [*wrapped(head, 1), *_text_of(lines, spell_all, 2)]


def _calls_a_module(line: Line) -> bool:
    """A generated module gives a plain tuple, where a function such as `sort` gives a named one."""
    return isinstance(line.code, Call) and isinstance(line.code.function, Attribute)


def _text_of(lines: Sequence[Line], spell: Speller, depth: int) -> Iterator[str]:
    is_empty = True
    for line in lines:
        code = render(line.code, spell).text
        targets = line.targets if isinstance(line.targets, tuple) else (line.targets,)
        left = "" if line.targets is None else ", ".join(render(each, spell).text for each in targets)
        left = left.replace("(_, _)", "_")
        if left == code or (left and not left.strip("_, ()") and not line.body):
            continue
        is_empty = False
        if line.body:
            yield from wrapped(f"for {left} in {code}:" if left else code, depth)
            yield from _text_of(body_of(line), spell, depth + 1)
        else:
            yield from wrapped(f"{left} = {code}" if left else code, depth)
    if is_empty:
        yield INDENT * depth + "pass"


def _calls_in(node: Node) -> int:
    """The calls of layers and functions. A method, as in `x.flatten(1)`, adds little to read."""
    if isinstance(node, Call):
        is_method = isinstance(node.function, Text) and bool(node.function.parts)
        is_a_join = node.function in (text("torch.cat"), text("torch.stack"))
        return (0 if is_method or is_a_join else 1) + _calls_in([node.function, *node.args])
    if isinstance(node, Text):
        return _calls_in(node.parts)
    return sum(map(_calls_in, node)) if type(node) in (tuple, list) else 0


class _Nester:
    """Puts the expression of a variable that is read just once into the place where it is read."""

    def __init__(self, module: Module, reads: Counter[Variable], spell: Speller, hints: Mapping[Value, str]) -> None:
        self._reads = reads
        self._hints = hints
        self._writes = Counter(each for line in all_lines(module.lines) for each in variables_in(line.targets))
        self._spell_others = spell

    def _spell(self, leaf: Node) -> Spelled | None:
        """Variables have no names yet, but their lengths are known well enough."""
        if isinstance(leaf, Value | Symbol):
            return Spelled(_own_name(leaf, self._hints) or "h2")
        return self._spell_others(leaf)

    def nested(self, lines: Sequence[Line], depth: int) -> list[Line]:
        kept: dict[Line, None] = {}
        waiting: dict[Variable, Line] = {}
        for line in lines:
            for variable in variables_in(line.code):
                earlier = waiting.get(variable)
                if earlier and self._may_move(earlier, is_last=earlier is next(reversed(kept))):
                    code = transform(line.code, _replacing(variable, earlier.code))
                    if self._reads_well(code, earlier, line, depth):
                        line = replace(line, code=code, stands_alone=line.stands_alone or self._is_copy(line, earlier))
                        del kept[earlier]
            line = replace(line, body=list(self.nested(body_of(line), depth + 1)))
            kept[line] = None
            is_single = isinstance(line.targets, Value) and self._writes[line.targets] == 1 and not line.body
            if is_single and self._reads[line.targets] == 1:
                waiting[line.targets] = line
        return self._with_attention_in_order(list(kept))

    def _with_attention_in_order(self, lines: list[Line]) -> list[Line]:
        """Files list the queries, keys and values in any order."""
        for start in range(len(lines) - 2):
            three = lines[start : start + 3]
            by_name = {self._hints.get(line.targets): line for line in three if isinstance(line.targets, Value)}
            are_independent = not any(a.targets in variables_in(b.code) for a in three for b in by_name.values())
            if by_name.keys() == set(ATTENTION_INPUTS[:3]) and are_independent:
                lines[start : start + 3] = [by_name[name] for name in ATTENTION_INPUTS[:3]]
        return lines

    @staticmethod
    def _is_copy(line: Line, earlier: Line) -> bool:
        return line.code is earlier.targets and earlier.stands_alone

    def _may_move(self, line: Line, *, is_last: bool) -> bool:
        """An expression over a variable that changes can move only into the very next line."""
        return is_last or all(self._writes[each] <= 1 for each in variables_in(line.code))

    def _reads_well(self, code: Node, earlier: Line, line: Line, depth: int) -> bool:
        is_passed_on = line.code is earlier.targets or (
            line.targets is None and line.code == text("return {}", earlier.targets)
        )
        if is_passed_on or isinstance(earlier.code, Value):
            return True
        if self._hints.get(earlier.targets) or line.body:
            return False
        is_pooled = line.stands_alone and _calls_in(line.code) == 1
        if (
            not is_pooled
            and earlier.stands_alone
            and _calls_in(code) > _calls_in(earlier.code)
            and _calls_in(earlier.code) > 1
        ):
            return False
        room = LINE_LENGTH - len(INDENT * depth) - _ROOM_FOR_TARGET
        return _calls_in(code) <= _MOST_NESTED_CALLS and len(render(code, self._spell).text) <= room


def _replacing(variable: Variable, code: Node) -> Callable[[Node], Node]:
    return lambda leaf: code if leaf is variable else leaf


def _last_uses(arguments: Sequence[Variable], lines: Sequence[Line]) -> dict[Variable, float]:
    """The number of the last line that needs each variable. One that a block uses is needed until the block ends."""
    firsts: dict[Variable, int] = dict.fromkeys(arguments, -1)
    lasts: dict[Variable, float] = dict.fromkeys(arguments, -1)
    numbers = {line: number for number, line in enumerate(all_lines(lines))}
    for line, number in numbers.items():
        for variable in variables_in([line.code, line.targets]):
            firsts.setdefault(variable, number)
            lasts[variable] = max(lasts.get(variable, number), number)
        inside = list(all_lines(body_of(line)))
        for variable in (
            variables_in([[line.targets], *([each.code, each.targets] for each in inside)]) if inside else ()
        ):
            if variable in firsts:
                lasts[variable] = max(lasts[variable], numbers[inside[-1]] + 0.5)
    return lasts


def _variable_names(
    arguments: Sequence[Variable],
    lines: Sequence[Line],
    reads: Counter[Variable],
    hints: Mapping[Value, str],
    reserved: Sequence[str],
) -> dict[Variable, str]:
    """A name is used again once its variable is no longer needed, as in `x = self.conv(x)`."""
    lasts = _last_uses(arguments, lines)
    fixed = Names((*RESERVED_VARIABLES, *reserved))
    names: dict[Variable, str] = {}
    needed_until: dict[str, float] = {}
    hinted = {hints.get(each) for each in lasts if isinstance(each, Value)}
    plain = [name for name in _PLAIN_NAMES if name == "x" or name not in hinted]

    def choose(variable: Variable, number: int, inherited: Sequence[str]) -> None:
        own = _own_name(variable, hints)
        choices = _numbered(own) if own else (*inherited, *plain, *(f"h{n}" for n in range(2, len(names) + 3)))
        name = next(each for each in choices if each not in fixed and needed_until.get(each, -2) <= number)
        names[variable] = name
        needed_until[name] = max(lasts[variable], number + 0.5)

    for argument in arguments:
        choose(argument, -1, ())
    for number, line in enumerate(all_lines(lines)):
        inherited = [names[each] for each in variables_in(line.code) if not _own_name(each, hints)]
        for variable in variables_in(line.targets):
            if not reads[variable]:
                names[variable] = "_"
            elif variable not in names:
                choose(variable, number, sorted(inherited, key=lambda name: name != "x"))
    return names


def _own_name(variable: Variable, hints: Mapping[Value, str]) -> str:
    if isinstance(variable, Symbol):
        return identifier(str(variable).lower(), "size")
    return variable.name if isinstance(variable, Local) else hints.get(variable, "")


def _numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}_{number}" if name[-1].isdigit() else f"{name}{number}" for number in count(2))
