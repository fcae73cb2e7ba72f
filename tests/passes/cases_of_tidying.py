"""Cases for the passes that undo the detours of exporters, and that recognise quantisers."""

import math

from graphconv.ir import Role
from tests.passes.programs import BATCH, LENGTH, Case


def directions(e, perm):
    stacked = e.stack([e.x(LENGTH, BATCH, 2), e.x(LENGTH, BATCH, 2)], 1)
    return e.reshape(e.transpose(stacked, perm), (LENGTH, BATCH, 4))


def with_token(e, tokens):
    return e.transpose(e("concat", e.x(BATCH, 3, tokens), e.x(BATCH, 3, 4), axis=2), (0, 2, 1))


def into_heads(e, perm):
    return e.unflatten(e("linear", e.transpose(e.x(3, 3, 3), perm), e.w(4, 3)), 2, (2, 2))


def from_heads(e, perm):
    merged = e.flatten(e.transpose(e.x(BATCH, 2, LENGTH, 2), (2, 0, 1, 3)), 2)
    return e.transpose(e("linear", merged, e.w(3, 4), e.w(3)), perm)


def packed(e, shape, perm):
    y = e.reshape(e("linear", e.x(BATCH, LENGTH, 3), e.w(12, 3)), (BATCH, LENGTH, *shape))
    return e.slice(e.transpose(y, perm), 0, 1, 2)


def scaled_and_shifted(e, x, mean, variance):
    factor = e("mul", e("rsqrt", e("add", variance, 0.1)), e.w(3))
    return e("add", e("mul", x, factor), e("sub", e.w(3), e("mul", mean, factor)))


def by_stored_statistics(e, *shape):
    return scaled_and_shifted(e, e.x(*shape), e.w(3, role=Role.BUFFER), e.w(3, role=Role.BUFFER, positive=True))


def masked(e, mask):
    return e("attention", *(e.x(BATCH, LENGTH, 2) for _ in range(3)), mask, scale=0.5)


def half(e, number, **attrs):
    return e("trilu", e("fill", shape=(LENGTH, LENGTH), value=number, dtype="float32"), **attrs)


def half_away(e, x):
    return e("mul", e("sign", x), e("floor", e("add", e("abs", x), 0.5)))


def by_hand(e, highest=127):
    levels = e("add", e("round", e("div", e.x(2, 3), 0.25)), 3.0)
    return e.cast(e("clip", levels, min=-128, max=highest), "int8")


def rounded_first(e, scale):
    return e("quantize", e("mul", half_away(e, e("div", e.x(2, 3), scale)), 2.0), 2.0, to="int8")


def rescaled(e, integers):
    return e("mul", e("sub", e.cast(integers, "float32"), 3.0), 0.25)


def clipped(e, highest):
    return e("dequantize", e("clip", e("quantize", e.x(2, 3), 0.25, to="int32"), min=0, max=highest), 0.25)


def scores(e, after):
    product = e("einsum", e.x(2, 4, 2, 3), e.x(2, 5, 2, 3), equation="aecd,abcd->acbe")
    return e("softmax", product, axis=3) if after == "softmax" else e(after, product)


def biased_heads(e, *shape):
    return e("add", e.unflatten(e("linear", e.x(BATCH, 2, 3), e.w(4, 3)), 2, (2, 2)), e.w(*shape))


def both_ways(e):
    x = e.x(LENGTH, BATCH, 3)
    outputs = [e.several("recurrent", x, e.w(2, 3), e.w(2, 2), cell="tanh", reverse=way)[0] for way in (False, True)]
    return e("concat", *(e.transpose(y, (1, 0, 2)) for y in outputs), axis=2)


CASES = [
    Case("join_directions_first", both_ways, "recurrent recurrent concat transpose"),
    Case("einsum_as_layer", lambda e: scores(e, "softmax"), "transpose transpose matmul softmax"),
    Case("einsum_as_layer", lambda e: scores(e, "tanh"), None),
    Case("bias_before_heads", lambda e: biased_heads(e, 2, 2), "linear reshape"),
    Case("bias_before_heads", lambda e: biased_heads(e, 2, 2, 1), None),
    Case("name_quantize", by_hand, "quantize", nan=False),
    Case("name_quantize", lambda e: by_hand(e, 100), None, nan=False),
    Case("rounding_into_quantize", lambda e: rounded_first(e, 2.0), "quantize", nan=False),
    Case("rounding_into_quantize", lambda e: rounded_first(e, 3.0), None, nan=False),
    Case("name_dequantize", lambda e: rescaled(e, e("quantize", e.x(3), 0.5, to="int8")), "quantize dequantize", False),
    Case("name_dequantize", lambda e: rescaled(e, e.x(3, dtype="uint8")), None),
    Case("clip_into_quantize", lambda e: clipped(e, 255), "quantize dequantize", nan=False),
    Case("clip_into_quantize", lambda e: clipped(e, 127), None, nan=False),
    Case(
        "pad_after_transpose",
        lambda e: e.transpose(e("pad", e.x(2, 3, 4), pads=((0, 0), (1, 2), (0, 0))), (0, 2, 1)),
        "transpose pad",
    ),
    Case("concat_after_transpose", lambda e: with_token(e, 1), "transpose transpose concat"),
    Case("concat_after_transpose", lambda e: with_token(e, 2), None),
    Case("stack_as_concat", lambda e: directions(e, (0, 2, 1, 3)), "reshape reshape reshape reshape concat"),
    Case("stack_as_concat", lambda e: directions(e, (0, 2, 3, 1)), None),
    Case("transpose_after_linear", lambda e: into_heads(e, (1, 0, 2)), "linear transpose reshape"),
    Case("transpose_after_linear", lambda e: into_heads(e, (0, 2, 1)), None),
    Case("transpose_before_linear", lambda e: from_heads(e, (1, 0, 2)), "transpose reshape transpose linear"),
    Case("transpose_before_linear", lambda e: from_heads(e, (0, 2, 1)), None),
    Case("split_before_heads", lambda e: packed(e, (3, 2, 2), (2, 0, 3, 1, 4)), "linear slice reshape transpose"),
    Case("split_before_heads", lambda e: packed(e, (2, 3, 2), (3, 0, 2, 1, 4)), None),
    Case("name_batch_norm", lambda e: by_stored_statistics(e, BATCH, 3), "batch_norm"),
    Case("simplify_mask", lambda e: masked(e, half(e, -math.inf, upper=True, k=1)), "attention", nan=False),
    Case("simplify_mask", lambda e: masked(e, e("equal", half(e, 1.0, upper=False), 1.0)), "attention", nan=False),
    Case("simplify_mask", lambda e: masked(e, half(e, -math.inf, upper=True, k=2)), None, nan=False),
    Case("simplify_mask", lambda e: masked(e, half(e, 1.0, upper=False)), None, nan=False),
]
