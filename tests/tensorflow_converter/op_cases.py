"""Functions that use each TensorFlow op with a rule. Each takes a matrix `x`, an image and two indices.

`CONVERTIBLE` are also converted to TFLite's builtin ops.
"""

import numpy as np
import tensorflow as tf

raw = tf.raw_ops
_random = np.random.default_rng(0)
INPUTS = [
    _random.standard_normal((4, 6), np.float32),
    _random.standard_normal((2, 7, 8, 4), np.float32),
    np.int32([3, 1]),
]
SPECS = [tf.TensorSpec(array.shape, array.dtype, name) for array, name in zip(INPUTS, ("a", "b", "c"), strict=True)]


def weight(*shape):
    return tf.constant(np.random.default_rng(len(shape)).standard_normal(shape, np.float32))


def elementwise(x, _image, ids):
    y, positive = tf.reverse(x, [0]), tf.abs(x) + 0.5
    unary = [tf.negative, tf.sign, tf.floor, tf.math.ceil, tf.round, tf.exp, tf.sin, tf.cos, tf.tanh, tf.sigmoid]
    unary += [tf.square, tf.nn.relu, tf.nn.relu6, tf.nn.elu, tf.nn.softmax, tf.nn.log_softmax, tf.nn.leaky_relu]
    binary = [tf.add, tf.subtract, tf.multiply, tf.maximum, tf.minimum, tf.math.squared_difference, tf.atan2]
    binary += [tf.less, tf.less_equal, tf.greater, tf.greater_equal, tf.equal, tf.not_equal]
    return [
        *(function(x) for function in unary),
        *(function(positive) for function in (tf.sqrt, tf.math.rsqrt, tf.math.log)),
        *(function(x, y) for function in binary),
        *(function(x, positive) for function in (tf.divide, tf.math.floordiv, tf.math.floormod)),
        tf.pow(positive, y),
        tf.logical_and(x > 0, tf.logical_not(y > 0)) | (x > 1),
        tf.add_n([x, y, positive]),
        tf.where(x > 0, x, y[0]),
        tf.compat.v1.where(x[:, 0] > 0, x, y),
        tf.cast(3 * x, tf.int32),
        tf.clip_by_value(x, -1.0, 1.0),
        tf.clip_by_value(x, 0.0, 1.0),
        x * tf.nn.relu6(x + 3) * (1 / 6),
        tf.nn.gelu(x, approximate=True),
        tf.nn.relu(x) - weight(6) * tf.nn.relu(-x),
        tf.bitwise.bitwise_xor(ids, 6),
        tf.bitwise.right_shift(ids, 1),
        raw.Bucketize(input=x, boundaries=[-0.5, 0.0, 1.0]),
    ]


def reductions(x, image, _ids):
    reducers = (tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min, tf.reduce_prod)
    return [
        *(function(image, [1, -1]) for function in reducers),
        tf.reduce_mean(image, [1, 2], keepdims=True),
        tf.reduce_sum(x),
        tf.reduce_any(x > 1, 0),
        tf.reduce_all(x > -1, 1),
        tf.argmax(x, 1),
        tf.argmin(x, 0, tf.int32),
        tf.cumsum(x, 1, exclusive=True, reverse=True),
        *tf.math.top_k(x, 3),
        tf.math.l2_normalize(x, -1),
    ]


def arrays(x, image, ids):
    return [
        tf.reshape(image, [tf.shape(image)[0], -1]),
        tf.transpose(image, [3, 0, 2, 1]),
        tf.squeeze(tf.expand_dims(x, 1) * 2),
        tf.concat([x, x + 1], 0),
        tf.stack([x, x + 1], -1),
        *tf.unstack(x)[1:3],
        *tf.split(x, 2, 1),
        *tf.split(x, [1, -1, 2], 1),
        tf.tile(x, [2, 3]),
        tf.broadcast_to(x, [2, 4, 6]),
        tf.pad(x, [[1, 0], [2, 3]]),
        tf.pad(x, [[1, 0], [2, 3]], constant_values=4),
        tf.pad(x, [[1, 0], [2, 3]], "REFLECT"),
        tf.pad(x, [[1, 0], [2, 3]], "SYMMETRIC"),
        tf.nn.depth_to_space(image, 2),
        tf.nn.space_to_depth(image[:, 1:], 2),
        tf.space_to_batch(image, [2, 3], [[1, 0], [0, 1]]),
        tf.batch_to_space(image, [2, 1], [[1, 0], [0, 1]]),
        tf.reverse_sequence(image, ids, 2, 0),
        raw.MatrixDiag(diagonal=x),
        raw.MatrixSetDiag(input=x, diagonal=x[:, 0]),
        tf.fill([2, 3], x[0, 0]),
        tf.fill(ids, 2.0),
        tf.range(ids[1], 9, ids[0]),
        tf.shape(tf.where(x > 0)),
        tf.reshape(x[:3, 0], ids),
    ]


def indexing(x, image, ids):
    places = tf.stack([ids, ids + 1], 1)
    segments = tf.concat([ids, ids], 0)
    return [
        image[1, 1:-1:2, ..., None, ::-1],
        image[:, -1],
        x[ids[0]],
        x[:, ids[1] : ids[0] + 1],
        tf.slice(image, [0, 1, 2, 0], [-1, 3, -1, 2]),
        tf.slice(x, ids, [1, -1]),
        tf.gather(x, ids, axis=1),
        tf.gather(image, places, axis=2, batch_dims=1),
        tf.gather_nd(x, places),
        tf.one_hot(ids, 5),
        tf.one_hot(ids, 5, 2.0, -1.0, axis=0),
        tf.scatter_nd(places, x[0, :2], [4, 6]),
        raw.SparseToDense(sparse_indices=places[::-1], output_shape=[4, 6], sparse_values=x[0, :2], default_value=1.0),
        tf.where(x > 0),
        *(getattr(tf.math, f"unsorted_segment_{name}")(x, segments, 4)[1::2] for name in ("sum", "prod", "max", "min")),
    ]


def layers(x, image, _ids):
    volume = image[None]
    scale = tf.abs(weight(4)) + 0.5
    resized = [
        function(image, size, align_corners=align, half_pixel_centers=half)
        for function in (tf.compat.v1.image.resize_bilinear, tf.compat.v1.image.resize_nearest_neighbor)
        for size in ([5, 11], [14, 16])
        for align, half in ((False, False), (True, False), (False, True))
    ]
    return [
        tf.nn.relu(tf.nn.bias_add(tf.matmul(x, weight(6, 3)), weight(3))),
        tf.matmul(x, x, transpose_a=True),
        tf.matmul(image, image, transpose_b=True),
        tf.einsum("bhwc,cd->bhwd", image, weight(4, 3)),
        tf.nn.relu6(tf.nn.conv2d(image, weight(3, 2, 4, 5), [2, 1], "SAME")),
        tf.nn.conv2d(image, weight(3, 3, 4, 5), 2, [[0, 0], [1, 2], [0, 1], [0, 0]]),
        tf.nn.conv2d(image, weight(3, 3, 2, 6), 1, "VALID"),
        tf.nn.atrous_conv2d(image, weight(3, 3, 4, 2), 2, "SAME"),
        tf.nn.convolution(image[0], weight(2, 4, 3), padding="VALID", dilations=3),
        tf.nn.depthwise_conv2d(image, weight(3, 3, 4, 2), [1, 2, 2, 1], "SAME"),
        tf.nn.conv2d_transpose(image, weight(3, 3, 2, 4), [2, 14, 15, 2], 2, "SAME"),
        tf.nn.conv2d_transpose(image, weight(3, 2, 2, 4), [2, 16, 16, 2], 2, "VALID"),
        tf.nn.conv3d(volume, weight(2, 2, 3, 4, 2), [1, 1, 2, 1, 1], "SAME"),
        tf.nn.conv3d_transpose(volume, weight(2, 2, 3, 2, 4), [1, 2, 14, 8, 2], [1, 2, 1], "SAME"),
        tf.nn.max_pool2d(image, [3, 2], 2, "SAME"),
        tf.nn.avg_pool2d(image, 3, [2, 1], "SAME"),
        tf.compat.v1.nn.fused_batch_norm(image, scale, -scale, weight(4), scale, 0.01, is_training=False)[0],
        tf.nn.local_response_normalization(image, 1, 2.0, 0.3, 0.75),
        *resized,
    ]


def signals(x, image, _ids):
    spectrum = tf.signal.rfft2d(image, [8, 4])
    corners = tf.reshape(tf.nn.sigmoid(image), [-1, 4])[:24]
    scores = tf.reshape(x, [-1])
    kept = raw.NonMaxSuppressionV4(
        boxes=corners,
        scores=scores,
        max_output_size=20,
        iou_threshold=0.2,
        score_threshold=0.0,
        pad_to_max_output_size=True,
    )
    scored = raw.NonMaxSuppressionV5(
        boxes=corners,
        scores=scores,
        max_output_size=20,
        iou_threshold=0.2,
        score_threshold=0.0,
        soft_nms_sigma=0.0,
        pad_to_max_output_size=True,
    )
    return [*scored, tf.math.real(spectrum), tf.math.imag(spectrum), tf.abs(spectrum), *kept]


def control_flow(x, _image, ids):
    kernel = weight(6, 6) / 3
    counted = tf.while_loop(lambda i, _: i < 7, lambda i, h: (i + 2, tf.tanh(h @ kernel)), (1, x))[1]
    open_ended = tf.while_loop(lambda h: tf.reduce_sum(tf.abs(h)) < 99, lambda h: (2 * h,), (x,))[0]
    branches = [tf.cond(ids[i] > 2, lambda: x @ kernel, lambda: tf.sin(x)) for i in (0, 1)]
    nested = tf.cond(ids[0] > 2, lambda: tf.cond(ids[1] > 2, lambda: x + 1, lambda: x - 1) * 2, lambda: -x)
    scanned = tf.scan(lambda h, row: tf.tanh(h + row), x)
    return [counted, open_ended, *branches, nested, scanned]


def tensorflow_only(x, image, ids):
    unit, positive = tf.tanh(x), tf.abs(x) + 1.5
    unary = [tf.asin, tf.acos, tf.atan, tf.atanh, tf.asinh, tf.sinh, tf.cosh, tf.tan, tf.math.erf, tf.math.erfc]
    unary += [tf.math.erfinv, tf.math.expm1, tf.math.log1p, tf.nn.selu, tf.nn.softplus, tf.nn.softsign, tf.math.rint]
    unary += [tf.math.is_nan, tf.math.is_inf, tf.math.is_finite, tf.stop_gradient, tf.nn.l2_loss]
    signal, scale = tf.complex(x, unit), tf.abs(weight(4)) + 0.5
    places = tf.stack([ids, ids], 1)
    corners, scores = tf.reshape(tf.nn.sigmoid(image), [-1, 4])[:24], tf.reshape(x, [-1])
    fused = {"paddings": [[0, 0], [1, 2], [0, 1], [0, 0]], "mode": "REFLECT", "filter": weight(3, 3, 4, 2)}
    fused |= {"strides": [1, 1, 1, 1], "padding": "VALID"}
    return [
        *(function(unit) for function in unary),
        *(function(positive) for function in (tf.acosh, tf.math.reciprocal)),
        *(function(tf.nn.relu(x), tf.nn.relu(unit - 0.5) + 1) for function in (tf.math.xlogy, tf.math.multiply_no_nan)),
        tf.math.divide_no_nan(x, tf.nn.relu(unit)),
        *(function(-7 * ids, 4) for function in (tf.truncatediv, tf.truncatemod, tf.compat.v1.div)),
        *(function(ids, 2) for function in (tf.bitwise.bitwise_and, tf.bitwise.bitwise_or, tf.bitwise.left_shift)),
        tf.bitwise.invert(ids),
        raw.Size(input=x),
        raw.OnesLike(x=x),
        tf.pad(x, places, constant_values=2),
        tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(unit), x),
        tf.nn.sparse_softmax_cross_entropy_with_logits(ids, x[:2]),
        raw.FusedPadConv2D(input=image[:1], **fused),
        raw.FusedResizeAndPadConv2D(input=image[:1], size=[9, 5], resize_align_corners=True, **fused),
        raw.ClipByValue(t=x, clip_value_min=-0.5, clip_value_max=0.25),
        tf.math.cumprod(x, 1),
        tf.math.reduce_euclidean_norm(x, 1),
        tf.roll(x, [1, -2], [0, 1]),
        tf.linalg.band_part(x, 1, 2),
        *(tf.linalg.diag_part(x, k=offset) for offset in (0, 2, -1)),
        tf.linalg.trace(image),
        tf.linalg.set_diag(x, -tf.linalg.diag_part(x)),
        tf.linalg.inv(x[:, :4] + 4 * tf.eye(4)),
        raw.LinSpace(start=x[0, 0], stop=2.0, num=5),
        raw.Gather(params=x, indices=ids),
        raw.Concat(concat_dim=1, values=[x, unit]),
        *(getattr(tf, f"tensor_scatter_nd_{name}")(x, places, x[0, :2]) for name in ("update", "add", "max", "min")),
        *(function(signal) for function in (tf.signal.fft, tf.signal.ifft2d, tf.math.conj, tf.math.angle)),
        tf.signal.irfft(tf.signal.rfft(x, [8]), [6]),
        tf.image.extract_patches(image, [1, 2, 3, 1], [1, 2, 1, 1], [1, 1, 2, 1], "SAME"),
        tf.image.non_max_suppression(corners, scores, 5, 0.2),
        tf.nn.bias_add(image, weight(7), "NCHW"),
        tf.nn.max_pool3d(image[None], 2, 2, "SAME"),
        tf.nn.avg_pool3d(image[None], 2, 1, "VALID"),
        raw.MaxPoolV2(input=image, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="VALID"),
        tf.compat.v1.nn.fused_batch_norm(image, scale, -scale)[0],
        tf.quantization.fake_quant_with_min_max_args(x, -1.1, 2.0, 4),
        tf.quantization.fake_quant_with_min_max_vars(x, 0.3, 2.0, narrow_range=True),
        *(
            raw.Dequantize(
                input=tf.constant(np.uint8([0, 7, 255]), tf.quint8), min_range=-1.1, max_range=2.0, mode=mode
            )
            + x[0, 0]
            for mode in ("MIN_COMBINED", "MIN_FIRST")
        ),
        tf.map_fn(lambda row: tf.scan(tf.add, row), x),
    ]


def rare(x, image, ids):
    """Older and seldom used ops, which no function of the Python API writes any more."""
    scale, signal = tf.abs(weight(4)) + 0.5, tf.complex(image, -image)
    corners, scores = tf.reshape(tf.nn.sigmoid(image), [-1, 4])[:24], tf.reshape(x, [-1])
    items = tf.TensorArray(tf.float32, 4).unstack(x)
    return [
        *(op(input=x) for op in (raw.Snapshot, raw.PreventGradient, raw.Rank)),
        *(op(x=x) for op in (raw.Inv, raw.ZerosLike)),
        *(op(x=x, y=tf.abs(x[0]) + 0.5) for op in (raw.Mod, raw.Div)),
        *raw.ShapeN(input=[x, image]),
        raw.CheckNumerics(tensor=x, message=""),
        raw.BroadcastArgs(s0=raw.Shape(input=x), s1=[3, 1, 1]),
        raw.BatchMatMul(x=image, y=image, adj_x=True),
        raw.BatchMatMulV3(x=tf.cast(30 * image, tf.int8), y=tf.cast(30 * x, tf.int8), Tout=tf.int32),
        raw.BiasAddV1(value=image, bias=scale),
        raw.FusedBatchNormV2(x=image, scale=scale, offset=scale, mean=-scale, variance=scale, is_training=False)[0],
        raw.FakeQuantWithMinMaxVarsPerChannel(inputs=image, min=-scale, max=2 * scale, num_bits=3),
        raw.MatrixDiagV2(diagonal=x, k=0, num_rows=-1, num_cols=-1, padding_value=0),
        raw.NonMaxSuppressionV2(boxes=corners, scores=scores, max_output_size=5, iou_threshold=0.2),
        *(function(signal) for function in (tf.signal.ifft, tf.signal.fft2d, tf.signal.fft3d, tf.signal.ifft3d)),
        tf.signal.irfft2d(tf.signal.rfft2d(image)),
        tf.signal.irfft3d(tf.signal.rfft3d(image)),
        items.gather(ids),
        items.size(),
    ]


CONVERTIBLE = (elementwise, reductions, arrays, indexing, layers, signals, control_flow)
ALL = (*CONVERTIBLE, tensorflow_only, rare)
