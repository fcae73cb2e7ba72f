"""How Keras models are put together: nested, shared and frozen parts, losses, and code of the author's."""

import numpy as np
import pytest

import graphconv
from tests.support import require
from tests.tensorflow_converter.checks import assert_agrees, totals, uncounted
from tests.tensorflow_converter.keras_cases import randomise

keras, tf_keras, tf = require("keras"), require("tf_keras"), require("tensorflow")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
both = pytest.mark.parametrize("K", [keras, tf_keras], ids=["keras3", "keras2"])

X = np.random.default_rng(0).standard_normal((2, 6, 4), np.float32)
TOKENS = np.int32([[3, 1, 4, 2, 0, 0], [0, 2, 2, 0, 1, 3]])


def model_of(K, function, shape=(6, 4), dtype="float32"):
    x = K.Input(shape, dtype=dtype)
    return randomise(K.Model(x, function(x)))


def saved(model, folder):
    for name in ("model.keras", "model.h5"):
        model.save(folder / name)
        yield folder / name


def assert_gives_the_same(source, model, x=X, **options):
    graph = graphconv.load(source, shapes=x.shape, **options)
    assert_agrees(graph, [x], tf.nest.flatten(model(x, training=False)))
    return graph


def twin_towers(K, L):
    tower = K.Sequential([K.Input((6, 4)), L.Conv1D(4, 1), L.BatchNormalization()])
    return lambda x: L.Subtract()([tower(x), tower(L.ReLU()(x))])


def nested_with_two_outputs(K, L):
    inner = model_of(K, lambda x: [L.Dense(4)(x), L.Dense(4)(x)])
    return lambda x: [inner(inner(x)[0])[1], inner(x)[1]]


def partly_thawed(K, L):
    """The order of the weights in an `.h5` file depends on which are trainable."""
    base = K.Sequential([K.Input((6, 4)), L.Dense(4), L.BatchNormalization(), L.Dense(4), L.BatchNormalization()])
    base.trainable = False
    base.layers[2].trainable = True
    return base


def partly_frozen(K, L):
    base = K.Sequential([K.Input((6, 4)), L.Dense(4), L.BatchNormalization(), L.Dense(4), L.BatchNormalization()])
    base.layers[1].trainable = False
    return lambda x: base(x, training=False)


def cut_from_another_model(K, L):
    layer = L.Dense(4)
    layer(layer(K.Input((6, 4))))
    return lambda x: layer(L.ReLU()(layer(x)))


def with_first_states(_K, L):
    def function(x):
        _, *states = L.Bidirectional(L.SimpleRNN(2, return_state=True))(x)
        return L.Bidirectional(L.SimpleRNN(2))(x, initial_state=states)

    return function


@both
@pytest.mark.parametrize(
    "case",
    [twin_towers, nested_with_two_outputs, partly_thawed, partly_frozen, cut_from_another_model, with_first_states],
)
def test_a_model_gives_what_keras_gives(K, case, tmp_path):
    model = model_of(K, case(K, K.layers))
    for source in (*saved(model, tmp_path), model):
        counted = totals(assert_gives_the_same(source, model))
        assert counted["params"] + counted["buffers"] == model.count_params()


def test_a_layer_that_two_nested_models_share_counts_once(tmp_path):
    shared = keras.layers.Dense(4)
    first, second = (model_of(keras, lambda x: shared(keras.layers.Dense(4)(x))) for _ in range(2))
    model = model_of(keras, lambda x: second(first(x)))
    for source in (next(saved(model, tmp_path)), model):
        assert totals(assert_gives_the_same(source, model))["params"] == 3 * (4 * 4 + 4)


def test_what_only_a_loss_needs_has_parameters_but_no_macs(tmp_path):
    model = model_of(tf_keras, tf_keras.layers.Dense(3))
    model.add_loss(tf.reduce_mean(tf_keras.layers.Dense(2)(model.output)))
    for file in saved(model, tmp_path):
        counted = totals(assert_gives_the_same(file, model))
        assert (counted["macs"], counted["params"]) == (2 * 6 * 4 * 3, model.count_params())


@pytest.mark.parametrize(("name", "settings"), [("LSTM", {}), ("GRU", {"reset_after": True})])
def test_cudnn_layers_give_what_keras_makes_of_their_weights(name, settings, tmp_path):
    """They run only on a GPU, but Keras can load their weights into the plain layers."""
    cudnn = getattr(tf_keras.src.layers, f"CuDNN{name}")(3, return_sequences=True)
    model_of(tf_keras, cudnn).save(tmp_path / "model.h5")
    plain = model_of(tf_keras, getattr(tf_keras.layers, name)(3, return_sequences=True, unroll=True, **settings))
    plain.load_weights(tmp_path / "model.h5")
    assert_gives_the_same(tmp_path / "model.h5", plain)


@both
def test_a_lambda_runs_only_with_trust(K, tmp_path):
    mark = tmp_path / "ran"
    halve = K.layers.Lambda(
        lambda x, path: __import__("pathlib").Path(path).touch() or x[:, :3] / 2, (3, 4), arguments={"path": str(mark)}
    )
    model = model_of(K, lambda x: K.layers.Dense(5)(halve(x)))
    for file in saved(model, tmp_path):
        mark.unlink(missing_ok=True)
        graph = graphconv.load(file)
        assert uncounted(graph) == ["Lambda"]
        assert graphconv.measure(graph).to_dict()["totals"]["macs"] == 3 * 4 * 5
        assert not mark.exists()
        assert uncounted(assert_gives_the_same(file, model, trust=True)) == []
        assert mark.exists()


def scaling_layer(K, name):
    """A class with two weights, as Keras's own LayerNormalization has."""

    def build(self, shape):
        self.scale, self.shift = (self.add_weight(name=each, shape=shape[-1:]) for each in ("gamma", "beta"))

    return type(name, (K.layers.Layer,), {"build": build, "call": lambda self, x: x * self.scale + self.shift})


@both
@pytest.mark.parametrize("name", ["Scaling", "LayerNormalization"])
def test_a_custom_layer_is_uncounted_in_a_file_and_traced_when_live(K, name, tmp_path):
    custom = scaling_layer(K, name)
    model = model_of(K, lambda x: custom(name="own")(K.layers.Dense(3)(x)))
    for file in saved(model, tmp_path):
        graph = graphconv.load(file)
        assert uncounted(graph) == [name]
        assert graphconv.measure(graph).to_dict()["totals"]["params"] == model.count_params()
        with K.utils.custom_object_scope({name: custom}):
            assert_gives_the_same(file, model, trust=True)
    graph = assert_gives_the_same(model, model)
    assert {node.scope for node in graph.nodes if node.op == "Mul"} == {("own",)}


def test_trust_says_what_to_do_about_a_class_that_is_not_defined(tmp_path):
    file = next(saved(model_of(keras, scaling_layer(keras, "Scaling")()), tmp_path))
    with pytest.raises(graphconv.GraphconvError, match="where its classes are defined"):
        graphconv.load(file, trust=True)


@both
def test_masks_pass_through_live_custom_layers(K):
    class Tokens(K.layers.Embedding):
        def compute_mask(self, x, mask=None):
            return x > 1

    class Block(K.layers.SimpleRNN):
        def compute_mask(self, _x, mask=None):
            return mask

    def function(x):
        block = Block(3, return_sequences=True, unroll=True)
        block.supports_masking = True
        return K.layers.GlobalAveragePooling1D()(block(Tokens(5, 4)(x)))

    model = model_of(K, function, (6,), "int32")
    assert_gives_the_same(model, model, TOKENS)


@both
def test_a_live_activation_with_a_stock_name_is_traced(K):
    def mish(x):
        return 2 * x

    model = model_of(K, K.layers.Dense(3, mish))
    assert_gives_the_same(model, model)


def test_bfloat16_weights(tmp_path):
    model = model_of(
        keras, lambda x: keras.layers.Identity(dtype="float32")(keras.layers.Dense(3, dtype="bfloat16")(x))
    )
    model.save(tmp_path / "model.keras")
    assert_agrees(graphconv.load(tmp_path / "model.keras", shapes=X.shape), [X], [model(X)], tolerance=2e-2)


def test_a_live_model_that_keras_has_quantised():
    model = model_of(keras, keras.layers.Dense(3))
    model.quantize("int8")
    assert totals(assert_gives_the_same(model, model))["macs"] == 2 * 6 * 4 * 3


@both
def test_the_layers_after_a_vocabulary_are_counted(K, tmp_path):
    words = K.layers.TextVectorization(vocabulary=["a", "b"], output_sequence_length=5)
    model = K.Sequential([K.Input((1,), dtype="string"), words, K.layers.Embedding(4, 3), K.layers.Dense(2)])
    model.save(tmp_path / "model.keras")
    report = graphconv.measure(graphconv.load(tmp_path / "model.keras")).to_dict()
    assert (report["uncounted"][0]["op"], report["totals"]["macs"]) == ("TextVectorization", 5 * 3 * 2)
    assert "LookupTableFindV2" in uncounted(graphconv.load(model))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: keras.ops.softmax(x, axis=None),
        lambda x: keras.layers.MultiHeadAttention(2, 2, dropout=0.5)(x, x, training=True),
    ],
    ids=["softmax over all axes", "attention with dropout"],
)
def test_a_setting_that_no_rule_covers_keeps_a_file_from_running(function, tmp_path):
    with pytest.raises(graphconv.GraphconvError, match="cannot run"):
        graphconv.run(graphconv.load(next(saved(model_of(keras, function), tmp_path))))


def test_a_tensorflow_function_is_not_taken_for_its_namesake(tmp_path):
    model = model_of(tf_keras, tf.image.transpose, (5, 6, 4))
    assert uncounted(graphconv.load(next(saved(model, tmp_path)))) == ["tf.image.transpose"]
