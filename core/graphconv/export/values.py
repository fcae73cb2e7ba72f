"""What both targets ask about values and windows."""

from collections.abc import Sequence
from typing import Any

from graphconv.errors import GraphconvError
from graphconv.ir import Dim, Graph, Program, Step, Symbol, Value
from graphconv.ops.windows import span
from graphconv.passes import sources


def require_weights(program: Program) -> None:
    """Raise if the source lacks the elements of a weight that the program reads."""
    weights = (source for value in program.captures() for source in sources(value))
    lacking = [value.name or value.source_name for value in weights if value.data is None and value.const is None]
    if lacking:
        raise GraphconvError(f"there are no values for {some(lacking)}: supply the weights with --weights")


def some(names: Sequence[str]) -> str:
    """The first few of a list of names."""
    names = list(dict.fromkeys(names))
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def stored_name(value: Value) -> str:
    """What the source calls a tensor, or the weight that it is a rearrangement of."""
    return next((each.name for each in (value, *sources(value)) if each.name), "")


def holds_sizes(value: Value) -> bool:
    """Whether it is a folded constant with open sizes among its elements, such as the shape of an input."""
    array = value.const
    return array is not None and array.dtype == object and any(isinstance(item, Symbol) for item in array.flat)


def is_stored(value: Value) -> bool:
    """Whether its elements are known before the net runs."""
    return not holds_sizes(value) and (value.const is not None or value.data is not None or value.is_weight)


def single_number(value: Value | None) -> Any:
    """The Python number or Symbol in a literal of one element. None for anything else, and for any weight."""
    if value is None or value.is_weight or value.const is None or value.const.size != 1:
        return None
    return value.const.item()


def are_numbers(pads: Sequence[tuple[Dim, Dim]]) -> bool:
    """Whether all pads are fixed, and none crops."""
    return all(isinstance(pad, int) and pad >= 0 for pair in pads for pad in pair)


def rounds_up(step: Step) -> bool:
    """Whether a pooling's overhang is just what `ceil_mode` gives in ONNX and in PyTorch."""
    window = (step.attrs[name] for name in ("kernel", "strides", "pads", "dilations", "overhang"))
    for size, kernel, stride, (low, high), dilation, overhang in zip(step.reads[0].dims[2:], *window, strict=True):
        room = size + low + high - span(kernel, dilation)
        if overhang != (stride - 1 if isinstance(room, Symbol) else -room % stride):
            return False
    return any(step.attrs["overhang"])


def whole_factors(old: Sequence[Dim], new: Sequence[Dim]) -> tuple[int, ...] | None:
    """By how much each size grows, if each grows by a fixed whole number."""
    factors = []
    for before, after in zip(old, new, strict=True):
        factor = after // before if before != 0 else 1
        if not isinstance(factor, int) or factor * before != after:
            return None
        factors.append(factor)
    return tuple(factors)


def untrained_caveats(graph: Graph, model: object, weights: object) -> list[str]:
    """A sentence if `model` names a class and no file gave it `weights`, so that they may be an untrained net's."""
    is_code = isinstance(model, str) and not graph.source.files and "://" not in model
    if is_code and not weights and any(value.is_weight for node in graph.nodes for value in node.outputs):
        return [f"Without --weights, the weights of {model} are random, unless its own code loads them."]
    return []
