"""Holds the kinds and the attributes of two paired ops against each other."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from graphconv.compare.axes import settings
from graphconv.compare.findings import Finding, Hold, Tolerance
from graphconv.compare.form import Op
from graphconv.compare.wording import describe, listed, shown

_WORDS = {
    "strides": "the stride",
    "pads": "the padding",
    "dilations": "the dilation",
    "kernel": "the kernel size",
    "groups": "the number of groups",
    "output_padding": "the output padding",
    "overhang": "the overhang of the last window (ceil mode)",
    "alpha": "alpha",
    "beta": "beta",
    "epsilon": "epsilon",
    "coordinates": "the coordinate convention",
    "cubic_a": "the cubic coefficient",
    "sizes": "the output size",
    "port": "the output that is used",
}
_WORDS_BY_KIND = {("leaky_relu", "alpha"): "the leaky ReLU's slope", ("matmul", "scale"): "the scale of the product"}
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
    if a.step and b.step and a.step.kind == b.step.kind and a.step.attrs.keys() & {"strides", "coordinates"}:
        return a.step.attrs, b.step.attrs
    return None


def _value(key: str, value: Any) -> str:
    if isinstance(value, tuple) and len(set(value)) == 1 and key != "sizes":
        value = value[0]
        if key == "pads":
            return f"{value[0]} on both sides" if value[0] == value[1] else f"{value[0]} before and {value[1]} after"
    return shown(value)


def _sentence(kind: str, key: str, a: Any, b: Any) -> str:
    if key == "count_pad":
        return f"the average pooling counts the padding in {'BA'[bool(a)]} and leaves it out in {'AB'[bool(a)]}"
    subject = _WORDS_BY_KIND.get((kind, key)) or _WORDS.get(key, f"the {key.replace('_', ' ')}")
    one_sided = key == "pads" and sum(any(low != high for low, high in pads or ()) for pads in (a, b)) == 1
    hint = " (one-sided against symmetric)" * one_sided
    return f"{subject} is {_value(key, a)} in A and {_value(key, b)} in B{hint}"


def check_attributes(a: Op, b: Op, tolerance: Tolerance, adrift: bool) -> Iterator[Finding]:
    """Where an earlier difference has set the shapes `adrift`, what follows from them is no news."""
    rtol = tolerance.relative(max(a.spacing, b.spacing), _ROUNDING_STEPS)
    ours, theirs = settings(a), settings(b)
    keys = _differing(ours, theirs, rtol) if a.kind == b.kind else None
    if keys == []:
        return
    if a.kind == "opaque":
        text = f"A has {describe(a)} and B has {describe(b)}"
        if "op" not in (keys or ()):
            text = listed(_sentence(a.kind, key, ours.get(key), theirs.get(key)) for key in keys or ())
        yield Finding("operator" if "op" in (keys or ()) else "attribute", a.nodes, b.nodes, text, Hold.LOCAL, False)
        return
    if spelled := _as_spelled(a, b):
        written = [key for key in _differing(*spelled, rtol) if keys is None or key in keys or "pads" not in keys]
        if written or adrift:
            ours, theirs, keys = *spelled, written
    if keys is None or (a.kind in ("clip", "gelu", "reduce") and describe(a) != describe(b)):
        yield Finding("operator", a.nodes, b.nodes, f"A uses {describe(a)} and B uses {describe(b)}", Hold.LOCAL)
        return
    keys = [key for key in keys if not (adrift and key in _FROM_SHAPES)]
    keys = [key for key in keys if key != "count_pad" or "pads" not in keys]
    if keys:
        text = "; ".join(_sentence(a.kind, key, ours.get(key), theirs.get(key)) for key in keys)
        scales = a.kind in ("matmul", "rescale")
        if a.kind == "matmul" and 1 in (ours["scale"], theirs["scale"]):
            has, lacks = "BA" if ours["scale"] == 1 else "AB"
            text = (
                f"{has} scales this product by {shown(ours['scale'] * theirs['scale'])} and {lacks} does not scale it"
            )
        hold = Hold.SOFT if scales or a.kind in ("slice", "pad") else Hold.LOCAL
        yield Finding("attribute", a.nodes, b.nodes, text, hold, topic="factor" * scales)
