"""The usual mistakes in a port from Keras to PyTorch. `compare` must name each, and call the right port `same`."""

import numpy as np
import pytest

import graphconv
from tests.support import require
from tests.tensorflow_converter.keras_cases import randomise

keras, tf_keras, tf, torch = map(require, ("keras", "tf_keras", "tensorflow", "torch"))
nn, functional = torch.nn, torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

IMAGE, SEQUENCE = (8, 8, 3), (5, 3)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def filled(module, *arrays):
    with torch.no_grad():
        for tensor, array in zip(module.state_dict().values(), arrays, strict=False):
            tensor.copy_(torch.from_numpy(np.ascontiguousarray(array)))
    return module


def conv(layer, **options):
    kernel, bias = layer.get_weights()
    return filled(nn.Conv2d(*kernel.shape[2:], kernel.shape[:2], **options), kernel.transpose(3, 2, 0, 1), bias)


def model_of(shape, *layers, module=keras):
    return randomise(module.Sequential([module.Input(shape), *layers]))


def same_padding(is_right):
    model = model_of(IMAGE, keras.layers.Conv2D(4, 3, 2, "same"))
    if is_right:
        return model, [nn.ZeroPad2d((0, 1, 0, 1)), conv(model.layers[0], stride=2)]
    return model, [conv(model.layers[0], stride=2, padding=1)]


def epsilon(is_right):
    model = model_of(IMAGE, keras.layers.Conv2D(4, 1), keras.layers.BatchNormalization())
    norm = nn.BatchNorm2d(4, eps=1e-3) if is_right else nn.BatchNorm2d(4)
    return model, [conv(model.layers[0]), filled(norm, *model.layers[1].get_weights())]


def flattening(is_right):
    model = model_of(IMAGE, keras.layers.Conv2D(4, 3, 2), keras.layers.Flatten(), keras.layers.Dense(5))
    kernel, bias = model.layers[2].get_weights()
    order = [Function(lambda x: x.permute(0, 2, 3, 1))] if is_right else []
    return model, [conv(model.layers[0], stride=2), *order, nn.Flatten(), filled(nn.Linear(36, 5), kernel.T, bias)]


def gru(layer, reorder):
    def gates(array):
        z, r, n = np.split(array, 3)
        return np.concatenate([r, z, n] if reorder else [z, r, n])

    kernel, recurrent, bias = layer.get_weights()
    biases = bias if bias.ndim == 2 else (bias, 0 * bias)
    module = filled(nn.GRU(3, 4, batch_first=True), *map(gates, (kernel.T, recurrent.T, *biases)))
    return [module, Function(lambda outputs: outputs[0])]


def gate_order(is_right):
    model = model_of(SEQUENCE, keras.layers.GRU(4, return_sequences=True))
    return model, gru(model.layers[0], reorder=is_right)


def reset_after(is_right):
    model = model_of(SEQUENCE, keras.layers.GRU(4, return_sequences=True, reset_after=is_right))
    return model, gru(model.layers[0], reorder=True)


def half_pixel(is_right):
    model = model_of(IMAGE, keras.layers.Conv2D(4, 1), keras.layers.UpSampling2D(2, interpolation="bilinear"))
    return model, [conv(model.layers[0]), nn.Upsample(scale_factor=2, mode="bilinear", align_corners=not is_right)]


def leaky_slope(is_right):
    model = model_of(IMAGE, keras.layers.Conv2D(4, 1), keras.layers.LeakyReLU())
    return model, [conv(model.layers[0]), nn.LeakyReLU(0.3) if is_right else nn.LeakyReLU()]


def hard_sigmoid_slope(is_right):
    """PyTorch's slope is that of Keras 3."""
    module = keras if is_right else tf_keras
    model = model_of(IMAGE, module.layers.Conv2D(4, 1, activation="hard_sigmoid"), module=module)
    return model, [conv(model.layers[0]), nn.Hardsigmoid()]


def unit_length(is_right):
    """Keras 2 normalises with `tf.math.l2_normalize`, whose epsilon of 1e-12 bounds the square of the length."""
    model = model_of(SEQUENCE, tf_keras.layers.UnitNormalization(), module=tf_keras)
    return model, [Function(lambda x: functional.normalize(x, dim=-1, eps=1e-6 if is_right else 1e-12))]


WORDS = {
    same_padding: ["padding", "'same'", "at the end"],
    epsilon: ["epsilon", "0.001", "default"],
    flattening: ["flattens", "channels-last"],
    gate_order: ["gates", "order"],
    reset_after: ["reset_after=True", "reset_after=False"],
    half_pixel: ["half-pixel", "align_corners"],
    leaky_slope: ["slope", "0.3", "0.01"],
    hard_sigmoid_slope: ["hard sigmoid", "slope", "0.2"],
    unit_length: ["epsilon", "1e-06 in A", "1e-12 in B"],
}


def compared(case, is_right):
    model, layers = case(is_right)
    shape = model.inputs[0].shape[1:]
    x = torch.randn(2, *(shape if len(shape) == 2 else (shape[2], *shape[:2])), generator=torch.manual_seed(0))
    return graphconv.diff(model, graphconv.trace(nn.Sequential(*layers).eval(), x))


@pytest.mark.parametrize("case", WORDS, ids=lambda case: case.__name__)
def test_the_mistake_is_named(case):
    comparison = compared(case, is_right=False)
    messages = [difference.message for difference in comparison.differences]
    assert comparison.verdict == "different"
    assert any(all(word in message for word in WORDS[case]) for message in messages), messages


@pytest.mark.parametrize("case", WORDS, ids=lambda case: case.__name__)
def test_the_right_port_is_the_same(case):
    comparison = compared(case, is_right=True)
    assert comparison.verdict == "same", (comparison.differences, comparison.undecided)


GUARDED = {
    "logsumexp": (lambda x: x - tf.reduce_logsumexp(x, -1, keepdims=True), lambda x: x.log_softmax(-1)),
    "moments": (lambda x: tf.nn.moments(x, [0])[1], lambda x: x.var(0, unbiased=False)),
    "norm": (lambda x: tf.norm(x, axis=-1), lambda x: x.norm(dim=-1)),
}


@pytest.mark.parametrize(("ours", "theirs"), GUARDED.values(), ids=GUARDED)
def test_tensorflows_guards_against_rounding_are_no_difference(ours, theirs):
    function = tf.function(ours, autograph=False).get_concrete_function(tf.TensorSpec(SEQUENCE))
    x = torch.randn(SEQUENCE, generator=torch.manual_seed(0))
    np.testing.assert_allclose(function(x.numpy()), theirs(x), atol=1e-5)
    assert graphconv.diff(function, graphconv.trace(Function(theirs), x)).verdict == "same"


@pytest.mark.parametrize("name", ["GRU", "LSTM"])
def test_transfer_puts_the_gates_in_pytorchs_order(name):
    model = model_of(SEQUENCE, getattr(keras.layers, name)(4, return_sequences=True))
    port = nn.Sequential(getattr(nn, name)(3, 4, batch_first=True), Function(lambda outputs: outputs[0])).eval()
    x = torch.randn(2, *SEQUENCE, generator=torch.manual_seed(0))
    arrays = graphconv.transfer(model, graphconv.trace(port, x))
    port.load_state_dict({key: torch.from_numpy(np.array(array)) for key, array in arrays.items()})
    np.testing.assert_allclose(port(x).detach(), model(x.numpy()), atol=1e-5)
