"""Holds the kinds and the attributes of two paired ops against each other."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from graphconv.compare.check.context import Context
from graphconv.compare.check.evidence import Cause, Finding, Offset
from graphconv.compare.numeric.sampling import ROUNDING_STEPS
from graphconv.compare.view.axes import settings
from graphconv.compare.view.constants import spacing
from graphconv.compare.view.ops import AFFINE, Op, has_trait
from graphconv.ir import Dim, Symbol, is_unknown, substitute
from graphconv.ir.dtypes import is_integer
from graphconv.ops import Trait

_FROM_SHAPES = frozenset(("sizes", "shape", "start", "stop", "repeats", "k", "overhang", "axes", "axis"))
_LARGEST_EXPONENT = 80
_PROBED_NUMBERS = ("clip", "pad", "resize")
"""Probes decide on their numbers. Any other op with another epsilon or slope differs, whatever probes say."""


def is_close(a: Any, b: Any, rtol: float, sizes: Mapping[Symbol, Dim]) -> bool:
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        return len(a) == len(b) and all(is_close(x, y, rtol, sizes) for x, y in zip(a, b, strict=True))
    if isinstance(a, Symbol) or isinstance(b, Symbol):
        if not isinstance(a, Symbol | int) or not isinstance(b, Symbol | int):
            return False
        both_free = is_unknown(a) and is_unknown(b) and a not in sizes and b not in sizes
        return both_free or a == b or substitute(a, sizes) == b or substitute(b, sizes) == a
    if {type(a), type(b)} in ({float}, {float, int}):
        return math.isclose(a, b, rel_tol=rtol) or (math.isnan(a) and math.isnan(b))
    return bool(a == b)


def check_attributes(a: Op, b: Op, context: Context, is_adrift: bool) -> list[Finding]:
    """Where an earlier difference has set the shapes adrift, what follows from them is no news."""

    def finding(cause: Cause, offset: Offset = Offset.ANY, is_shown: bool = True, **facts: Any) -> Finding:
        return Finding(cause, a.nodes, b.nodes, (a, b), facts, is_shown, offset)

    if a.kind == b.kind == "opaque":
        return _opaque(a, b, context)
    if a.kind != b.kind and not (a.kind in AFFINE and b.kind in AFFINE):
        # A pooling and a reduction of reshaped values may well be the same.
        return [finding(Cause.KIND, is_shown=not {a.kind, b.kind} & {"reduce", "opaque"})]
    rtol = context.options.relative(max(spacing(a.dtype), spacing(b.dtype)), ROUNDING_STEPS)
    ours, theirs = ({**(settings(op) if op.attrs else {}), "port": op.port} for op in (a, b))
    found = []
    for key in ours.keys() | theirs.keys():
        values = ours.get(key), theirs.get(key)
        if key == "trips" or is_close(*values, rtol, context.sizes) or _is_implied(a, b, key):
            continue
        if context.options.is_rounded(*values):
            continue
        if is_adrift and key in _FROM_SHAPES:
            found.append(finding(Cause.UNCHECKED, is_shown=False))
            continue
        is_number = float in map(type, values) and a.kind not in _PROBED_NUMBERS
        is_firm = is_number or (a.kind, key) == ("quantize", "rounding")
        found.append(finding(Cause.ATTRIBUTE, Offset.NOTHING if is_firm else Offset.ANY, key=key, values=values))
    if a.kind in ("softmax", "log_softmax", "softplus"):
        found += (finding(cause, Offset.NOTHING, side=side) for cause, side in _overlooked(a, b, context))
    if _computed_in_two_types(a, b):
        found.append(finding(Cause.DTYPE, is_shown=is_integer(a.dtype) and is_integer(b.dtype)))
    return sorted(found, key=lambda each: each.facts.get("key", ""))


def _overlooked(a: Op, b: Op, context: Context) -> Iterator[tuple[Cause, int]]:
    """What the inexact passes have overlooked on one side alone, and that side."""
    liberties = context.liberties
    for side, (own, other) in enumerate(((a, b), (b, a))):
        is_bare = liberties.overflowing.intersection(own.nodes) and liberties.overflowing.isdisjoint(other.nodes)
        if is_bare and any(_leaves_float32(own.kind, *context.nets[side].bounds(edge.op)) for edge in own.edges):
            yield Cause.OVERFLOW, side
        if liberties.guarded_by_hand.intersection(own.nodes) and liberties.guarded.isdisjoint(other.nodes):
            yield Cause.NAN_GUARD, side


def _leaves_float32(kind: str, low: float, high: float) -> bool:
    """Whether inputs between these bounds can make a bare exponential overflow, or a probability round to 0."""
    return (max(high, high - low) if kind == "log_softmax" else high) > _LARGEST_EXPONENT


def _is_implied(a: Op, b: Op, key: str) -> bool:
    """Whether the attribute has no effect, or only repeats the whole net's precision or a shape that an input gives."""
    if key in ("to", "dtype"):
        return a.kind != "cast" and not is_integer(a.dtype) and not is_integer(b.dtype)
    if key == "repeats_output":  # only the first output of a recurrent layer shows it
        return a.port != 0
    return key == "shape" and a.kind in ("reshape_to", "expand_to", "count_to")


def _computed_in_two_types(a: Op, b: Op) -> bool:
    """Whether arithmetic on integers of one type is done in two types."""
    if a.dtype == b.dtype or not (is_integer(a.dtype) or is_integer(b.dtype)) or a.kind in ("arg_reduce", "top_k"):
        return False
    sources = [[edge.op.dtype for edge in op.edges] for op in (a, b)]
    return sources[0] == sources[1] and not has_trait(a.kind, Trait.MOVES_DATA | Trait.CONVERTS)


def _opaque(a: Op, b: Op, context: Context) -> list[Finding]:
    """Only a run can vouch for an op that has no rule, unless both nets are one."""
    ours, theirs = a.nodes[0], b.nodes[0]
    frameworks = {net.graph.framework for net in context.nets}
    if ours.op != theirs.op or len(frameworks) > 1 or a.port != b.port:
        return [Finding(Cause.KIND, a.nodes, b.nodes, (a, b), is_shown=False)]
    if context.is_one_net and ours.name == theirs.name:
        return []
    keys = [
        key for key in sorted({*ours.attrs, *theirs.attrs}) if str(ours.attrs.get(key)) != str(theirs.attrs.get(key))
    ]
    facts = [{"key": key, "values": (ours.attrs.get(key), theirs.attrs.get(key))} for key in keys]
    found = [Finding(Cause.ATTRIBUTE, a.nodes, b.nodes, (a, b), each, is_shown=False) for each in facts]
    return found or [Finding(Cause.NO_RULE, a.nodes, b.nodes, (a, b), is_shown=False)]
