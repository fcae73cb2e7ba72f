"""Cases for the passes that recognise activations, norms and attention."""

import math

import numpy as np

from tests.passes.programs import BATCH, LENGTH, Case


def on_x(function, *shape):
    return lambda e: function(e, e.x(*(shape or (40,))))


def gelu(e, x, root=1.4142135):
    return e("mul", e("mul", x, e("add", e("erf", e("div", x, root)), 1.0)), 0.5)


def gelu_tanh(e, x, cubic=0.044715):
    inner = e("mul", e("mul", x, 0.7978845608), e("add", 1.0, e("mul", e("mul", cubic, x), x)))
    return e("mul", e("mul", 0.5, x), e("add", 1.0, e("tanh", inner)))


def relu6_gate(e, x, top=6.0):
    return e("div", e("clip", e("add", x, 3.0), min=0.0, max=top), 6.0)


def softplus(e, x):
    return e("add", e("log1p", e("exp", e("neg", e("abs", x)))), e("relu", x))


def layer_norm(e, x, axis=1, correction=None):
    centred = e("sub", x, e.mean(x, 1))
    variance = e.mean(e("pow", centred, 2.0), axis)
    if correction:
        variance = e("mul", variance, correction)
    return e("div", centred, e("sqrt", e("add", variance, 1e-5)))


def unit_length(e, x, squares=None):
    return e("mul", x, e("rsqrt", e("clip", e.mean(squares or e("mul", x, x), 1, mode="sum"), min=1e-4)))


def capped_unit_length(e, x):
    return e("mul", e("clip", e("rsqrt", e.mean(e("mul", x, x), 1, mode="sum")), max=0.5), x)


def guarded_length(e, x, tiny=2.0**-126):
    squares = e.mean(e("mul", x, x), 1, mode="sum")
    return e("where", e("equal", squares, 0.0), 0.0, e("sqrt", e("clip", squares, min=tiny)))


def corrected_variance(e, x, centre=1):
    centred = e("sub", x, e.mean(x, centre))
    return e("sub", e.mean(e("pow", centred, 2.0), 1), e("pow", e.mean(centred, 1), 2.0))


def is_finite(e, x):
    return e("not", e("or", e("isnan", x), e("isinf", x)))


def logsumexp(e, x, test=is_finite, keepdims=True, axis=1):
    largest = e.mean(x, axis, mode="max")
    shift = e("where", test(e, largest), largest, 0.0)
    total = e("reduce", e("exp", e("sub", x, shift)), mode="sum", axes=(1,), keepdims=keepdims)
    return e("add", e("log", total), e.reshape(shift, total.dims))


def layer_norm_by_moments(e, x):
    mean = e.mean(x, 1)
    variance = e("sub", e.mean(e("mul", x, x), 1), e("mul", mean, mean))
    return e("mul", e("sub", x, mean), e("pow", e("add", variance, 1e-3), -0.5))


def keras_layer_norm(e, x, lowest=0.0):
    centred = e("sub", x, e.mean(x, 1))
    variance = e("sub", e.mean(e("mul", centred, centred), 1), e("pow", e.mean(centred, 1), 2.0))
    return e("mul", centred, e("mul", e("rsqrt", e("add", e("clip", variance, min=lowest), 1e-3)), e.w(8)))


def scaled_before_centring(e, x, sign="sub"):
    factor = e.w(8)
    return e("add", e("mul", x, factor), e(sign, e.w(8), e("mul", e.mean(x, 1), factor)))


def rms_norm(e, x):
    mean = e("div", e.unsqueeze(e("reduce", e("mul", x, x), mode="sum", axes=(1,)), [1]), 8.0)
    return e("mul", x, e("reciprocal", e("sqrt", e("add", mean, 1e-6))))


def misplaced_mean(e, x):
    """The mean of each row is taken off the columns."""
    return e("div", x, e("sqrt", e("reduce", e("mul", x, x), mode="mean", axes=(1,))))


def softmax(e, x, shift=True):
    powers = e("exp", e("sub", x, e.mean(x, 1, mode="max")) if shift else x)
    return e("div", powers, e.mean(powers, 1, mode="sum"))


def log_softmax(e, x):
    y = e("sub", x, e.mean(x, 1, mode="max"))
    return e("sub", y, e("log", e.mean(e("exp", y), 1, mode="sum")))


def grouped(e, x, shape):
    return e.reshape(e("layer_norm", e.reshape(x, shape), axes=(2,)), x.dims)


def qkv(e):
    return [e.x(BATCH, 2, 4, 3) for _ in range(3)]


def keep(e):
    return e.x(BATCH, 1, 4, 4, dtype="bool")


def guarded(e, weights):
    return e("where", e("isnan", weights), 0.0, weights)


def attention(e, low=None, guard=False, axis=-1):
    q, k, v = qkv(e)
    scores = e("div", e("matmul", e("mul", q, 0.5), e.move_axis(e("mul", k, 0.25), -1, -2)), 30.0)
    if low is not None:
        scores = e("add", e("where", keep(e), 0.0, low), scores)
    weights = e("softmax", scores, axis=axis)
    return e("matmul", guarded(e, weights) if guard else weights, v)


def filled(e, low):
    return e("softmax", e("where", e.x(6, 3, dtype="bool"), e.x(6, 3), low), axis=1)


def masked_twice(e):
    scores = e("matmul", e.x(2, 4, 3), e.x(2, 3, 4))
    causal = e("where", e.c(TRIANGLE, "bool"), scores, -3.4e38)
    return e("softmax", e("add", causal, e("where", e.x(2, 1, 4, dtype="bool"), 0.0, -1e4)), axis=2)


def added_twice(e, first):
    scores = e("add", e("matmul", e.x(2, 4, 3), e.x(2, 3, 4)), first)
    return e("softmax", e("add", scores, e("where", e.x(2, 1, 4, dtype="bool"), 0.0, -math.inf)), axis=2)


def prelu(e, x):
    return e("add", e("relu", x), e("mul", e.w(8), e("clip", x, max=0.0)))


TRIANGLE = np.tri(4, dtype=bool)


def divided_downwards(e, modulus=3):
    x = e("sub", e.x(6, dtype="int64"), 2)
    return e("trunc_div", e("sub", x, e("mod", x, modulus)), 3)


def more_true_than(e, count, mode="sum"):
    return e("greater", e("reduce", e.cast(e.x(3, 4, dtype="bool"), "int32"), mode=mode, axes=(1,)), count)


def none_is_false(e, mode):
    return e("not", e("reduce", e("not", e.x(3, 2, dtype="bool")), mode=mode, axes=(1,)))


CASES = [
    Case("name_any", lambda e: more_true_than(e, 0), "reduce"),
    Case("name_any", lambda e: more_true_than(e, 1), None),
    Case("name_any", lambda e: more_true_than(e, 0, "min"), None),
    Case("name_all", lambda e: none_is_false(e, "any"), "reduce"),
    Case("name_all", lambda e: none_is_false(e, "all"), None),
    Case("name_floor_div", divided_downwards, "sub floor_div"),
    Case("name_floor_div", lambda e: divided_downwards(e, 2), None),
    Case("name_activation", on_x(gelu), "gelu"),
    Case("name_activation", on_x(lambda e, x: gelu(e, e("mul", x, 2.0))), "mul gelu"),
    Case("name_activation", on_x(lambda e, x: gelu(e, x, 1.4142)), None),
    Case("name_activation", on_x(gelu_tanh), "gelu"),
    Case("name_activation", on_x(lambda e, x: gelu_tanh(e, x, 0.04471)), None),
    Case("name_activation", on_x(lambda e, x: e("div", x, e("add", 1.0, e("exp", e("neg", x))))), "silu"),
    Case("name_activation", on_x(lambda e, x: e("mul", x, e("sigmoid", e("clip", x, max=1e7)))), None),
    Case("name_activation", lambda e: e("mul", e.x(9), e("sigmoid", e.x(9))), None),
    Case("name_activation", on_x(lambda e, x: e("mul", x, relu6_gate(e, x))), "hardswish"),
    Case("name_activation", on_x(lambda e, x: e("mul", x, relu6_gate(e, x, None))), None),
    Case("name_activation", on_x(lambda e, x: e("mul", x, e("tanh", e("softplus", x)))), "mish"),
    Case("name_activation", on_x(softplus), "softplus"),
    Case("name_activation", on_x(lambda e, x: e("neg", e("softplus", e("neg", x)))), "log_sigmoid"),
    Case("name_activation", on_x(lambda e, x: e("div", x, e("add", e("abs", x), 1.0))), "softsign"),
    Case("name_activation", on_x(lambda e, x: e("where", e("less", x, 0.0), e("mul", x, 0.2), x)), "leaky_relu"),
    Case("name_activation", on_x(lambda e, x: e("where", e("less", x, 1e-9), e("mul", x, 0.2), x)), None),
    Case("name_activation", on_x(lambda e, x: e("max", x, e("mul", x, 0.2))), "leaky_relu"),
    Case("name_activation", on_x(lambda e, x: e("max", x, e("mul", x, 2.0))), None),
    Case("name_activation", on_x(lambda e, x: e("where", e("greater", x, 0.0), x, e("expm1", x))), "elu"),
    # This one turns NaN into 0, which ReLU does not.
    Case("name_activation", on_x(lambda e, x: e("where", e("greater", x, 0.0), x, 0.0)), None),
    Case("name_overflowing_activation", on_x(lambda e, x: e("log1p", e("exp", x))), "softplus"),
    Case("name_gated_silu", on_x(lambda e, x: e("mul", e("mul", e.x(40), x), e("sigmoid", x))), "silu mul"),
    Case("name_prelu", on_x(prelu, 3, 8), "prelu"),
    Case("bound_as_clip", lambda e: e("min", 6.0, e("max", e.x(30), 0.5)), "clip clip"),
    Case("merge_clips", lambda e: e("clip", e("relu", e.x(30)), min=-1.0, max=6.0), "clip"),
    Case("merge_clips", lambda e: e("clip", e("relu", e.x(30)), max=-1.0), None),
    Case("drop_idle_clip", lambda e: e("clip", e("sigmoid", e.x(30)), min=0.0, max=1.0), "sigmoid"),
    Case("drop_idle_clip", lambda e: e("clip", e("sigmoid", e.x(30)), min=1e-7, max=1.0), None),
    Case("drop_idle_clip", lambda e: e("clip", e.mean(e("tanh", e.x(3, 9)), 1), min=-1.0, max=1.0), None),
    Case("drop_idle_clip", lambda e: e("relu", e("abs", e.x(3, dtype="int8"))), None),
    Case("drop_idle_clip", lambda e: e("relu", e.mean(e("pow", e.x(3, 9), 2.0), 1, mode="sum")), "pow reduce"),
    Case("drop_idle_clip", lambda e: e("relu", e.mean(e("pow", e.x(3, 9), 3.0), 1, mode="sum")), None),
    Case("name_relu", lambda e: e("clip", e.x(30), min=0.0), "relu"),
    Case("relu_as_clip", lambda e: e("relu", e.x(30)), "clip"),
    Case("drop_type_limits", lambda e: e("clip", e.x(30, dtype="uint8"), min=0, max=2), "clip"),
    Case("drop_type_limits", lambda e: e("clip", e.x(30, dtype="float16"), max=65504.0), None),
    Case("prelu_as_leaky_relu", lambda e: e("prelu", e.x(30), 0.1), "leaky_relu"),
    Case(
        "clipped_line_as_hardsigmoid",
        lambda e: e("clip", e("add", e("mul", e.x(30), 0.2), 0.5), min=0.0, max=1.0),
        "hardsigmoid",
    ),
    Case("scaled_clip_as_hardsigmoid", on_x(relu6_gate), "hardsigmoid"),
    Case("scaled_clip_as_hardsigmoid", on_x(lambda e, x: relu6_gate(e, x, 6.01)), None),
    Case("sum_as_mean", lambda e: e("div", e.mean(e.x(2, 7), 1, mode="sum"), 7.0), "reduce"),
    Case("sum_as_mean", lambda e: e("div", e.mean(e.x(2, 4096), 1, mode="sum"), 4095.0), None),
    Case("sum_as_mean", lambda e: e("div", e.mean(e.x(2, 4096, dtype="float16"), 1, mode="sum"), 4094.0), None),
    Case(
        "merge_reductions",
        lambda e: e("reduce", e("reduce", e.x(BATCH, 3, 4, 4), mode="mean", axes=(2,)), mode="mean", axes=(2,)),
        "reduce",
    ),
    Case("merge_reductions", lambda e: e.mean(e.mean(e.x(3, 4), 0, mode="max"), 1), None),
    Case("reshape_into_reduction", lambda e: e.flatten(e.mean(e.x(BATCH, 3, 4, 4), 2, 3), 1), "reduce"),
    Case("spell_as_power", lambda e: e("div", 1.0, e("sqrt", e.x(30))), "pow"),
    Case(
        "scale_after_product",
        lambda e: e("matmul", e.x(2, 3), e.transpose(e("div", e.x(4, 3), 3.0), (1, 0))),
        "transpose matmul mul",
    ),
    Case("merge_scales", lambda e: e("div", e("mul", e.x(9), 3.0), 7.0), "mul"),
    Case("merge_scales", lambda e: e("div", e("mul", e.x(9), 1e37), 1e37), None),
    Case("name_norm", on_x(layer_norm, BATCH, 8), "layer_norm"),
    Case("name_norm", on_x(layer_norm_by_moments, 3, LENGTH), "layer_norm"),
    Case("name_norm", on_x(lambda e, x: layer_norm(e, x, correction=768 / 767), 2, 768), None),
    Case("name_norm", on_x(lambda e, x: layer_norm(e, x, axis=0), 8, 8), "reduce sub rms_norm"),
    Case("name_norm", on_x(keras_layer_norm, 3, 8), "layer_norm mul"),
    Case("name_norm", on_x(lambda e, x: keras_layer_norm(e, x, lowest=0.1), 3, 8), None),
    Case("centre_before_scaling", on_x(scaled_before_centring, 3, 8), "reduce sub mul add"),
    Case("centre_before_scaling", on_x(lambda e, x: scaled_before_centring(e, x, "add"), 3, 8), None),
    Case(
        "name_activation",
        on_x(lambda e, x: e("mul", e("mul", 0.5, x), e("sub", 1.0, e("erf", e("mul", x, -0.70710677))))),
        "gelu",
    ),
    Case("name_norm", on_x(rms_norm, 3, 8), "rms_norm"),
    Case("name_norm", on_x(misplaced_mean, 8, 8), None),
    Case("name_softmax", on_x(softmax, BATCH, 8), "softmax"),
    Case("name_softmax", on_x(lambda e, x: softmax(e, x, shift=False), 3, 8), None),
    Case("name_overflowing_softmax", on_x(lambda e, x: softmax(e, x, shift=False), 3, 8), "softmax"),
    Case("name_log_softmax", on_x(log_softmax, 3, 8), "log_softmax"),
    Case("name_log_softmax", on_x(lambda e, x: e("sub", x, e.mean(x, 1, mode="logsumexp")), 3, 8), "log_softmax"),
    Case(
        "name_log_softmax",
        on_x(lambda e, x: e("sub", x, e.mean(x, 1, 2, mode="logsumexp")), 3, 4, 2),
        "reshape log_softmax reshape",
    ),
    Case("name_log_softmax", on_x(lambda e, x: e("sub", x, e.mean(x, 0, 2, mode="logsumexp")), 3, 4, 2), None),
    Case("exp_of_log_softmax", lambda e: e("exp", e("log_softmax", e.x(3, 8), axis=1)), "softmax"),
    Case("name_logsumexp", on_x(logsumexp, BATCH, 8), "reduce"),
    Case("name_logsumexp", on_x(lambda e, x: logsumexp(e, x, keepdims=False), 3, 8), "reduce"),
    Case(
        "name_logsumexp",
        on_x(lambda e, x: logsumexp(e, x, lambda e, m: e("equal", e("sub", m, m), 0.0)), 3, 8),
        "reduce",
    ),
    Case("name_logsumexp", on_x(lambda e, x: logsumexp(e, x, lambda e, m: e("equal", m, 0.0)), 3, 8), None),
    Case("name_logsumexp", on_x(lambda e, x: logsumexp(e, x, axis=0), 8, 8), None),
    Case("divide_by_length", on_x(unit_length, BATCH, 8), "mul reduce sqrt clip div"),
    Case("divide_by_length", on_x(capped_unit_length, 9, 3), "mul reduce sqrt clip div"),
    Case("divide_by_length", on_x(lambda e, x: unit_length(e, x, squares=x), 3, 8), None),
    Case("drop_root_guard", on_x(guarded_length, BATCH, 8), "mul reduce sqrt"),
    Case("drop_root_guard", on_x(lambda e, x: guarded_length(e, x, tiny=1e-12), 3, 8), None),
    Case("drop_mean_correction", on_x(corrected_variance, BATCH, 8), "reduce sub pow reduce"),
    Case("drop_mean_correction", on_x(lambda e, x: corrected_variance(e, x, centre=0), 8, 8), None),
    Case("log_of_softmax", lambda e: e("log", e("softmax", e.x(3, 8), axis=1)), "log_softmax"),
    Case("name_group_norm", on_x(lambda e, x: grouped(e, x, (BATCH, 2, 12)), BATCH, 4, 6), "group_norm"),
    Case("name_group_norm", on_x(lambda e, x: grouped(e, x, (2, 3, 8)), 2, 4, 6), None),
    Case(
        "affine_into_norm",
        lambda e: e("add", e("mul", e.w(8), e("layer_norm", e.x(3, 8), axes=(1,))), e.w(1, 8)),
        "layer_norm",
    ),
    Case(
        "affine_into_norm",
        lambda e: e("mul", e("layer_norm", e.x(2, 3, 4, 4), axes=(2, 3)), e.w(3, 1, 1)),
        "group_norm",
    ),
    Case("affine_into_norm", lambda e: e("mul", e("layer_norm", e.x(3, 8), None, e.w(8), axes=(1,)), e.w(8)), None),
    Case(
        "drop_neutral_affine", lambda e: e("group_norm", e.x(2, 2, 4), e.c([1, 1]), e.c([0, 0]), groups=2), "group_norm"
    ),
    Case("fill_as_added_mask", lambda e: filled(e, -math.inf), "where add softmax", nan=False),
    Case("fill_as_added_mask", lambda e: filled(e, -3.4e38), "where add softmax", nan=False),
    Case("fill_as_added_mask", masked_twice, "matmul where add add softmax", nan=False),
    Case("fill_as_added_mask", lambda e: filled(e, -1e4), None),
    Case(
        "finite_fill_as_added_mask",
        lambda e: e("softmax", e("where", e.c(TRIANGLE, "bool"), e.x(4, 4), -1e4), axis=1),
        "add softmax",
    ),
    Case("name_attention", attention, "transpose transpose attention"),
    Case("name_attention", lambda e: attention(e, -1e9), "where transpose transpose attention"),
    Case("name_attention", lambda e: attention(e, -math.inf, True), "where transpose transpose attention", nan=False),
    # A row that is masked whole is NaN here, and zeros in the kind.
    Case("name_attention", lambda e: attention(e, -math.inf), None),
    Case("name_attention", lambda e: attention(e, axis=2), None),
    Case(
        "drop_idle_nan_guard",
        lambda e: attention(e, guard=True),
        "mul mul transpose matmul div softmax matmul",
        nan=False,
    ),
    Case("drop_idle_nan_guard", lambda e: attention(e, -math.inf, guard=True), None, nan=False),
    Case("merge_masks", lambda e: added_twice(e, e.c(np.where(TRIANGLE, 0, -np.inf))), "matmul where add add softmax"),
    Case("merge_masks", lambda e: added_twice(e, e.w(4, 4)), None),
    Case("drop_nan_guard", lambda e: guarded(e, e("softmax", e.x(3, 4), axis=1)), "softmax"),
    Case(
        "simplify_mask", lambda e: e("attention", *qkv(e), e("where", keep(e), 0.0, -math.inf)), "attention", nan=False
    ),
    Case("simplify_mask", lambda e: e("attention", *qkv(e), e.c(TRIANGLE, "bool")), "attention"),
    Case("simplify_mask", lambda e: e("attention", *qkv(e), e.c(np.tri(4, k=1), "bool")), None),
    Case(
        "spell_attention",
        lambda e: e("attention", *qkv(e), causal=True),
        "transpose matmul mul add softmax matmul",
        nan=False,
    ),
    Case(
        "spell_attention",
        lambda e: e("attention", e.x(BATCH, 4, 4, 3), *qkv(e)[:2], keep(e), scale=0.01),
        "reshape expand reshape reshape expand reshape transpose matmul mul where add softmax isnan where matmul",
        nan=False,
    ),
]
