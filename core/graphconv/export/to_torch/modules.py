"""Turns each group of steps into a module: its members, and the lines of its `forward`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from graphconv.export.table import UnwritableError
from graphconv.export.to_torch.grouping import Group, Grouping, Item
from graphconv.export.to_torch.lines import (
    all_lines,
    fold_loops,
    plain_call,
    read_counts,
    transform_lines,
    variables_in,
)
from graphconv.export.to_torch.members import (
    Container,
    Content,
    Member,
    Module,
    Tensor,
    Variable,
    has_room,
    identity,
    name_members,
    slots,
)
from graphconv.export.to_torch.outlines import full_outline
from graphconv.export.to_torch.scopes import weights_of
from graphconv.export.to_torch.syntax.code import Call, Line, Node, binary, call, leaves, text, transform
from graphconv.export.to_torch.syntax.identifiers import is_index
from graphconv.export.to_torch.writers import layer_form, lines_of
from graphconv.export.to_torch.writers.table import DEVICE, Layer, dtype_unless
from graphconv.export.values import holds_sizes, is_stored, stored_name
from graphconv.ir import Dim, Program, Role, Scope, Step, Symbol, Value
from graphconv.ir.symbols import outermost_operation

_FEWEST_STEPS_OF_A_CLASS = 4
"""A scope without weights is written into the module above it, unless it has this many steps."""
_AUTHORED_NAME = re.compile(r"[A-Za-z_][\w-]*")
_WEIGHT_OF_A_LAYER = re.compile(r"(\w+)_(?:weight|bias)")
_MADE_UP_NAME = re.compile(r"(val|const|constant|initializer|var|tensor|param|parameter)?_?\d+", re.IGNORECASE)


def build_net(program: Program, scopes: Mapping[Step, Scope]) -> Module | Container:
    """The outermost module. It is a `Sequential` if its author's was one."""
    builder = _Builder(program, scopes, ())
    root = replace(builder.grouping.root, reads=list(program.inputs), outputs=list(program.outputs))
    if (sequential := builder.sequential(root)) is not None:
        return sequential
    module = _Forward(builder, root).module()
    if lacking := [str(size) for size in module.arguments if isinstance(size, Symbol)]:
        raise UnwritableError(f"the net needs the size {lacking[0]}, which no input gives")
    module.arguments = list(program.inputs)
    return module


class _Builder:
    def __init__(self, program: Program, scopes: Mapping[Step, Scope], root_scope: Scope) -> None:
        self.scopes = scopes
        self.grouping = Grouping(program, scopes, root_scope)
        self._built: dict[Group, tuple[Content, list[Variable]] | None] = {}

    def content(self, group: Group) -> tuple[Content, list[Variable]] | None:
        """The module for a group, and the arguments of its call. None if its items belong in the module above."""
        if group not in self._built:
            self._built[group] = self._content(group)
        return self._built[group]

    def _content(self, group: Group) -> tuple[Content, list[Variable]] | None:
        if not group.outputs:
            return None
        weighted = [item for item in group.items if isinstance(item, Group) or weights_of(item)]
        if weighted and all(map(is_index, self._child_names(group, weighted))):
            sequential = self.sequential(group)
            return (sequential, [value for value in group.reads if _is_variable(value)]) if sequential else None
        if not any(map(weights_of, group.steps)) and len(group.steps) < _FEWEST_STEPS_OF_A_CLASS:
            return None
        if len(weighted) == 1 and isinstance(weighted[0], Step) and _is_one_layer(weighted[0]):
            return None
        module = _Forward(self, group).module()
        return module, module.arguments

    def _child_names(self, group: Group, items: Sequence[Item]) -> Iterator[str]:
        for item in items:
            scope = item.scope if isinstance(item, Group) else self.grouping.scopes[item]
            yield scope[len(group.scope)] if len(scope) > len(group.scope) else ""

    def sequential(self, group: Group) -> Container | None:
        """The group as an `nn.Sequential` in which each numbered member has its number, if it is such a chain."""
        forward = _Forward(self, group, wants_layers=True)
        inputs = [value for value in group.reads if _is_variable(value)]
        if len(inputs) != 1 or len(group.outputs) != 1:
            return None
        current, chain = inputs[0], list[Content]()
        lines = [line for line in forward.lines() if line.targets is not line.code]
        calls = [found for line in lines if (found := plain_call(line)) and isinstance(found[0], Member)]
        paths = [member.path for member, _ in calls if member.path]
        if len(calls) != len(lines) or not paths or not all(len(path) == 1 and is_index(path[0]) for path in paths):
            return None
        for line, (member, args) in zip(lines, calls, strict=True):
            index = int(member.path[0]) if member.path else len(chain)
            if args != (current,) or (index < len(chain) and any(slots(member.content))):
                return None
            if not has_room([index - len(chain)]):
                return None
            chain += [*(identity() for _ in range(len(chain), index)), member.content]
            current = line.targets
        return Container("Sequential", chain) if current is group.outputs[0] else None


def _is_variable(value: Value) -> bool:
    return not is_stored(value) and not holds_sizes(value)


def _is_one_layer(step: Step) -> bool:
    found = [leaf for line in lines_of(step) for leaf in leaves(line.code)]
    return any(isinstance(leaf, Layer) for leaf in found) and not any(leaf in weights_of(step) for leaf in found)


class _Forward:
    """Builds one module."""

    def __init__(self, builder: _Builder, group: Group, *, wants_layers: bool = False) -> None:
        self._builder = builder
        self._group = group
        self._wants_layers = wants_layers
        self._scope: Scope = ()
        """The scope whose name the layer of the current step gets."""
        self._members: dict[Any, Member] = {}
        self._arguments = sorted(filter(_is_variable, group.reads), key=lambda value: value.role is Role.INPUT)
        self._size_lines: dict[Symbol, Line] = {}
        self._holders: list[dict[Dim, tuple[Value, int]]] = [{}]
        """In the function and in each open block, the first tensor that has an open size, and at which axis."""
        self._note_sizes(self._arguments)

    def lines(self) -> list[Line]:
        return [line for item in self._group.items for line in self._lines_of_item(item)]

    def module(self) -> Module:
        lines = self.lines()
        results = transform(self._group.outputs, lambda leaf: self._resolved(leaf, None))
        members, places = name_members(list(self._members.values()))

        def placed(leaf: Node) -> Node:
            return places[leaf] if isinstance(leaf, Member) else leaf

        lines = transform_lines([*self._size_lines.values(), *lines], placed)
        module = Module(self._group.scope, members, [], lines, transform(results, placed))
        assigned = {each for line in all_lines(lines) for each in variables_in(line.targets)}
        read = [variable for variable in read_counts(module) if variable not in assigned]
        module.arguments = [*(x for x in self._arguments if x in read), *(x for x in read if isinstance(x, Symbol))]
        fold_loops(module)
        return module

    def _lines_of_item(self, item: Item) -> list[Line]:
        if isinstance(item, Step):
            return self._lines_of_step(item, self._builder.grouping.scopes[item])
        built = self._builder.content(item)
        if built is None:
            return [line for inner in item.items for line in self._lines_of_item(inner)]
        content, arguments = built
        path = self._path(item.scope)
        member = self._members.setdefault((path, full_outline(content)), Member(content, path, "block"))
        code = Call(member, tuple(self._resolved(each, None) for each in arguments), ())
        self._note_sizes(item.outputs)
        return [Line(item.outputs[0] if len(item.outputs) == 1 else tuple(item.outputs), code)]

    def _lines_of_step(self, step: Step, scope: Scope) -> list[Line]:
        lines = lines_of(step)
        has_own_scope = bool(self._path(scope)) and self._is_alone_in(scope, step)
        if (has_own_scope or self._wants_layers) and (form := layer_form(step)):
            lines = [replace(lines[0], code=call(form, step.inputs[0]))]
            scope = scope if has_own_scope else ()
        elif not weights_of(step) and not has_own_scope:
            scope = ()
        self._scope = scope
        return [self._finished(line, step) for line in lines]

    def _is_alone_in(self, scope: Scope, step: Step) -> bool:
        return self._builder.grouping.kinds_in.get(scope) == {step.kind}

    def _finished(self, line: Line, step: Step) -> Line:
        code = transform(line.code, lambda leaf: self._resolved(leaf, step))
        body: list[Line | Step] = []
        self._holders.append({})
        for is_step, run in groupby(line.body, key=lambda each: isinstance(each, Step)):
            parts: list[Any] = list(run)
            body += self._lines_of_region(parts, step) if is_step else [self._finished(each, step) for each in parts]
        self._holders.pop()
        self._note_sizes([each for each in variables_in(line.targets) if isinstance(each, Value)])
        return replace(line, code=code, body=body)

    def _lines_of_region(self, steps: list[Step], holder: Step) -> list[Line]:
        """The scopes within a branch or a loop become modules too."""
        region = next(each for each in holder.regions if each.steps[:1] == steps[:1])
        outer, self._builder = self._builder, _Builder(region, self._builder.scopes, self._group.scope)
        lines = [line for item in self._builder.grouping.root.items for line in self._lines_of_item(item)]
        self._builder = outer
        return lines

    def _path(self, scope: Scope) -> Scope:
        own = self._group.scope
        return scope[len(own) :] if scope[: len(own)] == own else ()

    def _resolved(self, leaf: Node, step: Step | None) -> Node:
        """What stands in the code for a layer, a stored tensor, a size or the device."""
        if isinstance(leaf, Layer):
            return self._layer(leaf)
        if isinstance(leaf, Symbol):
            return self._size(leaf)
        if leaf is DEVICE:
            return text("{}.device", self._arguments[0]) if self._arguments else self._device_without_input()
        if not isinstance(leaf, Value) or _is_variable(leaf):
            return leaf
        if holds_sizes(leaf):
            made = call("torch.tensor", leaf.array().tolist(), dtype=dtype_unless(leaf.dtype, "int64"), device=DEVICE)
            return transform(made, lambda inner: self._resolved(inner, step))
        if leaf not in self._members:
            tensor = Tensor(leaf)
            self._members[leaf] = Member(tensor, (), self._tensor_name(tensor, step))
        return self._members[leaf]

    def _device_without_input(self) -> Node:
        tensors = [member for member in self._members.values() if isinstance(member.content, Tensor)]
        return text("{}.device", tensors[0]) if tensors else None

    def _layer(self, layer: Layer) -> Member:
        weights = tuple(slot.value for slot in layer.slots.values() if slot.value.is_weight and stored_name(slot.value))
        path = self._path(self._scope)
        words = self._words(weights[0]) if weights else []
        stem = words[-2] if len(words) > 1 else self._stem_in_names(weights) or layer.stem
        return self._members.setdefault((() if layer.slots else path, full_outline(layer)), Member(layer, path, stem))

    def _stem_in_names(self, weights: Sequence[Value]) -> str | None:
        """`in_proj` for a layer with the bias `in_proj_bias`."""
        found = (_WEIGHT_OF_A_LAYER.fullmatch(word) for weight in weights for word in self._words(weight)[-1:])
        return next((each[1] for each in found if each), None)

    def _words(self, value: Value) -> list[str]:
        """The segments of a weight's name after those of the module. None, if the name is made up by an exporter."""
        words = re.split(r"[./]", stored_name(value).removesuffix(":0"))
        own = list(self._group.scope)
        words = words[len(own) :] if words[: len(own)] == own else words[-2:]
        words = [word for word in words[:-1] if word not in own[-2:]] + words[-1:]
        are_authored = all(is_index(word) or _AUTHORED_NAME.fullmatch(word) for word in words)
        return words if words and are_authored and not _MADE_UP_NAME.fullmatch(words[-1]) else []

    def _tensor_name(self, tensor: Tensor, step: Step | None) -> str:
        value = tensor.value
        if value.is_weight and (words := self._words(value)):
            return "_".join(words)
        if step is not None and step.kind in ("quantize", "dequantize"):
            return ("weight", "scale", "zero_point")[step.inputs.index(value)]
        if tensor.formula:
            return tensor.formula.name
        return "weight" if value.is_weight else "constant"

    def _note_sizes(self, values: Sequence[Value]) -> None:
        for value in values:
            for axis, dim in enumerate(value.shape or ()):
                if isinstance(dim, Symbol):
                    self._holders[-1].setdefault(dim, (value, axis))

    def _size(self, dim: Dim) -> Node:
        """A size from the shape of a tensor at hand, or from smaller sizes. Failing that, the caller passes it."""
        if not isinstance(dim, Symbol):
            return dim
        holder, axis = next((each[dim] for each in self._holders if dim in each), (None, 0))
        operation = outermost_operation(dim)
        if holder is not None:
            code = text(f"{{}}.shape[{axis}]", holder)
            if operation is None and dim.names and holder in self._arguments:
                self._size_lines.setdefault(dim, Line(dim, code))
                return dim
            return code
        if operation is None:
            return dim
        operator, left, right = operation[0], self._size(operation[1]), self._size(operation[2])
        return call(operator, left, right) if operator in ("min", "max") else binary(left, operator, right)
