"""Each standard layer and function, with seeded random weights and inputs, in each form that MegEngine saves."""

import zlib

import numpy as np
import pytest

import graphconv
from graphconv_megengine.converter import MegEngineConverter
from tests.megengine_converter.native import (
    DUMPS,
    FORMS,
    F,
    M,
    Net,
    assert_agrees,
    loader_results,
    mge,
    randomized,
    results,
    save,
)

IMAGE, ROWS = (2, 4, 7, 6), (3, 5)
BOXES = np.array([[0, 1.2, 0.7, 4.9, 5.2], [1, -1, 2, 3, 8.3], [1, 2, 2, 2.4, 3]], np.float32)
CORNERS = np.array([[0, 0, 4, 4], [1, 0, 4, 4], [5, 5, 8, 9], [0, 1, 4, 4], [5, 6, 8, 9], [2, 7, 3, 8]], np.float32)
WARP = np.array(
    [[[0.9, 0.2, -1.1], [-0.1, 1.2, 0.3], [0.01, 0.02, 1]], [[1.3, 0, 0.4], [0.1, 0.8, -2], [0, 0, 1]]], "f"
)


def ints(high, *shape, low=0):
    return np.random.default_rng(high).integers(low, high, shape).astype(np.int32)


def layer(make, *inputs):
    return lambda: Net(lambda net, *args: net.layer(*args), layer=make()), inputs


def function(body, *inputs):
    return lambda: Net(lambda net, *args: body(*args)), inputs


def each(names, *inputs, before=lambda x: x):
    return function(lambda *args: [getattr(F, name)(*map(before, args)) for name in names.split()], *inputs)


def assigned(x, *changes):
    y = x + 1
    for index, value in changes:
        y[index] = value
    return y


def sized_by_data(x):
    picked = F.cond_take(x > 0, x)[0]
    size = applied("GetVarShape", picked)
    return F.linspace(0, 1, size), F.broadcast_to(x[0, :1], size), picked


def applied(op, *inputs, **settings):
    """An operator that no function reaches."""
    return mge.core._imperative_rt.core2.apply(getattr(mge.core.ops.builtin, op)(**settings), *inputs)[0]


def fused_modes(a, b):
    modes = [
        "fuse_add_tanh",
        "fuse_add_sigmoid",
        "fuse_add_h_swish",
        "switch_gt0",
        "abs_grad",
        "sigmoid_grad",
        "tanh_grad",
    ]
    return [
        *(applied("Elemwise", a, b, mode=mode) for mode in modes),
        *(applied("Elemwise", F.sigmoid(a), mode=mode) for mode in ("erf", "erfc", "erfinv", "erfcinv", "fast_tanh")),
        *(applied("Elemwise", a, b, a + b, mode=mode) for mode in ("cond_leq_mov", "cond_lt_mov", "fuse_mul_add3")),
        applied("Elemwise", a, b, a + 1, b * 2, mode="fuse_mul_add4"),
    ]


def rare_indexing(x, index):
    rows, both = [(0, False, False, False, True)], [(axis, False, False, False, True) for axis in (0, 1)]
    return [
        applied("IncrSubtensor", x, x[0], index[:1], items=rows),
        applied("IndexingIncrMultiAxisVec", x, x[:2], index, items=rows),
        applied("MeshIndexing", x, index, index, items=both),
    ]


def best_boxes(boxes, scores):
    likely = scores > -1
    kept = F.vision.nms(boxes[likely], scores[likely], 0.5, 4)
    return kept.reshape(kept.shape[0], -1)


def warps(x, matrix):
    modes = ("replicate", "constant", "reflect", "reflect_101")
    return [F.vision.warp_perspective(x, matrix, (5, 8), border_mode=mode, border_val=0.5) for mode in modes]


CASES = {
    "conv1d": layer(lambda: M.Conv1d(4, 6, 3, 2, 1, 2), (2, 4, 11)),
    "conv2d": layer(lambda: M.Conv2d(4, 6, (3, 2), (2, 1), (1, 2), (1, 2), groups=2), IMAGE),
    "conv2d_one_channel": layer(lambda: M.Conv2d(4, 1, 3), IMAGE),
    "conv2d_reflected": layer(lambda: M.Conv2d(4, 5, 3, padding=(1, 2), padding_mode="reflect"), IMAGE),
    "conv3d": layer(lambda: M.Conv3d(4, 6, (2, 3, 1), (1, 2, 1), (1, 0, 1), groups=2), (2, 4, 3, 6, 5)),
    "conv_bn_relu": layer(lambda: M.ConvBnRelu2d(4, 5, 3), IMAGE),
    "conv_relu": layer(lambda: M.ConvRelu2d(4, 5, 3, bias=False), IMAGE),
    "transposed": layer(lambda: M.ConvTranspose2d(4, 6, (3, 2), (2, 1), (1, 0), dilation=2, groups=2), IMAGE),
    "transposed_padded": layer(lambda: M.ConvTranspose2d(4, 3, 3, (2, 3), (1, 1), (1, 2), (1, 1)), IMAGE),
    "transposed_bn": layer(lambda: M.ConvTransposeBnRelu2d(4, 3, 2, 2), IMAGE),
    "transposed3d": layer(lambda: M.ConvTranspose3d(2, 3, 2, 2, (0, 1, 0)), (1, 2, 3, 4, 2)),
    "local": layer(lambda: M.LocalConv2d(4, 6, 7, 6, 3, 2, 1, groups=2), IMAGE),
    "deformable": layer(lambda: M.DeformableConv2d(4, 6, 3, 2, 1, groups=2), IMAGE, (2, 36, 4, 3), (2, 18, 4, 3)),
    "region_restricted": layer(
        lambda: M.RegionRestrictedConv(4, 4, 3, 4, True, 1, 1), IMAGE, ints(2, 2, 7, 6), ints(3, 2, 7, 6)
    ),
    "linear": layer(lambda: M.Linear(6, 3), IMAGE),
    "linear_to_one": layer(lambda: M.Linear(5, 1), ROWS),
    "linear_bn": layer(lambda: M.LinearBnRelu1d(5, 4), ROWS),
    "batched_product": layer(lambda: M.BatchMatMulActivation(2, 3, 4, nonlinear_mode="relu"), (2, 3, 4)),
    "embedding": layer(lambda: M.Embedding(9, 4), ints(9, 2, 3)),
    "batch_norm": layer(lambda: M.BatchNorm2d(4, eps=1e-2), IMAGE),
    "batch_norm_1d": layer(lambda: M.BatchNorm1d(5, affine=False), ROWS),
    "batch_norm_frozen": layer(lambda: M.Sequential(M.Conv2d(4, 5, 3), M.BatchNorm2d(5, freeze=True)), IMAGE),
    "batch_norm_of_batch": layer(lambda: M.BatchNorm2d(4, track_running_stats=False), IMAGE),
    "batch_norm_synced": layer(lambda: M.SyncBatchNorm(4), IMAGE),
    "layer_norm": layer(lambda: M.LayerNorm((7, 6), eps=1e-2), IMAGE),
    "group_norm": layer(lambda: M.GroupNorm(2, 4), IMAGE),
    "group_norm_bare": layer(lambda: M.GroupNorm(2, 4, affine=False), IMAGE),
    "instance_norm": layer(lambda: M.InstanceNorm(4), IMAGE),
    "general_norm": layer(lambda: M.GeneralNorm((4, 6), (1, 3)), IMAGE),
    "local_response": layer(lambda: M.LocalResponseNorm(3, 1.5, 0.3, 0.6), IMAGE),
    "max_pool": layer(lambda: M.MaxPool2d((3, 2), (2, 1), 1), IMAGE),
    "average_pools": function(lambda x: [F.avg_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 3, 2, 1, "average")], IMAGE),
    "adaptive_max": layer(lambda: M.AdaptiveMaxPool2d((3, 4)), IMAGE),
    "adaptive_average": function(lambda x: [F.adaptive_avg_pool2d(x, size) for size in (1, (7, 3), (4, 5))], IMAGE),
    "prelu": layer(lambda: M.PReLU(4), IMAGE),
    "weightless": layer(
        lambda: M.Sequential(
            *(M.LeakyReLU(0.3), M.Pad(((0, 0), (0, 0), (1, 0), (0, 2)), "edge"), M.SiLU(), M.PixelShuffle(2), M.GELU()),
            *(M.Dropout(0.5), M.Identity(), M.ReLU(), M.Softmax(2), M.Sigmoid(), M.Elemwise("negate")),
        ),
        IMAGE,
    ),
    "windows": layer(
        lambda: M.Sequential(
            M.SlidingWindow((3, 2), 1, 2, (1, 2)), M.SlidingWindowTranspose((7, 6), (3, 2), 1, 2, (1, 2))
        ),
        IMAGE,
    ),
    "rnn_cell": layer(lambda: M.RNNCell(5, 4, nonlinearity="relu"), ROWS, (3, 4)),
    "lstm_cell": layer(lambda: M.LSTMCell(5, 4), ROWS),
    "rnn": layer(lambda: M.RNN(5, 4, 2, bidirectional=True), (6, 3, 5), (4, 3, 4)),
    "lstm": layer(lambda: M.LSTM(5, 4, 2, batch_first=True, bidirectional=True), (3, 6, 5)),
    "lstm_without_bias": layer(lambda: M.LSTM(5, 4, bias=False), (6, 3, 5)),
    "attention": layer(lambda: M.MultiHeadAttention(8, 2), (2, 3, 8), (2, 5, 8), (2, 5, 8)),
    "attention_masked": (
        lambda: Net(
            lambda net, x, y, mask: net.layer(x, y, y, attn_mask=mask, need_weights=True, average_attn_weights=True),
            layer=M.MultiHeadAttention(8, 2, kdim=6, vdim=6, bias=False),
        ),
        [(2, 3, 8), (2, 5, 6), (3, 5)],
    ),
    "activations": each(
        "relu relu6 sigmoid hsigmoid hswish silu gelu softplus logsigmoid tanh", ROWS, before=lambda x: x * 5
    ),
    "unary": each("abs neg exp expm1 ceil floor round sign square sin cos tan atan sinh cosh asinh isnan isinf", ROWS),
    "unary_of_fractions": each("log log1p sqrt asin acos atanh", ROWS, before=lambda x: F.sigmoid(x)),
    "binary": each("add sub mul div floor_div mod maximum minimum atan2 logaddexp", ROWS, (5,)),
    "comparisons": each("equal not_equal less less_equal greater greater_equal", ints(3, 3, 5), ints(4, 5)),
    "logic": each("logical_and logical_or logical_xor", ROWS, (5,), before=lambda x: x > 0),
    "integers": function(
        lambda a, b: [a // b, a % b, a / b, a << b, a >> b, a * 0.5, -a, a**2, 7 - a],
        ints(9, 3, 5, low=-9),
        ints(4, 5, low=1),
    ),
    "operators": function(
        lambda x: [2 / x, abs(x) ** 1.5, 2**x, ~(x > 0), F.round(F.floor(x * 4) / 2), F.acosh(x * x + 1)], ROWS
    ),
    "fused_modes": function(fused_modes, ROWS, ROWS),
    "rare_indexing": function(rare_indexing, ROWS, ints(3, 2)),
    "flipped_kernel": function(lambda x, w: applied("Convolution", x, w, mode="convolution"), IMAGE, (3, 4, 3, 2)),
    "clips": function(lambda x: [F.clip(x, -0.5, 0.3), F.clip(x, lower=0.1), F.clip(x, upper=0.2)], ROWS),
    "casts": function(lambda x: [(x * 9).astype(name) for name in ("int32", "int8", "float16", "bool")], ROWS),
    "reductions": each("sum prod mean min max var std argmax argmin", ROWS),
    "reductions_along": function(
        lambda x: [
            x.sum((1, 3)),
            x.max(-1, keepdims=True),
            F.var(x, 2),
            F.argmin(x, 1),
            F.logsumexp(x, 1),
            (x > 0).sum(0),
        ],
        IMAGE,
    ),
    "norms": function(lambda x: [*(F.norm(x, order, 1) for order in (0, 1, 2, 3)), F.normalize(x, axis=0)], ROWS),
    "softmaxes": function(lambda x: [F.softmax(x), F.softmax(x, [1, 2]), F.logsoftmax(x, -1), F.cumsum(x, 2)], IMAGE),
    "sorting": function(
        lambda x: [F.sort(x), F.argsort(x[0], True), F.topk(x, 2), F.topk(x, 3, False), F.topk(x, 2, kth_only=True)],
        (3, 6),
    ),
    "products": function(
        lambda a, b: [a @ b, F.matmul(b, a, True, True), a @ b[:, 0], b[:, 0] @ b, F.dot(b[0], b[1])], IMAGE, (6, 3)
    ),
    "inverse": function(lambda x: F.matinv(x + F.eye(3) * 4), (2, 3, 3)),
    "reshapes": function(
        lambda x: [
            *(
                x.reshape(x.shape[0], -1, 3),
                F.flatten(x, 1, 2),
                x.transpose(2, 0, 3, 1),
                F.swapaxes(x, 0, 2),
                x[0, 0].T,
            ),
            *(F.expand_dims(x, (0, 3)), F.squeeze(x[:1, :, :1]), F.broadcast_to(x[:, :1], (3, 2, 5, 7, 6))),
        ],
        IMAGE,
    ),
    "joins": function(
        lambda x: [F.concat([x, x * 2], -1), F.stack([x, -x], 1), F.split(x, 3, 2), F.split(x, [1, 4], 3)], IMAGE
    ),
    "repeats": function(
        lambda x: [F.repeat(x, 2, 1), F.tile(x, (2, 3)), F.roll(x, (1, -2), (0, 1)), F.roll(x, 4)], ROWS
    ),
    "pads": function(
        lambda x: [F.pad(x, ((1, 2), (2, 0)), mode, 1.5) for mode in ("constant", "reflect", "edge")], ROWS
    ),
    "makers": function(
        lambda x: [
            *(x + F.arange(5), x * F.linspace(1, 2, 5), x + F.ones(x.shape), x + F.full((5,), 2.5), x + F.eye(3, 5)),
            *(x - F.ones_like(x), F.copy(x), F.meshgrid(x[0], x[:, 0]), F.diag(x, 1), F.diag(x, -1), F.diag(x[0], -2)),
        ],
        ROWS,
    ),
    "slices": function(
        lambda x: [x[1], x[..., -1], x[:, 1:3, ::2], x[:, None, ::-1], x[0, 1, 2, 3], x[:, -3:, 5:1:-2]], IMAGE
    ),
    "lookups": function(
        lambda x, i: [x[:, i], x[:, i, i], x[1, :, i], x[:, i[0], 1:, i[1]], x[:, i[0, 0]], x[[1, 0]]],
        IMAGE,
        ints(4, 2, 3),
    ),
    "assignments": function(
        lambda x, i: assigned(x, (0, 2.0), (np.s_[:, 1:3, 2], x[:, :2, 0]), (np.s_[1, i], -1.0)), IMAGE, ints(4, 2)
    ),
    "gathers": function(
        lambda x, i: [
            *(F.gather(x, 1, i), F.scatter(x * 2, 1, i[:, :1], x[:, :1]), F.one_hot(i, 5)),
            F.indexing_one_hot(x, i.max(1), 1),
        ],
        ROWS,
        ints(5, 3, 2),
    ),
    "masks": function(lambda x: [F.where(x > 0, x, x * 3), F.cond_take(x > 0, x), x[x < 0]], ROWS),
    "masked_assignment": function(lambda x: assigned(x, (x > 0, 0.5)), ROWS),
    "sized_by_data": function(sized_by_data, ROWS),
    "nms_of_filtered": function(best_boxes, CORNERS, (6,)),
    "losses": function(
        lambda x, y, i: [
            *(F.nn.l1_loss(x, y), F.nn.square_loss(x, y, reduction="sum"), F.nn.hinge_loss(x, y, "L2")),
            *(F.nn.cross_entropy(x, i, label_smooth=0.1), F.nn.binary_cross_entropy(x, y, reduction="none")),
        ],
        *(ROWS, ROWS, ints(5, 3)),
    ),
    "resizes": function(
        lambda x: [
            *(F.vision.interpolate(x, (10, 4), mode=mode) for mode in ("nearest", "bilinear", "bicubic")),
            *(F.vision.interpolate(x, scale_factor=1.5), F.vision.interpolate(x, (9, 11), align_corners=True)),
            F.vision.interpolate(x[0], 9, mode="linear"),
        ],
        IMAGE,
    ),
    "warps": function(warps, IMAGE, WARP),
    "warp_of_samples": function(lambda x, m: F.vision.warp_perspective(x, m, (4, 4), [1, 1]), IMAGE, WARP),
    "affine_warp": function(lambda x, m: F.vision.warp_affine(x, m, (5, 4), format="NCHW"), IMAGE, WARP[:, :2]),
    "remap": function(lambda x, at: F.vision.remap(x, at * 3 + 2, "constant", 0.5), IMAGE, (2, 3, 5, 2)),
    "roi_align": function(
        lambda x, rois: [
            F.vision.roi_align(x, rois, (2, 3)),
            F.vision.roi_align(x, rois, 2, "max", 0.8, (1, 3), False),
        ],
        *(IMAGE, BOXES),
    ),
    "roi_pooling": function(
        lambda x, rois: [F.vision.roi_pooling(x, rois, (2, 3)), F.vision.roi_pooling(x, rois, 2, "average", 0.7)],
        *(IMAGE, BOXES),
    ),
    "correlation": function(
        lambda a, b: [F.vision.correlation(a, b, 3, 2, 2, 1, 3), F.vision.correlation(a, b, 1, 3, 1, 2, 2, False)],
        *(IMAGE, IMAGE),
    ),
    "nms": function(lambda boxes, scores: [F.vision.nms(boxes, scores, 0.5, most) for most in (2, 6)], CORNERS, (6,)),
    "colours": function(
        lambda x: [F.vision.cvt_color(x, "RGB2GRAY"), F.vision.cvt_color(x[..., :1] * 2, "GRAY2RGB")], (2, 4, 5, 3)
    ),
}
# The forms that MegEngine itself cannot write.
NOT_SAVED = {
    "batch_norm_of_batch": DUMPS,
    "group_norm": ("v2", "optimized"),
    "instance_norm": ("v2", "optimized"),
    "attention": ("tm",),
    "nms_of_filtered": DUMPS,
    "flipped_kernel": ("tm",),  # only a dump heeds the mode
    "masked_assignment": ("tm",),  # outside a dump, it returns uninitialised memory on a CPU
}
# Here the file computes something else than the net, so MegEngine's loader is the judge.
DUMP_DIFFERS = {
    "flipped_kernel": DUMPS,
    "masked_assignment": DUMPS,
    "unary": ("v2", "optimized"),
    "clips": ("v2", "optimized"),
}
# These layers own parameters that they never use, which a dump leaves out.
UNUSED = {"rnn": ".cells.", "lstm": ".cells.", "lstm_without_bias": ".cells.", "linear_bn": "layer.bias"}


@pytest.mark.parametrize(("case", "form"), [(c, f) for c in CASES for f in FORMS if f not in NOT_SAVED.get(c, ())])
def test_values_shapes_and_parameters_are_megengines(case, form, tmp_path):
    make, given = CASES[case]
    random = np.random.default_rng(zlib.crc32(case.encode()))
    net = randomized(make(), random)
    inputs = [random.standard_normal(x, np.float32) if isinstance(x, tuple) else x for x in given]
    wanted = results(net, inputs)
    path = save(net, inputs, tmp_path, form)
    graph = graphconv.load(path)
    native = loader_results(path, inputs) if form in DUMP_DIFFERS.get(case, ()) else wanted
    assert_agrees(graph, inputs, native, also_exported=form in ("v2", "tm"))
    if form != "optimized":
        left_out = "cells" if form == "tm" else UNUSED.get(case, "?")  # a recurrent layer's cells are mere copies
        saved = [x for name, x in net.named_parameters() if left_out not in name]
        assert graphconv.measure(graph).totals.params == sum(weight.size for weight in saved)


@pytest.mark.parametrize("form", ["v2", "tm"])
@pytest.mark.parametrize("corners", [False, True])
def test_trilinear_resizing_of_a_ramp(form, corners, tmp_path, monkeypatch):
    """MegEngine's own kernel returns uninitialised memory at times, so a formula is the judge, also for its tracer."""
    monkeypatch.setattr("megengine.traced_module.checker.TracedModuleChecker.check_net_outputs", lambda *_: None)
    old, new = (2, 3, 5), (3, 5, 4)

    def ramp(positions):
        return np.tensordot([100, 10, 1], np.meshgrid(*positions, indexing="ij"), 1)[None, None].astype(np.float32)

    x = ramp([np.arange(n) for n in old])
    net = Net(lambda _, x: F.vision.interpolate(x, new, None, "trilinear", corners))
    graph = graphconv.load(save(net, [x], tmp_path, form))
    sampled = [
        np.linspace(0, n - 1, m) if corners else np.clip((np.arange(m) + 0.5) * n / m - 0.5, 0, n - 1)
        for n, m in zip(old, new, strict=True)
    ]
    np.testing.assert_allclose(graphconv.run(graph, x)[graph.outputs[0].name][0], ramp(sampled), atol=1e-4)


def test_every_public_function_and_layer_has_a_rule_in_a_traced_module():
    functions = {name for family in (F.elemwise, F.loss, F.math, F.nn, F.tensor, F.vision) for name in family.__all__}
    layers = {name for name, thing in vars(M).items() if isinstance(thing, type) and issubclass(thing, M.Module)}
    missing = (functions | layers) - set(MegEngineConverter().counted_ops())
    assert missing == {"Module", "Sequential", "complex", "real", "imag", "polar", "ctc_loss", "nvof"}
