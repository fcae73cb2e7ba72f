"""Keras models with bare ops between their layers. A case is as in `keras_cases`."""

import numpy as np

from tests.tensorflow_converter.keras_cases import IMAGE, SEQUENCE, TOKENS, each


def more_keras_ops(_L, x, tokens):
    from keras import ops

    unit, is_large = ops.tanh(x), x > 0.5
    unary = """arccos arcsin arcsinh arctan arctanh celu copy cosh elu erfinv expm1 glu hard_shrink hard_sigmoid
    hard_tanh isfinite isinf isnan log_sigmoid log_softmax ones_like selu sinh soft_shrink softsign sparse_plus
    sparse_sigmoid squareplus stop_gradient tan tanh_shrink triu trunc"""
    binary = "equal floor_divide greater_equal less_equal not_equal"
    return [
        *(getattr(ops, name)(unit) for name in unary.split()),
        *(getattr(ops, name)(x, unit) for name in binary.split()),
        *(getattr(ops, name)(x, axis=2) for name in ("amax", "amin", "argmin", "logsumexp", "prod")),
        *(getattr(ops, name)(is_large, axis=1) for name in ("all", "any")),
        *(getattr(ops, f"logical_{name}")(is_large, x < 1) for name in ("and", "or", "xor")),
        ops.logical_not(is_large),
        ops.arccosh(unit + 3),
        ops.one_hot(tokens, 5, axis=1),
    ]


def keras_ops(_L, x, image):
    from keras import ops

    positive = ops.exp(x)
    unary = "abs sin cos tanh sigmoid square sign floor ceil round erf relu silu gelu softplus hard_silu leaky_relu"
    return [
        *(getattr(ops, name)(x) for name in unary.split()),
        *(getattr(ops, name)(positive) for name in ("log", "sqrt", "rsqrt", "reciprocal", "log1p")),
        *(getattr(ops, name)(x, axis=1) for name in ("sum", "mean", "max", "min", "std", "var", "argmax", "cumsum")),
        *(
            getattr(ops, name)(x, positive)
            for name in ("maximum", "minimum", "arctan2", "mod", "less", "divide_no_nan")
        ),
        ops.mean(x, axis=(1, 2), keepdims=True),
        ops.softmax(x, axis=1),
        ops.clip(x, -0.5, 0.25),
        ops.where(x > 0, x, 0.5),
        ops.cast(x, "int32"),
        ops.reshape(x, (-1, 3, 8)),
        ops.transpose(x, (0, 2, 1)),
        ops.swapaxes(image, 1, 3),
        ops.moveaxis(image, 1, 3),
        ops.squeeze(ops.expand_dims(x, 1), 1),
        ops.concatenate([x, positive], -1),
        ops.stack([x, positive], 2),
        *ops.split(x, 2, -1),
        ops.split(x, [1, 4], 1)[1],
        ops.unstack(x, axis=2)[3],
        ops.pad(x, ((0, 0), (1, 2), (0, 1)), constant_values=2.0),
        ops.pad(x, ((0, 0), (1, 2), (0, 1)), "reflect"),
        ops.tile(x, (1, 2, 1)),
        ops.repeat(x, 2, 1),
        ops.roll(x, 2, 1),
        ops.flip(x, 1),
        ops.take(x, [3, 0], axis=2),
        ops.tril(x),
        ops.matmul(x, ops.transpose(x, (0, 2, 1))),
        ops.einsum("bij,bkj->bik", x, positive),
        ops.normalize(x),
        ops.zeros_like(x),
        x[..., 0],
        ops.image.resize(image, (3, 9)),
        ops.max_pool(image, 2),
        ops.average_pool(image, 3, 2, "same"),
        ops.dot_product_attention(image, image, image),
    ]


def keras_ops_of_whole_numbers(_L, tokens):
    from keras import ops

    unary = "arctan ceil cos erf exp expm1 floor hard_sigmoid log1p sigmoid sinh sqrt tanh abs sign square"
    return [
        *(getattr(ops, name)(tokens) for name in unary.split()),
        *(getattr(ops, name)(tokens, axis=1) for name in ("mean", "var", "std", "average", "sum")),
    ]


def keras_ops_along_axes(_L, x, image):
    from keras import ops

    matrix = np.arange(8, dtype="float32").reshape(4, 2)
    return [
        *(getattr(ops, name)(x, axis=None) for name in ("cumsum", "sort")),
        *(getattr(ops, name)(x, axis=1) for name in ("cumprod", "sort", "argsort", "diff")),
        *(ops.norm(x, order, 1, keepdims=True) for order in (None, 1, np.inf)),
        ops.argmax(x, keepdims=True),
        ops.roll(x, 3),
        ops.repeat(x, 2),
        ops.take(x, [1, -1]),
        ops.ravel(x),
        *ops.moments(x, [1, 2]),
        *ops.top_k(x, 2),
        ops.take_along_axis(x, ops.argsort(x[:, :1]), -1),
        ops.slice(x, (0, 1, 2), (1, 3, 2)),
        ops.dot(x, matrix),
        ops.dot(x, x[0, 0]),
        ops.tensordot(x, matrix, [[2], [0]]),
        ops.image.extract_patches(image, 2),
        ops.image.extract_patches(image, (3, 2), 1, padding="same"),
    ]


def more_tensorflow_functions(_L, x, image, tokens):
    import tensorflow as tf

    return [
        tf.cumsum(x),
        tf.math.cumprod(x, 1, exclusive=True, reverse=True),
        tf.sort(x),
        tf.argsort(x, 1, "DESCENDING"),
        *tf.math.top_k(x, 2),
        tf.norm(x, axis=1),
        tf.math.rint(x),
        tf.repeat(x, 2),
        tf.slice(x, (0, 1, 2), (-1, 3, 2)),
        tf.tensordot(x, x[0, 0], 1),
        tf.linalg.band_part(x, -1, 0),
        x + tf.ones(tf.shape(x)),
        tf.one_hot(tokens, 5, 2.0, -1.0, axis=1),
        tf.one_hot(tokens, 5, off_value=3),
        tf.nn.max_pool(image, 2, 2, "SAME"),
        tf.nn.avg_pool2d(image, [1, 3, 2, 1], 1, "VALID"),
        tf.image.extract_patches(image, [1, 2, 3, 1], [1, 1, 1, 1], [1, 2, 1, 1], "SAME"),
    ]


def tensorflow_functions(L, x, image):
    import tensorflow as tf

    unary = (tf.abs, tf.sin, tf.nn.relu, tf.nn.relu6, tf.nn.silu, tf.nn.gelu, tf.nn.softmax, tf.square, tf.sigmoid)
    return [
        *(function(x) for function in unary),
        tf.nn.leaky_relu(x, alpha=0.1),
        tf.reduce_mean(x, axis=[1, 2], keepdims=True),
        tf.reduce_max(x, 1),
        tf.argmax(x, -1),
        tf.argmax(x),
        L.RandomCrop(4, 5)(image),
        tf.reshape(x, [tf.shape(x)[0], -1]),
        tf.transpose(x, [0, 2, 1]),
        tf.concat([x, 2 * x], axis=-1),
        tf.stack([x, x + 1], 1),
        *tf.split(x, [1, 3], 2),
        tf.squeeze(tf.expand_dims(x, 1), 1),
        tf.pad(x, [[0, 0], [1, 2], [0, 1]], "REFLECT"),
        tf.tile(x, [1, 2, 1]),
        tf.clip_by_value(x, -0.5, 0.25),
        tf.cast(x, tf.int32),
        tf.maximum(0.1, x),
        tf.where(x > 0, x, 0.5),
        tf.gather(x, [3, 0], axis=2),
        tf.matmul(x, x, transpose_b=True),
        tf.math.l2_normalize(x, -1),
        tf.image.resize(image, (3, 9), "nearest"),
        tf.nn.depth_to_space(image, 2),
        tf.nn.space_to_depth(image[:, 1:], 2),
        tf.add_n([x, tf.math.squared_difference(x, 1.0), tf.math.erfc(x)]),
        tf.nn.bias_add(x, [1.0, 2.0, 3.0, 4.0]),
        tf.math.reduce_variance(x, 1),
        tf.broadcast_to(x[:, :1], tf.shape(x)),
        *each(image, L.ThresholdedReLU(0.3), L.RandomHeight(0.2), L.RandomWidth(0.2)),
    ]


ONLY_KERAS_3 = {
    keras_ops: [SEQUENCE, IMAGE],
    more_keras_ops: [SEQUENCE, TOKENS],
    keras_ops_of_whole_numbers: [TOKENS],
    keras_ops_along_axes: [SEQUENCE, IMAGE],
}
ONLY_KERAS_2 = {tensorflow_functions: [SEQUENCE, IMAGE], more_tensorflow_functions: [SEQUENCE, IMAGE, TOKENS]}
