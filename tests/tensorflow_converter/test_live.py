"""Live Keras models, functions and graphs, and the files that TensorFlow writes of them."""

import numpy as np
import pytest

import graphconv
from tests.support import require
from tests.tensorflow_converter.checks import assert_agrees, assert_close, totals, uncounted
from tests.tensorflow_converter.keras_cases import randomise

keras, tf_keras, tf = require("keras"), require("tf_keras"), require("tensorflow")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

X = np.random.default_rng(0).standard_normal((2, 4), np.float32)
SPEC = tf.TensorSpec((None, 4), name="x")


class Projection(tf.Module):
    def __init__(self):
        self.kernel = tf.Variable(np.arange(12, dtype="float32").reshape(4, 3) / 9, name="kernel")

    @tf.function(input_signature=[SPEC])
    def forward(self, x):
        with tf.name_scope("head"):
            return {"y": tf.tanh(x @ self.kernel)}

    @tf.function(input_signature=[SPEC])
    def energy(self, x):
        return {"energy": tf.reduce_sum(x * x, 1)}


def subclassed(K):
    class Net(K.Model):
        def __init__(self):
            super().__init__(name="net")
            self.hidden, self.norm = K.layers.Dense(4, name="hidden"), K.layers.BatchNormalization(name="norm")

        def call(self, x):
            return self.hidden(self.norm(self.hidden(x)))

    model = Net()
    model(X)
    return randomise(model)


@pytest.mark.parametrize("K", [keras, tf_keras], ids=["keras3", "keras2"])
def test_a_subclassed_model_is_traced(K):
    model = subclassed(K)
    with pytest.raises(graphconv.GraphconvError, match="shapes="):
        graphconv.load(model)
    for graph in (graphconv.trace(model, X), graphconv.load(model, shapes=X.shape)):
        assert_agrees(graph, [X], [model(X)])
        counted = totals(graph)
        assert (counted["macs"], counted["params"], counted["buffers"]) == (2 * 2 * 4 * 4, 20 + 8, 8)
        assert any(node.scope == ("net", "hidden") for node in graph.nodes if node.op == "MatMul")


def test_a_trace_runs_on_its_example_and_on_other_sizes():
    model = randomise(keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, "relu")]))
    for function in (model, tf.function(model), lambda x: model(x)):
        graph = graphconv.trace(function, tf.constant(X))
        assert_close(graphconv.run(graph)[graph.outputs[0].name], [model(X)])
        assert_close(graphconv.run(graph, X[:1])[graph.outputs[0].name], [model(X[:1])])


def test_a_function_is_read_with_its_variables():
    module = Projection()
    for source in (module.forward, module.forward.get_concrete_function()):
        graph = graphconv.load(source, shapes=X.shape)
        assert_agrees(graph, [X], [module.forward(X)["y"]])
        assert (graph.inputs[0].name, graph.outputs[0].name, totals(graph)["params"]) == ("x", "y", 12)


def test_an_error_in_the_traced_code_is_told_on_one_line():
    with pytest.raises(graphconv.GraphconvError, match=r"^TensorFlow cannot trace it: ValueError: Dimensions.*$"):
        graphconv.trace(tf.function(lambda x: x @ x), X)


def test_from_module_writes_the_layers(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, name="head")])
    with graphconv.TBGraphWriter(str(tmp_path)) as writer:
        writer.from_module(model, X)
    nodes = {node.name: node.op for node in EventAccumulator(str(tmp_path)).Reload().Graph().node}
    assert nodes["head/dense"] == "Dense"


def test_each_signature_of_a_saved_model_and_of_its_tflite_file(tmp_path):
    module, folder = Projection(), str(tmp_path / "saved")
    tf.saved_model.save(module, folder, {"forward": module.forward, "energy": module.energy})
    (tmp_path / "net.tflite").write_bytes(tf.lite.TFLiteConverter.from_saved_model(folder).convert())
    for source in (folder, tf.saved_model.load(folder), tmp_path / "net.tflite"):
        with pytest.raises(graphconv.GraphconvError, match=r"energy, forward|forward, energy"):
            graphconv.load(source, network="other")
        for name in ("forward", "energy"):
            graph, native = graphconv.load(source, network=name, shapes=X.shape), getattr(module, name)(X)
            assert [node.name for node in graph.outputs] == list(native)
            assert_close(graphconv.run(graph, X)[graph.outputs[0].name], list(native.values()))


def test_a_recurrent_layer_in_a_saved_model_has_the_macs_of_its_gates(tmp_path):
    model, x = randomise(keras.Sequential([keras.Input((2, 4)), keras.layers.LSTM(3)])), X[None]
    model.export(tmp_path, verbose=False)
    graph = graphconv.load(tmp_path)
    assert_agrees(graph, [x], [model(x)])
    assert (totals(graph)["macs"], totals(graph)["params"]) == (2 * 4 * 3 * (4 + 3), model.count_params())


def test_the_files_of_a_tf1_training_run(tmp_path):
    """The optimiser, the gradients, the saver and the summaries are no part of the net."""
    v1 = tf.compat.v1
    with tf.Graph().as_default() as native, v1.Session() as session:
        x, labels = v1.placeholder("float32", (None, 4), "x"), v1.placeholder("int32", (None,), "labels")
        y = tf.identity(x @ v1.get_variable("fc/kernel", (4, 3)), "y")
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, y), name="loss")
        tf.zeros(tf.shape(x), name="leftover")
        v1.train.AdamOptimizer().minimize(loss)
        v1.summary.scalar("summary", loss)
        session.run(v1.global_variables_initializer())
        expected = session.run(y, {x: X})
        v1.train.Saver().save(session, str(tmp_path / "checkpoint1"))
        v1.saved_model.simple_save(session, str(tmp_path / "saved"), {"x": x}, {"y": y})
        v1.summary.FileWriter(str(tmp_path / "events"), native).close()
    assert_agrees(graphconv.load(tmp_path / "saved", shapes=X.shape), [X], [expected])
    for source in (native, tmp_path / "checkpoint1.meta", next((tmp_path / "events").iterdir())):
        graph = graphconv.load(source, shapes={"x": (2, 4), "labels": (2,)})
        assert [node.name for node in graph.outputs] == ["loss"]
        assert (totals(graph)["macs"], totals(graph)["params"]) == (2 * 4 * 3, 12)


def test_what_a_queue_gives_is_an_input():
    with tf.Graph().as_default() as native:
        tf.nn.relu(tf.queue.FIFOQueue(9, ["float32"], [(4,)]).dequeue_many(2))
    assert_agrees(graphconv.load(native, shapes=X.shape), [X], [np.maximum(X, 0)])


@pytest.mark.parametrize("way", ["graph", "trace_export"])
def test_the_graph_in_an_event_file_of_tf2(way, tmp_path):
    module, writer = Projection(), tf.summary.create_file_writer(str(tmp_path))
    with writer.as_default():
        if way == "graph":
            tf.summary.graph(module.forward.get_concrete_function().graph)
        else:
            tf.summary.trace_on()
            module.forward(X)
            tf.summary.trace_export("forward", step=0)
    writer.close()
    graph = graphconv.load(next(tmp_path.iterdir()))
    assert [node.name for node in graph.inputs] == ["x"]
    assert "MatMul" in uncounted(graph)  # the file does not record the shapes of variables


@pytest.mark.parametrize("K", [keras, tf_keras], ids=["keras3", "keras2"])
def test_the_model_in_an_event_file_of_keras(K, tmp_path):
    model = K.Sequential([K.Input((4,)), K.layers.Dense(3)])
    callback = K.callbacks.TensorBoard(str(tmp_path))
    callback.set_model(model)
    callback.on_train_end()
    counted = totals(graphconv.load(next(tmp_path.rglob("*tfevents*"))))
    assert (counted["macs"], counted["params"]) == (4 * 3, model.count_params())
