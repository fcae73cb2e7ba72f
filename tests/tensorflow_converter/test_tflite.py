"""TFLite's kinds of quantisation and its recurrent layers, against LiteRT."""

import numpy as np
import pytest

import graphconv
from tests.support import require
from tests.tensorflow_converter.checks import assert_agrees, assert_close, run_litert, totals
from tests.tensorflow_converter.keras_cases import randomise

keras, tf_keras, tf = require("keras"), require("tf_keras"), require("tensorflow")
from tests.tensorflow_converter import native  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

SAMPLES = np.random.default_rng(0).uniform(-1, 1, (8, 1, 9, 9, 3)).astype(np.float32)
SMALLER = {"optimizations": [tf.lite.Optimize.DEFAULT]}
CALIBRATED = {**SMALLER, "representative_dataset": lambda: ([x] for x in SAMPLES)}
MACS = 5 * 5 * 8 * (3 * 3 * 3 + 3 * 3) + 200 * 10


@pytest.fixture(scope="module")
def function():
    L = keras.layers
    layers = [L.Conv2D(8, 3, 2, "same", activation="relu6"), L.DepthwiseConv2D(3, 1, "same", dilation_rate=2)]
    model = randomise(keras.Sequential([keras.Input((9, 9, 3)), *layers, L.Flatten(), L.Dense(10)]))
    return native.frozen(model, (None, 9, 9, 3))


def run(graph, x):
    return graphconv.run(graph, x)[graph.outputs[0].name]


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [({**SMALLER, "supported_types": [tf.float16]}, 2e-5), (SMALLER, 2e-2)],
    ids=["float16", "dynamic range"],
)
def test_a_net_with_smaller_weights(function, settings, tolerance, tmp_path):
    """In a dynamic-range net, LiteRT also rounds the input of each product, at a scale that it works out."""
    path, x = native.to_tflite(function, tmp_path / "net.tflite", **settings), SAMPLES[0]
    graph, expected = graphconv.load(path), run_litert(path, [x])
    assert_agrees(graph, [x], expected, tolerance)
    assert_close(run(graph, x), expected, tolerance)
    assert totals(graph)["macs"] == MACS


@pytest.mark.needs("torch")
def test_the_check_of_a_port_allows_for_its_dequantised_weights(function, tmp_path):
    comparison = graphconv.export(native.to_tflite(function, tmp_path / "net.tflite", **SMALLER), tmp_path / "net.py")
    assert (comparison.verdict, len(comparison.allowed)) == ("same", 1)


@pytest.mark.parametrize("batch", [1, None])
def test_a_dilated_convolution_over_a_sequence_has_the_macs_of_its_layer(batch, tmp_path):
    x = SAMPLES[0, :, 0]
    model = randomise(keras.Sequential([keras.Input((9, 3)), keras.layers.Conv1D(4, 3, 1, "causal", dilation_rate=2)]))
    graph = graphconv.load(native.to_tflite(native.frozen(model, (batch, 9, 3)), tmp_path / "net.tflite"))
    assert_agrees(graph, [x], [model(x)])
    assert_close(run(graph, x), [model(x)])
    assert totals(graph)["macs"] == 9 * 4 * 3 * 3


def test_sparse_weights(tmp_path):
    kernel = SAMPLES.reshape(-1, 8)[:16] * (np.arange(16) // 4 == 1)[:, None]
    x = SAMPLES.reshape(-1, 8)[16:20]
    function = tf.function(lambda x: tf.nn.conv2d(x, kernel.T[None, None].astype("float32"), 1, "SAME"))
    concrete = function.get_concrete_function(tf.TensorSpec((1, 1, *x.shape)))
    path = native.to_tflite(concrete, tmp_path / "net.tflite", optimizations=[tf.lite.Optimize.EXPERIMENTAL_SPARSITY])
    graph = graphconv.load(path)
    assert "DENSIFY" in {node.op for node in graph.nodes}
    assert_agrees(graph, [x[None, None]], [(x @ kernel.T)[None, None].astype("float32")])


@pytest.mark.parametrize("dtype", [tf.int8, tf.uint8], ids=lambda dtype: dtype.name)
def test_an_integer_net_is_within_two_steps(function, dtype, tmp_path):
    path = native.to_tflite(function, tmp_path / "net.tflite", **CALIBRATED, inference_output_type=dtype)
    graph = graphconv.load(path)
    assert totals(graph)["macs"] == MACS
    for x in SAMPLES:
        (ours,), (theirs,) = run(graph, x), run_litert(path, [x])
        assert ours.dtype == theirs.dtype
        assert np.abs(ours.astype(int) - theirs).max() <= 2


@pytest.mark.parametrize(
    ("K", "op"), [(tf_keras, "UNIDIRECTIONAL_SEQUENCE_LSTM"), (keras, "WHILE")], ids=["fused", "loop"]
)
def test_an_lstm(K, op, tmp_path):
    x = SAMPLES[0, :, 0]
    model = randomise(K.Sequential([K.Input((9, 3), batch_size=1), K.layers.LSTM(4, return_sequences=True)]))
    path = native.to_tflite(model if K is tf_keras else native.frozen(model, x.shape), tmp_path / "net.tflite")
    graph = graphconv.load(path)
    assert op in {node.op for node in graph.nodes}
    assert_agrees(graph, [x], run_litert(path, [x]))
    assert_close(run(graph, x), [model(x)])
    assert totals(graph)["macs"] == 9 * 4 * 4 * (3 + 4)
