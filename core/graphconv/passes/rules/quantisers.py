"""Recognises a `quantize` or a `dequantize` that is spelled out in arithmetic."""

from graphconv.ir import Step, Value
from graphconv.ops import literal
from graphconv.passes.constants import scalar
from graphconv.passes.engine import Replacement, Rewriter, rewrites
from graphconv.passes.matching import both_orders, unshifted, with_number
from graphconv.passes.ranges import clip_bounds, keeps_values, type_range
from graphconv.passes.rules.quantisation import is_same_setting

_NARROW_TYPES = {type_range(dtype): dtype for dtype in ("int8", "uint8", "int16", "uint16")}
_FARTHEST = 6


def _before_rounding(rw: Rewriter, value: Value) -> tuple[Value, str] | None:
    """`x` and where its halves go, if `value` is `round(x)` or `sign(x) * floor(abs(x) + 0.5)`."""
    if step := rw.made_by(value, "round"):
        return step.reads[0], "even"
    product = rw.made_by(value, "mul")
    for first, second in both_orders(product) if product else ():
        sign, floor = rw.made_by(first, "sign"), rw.made_by(second, "floor")
        if sign and floor:
            magnitude, shift = unshifted(rw, floor.reads[0])
            absolute = rw.made_by(magnitude, "abs")
            if absolute and shift == 0.5 and absolute.reads == sign.reads:
                return sign.reads[0], "away"
    return None


def _levels(rw: Rewriter, value: Value) -> tuple[Value, Value, str] | None:
    """`x`, `scale` and the rounding, if `value` is `x / scale`, rounded."""
    found = _before_rounding(rw, value)
    quotient = found and rw.made_by(found[0], "div")
    if not found or not quotient or quotient.reads[0].type != value.type:
        return None
    return quotient.reads[0], quotient.reads[1], found[1]


def _zero_point(number: float, dtype: str | None) -> Value | None:
    """None unless the number is one of that integer type."""
    lowest, highest = type_range(dtype)
    return literal(int(number), dtype) if lowest <= number <= highest and number == int(number) else None


@rewrites("cast")
def name_quantize(rw: Rewriter, step: Step, clipped: Value) -> Replacement:
    """`round(x / scale) + zero`, clipped to the range of an integer type and cast to it."""
    clip, dtype = rw.made_by(clipped, "clip"), step.attrs["to"]
    if clip is None or dtype not in (*_NARROW_TYPES.values(), "int32") or clip_bounds(clip) != type_range(dtype):
        return None
    rounded, shift = unshifted(rw, clip.reads[0])
    widening = rw.made_by(rounded, "cast")
    if widening and keeps_values(widening.reads[0].dtype, rounded.dtype):  # A float32 lacks the largest int32.
        rounded = widening.reads[0]
    found, zero = _levels(rw, rounded), _zero_point(shift, dtype)
    if found is None or zero is None:
        return None
    x, scale, rounding = found
    rw.absorb_back_to(x)
    return rw("quantize", x, scale, zero if shift else None, to=dtype, rounding=rounding)


@rewrites("quantize")
def rounding_into_quantize(rw: Rewriter, step: Step, y: Value, scale: Value, *zero: Value | None) -> Replacement:
    """A tensor that was just rounded to multiples of the scale leaves the `quantize` nothing to decide."""
    product = rw.made_by(y, "mul")
    found = product and _levels(rw, product.reads[0])
    if not product or not found or step.outputs[0].dtype not in _NARROW_TYPES.values():
        return None
    x, own_scale, rounding = found
    if not is_same_setting(scale, own_scale) or not is_same_setting(scale, product.reads[1]):
        return None
    rw.absorb_back_to(x)
    return rw.again(step, x, scale, *zero, rounding=rounding)


def _is_quantised(rw: Rewriter, value: Value) -> bool:
    """Whether a `quantize` made these integers. Others, such as the pixels of an image, are just numbers."""
    for _ in range(_FARTHEST):
        step = rw.made_by(value, "quantize", "reshape", "transpose", "slice", "concat", "max_pool", "cast")
        if step is None or step.kind == "quantize":
            return step is not None
        value = step.reads[0]
    return False


@rewrites("mul")
def name_dequantize(rw: Rewriter, step: Step, *_: Value) -> Replacement:
    """`(float(levels) - zero) * scale`, where the levels come from a `quantize`."""
    found = with_number(step)
    if found is None or found[0].dtype != "float32":
        return None
    floats, shift = unshifted(rw, found[0])
    cast = rw.made_by(floats, "cast")
    if cast is None or cast.reads[0].dtype not in _NARROW_TYPES.values() or not _is_quantised(rw, cast.reads[0]):
        return None
    (levels,) = cast.reads
    zero = _zero_point(-shift, levels.dtype)
    if zero is None:
        return None
    rw.absorb_back_to(levels)
    return rw("dequantize", levels, literal(found[1], "float32"), zero if shift else None)


@rewrites("dequantize")
def clip_into_quantize(rw: Rewriter, step: Step, levels: Value, scale: Value, zero: Value | None = None) -> Replacement:
    """Integers that are clipped to the range of a narrow type, as by PyTorch's fake quantisation, have that type."""
    clip = rw.made_by(levels, "clip")
    quantize = clip and rw.made_by(clip.reads[0], "quantize")
    dtype = clip and _NARROW_TYPES.get(clip_bounds(clip))
    if not quantize or not dtype or levels.dtype != "int32":
        return None
    x, own_scale, own_zero = (*quantize.inputs, None)[:3]
    narrow_zero = zero and _narrowed(rw, zero, dtype)
    if (zero and not narrow_zero) or not is_same_setting(zero, own_zero):
        return None
    settings = [narrow_zero] if narrow_zero and scalar(narrow_zero) != 0 else []
    with rw.standing_for(quantize):
        narrow = rw.again(quantize, x, own_scale, *settings, to=dtype)
    return rw("dequantize", narrow, scale, *settings)


def _narrowed(rw: Rewriter, zero: Value, dtype: str) -> Value | None:
    """A zero point in that type, if it is a number of it or was cast from it."""
    if (number := scalar(zero)) is not None:
        return _zero_point(number, dtype)
    cast = rw.made_by(zero, "cast")
    return cast.reads[0] if cast and cast.reads[0].dtype == dtype else None
