"""Holds the kinds and the attributes of two paired ops against each other."""

import math
from typing import Any

import numpy as np

from graphconv.compare.axes import settings
from graphconv.compare.findings import Finding, Hold, Tolerance
from graphconv.compare.form import LAYERS, Op
from graphconv.compare.wording import describe, shown
from graphconv.ir import Step

_WORDS = {
    "strides": "the stride",
    "pads": "the padding",
    "dilations": "the dilation",
    "kernel": "the kernel size",
    "groups": "the number of groups",
    "output_padding": "the output padding",
    "alpha": "alpha",
    "beta": "beta",
    "epsilon": "epsilon",
    "coordinates": "the coordinate convention",
    "cubic_a": "the cubic coefficient",
    "sizes": "the output size",
    "port": "the output that is used",
}
_WORDS_BY_KIND = {("leaky_relu", "alpha"): "the leaky ReLU's slope", ("matmul", "scale"): "the scale of the product"}
_SWITCHES = {
    "count_pad": "the average pooling counts the padding in {on} and leaves it out in {off}",
    "overhang": "{on} rounds the output size up (ceil mode) and {off} rounds it down",
    "unbiased": "{on} takes the unbiased variance, dividing by n - 1, and {off} the plain one",
    "outside": "{on} adds epsilon to the standard deviation and {off} to the variance",
    "reverse": "{on} runs backwards and {off} forwards",
}
_GOES_WITH = {"count_pad": "pads", "rounding": "mode", "cubic_a": "mode", "coordinates": "mode"}
"""Attributes that are no news when another differs."""
_FROM_SHAPES = frozenset(("sizes", "shape", "start", "stop", "repeats", "k", "overhang", "axes", "axis"))
_ROUNDING_STEPS = 80


def is_close(a: Any, b: Any, rtol: float) -> bool:
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        return len(a) == len(b) and all(is_close(x, y, rtol) for x, y in zip(a, b, strict=True))
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return bool(np.array_equal(a, b))
    if {type(a), type(b)} in ({float}, {float, int}):
        return math.isclose(a, b, rel_tol=rtol) or (math.isnan(a) and math.isnan(b))
    return bool(a == b)


def _differing(a: dict[str, Any], b: dict[str, Any], rtol: float) -> list[str]:
    return [key for key in dict.fromkeys([*a, *b]) if not is_close(a.get(key), b.get(key), rtol)]


def _as_spelled(a: Op, b: Op) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """The attributes of the window or the resize that both nets wrote, which the forms may have simplified."""

    def written(step: Step) -> dict[str, Any]:
        weight = step.inputs[1] if step.kind in LAYERS else None
        ceil_mode = {"overhang": any(step.attrs["overhang"])} if "overhang" in step.attrs else {}
        return {**({"kernel": weight.dims[2:]} if weight else {}), **step.attrs, **ceil_mode}

    if a.step and b.step and a.step.kind == b.step.kind and a.step.attrs.keys() & {"strides", "coordinates"}:
        same_rank = len(a.step.attrs.get("strides", ())) == len(b.step.attrs.get("strides", ()))
        return (written(a.step), written(b.step)) if same_rank else None
    return None


def _value(key: str, value: Any) -> str:
    if isinstance(value, tuple) and len(set(value)) == 1 and key != "sizes":
        value = value[0]
        if key == "pads":
            return f"{value[0]} on both sides" if value[0] == value[1] else f"{value[0]} before and {value[1]} after"
    return shown(value)


def _sentence(kind: str, key: str, a: Any, b: Any) -> str:
    if key in _SWITCHES:
        return _SWITCHES[key].format(on="BA"[bool(a)], off="AB"[bool(a)])
    subject = _WORDS_BY_KIND.get((kind, key)) or _WORDS.get(key, f"the {key.replace('_', ' ')}")
    one_sided = key == "pads" and sum(any(low != high for low, high in pads or ()) for pads in (a, b)) == 1
    hint = " (one-sided against symmetric)" * one_sided
    return f"{subject} is {_value(key, a)} in A and {_value(key, b)} in B{hint}"


def _opaque(a: Op, b: Op, keys: list[str]) -> Finding:
    if "op" in keys:
        return Finding("operator", a.nodes, b.nodes, f"A has {describe(a)} and B has {describe(b)}", sure=False)
    keys = [key for key in keys if key in a.attrs and key in b.attrs] or keys
    text = "; ".join(_sentence(a.kind, key, a.attrs.get(key), b.attrs.get(key)) for key in keys)
    return Finding("attribute", a.nodes, b.nodes, text, sure=False)


def _operator(a: Op, b: Op) -> Finding:
    """A pooling and a reduction of reshaped values may well be the same."""
    sure = a.kind == b.kind or "reduce" not in (a.kind, b.kind)
    return Finding("operator", a.nodes, b.nodes, f"A uses {describe(a)} and B uses {describe(b)}", sure=sure)


def check_attributes(a: Op, b: Op, tolerance: Tolerance, adrift: bool) -> Finding | None:
    """Where an earlier difference has set the shapes `adrift`, what follows from them is no news."""
    rtol = tolerance.relative(max(a.spacing, b.spacing), _ROUNDING_STEPS)
    ours, theirs = settings(a), settings(b)
    keys = _differing(ours, theirs, rtol)
    if a.kind == b.kind and not keys:
        return None
    if a.kind == "opaque":
        return _opaque(a, b, keys)
    spelled = _as_spelled(a, b)
    if spelled and ((written := _differing(*spelled, rtol)) or adrift):
        ours, theirs, keys = *spelled, written
    elif a.kind != b.kind or (a.kind in ("clip", "gelu", "reduce") and describe(a) != describe(b)):
        return None if adrift and describe(a) == describe(b) else _operator(a, b)
    keys = [key for key in keys if not (adrift and key in _FROM_SHAPES) and _GOES_WITH.get(key) not in keys]
    text = "; ".join(_sentence(a.kind, key, ours.get(key), theirs.get(key)) for key in keys)
    if a.kind == "matmul" and 1 in (ours["scale"], theirs["scale"]):
        has, lacks = "BA" if ours["scale"] == 1 else "AB"
        text = f"{has} scales this product by {shown(ours['scale'] * theirs['scale'])} and {lacks} does not scale it"
    scales = a.kind in ("matmul", "rescale")
    hold = Hold.SOFT if scales or a.kind in ("slice", "pad") else Hold.LOCAL
    topic = "factor" if scales else "padding" if keys == ["pads"] else ""
    return Finding("attribute", a.nodes, b.nodes, text, hold, topic=topic) if keys else None
