"""One-op nets for which the specification has no case: older opsets, other domains and odd corners."""

import numpy as np

from tests.onnx_converter.models import floats, ints, model, node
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


def grouped_attention(new, past, lengths, total, *more, **attrs):
    """Two samples, with four heads of queries and two of keys and values."""
    keys, values = (floats(2, new, 32, seed=seed) for seed in (1, 2))
    pasts = [floats(2, 2, past, 16, seed=seed) if past else None for seed in (3, 4)]
    inputs = (floats(2, new, 64), keys, values, *pasts, np.int32(lengths) - 1, np.int32(total), *more)
    return case("ms.GroupQueryAttention", *inputs, results=3, num_heads=4, kv_num_heads=2, **attrs)


def gathered_blocks(zeros=None, **attrs):
    table = ints(0, 255, 7, 16, dtype="uint8")
    return case("ms.GatherBlockQuantized", table, np.int64([[1, 3]]), floats(7, 2), zeros, block_size=16, **attrs)


def with_empty_list(built, name, attribute_type):
    built[0].graph.node[0].attribute.add(name=name, type=attribute_type)
    return built


ROWS, FLOATS, STRINGS = floats(5, 4), 6, 8
LINES = {"coefficients": floats(12).tolist(), "intercepts": floats(3).tolist()}
ROTARY = (floats(9, 8), floats(9, 8, seed=1))
EARLY = [
    case("ImageScaler", IMAGE, scale=0.5, bias=[1.0, 2.0, 3.0, 4.0], version=7),
    case("Crop", IMAGE, border=[1, 2, 3, 1], version=7),
    case("Crop", IMAGE, border=[1, 2, 0, 0], scale=[3, 4], version=7),
    case("Affine", IMAGE, alpha=2.0, beta=0.5, version=7),
    case("Scale", IMAGE, scale=3.0, version=7),
    case("ScaledTanh", IMAGE, alpha=2.0, beta=0.5, version=7),
    case("ParametricSoftplus", IMAGE, alpha=2.0, beta=0.5, version=7),
    case("ThresholdedRelu", IMAGE, alpha=0.3, version=7),
    case("DynamicSlice", IMAGE, [1], [3], [2], version=9),
    case("MeanVarianceNormalization", IMAGE, across_channels=1, version=7),
    case("MeanVarianceNormalization", IMAGE, normalize_variance=0, across_channels=0, version=7),
    case("BatchNormalization", TOKENS, *[abs(floats(5, 8, seed=seed)) for seed in range(4)], spatial=0, version=7),
    case("Scatter", ROWS, np.int64([[1, 0, 2, 4]]), floats(1, 4), version=9),
]
CLASSICAL = [
    case("ml.LinearRegressor", ROWS, targets=3, **LINES),
    case("ml.LinearRegressor", floats(4), targets=3, post_transform="SOFTMAX", **LINES),
    case("ml.LinearClassifier", ROWS, results=2, classlabels_ints=[7, 3, 5], post_transform="LOGISTIC", **LINES),
    case("ml.Scaler", ROWS, offset=[1.0, 2.0, 3.0, 4.0], scale=[0.5, 2.0, 3.0, 4.0]),
    *(case("ml.Normalizer", ROWS, norm=norm) for norm in ("MAX", "L1", "L2")),
    case("ml.Binarizer", ROWS, threshold=0.2),
    case("ml.Imputer", np.float32([[1, np.nan]]), imputed_value_floats=[3.0, 4.0], replaced_value_float=np.nan),
    case("ml.ArrayFeatureExtractor", ROWS, [[3], [0]]),
    case("ml.ArrayFeatureExtractor", floats(4), [3, 0]),
    case("ml.FeatureVectorizer", ROWS, floats(5, 2), inputdimensions=[3, 4]),
    case("ml.OneHotEncoder", ints(0, 5, 2, 3), cats_int64s=[4, 1, 2]),
]
ATTENTION = [
    case("ms.MultiHeadAttention", TOKENS, floats(2, 7, 8), floats(2, 7, 8, seed=1), num_heads=2, unidirectional=1),
    case("ms.Attention", TOKENS, floats(8, 24), floats(24), np.int32([5, 4, 1, 2]), num_heads=2),
    grouped_attention(1, 3, [4, 4], 4),
    grouped_attention(5, 0, [5, 5], 5),
    grouped_attention(5, 8, [5, 5], 5),
    grouped_attention(1, 8, [6, 3], 6),
    grouped_attention(1, 5, [6, 3], 6, *ROTARY, do_rotary=1),
    grouped_attention(5, 0, [5, 5], 5, *ROTARY, do_rotary=1, rotary_interleaved=1, softcap=2.0),
    grouped_attention(5, 0, [5, 5], 5, None, None, None, floats(2, 1, 5, 5), floats(4)),
    grouped_attention(5, 0, [5, 5], 5, smooth_softmax=1),
]
PACKED = [
    gathered_blocks(),
    gathered_blocks(ints(0, 255, 7, 1, dtype="uint8")),
    case(
        "ms.MatMulNBits",
        floats(3, 32),
        ints(0, 255, 6, 2, 8, dtype="uint8"),
        floats(12),
        None,
        ints(0, 2, 32, dtype="int32"),
        K=32,
        N=6,
        bits=4,
        block_size=16,
    ),
    *(
        case(
            "ms.MatMulBnb4",
            floats(3, 8),
            ints(0, 255, 24, dtype="uint8"),
            floats(3),
            K=8,
            N=6,
            block_size=16,
            quant_type=form,
        )
        for form in (0, 1)
    ),
]
OTHERS = [
    with_empty_list(case("LSTM", TOKENS, *lstm_weights(4, 1), hidden_size=3), "activation_alpha", FLOATS),
    with_empty_list(case("GRU", TOKENS, *lstm_weights(3, 1), hidden_size=3), "activations", STRINGS),
    case("MaxPool", floats(1, 2, 2, 7), kernel_shape=[3, 2], strides=[2, 2]),
    case("MaxPool", floats(1, 2, 2, 7), kernel_shape=[3, 2]),
    *(
        case(
            "AveragePool", floats(1, 2, 2, 7), kernel_shape=[3, 2], strides=[2, 2], count_include_pad=1, version=version
        )
        for version in (12, 19)
    ),
    case("Slice", floats(6), [-1], [2**63 - 1], [0], [-1]),
    case("LayerNormalization", TOKENS, floats(5, 8), floats(5, 8, seed=1), axis=1, epsilon=0.1),
    case("QuantizeLinear", IMAGE, abs(floats(4)) / 9, np.int8([0, 3, -3, 9])),
    case("DequantizeLinear", BYTES, floats(7), ints(0, 255, 7, dtype="uint8"), axis=2),
    case("MemcpyFromHost", ROWS),
    case("MemcpyToHost", ROWS),
    case("ms.Pad", ROWS, [1, 0, 2, 1], np.float32([3])),
    case("ms.Inverse", floats(2, 3, 3)),
    case("ms.CDist", ROWS, floats(3, 4), metric="euclidean"),
    case("ms.GatherND", IMAGE, [[1, 2], [0, 3]]),
    case("ms.Trilu", ROWS, np.int64(1), upper=0),
    case("ms.GridSample", IMAGE, floats(2, 3, 3, 2), mode="bilinear"),
    case("ms.TransposeMatMul", TOKENS, floats(2, 3, 8), transB=1),
    case("ms.QuantizeLinear", IMAGE, *IN),
    case("ms.DequantizeLinear", BYTES, *IN),
    case("ms.MatMulInteger16", ints(-99, 99, 3, 4, dtype="int16"), ints(-99, 99, 4, 2, dtype="int16")),
    case(
        "ms.QLinearConv", BYTES.transpose(0, 2, 3, 1), *IN, (KERNEL * 9).astype("int8"), *WEIGHT, *OUT, channels_last=1
    ),
    case(
        "ms.QEmbedLayerNormalization",
        MASK,
        MASK,
        *(ints(0, 255, *shape, dtype="uint8") for shape in ((7, 8), (6, 8), (2, 8), (8,), (8,))),
        MASK,
        *[IN[0]] * 5,
        *[IN[1]] * 5,
        results=2,
    ),
]
EXACT = [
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
    case("GRU", TOKENS, *lstm_weights(3, 1), np.int32([1, 2, 2, 1, 2]), results=2, hidden_size=3),
    case("MaxPool", IMAGE, results=2, kernel_shape=[3, 2], strides=[2, 1], pads=[1, 0, 1, 1]),
    case("MaxUnpool", floats(2, 1, 2), np.int64([[[1, 2]], [[4, 7]]]), kernel_shape=[2], strides=[2]),
    case("Col2Im", floats(2, 8, 10), [3, 5], [2, 2], strides=[2, 1], pads=[1, 0, 0, 1]),
    *(case("AffineGrid", floats(2, 2, 3), [2, 1, 3, 4], align_corners=each, version=20) for each in (0, 1)),
    case(
        "LSTM",
        TOKENS,
        *lstm_weights(4, 2),
        np.int32([1, 2, 0, 1, 2]),
        results=3,
        direction="bidirectional",
        hidden_size=3,
    ),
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
EXACT += EARLY + CLASSICAL + ATTENTION + PACKED + OTHERS
if not older_than("onnxruntime", 1, 32):  # older releases have a wider window, and crash on the second
    EXACT += [
        grouped_attention(5, 0, [5, 5], 5, local_window_size=2),
        case("ms.ExpandDims", ROWS, np.int32(-1)),
    ]
INEXACT = [
    case("LSTM", TOKENS, *lstm_weights(4, 1), results=3, clip=0.1, hidden_size=3),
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
    case(
        "ml.SVMRegressor",
        ROWS,
        n_supports=3,
        support_vectors=floats(12).tolist(),
        coefficients=[1.0] * 3,
        rho=[0.0],
        kernel_type="RBF",
        kernel_params=[1.0, 0.0, 3.0],
    ),
    case(
        "ml.SVMClassifier",
        ROWS,
        results=2,
        vectors_per_class=[1] * 4,
        support_vectors=floats(16).tolist(),
        coefficients=[1.0] * 12,
        rho=[0.0] * 6,
        kernel_params=[1.0, 0.0, 3.0],
        classlabels_ints=[0, 1, 2, 3],
    ),
    case("ml.LinearClassifier", ROWS, results=2, classlabels_ints=[0, 1], coefficients=[1.0] * 4, intercepts=[0.0]),
    case("ml.LabelEncoder", ints(0, 3, 5), keys_int64s=[1, 2], values_floats=[0.5, 2.0]),
    case("ms.MoE", ROWS, floats(5, 3), floats(3, 6, 4), None, floats(3, 4, 6), k=2),
]
