"""Older opsets and onnxruntime's own ops: the specification has no cases of them, so onnxruntime is the oracle."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import graphconv
from tests.onnx_converter.models import by_steps, floats, ints, is_exact, model, native, node, report
from tests.support import older_than

IMAGE, TOKENS, KERNEL = floats(2, 4, 7, 6), floats(2, 5, 8), floats(6, 4, 3, 3)
BYTES, SIGNED = ints(0, 255, 2, 4, 7, 6, dtype="uint8"), ints(-20, 20, 6, 9, dtype="int8")
IN, OUT, WEIGHT = (np.float32(0.02), np.uint8(120)), (np.float32(0.05), np.uint8(100)), (np.float32(0.01), np.int8(0))
MASK = np.int32([[1, 1, 1, 1, 0], [1, 1, 0, 0, 0]])
VECTORS = (floats(8, seed=1), floats(8, seed=2), floats(8, seed=3))
QKV = (TOKENS, floats(2, 5, 8, seed=1), floats(2, 5, 8, seed=2))
PAST = (floats(2, 2, 3, 4), floats(2, 2, 3, 4, seed=1))
ANGLES = (floats(9, 2), floats(9, 2, seed=1))


def case(op, *arrays, results=1, version=18, **attrs):
    """The first array is the input, and the others are stored; None is an omitted one."""
    names = ["_" if array is None else f"in{port}" for port, array in enumerate(arrays)]
    outputs = " ".join(f"out{port}" for port in range(results)) if isinstance(results, int) else results
    stored = {name: array for name, array in zip(names[1:], arrays[1:], strict=True) if array is not None}
    nodes = [node(op, " ".join(names), outputs, **attrs)]
    return model(nodes, {"in0": arrays[0]}, outputs.replace("_", ""), stored, opset=version), arrays[0]


def lstm_weights(gates, directions):
    return floats(directions, gates * 3, 8), floats(directions, gates * 3, 3), floats(directions, gates * 6)


def n_bits(bits, columns, zeros=None):
    blocks = -(-columns // 16)
    weight, scales = ints(0, 255, 6, blocks, 2 * bits, dtype="uint8"), floats(6 * blocks)
    return case("ms.MatMulNBits", floats(3, columns), weight, scales, zeros, K=columns, N=6, bits=bits, block_size=16)


SPELT = [
    case("Softmax", IMAGE, version=11),
    case("LogSoftmax", IMAGE, axis=2, version=7),
    case("Hardmax", IMAGE, axis=-2, version=11),
    case("Clip", IMAGE, min=-0.5, max=0.25, version=7),
    case("Pad", IMAGE, pads=[0, 0, 1, 2, 0, 0, 2, 1], mode="reflect", version=7),
    case("Pad", IMAGE, pads=[0, 0, 1, -2, 0, 0, 2, 1], value=1.5, version=10),
    case("Slice", IMAGE, starts=[1, -3], ends=[3, 1000], axes=[1, 3], version=9),
    case("Slice", IMAGE, [-100], [-200], [2], [-1]),
    case("Split", IMAGE, results=2, axis=2, split=[3, 4], version=11),
    case("Squeeze", floats(1, 3, 1), axes=[-1], version=11),
    case("Unsqueeze", TOKENS, axes=[0, 4], version=7),
    case("TopK", TOKENS, results=2, k=3, axis=1, version=9),
    case("ReduceL2", IMAGE, axes=[1, 3], keepdims=0, version=11),
    case("Upsample", IMAGE, scales=[1.0, 1.0, 2.0, 3.0], version=7),
    case("Upsample", IMAGE, np.float32([1, 1, 2, 1.5]), mode="linear", version=9),
    case("Resize", IMAGE, np.float32([1, 1, 0.6, 0.7]), version=10),
    case("Resize", floats(1, 1, 10, 10), None, np.float32([1, 1, 0.7, 1.3]), mode="linear"),
    case("Resize", IMAGE, np.float32([]), np.float32([]), [2, 4, 9, 4], mode="cubic", version=11),
    case("Dropout", IMAGE, ratio=0.3, version=7),
    case("GlobalLpPool", IMAGE, p=3),
    case("GroupNormalization", IMAGE, floats(4), floats(4, seed=1), num_groups=2, version=21),
    case("SimplifiedLayerNormalization", TOKENS, VECTORS[0], axis=-1, epsilon=0.1),
    case("ConvTranspose", IMAGE, floats(4, 3, 3, 2), strides=[2, 2], auto_pad="SAME_LOWER", group=2),
    case(
        "LSTM", TOKENS, *lstm_weights(4, 2), None, floats(2, 5, 3), results=3, direction="bidirectional", hidden_size=3
    ),
    case("GRU", TOKENS, *lstm_weights(3, 1), results=2, direction="reverse", linear_before_reset=1, hidden_size=3),
    case("RNN", TOKENS, *lstm_weights(1, 1), results=2, activations=["Relu"], hidden_size=3),
    case("ms.FusedConv", IMAGE, KERNEL, floats(6), floats(2, 6, 5, 4), activation="Relu"),
    case("ms.FusedConv", IMAGE, KERNEL, activation="Clip", activation_params=[0.0, 6.0]),
    case("ms.FusedConv", IMAGE, KERNEL, activation="HardSigmoid", activation_params=[0.1, 0.4]),
    case("ms.FusedGemm", floats(3, 8), floats(5, 8), floats(5), transB=1, activation="LeakyRelu", activation_alpha=0.3),
    case("ms.FusedMatMul", TOKENS, floats(2, 3, 8), transB=1, alpha=0.5),
    case("ms.FusedMatMul", floats(8, 2, 5), floats(2, 8, 3), transA=1, transBatchA=1),
    case("ms.Gelu", TOKENS),
    case("ms.BiasGelu", TOKENS, VECTORS[0]),
    case("ms.FastGelu", TOKENS, VECTORS[0]),
    case("ms.QuickGelu", TOKENS, alpha=1.702),
    case("ms.SkipLayerNormalization", TOKENS, QKV[1], *VECTORS, results="y _ _ sum"),
    case("ms.SkipSimplifiedLayerNormalization", TOKENS, QKV[1], *VECTORS[:2], epsilon=0.1),
    case(
        "ms.EmbedLayerNormalization",
        MASK,
        MASK,
        floats(7, 8),
        floats(6, 8),
        floats(2, 8),
        *VECTORS[:2],
        MASK,
        results=3,
    ),
    case("ms.Attention", TOKENS, floats(8, 24), floats(24), MASK, num_heads=2),
    case("ms.Attention", TOKENS, floats(8, 20), floats(20), np.int32([4, 2]), num_heads=2, qkv_hidden_sizes=[8, 8, 4]),
    case(
        "ms.Attention",
        TOKENS,
        floats(8, 24),
        floats(24),
        None,
        np.stack(PAST),
        results=2,
        num_heads=2,
        unidirectional=1,
    ),
    case("ms.MultiHeadAttention", *QKV, floats(24), MASK, floats(1, 2, 5, 5), num_heads=2, scale=0.3),
    case("ms.MultiHeadAttention", *QKV, None, None, None, *PAST, results=3, num_heads=2, unidirectional=1),
    case("ms.MultiHeadAttention", TOKENS, *PAST, num_heads=2),
    case("ms.RotaryEmbedding", TOKENS, ints(0, 9, 2, 5), *ANGLES, interleaved=1),
    case("ms.RotaryEmbedding", floats(2, 2, 5, 4), [3], *ANGLES),
    case("ms.NhwcMaxPool", BYTES, kernel_shape=[2, 2]),
    case("ms.QGemm", BYTES[0, 0], *IN, SIGNED, *WEIGHT, ints(-99, 99, 9, dtype="int32"), *OUT, alpha=0.5),
    case("ms.QGemm", BYTES[0, 0], *IN, SIGNED.T, abs(floats(9)), np.zeros(9, "int8"), transB=1),
    case("ms.DynamicQuantizeMatMul", IMAGE, SIGNED, abs(floats(9)), np.zeros(9, "int8"), floats(9)),
    case("ms.MatMulIntegerToFloat", BYTES, SIGNED, IN[0], WEIGHT[0], IN[1], WEIGHT[1], floats(9)),
    case(
        "ms.QAttention",
        BYTES[0],
        ints(-9, 9, 6, 12, dtype="int8"),
        floats(12),
        IN[0],
        WEIGHT[0],
        None,
        IN[1],
        num_heads=2,
    ),
    case(
        "QLinearConv",
        BYTES,
        *IN,
        (KERNEL * 9).astype("int8"),
        abs(floats(6)) / 99,
        np.zeros(6, "int8"),
        *OUT,
        np.int32(range(6)),
    ),
    case("ms.QLinearAdd", BYTES, *IN, BYTES[0, 0], *OUT, *OUT),
    case("ms.QLinearWhere", BYTES > 99, BYTES, *IN, BYTES[::-1], *OUT, *OUT),
    case("ms.QLinearMul", BYTES, *IN, BYTES[0, 0], *IN, *OUT),
    case("ms.QLinearSigmoid", BYTES, *IN, *IN),
    case("ms.QLinearLeakyRelu", BYTES, *IN, *OUT, alpha=0.2),
    case("ms.QLinearSoftmax", BYTES, *IN, np.float32(1 / 256), np.uint8(0), axis=1, opset=13),
    case("ms.QLinearGlobalAveragePool", BYTES, *IN, *IN, channels_last=1),
    case("ms.QLinearAveragePool", BYTES, *IN, *OUT, kernel_shape=[2, 3], strides=[2, 1]),
    case("ms.QLinearConcat", np.array(OUT[0]), OUT[1], BYTES, *IN, BYTES, *OUT, axis=1),
    n_bits(4, 32),
    n_bits(4, 40, ints(0, 255, 12, dtype="uint8")),
    n_bits(8, 32),
]
COUNTED_ONLY = [
    case("LSTM", TOKENS, *lstm_weights(4, 1), results=3, clip=0.1, hidden_size=3),
    case("GRU", TOKENS, *lstm_weights(3, 1), np.int32([1, 2, 2, 1, 2]), results=2, hidden_size=3),
    case("Resize", IMAGE, None, None, [2, 4, 3, 3], mode="linear", antialias=1),
    case("Multinomial", floats(3, 4), sample_size=2),
    case(
        "ms.DynamicQuantizeLSTM",
        *(TOKENS, ints(-9, 9, 1, 8, 12, dtype="int8"), ints(-9, 9, 1, 3, 12, dtype="int8"), floats(1, 24)),
        *[None] * 4,
        *(np.float32([0.1]), np.int8([0])) * 2,
        results=3,
        hidden_size=3,
    ),
]


def op_type(value):
    return value.graph.node[0].op_type if hasattr(value, "graph") else ""


def check_types(net, x):
    expected = native(net, {"in0": x})
    result = report(net)
    assert result["uncounted"] == []
    assert [(each["shape"], each["dtype"]) for each in result["outputs"]] == [
        (list(y.shape), y.dtype) for y in expected
    ]
    return expected


def check_values(net, x):
    for found, expected in zip(by_steps(graphconv.load(net), [x]), check_types(net, x), strict=True):
        steps = 1 if expected.dtype == np.uint8 else 1e-4  # a quantised result may round the other way
        np.testing.assert_allclose(found.astype(float), expected, rtol=1e-4, atol=steps)


@pytest.mark.parametrize(("net", "x"), SPELT, ids=op_type)
def test_steps_give_onnxruntimes_values(net, x):
    check_values(net, x)


@pytest.mark.parametrize(("net", "x"), COUNTED_ONLY, ids=op_type)
def test_what_the_kinds_cannot_express_is_counted_but_not_trusted(net, x):
    check_types(net, x)
    assert not is_exact(graphconv.load(net))


def test_channels_last_ops_agree_with_their_standard_forms():
    """onnxruntime has no CPU kernels for these."""
    scale, shift = floats(4), floats(4, seed=1)
    pairs = [
        (("ms.NhwcConv", KERNEL.transpose(0, 2, 3, 1)), {}, case("Conv", IMAGE, KERNEL)),
        (
            ("ms.GroupNorm", scale, shift),
            {"groups": 2, "activation": 0},
            case("GroupNormalization", IMAGE, scale, shift, num_groups=2, version=21),
        ),
    ]
    for (op, *weights), attrs, (standard, _) in pairs:
        net, x = case(op, IMAGE.transpose(0, 2, 3, 1), *weights, **attrs)
        expected = native(standard, {"in0": IMAGE})[0].transpose(0, 2, 3, 1)
        np.testing.assert_allclose(by_steps(graphconv.load(net), [x])[0], expected, atol=1e-4)


def test_an_attribute_that_no_rule_knows_is_not_ignored():
    net, _ = case("Conv", IMAGE, KERNEL, flipped=1)
    assert report(net)["totals"]["macs"] == 2 * 6 * 5 * 4 * 4 * 9
    assert not is_exact(graphconv.load(net))


@given(
    op=st.sampled_from(["Conv", "ConvTranspose", "MaxPool", "AveragePool"]),
    kernel=st.lists(st.integers(1, 3), min_size=2, max_size=2),
    strides=st.lists(st.integers(1, 3), min_size=2, max_size=2),
    padding=st.sampled_from(["SAME_UPPER", "SAME_LOWER", "VALID"])
    | st.lists(st.integers(0, 2), min_size=4, max_size=4),
    flags=st.lists(st.booleans(), min_size=2, max_size=2),
)
def test_windows(op, kernel, strides, padding, flags):
    is_auto = isinstance(padding, str)
    assume(all(s <= k for s, k in zip(strides, kernel, strict=True)) if is_auto else max(padding) < min(kernel))
    attrs = {"kernel_shape": kernel, "strides": strides, "auto_pad" if is_auto else "pads": padding}
    if "Conv" in op:
        check_values(*case(op, IMAGE, floats(4, 2, *kernel), floats(4), group=2, **attrs))
    else:
        # Older releases leave automatic padding out of an average, whatever the attribute says.
        assume(not (op == "AveragePool" and is_auto and flags[1] and older_than("onnxruntime", 1, 32)))
        attrs |= {"count_include_pad": flags[1]} if op == "AveragePool" else {}
        check_values(*case(op, IMAGE, ceil_mode=flags[0] and not is_auto, version=19, **attrs))


@pytest.mark.parametrize(
    ("built", "macs", "params"),
    [
        (n_bits(4, 40), 3 * 40 * 6, 40 * 6),
        (case("ms.Attention", TOKENS, floats(8, 24), floats(24), num_heads=2), 10 * 8 * 24 + 2 * 2 * 25 * 8, 9 * 24),
        (case("ms.QGemm", BYTES[0, 0], *IN, SIGNED, abs(floats(9)), np.zeros(9, "int8")), 7 * 6 * 9, 6 * 9),
        (case("LSTM", TOKENS, *lstm_weights(4, 2), direction="bidirectional"), 10 * 2 * 12 * 11, 2 * 12 * 13),
    ],
)
def test_counts_by_hand(built, macs, params):
    totals = report(built[0])["totals"]
    assert (totals["macs"], totals["params"]) == (macs, params)
