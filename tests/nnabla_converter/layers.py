"""Random uses of each nnabla function. A case takes a Draw and returns the variables to compare. Needs nnabla."""

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import numpy as np
from nnabla import function_bases


class Draw:
    """Seeded choices, and the inputs that were made with them."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.inputs = {}

    def int(self, low, high):
        return int(self.random.integers(low, high + 1))

    def ints(self, low, high, count):
        return tuple(self.int(low, high) for _ in range(count))

    def pick(self, *options):
        return options[self.int(0, len(options) - 1)]

    def flag(self):
        return self.pick(False, True)

    def flags(self, *names):
        return {name: self.flag() for name in names}

    def axis(self, rank=3):
        return self.int(-rank, rank - 1)

    def axes(self, rank=3):
        return sorted(map(int, self.random.permutation(rank)[: self.int(1, rank)]))

    def given(self, array):
        variable = nn.Variable.from_numpy_array(np.asarray(array, np.float32))
        self.inputs[f"x{len(self.inputs)}"] = variable
        return variable

    def x(self, *shape, scale=1):
        return self.given(self.random.standard_normal(shape or (2, 3, 4)) * scale)

    def unit(self, *shape):
        return self.given(self.random.uniform(0.1, 0.9, shape or (2, 3, 4)))

    def whole(self, low, high, *shape):
        return self.given(self.random.integers(low, high + 1, shape or (2, 3, 4)))

    def halves(self):
        return self.given(self.random.integers(-6, 7, (2, 3, 4)) / 2)

    def window(self, rank):
        return {"pad": self.ints(0, 2, rank), "stride": self.ints(1, 2, rank), "dilation": self.ints(1, 2, rank)}


def convolution(layer, groups=(1, 2)):
    def case(d):
        rank, batch, group = d.int(1, 3), d.ints(1, 2, d.int(0, 2)), d.pick(*groups)
        x = d.x(*batch, 4, *d.ints(5, 7, rank))
        window = d.window(rank) | d.flags("with_bias")
        return layer(x, 6, d.ints(1, 3, rank), group=group, base_axis=len(batch), **window)

    return case


def depthwise(layer, factor):
    def case(d):
        rank = d.int(1, 2)
        x = d.x(2, 4, *d.ints(5, 7, rank))
        return layer(x, d.ints(1, 3, rank), **d.window(rank), **d.flags("with_bias"), **{factor: d.int(1, 2)})

    return case


def affine(layer):
    return lambda d: layer(d.x(), d.pick(5, (2, 3)), base_axis=d.int(1, 2), **d.flags("with_bias"))


def pooling(function, *flags):
    def case(d):
        rank = d.int(2, 3)
        kernel = d.ints(2, 3, rank)
        x = d.x(*d.ints(1, 2, d.int(0, 3)), *d.ints(4, 7, rank))
        return function(x, kernel, d.ints(1, 3, rank), pad=d.ints(0, 1, rank), **d.flags("ignore_border", *flags))

    return case


def recurrent(layer, states, **choices):
    def case(d):
        layers, both = d.int(1, 3), d.flag()
        x, first = d.x(4, 2, 3), [d.x(layers, 1 + both, 2, 5) for _ in range(states)]
        args = {name: d.pick(*options) for name, options in choices.items()} | d.flags("with_bias", "training")
        return layer(x, *first, num_layers=layers, bidirectional=both, **args)

    return case


def fused_convolution(d):
    normalised, x, weight = d.flag(), d.x(2, 3, 6, 6), d.x(4, 3, 3, 3)
    bias = None if normalised or d.flag() else d.x(4)
    vectors = [d.unit(1, 4, 1, 1) if normalised else None for _ in range(4)]
    nonlinearity, args = d.pick(("relu", []), ("identity", []), ("leaky_relu", [0.3]), ("elu", [0.5]), ("relu6", []))
    how = {"pad": d.pick((1, 1), (2, 0, 0, 2)), "pad_mode": d.pick("constant", "reflect"), "batch_stat": d.flag()}
    residual = d.x(2, 4, 6, 6) if d.flag() else None
    return F.fused_convolution(
        x, weight, bias, *vectors, residual, nonlinearity=nonlinearity, nonlinearity_args=args, **how
    )


def deformable_convolution(d):
    parts, window = d.int(1, 2), {"pad": (1, 1), "stride": (1, 1), "dilation": (1, 1)}
    if d.flag():
        window |= {"pad": (2, 1), "dilation": (2, 1)}
    x, offset = d.x(2, 4, 5, 6), d.x(2, parts * 18, 5, 6)
    mask = d.unit(2, parts * 9, 5, 6) if d.flag() else None
    args = {"group": d.int(1, 2), "deformable_group": parts, **window, **d.flags("with_bias")}
    return PF.deformable_convolution(x, 6, (3, 3), offset, mask, **args)


def interpolate(d):
    rank, how = d.int(1, 3), d.pick({}, {"align_corners": True}, {"half_pixel": True}, {"half_pixel_for_nn": True})
    mode = "nearest" if "half_pixel_for_nn" in how else d.pick("linear", "nearest")
    return F.interpolate(d.x(2, 3, *d.ints(2, 4, rank)), output_size=d.ints(1, 9, rank), mode=mode, **how)


def onnx_resize(d):
    size = d.pick({"sizes": (1, 2, *d.ints(2, 9, 2))}, {"scales": (1, 1, 1.5, 0.75)})
    coordinates = d.pick("half_pixel", "asymmetric", "align_corners") if "sizes" in size else "half_pixel"
    mode = d.pick("nearest", "linear", "cubic")
    return F.onnx_resize(d.x(1, 2, 4, 8), mode=mode, coordinate_transformation_mode=coordinates, **size)


def gather(d):
    axis = d.int(0, 3)
    batch = d.int(0, min(axis, 2))
    return F.gather(d.x(2, 3, 4, 5), d.whole(0, 1, *(2, 3)[:batch], 3, 2), axis, batch)


def quantize_linear(d):
    how = {"round_mode": d.pick("HALF_AWAY_FROM_ZERO", "HALF_TO_EVEN"), **d.flags("narrow_range")}
    scale, zero = d.given([[[1.0], [0.015625], [0.25]]]), d.whole(1, 9, 1, 3, 1)
    quantized = F.quantize_linear(d.halves(), scale, zero, dtype=d.pick(np.int8, np.uint8), **how)
    return F.dequantize_linear(quantized, scale, zero)


def transformer(d):
    sizes = {"embed_dim": 8, "num_heads": 2, "num_encoder_layers": 1, "num_decoder_layers": 1, "dim_feedforward": 6}
    return PF.transformer(d.x(4, 2, 8), d.x(3, 2, 8), dropout=0.0, **sizes)


def small_net(d):
    """A random stack of blocks, with skips."""
    x = d.x(2, 4, 8, 8)
    for block in range(d.int(2, 5)):
        with nn.parameter_scope(f"block{block}"):
            h = PF.convolution(x, 4, (3, 3), pad=(1, 1), group=d.pick(1, 2, 4))
            h = d.pick(
                lambda h: PF.batch_normalization(h, batch_stat=False),
                lambda h: PF.group_normalization(h, 2),
                PF.layer_normalization,
                PF.prelu,
            )(h)
            h = d.pick(F.relu, F.swish, F.tanh, F.gelu, F.elu)(h)
            x = d.pick(F.add2, F.mul2, F.maximum2)(x, h)
            x = F.unpooling(F.max_pooling(x, (2, 2)), (2, 2)) if d.flag() else x
    return F.softmax(PF.affine(F.global_average_pooling(x), 3))


def each(names, case):
    return {name: lambda d, name=name: case(d, getattr(F, name)) for name in names.split()}


_AFFINE = ("no_scale", "no_bias")
_COMPARISONS = "equal not_equal greater greater_equal less less_equal logical_and logical_or logical_xor"
_QUANTISED = (
    "binary_connect",
    "binary_weight",
    "inq",
    "fixed_point_quantized",
    "pow2_quantized",
    "min_max_quantized",
    "pruned",
)

RUN = {
    "small_net": small_net,
    "transformer": transformer,
    "multi_head_attention": lambda d: PF.multi_head_attention(
        d.x(3, 2, 8), d.x(4, 2, 8), d.x(4, 2, 8), 2, **d.flags("with_bias", "add_attn_bias")
    ),
    "lstm_cell": lambda d: PF.lstm_cell(d.x(2, 3), d.x(2, 4), d.x(2, 4), 4),
    # Layers
    "affine": affine(PF.affine),
    "svd_affine": lambda d: PF.svd_affine(d.x(), 5, 2),
    "convolution": convolution(PF.convolution),
    "cpd3_convolution": lambda d: PF.cpd3_convolution(d.x(2, 3, 6, 6), 4, (3, 3), 2),
    "svd_convolution": lambda d: PF.svd_convolution(d.x(2, 3, 6, 6), 4, (3, 3), 2),
    "deconvolution": convolution(PF.deconvolution),
    "output_padding": lambda d: PF.deconvolution(d.x(1, 2, 4, 4), 3, (3, 3), (1, 1), (2, 3), output_padding=(1, 2)),
    "depthwise_convolution": depthwise(PF.depthwise_convolution, "multiplier"),
    "depthwise_deconvolution": depthwise(PF.depthwise_deconvolution, "divisor"),
    "fused_convolution": fused_convolution,
    "deformable_convolution": deformable_convolution,
    "rnn": recurrent(PF.rnn, 1, nonlinearity=("tanh", "relu")),
    "lstm": recurrent(PF.lstm, 2),
    "gru": recurrent(PF.gru, 1),
    "embed": lambda d: PF.embed(d.whole(0, 6, 2, 3), 7, 4),
    "prelu": lambda d: PF.prelu(d.x(), base_axis=d.int(1, 2), **d.flags("shared")),
    "batch_matmul": lambda d: F.batch_matmul(d.x(2, 1, 4, 4), d.x(2, 3, 4, 4), **d.flags("transpose_a", "transpose_b")),
    "batch_inv": lambda d: F.batch_inv(d.x(2, 3, 3, scale=0.2) + F.matrix_diag(d.whole(2, 3, 2, 3))),
    "einsum": lambda d: F.einsum(d.x(2, 3, 4), d.x(2, 4, 5), equation=d.pick("bij,bjk->bik", "...ij,...jk->ik...")),
    # Normalisations
    "batch_normalization": lambda d: PF.batch_normalization(
        d.x(), axes=d.pick([1], [2], [1, 2]), eps=1e-3, **d.flags("batch_stat", *_AFFINE)
    ),
    "fused_batch_normalization": lambda d: PF.fused_batch_normalization(
        d.x(), d.x() if d.flag() else None, **d.flags("batch_stat")
    ),
    "layer_normalization": lambda d: PF.layer_normalization(d.x(), d.pick(0, (0, 1), (1,)), **d.flags(*_AFFINE)),
    "instance_normalization": lambda d: PF.instance_normalization(d.x(2, 3, 4, 5), d.pick(1, 3), **d.flags(*_AFFINE)),
    "adaptive_instance_normalization": lambda d: F.instance_normalization(d.x(), d.x(2, 3, 1), d.x(2, 3, 1)),
    "group_normalization": lambda d: PF.group_normalization(d.x(2, 4, 3, 6), 2, d.pick(1, 3), **d.flags(*_AFFINE)),
    "tensor_normalization": lambda d: F.tensor_normalization(d.x(), [0, 2], d.x(2, 1, 4), d.x(2, 1, 4)),
    "tensor_normalization_function": lambda d: function_bases.tensor_normalization(
        d.x(), d.x(2, 1, 4), d.x(2, 1, 4), [0, 2]
    ),
    "norm_normalization": lambda d: F.norm_normalization(d.x(), d.pick(1, 2, 3), d.axes()),
    "weight_normalization": lambda d: PF.weight_normalization(d.x(), d.int(0, 2)),
    "weight_standardization": lambda d: F.weight_standardization(d.x(), d.int(0, 2)),
    "spectral_norm": lambda d: PF.spectral_norm(d.x(), d.int(0, 2), d.int(1, 3), **d.flags("test")),
    "mean_subtraction": lambda d: PF.mean_subtraction(d.x(), d.int(1, 2), **d.flags("update_running_mean")),
    # Pooling and resampling
    "max_pooling": pooling(F.max_pooling),
    "average_pooling": pooling(F.average_pooling, "including_pad"),
    "sum_pooling": pooling(F.sum_pooling),
    "global_average_pooling": lambda d: F.global_average_pooling(d.x(2, 3, 4, 5)),
    "unpooling": lambda d: F.unpooling(d.x(), d.ints(1, 3, d.int(1, 3))),
    "interpolate": interpolate,
    "onnx_resize": onnx_resize,
    "warp_by_grid": lambda d: F.warp_by_grid(
        d.x(2, 3, 4, 5),
        d.x(2, 3, 6, 2),
        d.pick("linear", "nearest"),
        d.pick("zero", "repeat", "reflect"),
        **d.flags("align_corners"),
    ),
    "warp_by_flow": lambda d: F.warp_by_flow(d.x(2, 3, 4, 5), d.x(2, 2, 4, 5)),
    "affine_grid": lambda d: F.affine_grid(d.x(2, 2, 3), d.ints(2, 4, 2), **d.flags("align_corners")),
    # Elementwise
    **each(
        "sigmoid swish tanh relu gelu mish relu6 hard_sigmoid hard_tanh log_sigmoid softsign tanh_shrink selu abs exp "
        "identity ceil floor sin cos sinh cosh atan asinh erf unlink reduce_sum reduce_mean",
        lambda d, f: f(d.x(scale=3)),
    ),
    **each("log tan asin acos atanh", lambda d, f: f(d.unit())),
    **each("round sinc binary_sigmoid binary_tanh logical_not", lambda d, f: f(d.halves())),
    **each("leaky_relu elu softplus sign", lambda d, f: f(d.halves(), d.pick(0.3, 2.0))),
    **each("softmax log_softmax crelu", lambda d, f: f(d.x(), d.axis())),
    **each("add2 sub2 mul2 div2 pow2 minimum2 maximum2 atan2", lambda d, f: f(d.unit(2, 1, 4), d.x(2, 3, 1))),
    **each("bc_add2 squared_error absolute_error", lambda d, f: f(d.x(), d.x())),
    **each("add_n mul_n", lambda d, f: f(d.x(), d.x(), d.x())),
    **each(
        "add_scalar mul_scalar pow_scalar r_sub_scalar r_div_scalar r_pow_scalar minimum_scalar maximum_scalar",
        lambda d, f: f(d.unit(), d.pick(0, 0.5, 3)),
    ),
    **each(_COMPARISONS, lambda d, f: f(d.whole(0, 2), d.whole(0, 2))),
    **each(_COMPARISONS.replace(" ", "_scalar ") + "_scalar", lambda d, f: f(d.whole(0, 2), d.flag())),
    **each("isnan isinf", lambda d, f: f(d.given([np.nan, np.inf, -np.inf, 1]))),
    **each("reset_nan reset_inf", lambda d, f: f(d.given([np.nan, np.inf, -np.inf, 1]), 3)),
    "acosh": lambda d: F.acosh(d.whole(2, 5)),
    "celu": lambda d: F.celu(d.x(), 0.5, d.axis()),
    "mod2": lambda d: F.mod2(d.x(scale=3), d.x(), **d.flags("fmod")),
    "where": lambda d: F.where(d.whole(0, 1, *(2, 3, 4)[: d.int(1, 3)]), d.x(), d.x()),
    "clip_by_value": lambda d: F.clip_by_value(d.x(), -0.5, 0.5),
    "clip_by_norm": lambda d: F.clip_by_norm(d.x(), 1.0, 1),
    "gradients_only": lambda d: F.top_k_grad(F.clip_grad_by_norm(F.clip_grad_by_value(d.x(), d.x(), d.x())), 2),
    # Reductions
    **each("sum mean prod", lambda d, f: f(d.x(), d.axes(), d.flag())),
    **each("max min", lambda d, f: f(d.x(), d.axes(), d.flag(), **d.flags(d.pick("with_index", "only_index")))),
    **each("cumsum cumprod", lambda d, f: f(d.x(), d.axis(), **d.flags("exclusive", "reverse"))),
    "norm": lambda d: F.norm(d.x(), d.pick(1, 2, 3), d.axes(), d.flag()),
    # Arrays
    **each("concatenate stack", lambda d, f: f(d.x(), d.x(), axis=d.axis())),
    "split": lambda d: F.split(d.x(), d.int(0, 2)),
    "slice": lambda d: d.x(4, 5, 6)[d.int(0, 2) :, :: d.pick(-2, -1, 2), d.int(-4, 0) : d.pick(None, -1, 9)],
    "pad": lambda d: F.pad(d.x(), d.ints(0, 3, 2 * d.int(1, 3)), d.pick("constant", "reflect", "repeat"), 1.5),
    "transpose": lambda d: F.transpose(d.x(), d.random.permutation(3)),
    "reshape": lambda d: F.reshape(d.x(), d.pick((-1, 4), (4, -1), (24,))),
    "broadcast": lambda d: F.broadcast(d.x(2, 1, 4), (2, 3, 4)),
    "broadcast_to": lambda d: F.broadcast_to(d.x(2, 3, 3), d.x(3), d.pick(-1, 1, 2)),
    "tile": lambda d: F.tile(d.x(), d.ints(1, 2, d.int(1, 4))),
    "flip": lambda d: F.flip(d.x(), d.axes()),
    "shift": lambda d: F.shift(d.x(), d.ints(-2, 2, d.int(1, 3)), d.pick("nearest", "reflect")),
    "shape": lambda d: F.shape(d.x(), d.int(0, 1), d.pick(0, -1, 3)),
    "meshgrid": lambda d: F.meshgrid(d.x(2), d.x(3), d.x(4), **d.flags("ij_indexing")),
    "matrix_diag": lambda d: F.matrix_diag(d.x()),
    "matrix_diag_part": lambda d: F.matrix_diag_part(d.x(2, 3, 3)),
    "trilu": lambda d: F.trilu(d.x(), d.int(-1, 1), d.flag()),
    "eye_like": lambda d: F.eye_like(d.x(3, 4), d.int(-1, 1)),
    "assign": lambda d: F.assign(d.x(), d.x()),
    "constants": lambda d: d.x(4) + F.constant(1.5, (4,)) * F.arange(1, 3, 0.5) + F.linspace(-1, 2, 4),
    "one_hot": lambda d: F.one_hot(d.whole(-2, 2, 5, 2), (3, 4)),
    "gather": gather,
    "gather_nd": lambda d: F.gather_nd(d.x(), d.whole(0, 1, d.int(1, 3), 5, 2)),
    "scatter_nd": lambda d: F.scatter_nd(d.x(2, 4), d.given([[0, 1], [2, 0]]), shape=(2, 3, 4)),
    "scatter_add": lambda d: F.scatter_add(d.x(), d.whole(0, 1, 2, 2, 3), d.x(), d.axis()),
    "bool_fill": lambda d: F.bool_fill(d.x(), d.whole(0, 1, 2, 1, 4), -2),
    "bool_scatter": lambda d: F.bool_scatter(d.x(3, 4), d.given([[1, 0, 1], [0, 0, 1]])),
    "sort": lambda d: F.sort(d.x(), d.axis(), **d.flags("reverse", d.pick("with_index", "only_index"))),
    "top_k_data": lambda d: F.top_k_data(d.x(), 2, base_axis=d.int(1, 2), **d.flags("abs", "reduce", "largest")),
    "searchsorted": lambda d: F.searchsorted(F.sort(d.whole(0, 5)), d.whole(0, 5), d.flag()),
    # Quantisation
    **{f"{name}_affine": affine(getattr(PF, f"{name}_affine")) for name in _QUANTISED},
    **{f"{name}_convolution": convolution(getattr(PF, f"{name}_convolution"), groups=[1]) for name in _QUANTISED},
    "fixed_point_quantize": lambda d: F.fixed_point_quantize(d.x(), d.flag(), d.int(2, 5), 0.125),
    "pow2_quantize": lambda d: F.pow2_quantize(d.x(), d.flag(), d.flag(), d.int(3, 5), d.int(-1, 1)),
    "min_max_quantize": lambda d: PF.min_max_quantize(d.x(), 0, 15, 0.5, **d.flags("x_min_max", "ema")),
    "prune": lambda d: F.prune(d.x(), d.pick(0.3, 0.9, 1.0)),
    "quantize_linear": quantize_linear,
    # Losses
    **each("softmax_cross_entropy categorical_cross_entropy", lambda d, f: f(d.unit(), d.whole(-1, 2, 2, 1, 4), 1)),
    **each("binary_cross_entropy binary_error kl_multinomial", lambda d, f: f(d.unit(), d.unit())),
    **each("huber_loss epsilon_insensitive_loss", lambda d, f: f(d.x(), d.x(), 0.7)),
    "sigmoid_cross_entropy": lambda d: F.sigmoid_cross_entropy(d.x(), d.whole(0, 1)),
    "top_n_error": lambda d: F.top_n_error(d.x(), d.whole(0, 3, 2, 3, 1), 2, d.int(1, 2)),
}

# Their values are random, or they are counted and not run.
SHAPE_ONLY = {
    **each("rand randn rand_binomial rand_beta rand_gamma", lambda d, f: d.x() + f(shape=(2, 3, 4))),
    **each("dropout random_flip random_shift image_augmentation", lambda d, f: f(d.x(2, 3, 4, 4))),
    **each("batch_det batch_logdet batch_cholesky", lambda d, f: f(d.x(2, 3, 3))),
    **each("fft ifft", lambda d, f: f(d.x(3, 8, 2), 1)),
    "randint": lambda d: d.x() + F.randint(0, 5, (2, 3, 4)),
    "random_erase": lambda d: F.random_erase(d.x(2, 3, 4, 4)),
    "random_crop": lambda d: F.random_crop(d.x(), (2, 2)),
    "random_choice": lambda d: F.random_choice(d.x(2, 4), d.unit(2, 4), (3,)),
    "stft": lambda d: F.istft(*F.stft(d.x(2, 32), 8, 2, 8), 8, 2, 8, pad_mode="constant"),
    "roi_align": lambda d: F.roi_align(d.x(1, 2, 6, 6), d.given([[0, 0, 0, 3, 3]]), (2, 2)),
    "patch_correlation": lambda d: F.patch_correlation(d.x(1, 4, 4, 2), d.x(1, 4, 4, 2)),
    "adaptive_separable": lambda d: F.adaptive_separable_convolution(d.x(1, 2, 6, 6), d.x(1, 3, 4, 4), d.x(1, 3, 4, 4)),
    "confusion_matrix": lambda d: F.confusion_matrix(d.x(4, 3), d.whole(0, 2, 4, 1)),
    "vat_noise": lambda d: F.vat_noise(d.x(), d.x()),
    "nms_detection2d": lambda d: F.nms_detection2d(d.unit(1, 4, 7)),
}


def integers(*values):
    return nn.Variable.from_numpy_array(np.array(values, np.int32))


# A file cannot hold them: they need integer types, or their shapes depend on values.
LIVE_ONLY = {
    "sink": lambda d: F.sink(d.x(), d.x()),
    "integer_mod": lambda d: F.mod2(integers(-7, 7, 5), integers(3, -3, 2)),
    "bit_shift": lambda d: F.bit_shift(
        nn.Variable.from_numpy_array(np.uint8([1, 5])), nn.Variable.from_numpy_array(np.uint8([2, 1]))
    ),
    "bool_gather": lambda d: F.bool_gather(d.x(), d.whole(0, 1, 2, 3)),
    "nonzero": lambda d: F.nonzero(d.whole(0, 1)),
    "unique": lambda d: F.unique(d.whole(0, 5), axis=0),
    "pack_padded_sequence": lambda d: F.pack_padded_sequence(d.x(3, 2, 4), integers(3, 2)),
}
