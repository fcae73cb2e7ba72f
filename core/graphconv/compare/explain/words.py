"""Small phrases: numbers, lists, and what an op or a rearrangement is called."""

from collections.abc import Iterable, Sequence
from typing import Any

from graphconv.compare.view.constants import weight_name
from graphconv.compare.view.ops import LAYERS, Edge, Op, Stage
from graphconv.compare.view.stages import folded
from graphconv.ir import Step
from graphconv.passes.layout import factorise

_KINDS = {
    "conv": "convolution",
    "conv_transpose": "transposed convolution",
    "linear": "linear layer",
    "max_pool": "max pooling",
    "avg_pool": "average pooling",
    "sum_pool": "sum pooling",
    "layer_norm": "layer normalisation",
    "rms_norm": "RMS normalisation",
    "group_norm": "group normalisation",
    "matmul": "matrix product",
    "concat": "concatenation",
    "add": "addition",
    "sub": "subtraction",
    "mul": "multiplication",
    "div": "division",
    "floor_div": "division that rounds down",
    "trunc_div": "division that rounds towards zero",
    "mod": "remainder with the divisor's sign",
    "fmod": "remainder with the dividend's sign",
    "silu": "SiLU",
    "elu": "ELU",
    "selu": "SELU",
    "celu": "CELU",
    "prelu": "PReLU",
    "hardswish": "hard-swish",
    "hardsigmoid": "hard sigmoid",
    "leaky_relu": "leaky ReLU",
    "recurrent": "recurrent layer",
    "packed_recurrent": "recurrent layer",
    "max_pool_indices": "max pooling's indices",
    "pack": "packing of sequences",
    "unpack": "padding of packed sequences",
    "slice_by": "slice whose bounds the data decides",
    "isnan": "test for NaN",
    "isinf": "test for infinity",
    "if": "branch",
    "abs": "absolute value",
    "sign": "sign function",
    "pow": "power",
    "exp": "exponential",
    "log": "logarithm",
    "where": "choice by a condition",
    "floor": "rounding down",
    "ceil": "rounding up",
    "trunc": "rounding towards zero",
    "round": "rounding to the nearest even",
    "quantize": "rounding to integer levels",
    "dequantize": "scaling of integer levels",
    "gather": "lookup",
    "gather_elements": "lookup of elements",
    "scatter_elements": "write by indices",
    "index": "lookup",
    "index_put": "write by indices",
    "compress": "selection by a mask",
    "one_hot": "one-hot encoding",
    "top_k": "top-k selection",
    "random": "random draw",
    **{kind: f"logical {kind.upper()}" for kind in ("and", "or", "xor", "not")},
}
_SIGNS = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "==", "not_equal": "!="}
_INPUTS = {
    "recurrent": ("input", "input weight", "state weight", "bias", "state bias", "first h", "first c", "projection"),
    "gather": ("table", "index"),
    "prelu": ("input", "slope"),
    "pow": ("base", "exponent"),
    **dict.fromkeys(LAYERS, ("input", "weight", "bias")),
}
_REDUCTIONS = {"any": "the test any()", "all": "the test all()", "max": "the maximum", "min": "the minimum"}
_CLIPS = {(0, None): "ReLU", (0, 6): "ReLU6"}
_STAGES = {"shift": "bias", "scale": "scale", "batch_norm": "batch normalisation"}
_LISTED = 4


def shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return _number(value)
    if isinstance(value, tuple | list):
        return f"({', '.join(map(shown, value))})"
    return "none" if value is None else str(value)


def _number(value: float) -> str:
    """Six digits, or more where those would show another whole number: 0.9999999 is not 1."""
    text = f"{value + 0.0:.6g}"
    if float(text) == value or not float(text).is_integer() or abs(value) > 1e12:
        return text
    return f"{value:.0f}" if abs(value) >= 1e6 else f"{value:.8g}"


def uses(ours: str, theirs: str) -> str:
    return f"A uses {ours}{',' if ' and ' in ours else ''} and B uses {theirs}"


def told_apart(a: Any, b: Any) -> tuple[str, str]:
    """Two values, with as many digits as it takes to see that they differ."""
    if shown(a) != shown(b) or not isinstance(a, float) or not isinstance(b, float):
        return shown(a), shown(b)
    digits = next((digits for digits in range(7, 17) if f"{a:.{digits}g}" != f"{b:.{digits}g}"), 17)
    return f"{a:.{digits}g}", f"{b:.{digits}g}"


def sizes(shape: Sequence[Any]) -> str:
    return "x".join(str(size) if isinstance(size, int) else "?" for size in shape) or "a scalar"


def listed(items: Iterable[str], last: str = "and") -> str:
    *rest, final = [*items] or ["nothing"]
    if len(rest) > _LISTED:
        rest, final = rest[:_LISTED], f"{len(rest) - _LISTED + 1:,} more"
    return f"{', '.join(rest)} {last} {final}" if rest else final


def a_or_an(words: str) -> str:
    if words.startswith(("the ", "a ", "exact ", "quick ", "scaling", "clipping", "padding", "dropout", "rounding")):
        return words
    has_vowel = words.startswith((*"aeioAEIO", "RMS")) and not words.startswith("one")
    return f"{'an' if has_vowel else 'a'} {words}"


def written_step(op: Op, *kinds: str) -> Step | None:
    """The step of one of `kinds` that the net's author wrote, before the passes respelled it as `op`."""
    return next((step for node in op.nodes for step in node.steps if step.kind in kinds), None)


def uses_batch_statistics(op: Op) -> bool:
    return op.kind == "layer_norm" and written_step(op, "batch_norm") is not None


def stage_words(op: Op, stage: Stage) -> str:
    """A layer's or a normalisation's bias is a bias. Any other added weight goes by its name."""
    constant = stage.constants[0]
    if stage.is_mask:
        return "attention mask"
    of_a_norm = any(step.kind.endswith("norm") for node in stage.nodes for step in node.steps)
    if stage.kind == "batch_norm" or of_a_norm or (op.kind in LAYERS and stage.kind == "shift"):
        return _STAGES[stage.kind]
    if constant.number is not None:
        return "factor" if stage.kind == "scale" else "added constant"
    name = weight_name(constant.weight) if constant.weight else "constant"
    return f"added {name}" if stage.kind == "shift" else f"scale ({name})"


def describe(op: Op) -> str:
    """`ReLU6`, `max pooling`, `scaling by 0.5`"""
    attrs = op.attrs
    if op.kind == "clip":
        bounds = attrs["min"], attrs["max"]
        one_sided = f"at most {shown(bounds[1])}" if bounds[0] is None else f"at least {shown(bounds[0])}"
        return _CLIPS.get(bounds, f"clipping to {one_sided if None in bounds else shown(bounds)}")
    if op.kind == "gelu":
        return "the tanh form of GELU" if attrs["approximate"] == "tanh" else "exact GELU"
    if op.kind == "rescale":
        scale, shift, _ = folded(op.stages)
        parts = (("scaling", scale.flat[0].item(), 1), ("a shift", shift.flat[0].item(), 0))
        return " and ".join(f"{what} by {shown(x)}" for what, x, neutral in parts if x != neutral) or "scaling by 1"
    if op.kind == "pad":
        return f"padding with {shown(attrs['value'])}" if attrs["mode"] == "constant" else f"{attrs['mode']} padding"
    if op.kind == "affine":
        return listed(dict.fromkeys(stage_words(op, stage) for stage in op.stages))
    if op.kind in _SIGNS:
        left, right = (shown(x.number) if hasattr(x, "number") and x.number is not None else "x" for x in op.inputs)  # type: ignore[union-attr]
        return f"the test {left} {_SIGNS[op.kind]} {'y' if left == right else right}"
    if op.kind == "reduce":
        pooling = written_step(op, "max_pool", "avg_pool", "sum_pool")
        return _KINDS[pooling.kind] if pooling else _REDUCTIONS.get(attrs["mode"], f"the {attrs['mode']}")
    if op.kind == "arg_reduce":
        return f"arg{attrs['mode']}"
    if op.kind == "cast":
        return f"cast to {attrs['to']}"
    if op.kind == "opaque":
        return op.nodes[0].op
    if uses_batch_statistics(op):
        return "batch normalisation in training mode"
    written = {"linear": "conv", "layer_norm": "group_norm"}.get(op.kind)
    kind = written if written and written_step(op, written) else op.kind
    return _KINDS.get(kind, kind.replace("_", " "))


def bare(op: Op) -> str:
    """`describe`, to follow "the"."""
    return describe(op).removeprefix("the ")


def input_name(op: Op, slot: int, otherwise: str = "") -> str:
    named = _INPUTS.get(op.kind, ())
    return named[slot] if slot < len(named) else otherwise or ("weight" if op.is_weighted else "constant")


def arrangement(edge: Edge) -> str:
    """`2x3x4 transposed by (0, 2, 1)`"""
    if not edge.layout.moves:
        return sizes(edge.op.shape) + (" as it is" if edge.is_plain else f" reshaped to {sizes(edge.shape)}")
    groups = factorise(edge.layout, edge.op.shape, edge.shape) if edge.op.size else None
    order = tuple(digit.axis for group in groups or () for digit in group)
    shape, perm = (edge.op.shape, order) if sorted(order) == list(range(len(edge.op.shape))) else edge.layout
    text = f"{sizes(shape)} transposed by {shown(perm)}"
    return text if tuple(shape[axis] for axis in perm) == edge.shape else f"{text} and reshaped to {sizes(edge.shape)}"
