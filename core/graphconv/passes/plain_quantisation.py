"""Recognises quantisation that is spelled with casts and products, as torchao and hand-written layers spell it."""

from typing import NamedTuple

from graphconv.ir import Step, Value
from graphconv.passes.constants import is_constant
from graphconv.passes.engine import Rewriter
from graphconv.passes.matching import both_orders, filler


class ScaledProduct(NamedTuple):
    """`(x @ weight) * scale`, for a weight of bytes."""

    x: Value
    weight: Value
    scale: Value
    product: Step
    rounding: Step | None
    """The step that rounds `x` on its way into the product, if there is one."""


def _behind(rw: Rewriter, value: Value, *kinds: str) -> Value:
    while step := rw.made_by(value, *kinds):
        value = step.reads[0]
    return value


def stored_bytes(rw: Rewriter, value: Value) -> Value | None:
    """The weight of bytes that `value` is a cast of."""
    integers = _behind(rw, value, "cast")
    is_stored = _behind(rw, integers, "reshape", "transpose").is_weight
    return integers if is_stored and integers.dtype in ("int8", "uint8") and integers.rank > 1 else None


def is_stored_scale(rw: Rewriter, value: Value) -> bool:
    return is_constant(_behind(rw, value, "reshape", "cast"))


def scaled_product(rw: Rewriter, step: Step) -> ScaledProduct | None:
    """What the `mul` in `step` ends. The input may be rounded too, with a scale that comes between the two."""
    for y, scale in both_orders(step):
        inner = rw.made_by(y, "mul")
        candidates: list[tuple[Value, Value | None]] = [*both_orders(inner)] if inner else [(y, None)]
        for unscaled, input_scale in candidates if is_stored_scale(rw, scale) else []:
            product = rw.made_by(_behind(rw, unscaled, "cast"), "matmul")
            weight = product and stored_bytes(rw, product.reads[1])
            if not product or not weight or weight.rank != 2 or scale.dims[-1:] not in ((), weight.dims[1:]):
                continue
            found = _rounded(rw, product.reads[0], input_scale) if input_scale else (product.reads[0], None)
            if found and found[0].dtype == step.outputs[0].dtype and scale.size in (1, weight.dims[1]):
                return ScaledProduct(found[0], weight, scale, product, found[1])
    return None


def _rounded(rw: Rewriter, integers: Value, scale: Value) -> tuple[Value, Step] | None:
    """The `x` of `clip(round(x / scale), -128, 127)`, and the step that rounds it."""
    clip = rw.made_by(_behind(rw, integers, "cast", "reshape"), "clip")
    if clip is None or clip.attrs["min"] not in (-128, -127) or clip.attrs["max"] != 127:
        return None
    rounding = rw.made_by(_without(rw, clip.reads[0], "add", 0), "round")
    division = rounding and rw.made_by(rounding.reads[0], "div", "mul")
    if not rounding or not division:
        return None
    x, divisor = division.reads
    if division.kind == "mul":
        inverse = rw.made_by(_without(rw, divisor, "mul", 1), "reciprocal")
        divisor = inverse.reads[0] if inverse else x
    is_undone = divisor is _behind(rw, scale, "reshape") and divisor.dims[-1:] in ((), (1,))
    return (x, rounding) if is_undone else None


def _without(rw: Rewriter, value: Value, kind: str, neutral: float) -> Value:
    step = rw.made_by(value, kind)
    is_idle = step is not None and filler(rw, step.reads[1]) == neutral
    return step.reads[0] if step and is_idle else value
