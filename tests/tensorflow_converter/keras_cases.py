"""Small models that use each stock layer and bare op. A case takes the module `keras` or `tf_keras`.

A case is a function from `(layers, *inputs)` to outputs, with the shapes of its inputs without the batch.
"""

from functools import partial
from types import SimpleNamespace

import numpy as np

SEQUENCE, IMAGE, VOLUME, TOKENS = (6, 4), (7, 8, 4), (4, 5, 6, 2), (6, "int32")
ACTIVATIONS = "elu exponential gelu hard_sigmoid linear log_softmax mish relu relu6 selu sigmoid silu softmax softplus"
ACTIVATIONS += " softsign swish tanh leaky_relu"
NEW_ACTIVATIONS = "celu glu hard_shrink hard_silu hard_swish hard_tanh log_sigmoid soft_shrink sparse_plus"
NEW_ACTIVATIONS += " sparse_sigmoid squareplus tanh_shrink"


def each(x, *layers):
    return [layer(x) for layer in layers]


def activations(L, x):
    return each(
        x,
        *(L.Activation(name) for name in ACTIVATIONS.split()),
        L.ReLU(),
        L.ReLU(0.7),
        L.ReLU(0.7, 0.1),
        L.ReLU(0.9, 0.1, 0.3),
        L.LeakyReLU(),
        L.LeakyReLU(0.05),
        L.ELU(0.4),
        L.PReLU(),
        L.PReLU(shared_axes=[1]),
        L.Softmax(1),
        L.Softmax([1, 2]),
        L.Dense(3, activation=L.LeakyReLU(0.1)),
    )


def dense(L, x, tokens):
    return [
        L.Embedding(5, 3)(tokens),
        L.CategoryEncoding(5, output_mode="multi_hot")(tokens),
        L.CategoryEncoding(5, output_mode="count")(tokens),
        *each(
            x,
            L.Dense(3, "relu"),
            L.Dense(3, use_bias=False),
            L.EinsumDense("abc,cde->abde", (None, 2, 3), "tanh", "d"),
            L.Dropout(0.5),
            L.SpatialDropout1D(0.5),
            L.GaussianNoise(1.0),
            L.GaussianDropout(0.5),
            L.AlphaDropout(0.5),
            L.ActivityRegularization(0.1),
            L.Identity(),
            L.Rescaling(0.5, -1.0),
            L.Discretization([-0.5, 0.0, 1.0]),
        ),
    ]


def convolutions(L, sequence, image, volume):
    return [
        *each(
            sequence,
            L.Conv1D(3, 2, padding="causal", dilation_rate=2),
            L.Conv1D(3, 3, 2, "same"),
            L.DepthwiseConv1D(2, depth_multiplier=2),
            L.SeparableConv1D(3, 3, padding="same"),
            L.Conv1DTranspose(2, 3, 2, "same"),
        ),
        *each(
            image,
            L.Conv2D(3, (3, 2), (2, 1), "same", activation="relu"),
            L.Conv2D(3, 3, 2, "same", use_bias=False),
            L.Conv2D(6, 3, groups=2),
            L.Conv2D(3, 3, padding="same", dilation_rate=(2, 3)),
            L.DepthwiseConv2D(3, 2, "same", depth_multiplier=2),
            L.SeparableConv2D(5, 3, 2, "same", depth_multiplier=2, activation="tanh"),
            L.Conv2DTranspose(3, 3, 2, "same"),
            L.Conv2DTranspose(3, (4, 1), (2, 3), "same"),
            L.Conv2DTranspose(3, (3, 2), (2, 3)),
            L.Conv2DTranspose(3, 3, 2, "same", output_padding=0),
            L.Conv2DTranspose(3, 3, 2, output_padding=1),
        ),
        *each(volume, L.Conv3D(2, 2, (1, 2, 1), "same"), L.Conv3DTranspose(2, 3, 2, "same")),
    ]


def pooling(L, *inputs):
    outputs = []
    for axes, x in enumerate(inputs, 1):
        for name in ("Max", "Average"):
            local, whole = (getattr(L, f"{prefix}{name}Pooling{axes}D") for prefix in ("", "Global"))
            outputs += each(x, local(2), local(3, 2, "same"), whole(), whole("channels_first", keepdims=True))
    return outputs


def normalisation(L, x):
    return each(
        x,
        L.BatchNormalization(),
        L.BatchNormalization(axis=1, scale=False, epsilon=0.1),
        L.BatchNormalization(center=False, trainable=False),
        L.LayerNormalization(),
        L.LayerNormalization(axis=[1, 3], center=False),
        L.GroupNormalization(2),
        L.GroupNormalization(-1, scale=False),
        L.UnitNormalization(),
        lambda x: L.UnitNormalization()(L.Rescaling(1e-8)(x)),
        L.Normalization(),
        L.Normalization(mean=[1, 2, 3, 4], variance=[4, 3, 2, 1]),
        L.Normalization(axis=None, mean=1.0, variance=2.0, invert=True),
    )


def reshaping(L, sequence, image, volume):
    return [
        L.RepeatVector(3)(L.Flatten()(sequence)),
        *each(sequence, L.ZeroPadding1D((1, 2)), L.Cropping1D((0, 2)), L.UpSampling1D(3), L.Reshape((-1, 3))),
        *each(
            image,
            L.Permute((3, 1, 2)),
            L.Flatten("channels_first"),
            L.ZeroPadding2D(((0, 1), (2, 3))),
            L.ZeroPadding2D(1, "channels_first"),
            L.Cropping2D((1, 2)),
            L.UpSampling2D((2, 3)),
            L.UpSampling2D(2, interpolation="bilinear"),
            L.Resizing(5, 11),
            L.Resizing(5, 11, "nearest"),
            L.Resizing(4, 8, crop_to_aspect_ratio=True),
            L.CenterCrop(4, 5),
            L.RandomFlip(),
            L.RandomRotation(0.2),
            L.RandomZoom(0.2),
        ),
        *each(volume, L.ZeroPadding3D(1), L.Cropping3D(1), L.UpSampling3D(2)),
    ]


def merging(L, a, b):
    merges = (L.Add(), L.Subtract(), L.Multiply(), L.Average(), L.Maximum(), L.Minimum(), L.Concatenate(1))
    rows = [L.GlobalMaxPooling1D()(x) for x in (a, b)]
    return [
        *each([a, b], *merges, L.Dot(2), L.Dot(1, normalize=True)),
        L.Dot(2, normalize=True)([L.Rescaling(1e-7)(a), b]),
        L.Add()([a, b, a]),
        L.Multiply()([a, rows[0]]),
        L.Dot(1)(rows),
        L.Dot((2, 1))([a, rows[1]]),
    ]


def unrolled(L):
    """Keras 2 takes many seconds to trace each LSTM or GRU that it could run with cuDNN, which these cannot."""
    return SimpleNamespace(**vars(L) | {name: partial(getattr(L, name), unroll=True) for name in ("LSTM", "GRU")})


def recurrent(L, x):
    L = unrolled(L)
    output, h, c = L.LSTM(3, return_sequences=True, return_state=True)(x)
    return [
        output,
        L.LSTM(3, name="decoder")(x, initial_state=[h, c]),
        *L.GRU(3, return_state=True, go_backwards=True, return_sequences=True)(x),
        *each(
            x,
            L.LSTM(2, "relu", "hard_sigmoid", return_sequences=True, go_backwards=True),
            L.GRU(3, reset_after=False),
            L.GRU(3, "softsign", use_bias=False),
            L.GRU(3, "softsign", reset_after=False),
            L.SimpleRNN(3),
            L.SimpleRNN(3, "sigmoid"),
            L.RNN([L.GRUCell(3), L.LSTMCell(2)]),
            L.Bidirectional(L.LSTM(2, return_sequences=True)),
            L.Bidirectional(L.GRU(2), "ave"),
            L.TimeDistributed(L.Dense(2)),
        ),
    ]


def over_frames(L, x):
    images = each(x, L.ConvLSTM2D(2, 3, strides=2, padding="same"), L.TimeDistributed(L.Conv2D(2, 2)))
    return [*images, L.ConvLSTM1D(2, 2, return_sequences=True)(images[0])]


def masking(L, tokens):
    L = unrolled(L)
    x = L.Dense(3)(L.Embedding(5, 4, mask_zero=True)(tokens))
    first, second = L.Dense(3)(x), L.Dense(3)(x)
    return [
        *each(
            x,
            L.LSTM(2, return_sequences=True),
            L.GRU(2, go_backwards=True),
            L.Bidirectional(L.SimpleRNN(2, return_sequences=True)),
            L.Bidirectional(L.GRU(2, return_sequences=True)),
            L.Bidirectional(
                L.SimpleRNN(2, return_sequences=True, go_backwards=True),
                backward_layer=L.SimpleRNN(2, return_sequences=True),
            ),
            L.LSTM(2, "relu", return_sequences=True, go_backwards=True, zero_output_for_mask=True),
            L.GlobalAveragePooling1D(),
        ),
        L.GRU(2)(L.Add()([x, L.Dense(3)(x)])),
        L.GRU(2)(L.LSTM(2, return_sequences=True)(x)),
        L.GlobalAveragePooling1D()(L.Add()([first, L.MultiHeadAttention(2, 2)(first, first)])),
        L.MultiHeadAttention(2, 2, dropout=0.1)(second, second),
        L.Attention()([x, x]),
        L.LSTM(2)(L.Masking()(L.ReLU()(L.Dense(1)(L.Embedding(5, 2)(tokens))))),
    ]


def masks_with_a_first_state(L, tokens):
    """A decoder that starts from an encoder's state skips the masked steps in Keras 2, and reads them in Keras 3."""
    L = unrolled(L)
    x = L.Embedding(5, 4, mask_zero=True)(tokens)
    state = L.GRU(2)(x)
    return [
        L.LSTM(2, return_sequences=True)(x, initial_state=[state, state]),
        L.Bidirectional(L.GRU(2))(x, initial_state=[state, state]),
        L.SimpleRNN(2)(L.GRU(2, return_sequences=True)(x, initial_state=state)),
    ]


def masks_through_layers(L, tokens):
    """Each layer hands the mask on, drops it or changes it, which the recurrent layer after it shows."""
    x, plain = L.Embedding(5, 4, mask_zero=True)(tokens), L.Embedding(5, 4)(tokens)
    other = L.Masking()(L.ReLU()(L.Dense(4)(L.Rescaling(1.0, -0.5)(plain))))
    handing_on = (L.Rescaling(2.0), L.Conv1D(2, 1), L.BatchNormalization(), L.TimeDistributed(L.Dense(2)))
    sequences = [
        *each(x, *handing_on, L.Identity(), L.Normalization(mean=1.0, variance=2.0)),
        *(merge()([x, second]) for merge in (L.Multiply, L.Maximum, L.Add) for second in (plain, other)),
        L.Concatenate(1)([other, x]),
        L.Concatenate()([x, other]),
        L.Bidirectional(L.SimpleRNN(2, return_sequences=True), None)(x)[1],
        2.0 * x,
    ]
    return [L.SimpleRNN(2)(sequence) for sequence in sequences]


def attention(L, x, image):
    memory = L.Cropping1D((1, 1))(x)
    return [
        L.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True),
        L.MultiHeadAttention(2, 3, 5, use_bias=False, output_shape=7)(query=x, value=memory, key=L.Dense(2)(memory)),
        *L.MultiHeadAttention(2, 3)(x, memory, return_attention_scores=True),
        L.MultiHeadAttention(1, 2)(image, image),
        L.MultiHeadAttention(2, 2, attention_axes=2)(image, image),
        *L.MultiHeadAttention(1, 2, attention_axes=(2, 1))(image, image, return_attention_scores=True),
        *L.MultiHeadAttention(2, 2, attention_axes=(1,))(image, image, return_attention_scores=True),
        L.Attention(use_scale=True)([x, x], use_causal_mask=True),
        L.Attention(score_mode="concat")([x, memory]),
        L.AdditiveAttention()([x, memory, memory]),
    ]


def operators(_L, x):
    return [0.5 * x + np.arange(4, dtype="float32"), 1 - x / 3, -(x**2), abs(x)[:, 1:, None, ::-2], x[:, :, 0], x > 0]


CASES = {
    activations: [SEQUENCE],
    dense: [SEQUENCE, TOKENS],
    convolutions: [SEQUENCE, IMAGE, VOLUME],
    pooling: [SEQUENCE, IMAGE, VOLUME],
    normalisation: [IMAGE],
    reshaping: [SEQUENCE, IMAGE, VOLUME],
    merging: [SEQUENCE, SEQUENCE],
    recurrent: [SEQUENCE],
    over_frames: [VOLUME],
    masking: [TOKENS],
    masks_with_a_first_state: [TOKENS],
    masks_through_layers: [TOKENS],
    attention: [SEQUENCE, IMAGE],
    operators: [SEQUENCE],
}


def new_layers(L, x, image):
    return [
        *(L.Activation(name)(x) for name in NEW_ACTIVATIONS.split()),
        L.RMSNormalization()(x),
        L.GroupQueryAttention(2, 4, 2)(x, x),
        L.AdaptiveAveragePooling2D((7, 2))(image),
        L.AdaptiveMaxPooling1D(3)(x),
        L.AdaptiveAveragePooling1D(2)(x),
        L.AdaptiveMaxPooling2D((1, 4))(image),
    ]


def augmentations(L, image):
    """None of them changes an image at inference."""
    names = """AugMix CutMix MixUp RandAugment RandomElasticTransform RandomErasing RandomGaussianBlur RandomGrayscale
    RandomInvert RandomPerspective RandomShear RandomColorJitter"""
    with_factor = "Brightness ColorDegeneration Contrast Hue Saturation Sharpness"
    return each(
        L.Conv2D(3, 1)(image),
        *(getattr(L, name)() for name in names.split()),
        *(getattr(L, f"Random{name}")(0.3) for name in with_factor.split()),
        L.RandomPosterization(4),
        L.RandomTranslation(0.2, 0.2),
        L.SpatialDropout2D(0.5),
    )


ONLY_KERAS_3 = {new_layers: [SEQUENCE, IMAGE], augmentations: [IMAGE]}


def randomise(model, seed=0):
    """Fresh layers have zero biases and unit scales, which would hide a mix-up."""
    random = np.random.default_rng(seed)
    for weight in model.weights:
        is_positive = "variance" in weight.name
        values = random.uniform(0.5, 1.5, weight.shape) if is_positive else random.normal(0, 0.5, weight.shape)
        weight.assign(np.asarray(values, getattr(weight.dtype, "name", weight.dtype)))
    for layer in model.layers:
        if type(layer).__name__ == "Normalization":
            layer.finalize_state()
    return model


def build(keras, case, specs):
    """The model, and a batch of two for each input. Tokens are padded with zeros at either end."""
    random = np.random.default_rng(1)
    inputs, arrays = [], []
    for spec in specs:
        is_tokens = spec == TOKENS
        inputs.append(keras.Input(spec[:1], dtype="int32") if is_tokens else keras.Input(spec))
        tokens = np.array([[3, 1, 4, 2, 0, 0], [0, 2, 2, 0, 1, 3]], np.int32)
        arrays.append(tokens if is_tokens else random.standard_normal((2, *spec), np.float32))
    return randomise(keras.Model(inputs, case(keras.layers, *inputs))), arrays
