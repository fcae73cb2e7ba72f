"""Writes how a derived weight comes from the stored ones, as a NumPy expression."""

from collections.abc import Callable

from graphconv.ir import Step, Value
from graphconv.passes.constants import derivation, scalar

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**", "matmul": "@"}
_LONGEST = 400


def describe(value: Value, name: Callable[[Value], str] | None = None) -> str:
    """For example `qkv.weight[16:32].T`. `name` gives the text for a stored tensor, which is its name by default."""
    texts: dict[Value, str] = {}

    def text_of(each: Value) -> str:
        if each in texts:
            return texts[each]
        if (number := scalar(each)) is not None:
            return f"{number:.7g}"
        return name(each) if name else each.name or each.source_name or "constant"

    for step in derivation(value):
        text = _expression(step, [text_of(each) for each in step.reads])
        if len(text) > _LONGEST:
            text = f"{step.kind}(...)"
        for port, output in enumerate(step.outputs):
            texts[output] = text if len(step.outputs) == 1 else f"{text}[{port}]"
    return text_of(value)


def _expression(step: Step, operands: list[str]) -> str:
    attrs = step.attrs
    if step.kind in _OPERATORS:
        return f"({operands[0]} {_OPERATORS[step.kind]} {operands[1]})"
    if step.kind in _NOTATIONS:
        return _NOTATIONS[step.kind](*operands, **attrs)
    arguments = [*operands, *(f"{key}={setting!r}" for key, setting in attrs.items())]
    return f"{step.kind}({', '.join(arguments)})"


def _listed(numbers: tuple[int, ...]) -> str:
    return ", ".join(map(str, numbers)) or "()"


def _slice(x: str, axis: int, start: int | None, stop: int | None, step: int) -> str:
    bounds = ["" if bound is None else str(bound) for bound in (start, stop)]
    if step != 1:
        bounds.append(str(step))
    return f"{x}[{':, ' * axis}{':'.join(bounds)}]"


_NOTATIONS: dict[str, Callable[..., str]] = {
    "identity": lambda x: x,
    "reshape": lambda x, shape: f"{x}.reshape({_listed(shape)})",
    "transpose": lambda x, perm: f"{x}.T" if perm == (1, 0) else f"{x}.transpose({_listed(perm)})",
    "slice": _slice,
    "concat": lambda *parts, axis: f"np.concatenate([{', '.join(parts)}], {axis})",
    "expand": lambda x, shape: f"np.broadcast_to({x}, {shape})",
    "gather": lambda x, indices, axis: f"{x}.take({indices}, {axis})",
    "cast": lambda x, to: f"{x}.astype({to!r})",
    "neg": lambda x: f"(-{x})",
    "sqrt": lambda x: f"np.sqrt({x})",
    "rsqrt": lambda x: f"(1 / np.sqrt({x}))",
}
