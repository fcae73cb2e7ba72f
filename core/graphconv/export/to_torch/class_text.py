"""Writes the text of each class."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from graphconv.export.to_torch.arguments import Signature, signature_of
from graphconv.export.to_torch.classes import Class
from graphconv.export.to_torch.forward import forward_lines
from graphconv.export.to_torch.lines import all_lines, variables_in
from graphconv.export.to_torch.members import Container, Content, Module, Tensor
from graphconv.export.to_torch.outlines import runs
from graphconv.export.to_torch.syntax.code import (
    NO_DEFAULT,
    Node,
    Repeat,
    Setting,
    Spelled,
    Speller,
    call,
    render,
    text,
)
from graphconv.export.to_torch.syntax.wrapping import wrapped
from graphconv.export.to_torch.writers.table import Helper, Layer, dtype_unless
from graphconv.ir import Role, Value
from graphconv.ir.dtypes import is_float

_HELPER_NAMES = ("quantize", "quantize_half_away", "fake_quantize_half_away", "dequantize")


class ClassWriter:
    """Give it each class after those that it uses."""

    def __init__(self, class_of: Mapping[Module, Class], hints: dict[Value, str]) -> None:
        self.helpers: dict[str, str] = {}
        """The source of each function that the classes call."""
        self._class_of = class_of
        self._hints = hints
        self._signatures: dict[Class, Signature] = {}
        self._constructors: dict[Content, Node] = {}

    def class_text(self, found: Class, ending: Sequence[str]) -> str:
        """`ending` has further lines for `__init__`."""
        module = found.instances[0]
        signature = self._signatures[found] = signature_of(found.instances, self._constructor)
        spell = self._speller(signature.uses)
        body = [line for argument in signature.arguments if argument.is_kept for line in _kept(argument.name)]
        for name, content in module.members.items():
            statement = self._member_statement(name, content, spell)
            if name in signature.switches:
                body += [
                    *wrapped(f"self.{name} = nn.Identity()", 2),
                    *wrapped(f"if {signature.switches[name].name}:", 2),
                ]
            body += wrapped(statement, 3 if name in signature.switches else 2)
        lines = [f"class {found.name}(nn.Module):"]
        if body:
            lines += wrapped(f"def __init__({', '.join(['self', *_parameters(signature, spell)])}):", 1)
            lines += [*wrapped("super().__init__()", 2), *body, *ending, ""]
        hints: Mapping[Value, str] = self._hints
        if found.name != "Net":  # a class may serve other tensors than the net's input, by which it would be named
            hints = ChainMap(self._argument_hints(module), self._hints)
        return "\n".join([*lines, *forward_lines(module, spell, hints, _HELPER_NAMES)])

    def _argument_hints(self, module: Module) -> dict[Value, str]:
        """The first argument is plain `x` if it holds floats, and a later one that is only added is the residual."""
        tensors = [each for each in module.arguments if isinstance(each, Value)]
        hints = {value: "" for value in tensors[:1] if is_float(value.dtype) and value.role is Role.INPUT}
        for value in tensors[1:]:
            codes = [line.code for line in all_lines(module.lines) if value in variables_in(line.code)]
            if value not in self._hints and codes and all(getattr(x, "template", "") == "{} + {}" for x in codes):
                hints[value] = "residual"
        return hints

    def sequential_net(self, root: Content, ending: Sequence[str]) -> str:
        constructor = replace(self._constructor(root), function=text("super().__init__"))
        statement = render(constructor, self._speller({})).text
        return "\n".join(["class Net(nn.Sequential):", "    def __init__(self):", *wrapped(statement, 2), *ending])

    def _speller(self, uses: Mapping[Setting, Node]) -> Speller:
        def spell(leaf: Node) -> Spelled | None:
            if isinstance(leaf, Helper):
                self.helpers[leaf.name] = leaf.source
                return Spelled(leaf.name)
            if not isinstance(leaf, Setting):
                return Spelled(str(leaf))
            if leaf in uses:
                return render(uses[leaf], spell)
            return None if leaf.value == leaf.default else render(leaf.value, spell)

        return spell

    def _member_statement(self, name: str, content: Content, spell: Speller) -> str:
        code = self._constructor(content)
        if isinstance(content, Tensor) and not content.is_parameter:
            persistent = False if content.formula else None
            return render(call("self.register_buffer", name, code, persistent=persistent), spell).text
        statement = f"self.{name} = {render(code, spell).text}"
        if isinstance(content, Container) and len(runs(content)) == 1 and "ModuleList([*(" in statement:
            return statement.replace("ModuleList([*(", "ModuleList(", 1).removesuffix("])")
        return statement

    def _constructor(self, content: Content) -> Node:
        """The expression that builds a member. It is made once, since its settings are told apart by identity."""
        if content not in self._constructors:
            self._constructors[content] = self._new_constructor(content)
        return self._constructors[content]

    def _new_constructor(self, content: Content) -> Node:
        if isinstance(content, Layer):
            return content.constructor
        if isinstance(content, Tensor):
            return _tensor_constructor(content)
        if isinstance(content, Container):
            items = [Repeat(self._constructor(run[0]), Setting(len(run), "repeats")) for run in runs(content)]
            return call("nn.Sequential", *items) if content.kind == "Sequential" else call("nn.ModuleList", items)
        found = self._class_of[content]
        args, keywords = self._signatures[found].settings_for(content)
        return call(found.name, *args, **keywords)


def _kept(name: str) -> list[str]:
    return wrapped(f"self.{name} = {name}", 2)


def _parameters(signature: Signature, spell: Speller) -> Iterator[str]:
    for argument in signature.arguments:
        is_required = argument.default is NO_DEFAULT
        yield argument.name if is_required else f"{argument.name}={render(argument.default, spell).text}"


def _tensor_constructor(tensor: Tensor) -> Node:
    value = tensor.value
    if tensor.formula:
        return tensor.formula.code
    sizes: list[Node] = [
        Setting(dim, "features" if axis == value.rank - 1 else "size") for axis, dim in enumerate(value.dims)
    ]
    zeros = call("torch.zeros", *(sizes or [()]), dtype=dtype_unless(value.dtype))
    return call("nn.Parameter", zeros) if tensor.is_parameter else zeros
