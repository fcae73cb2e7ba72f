"""Stock layers and bare ops against Keras itself, in both versions and in each form that a model can take."""

import pytest

import graphconv
from tests.support import require
from tests.tensorflow_converter import function_cases, keras_cases
from tests.tensorflow_converter.checks import assert_agrees, totals

keras, tf_keras = require("keras"), require("tf_keras")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

CASES = [
    pytest.param(module, case, specs, id=f"{module.__name__}-{case.__name__}")
    for module, own in (
        (keras, keras_cases.ONLY_KERAS_3 | function_cases.ONLY_KERAS_3),
        (tf_keras, function_cases.ONLY_KERAS_2),
    )
    for case, specs in {**keras_cases.CASES, **own}.items()
]

FIGURES = ("macs", "params", "buffers")
NEED_THEIR_WEIGHTS = ("dense", "over_frames", "attention", "new_layers")
"""These have a layer whose weights' shapes graphconv cannot tell from its configuration."""


@pytest.mark.parametrize(("module", "case", "specs"), CASES)
def test_layers_give_what_keras_gives(module, case, specs, tmp_path):
    model, arrays = keras_cases.build(module, case, specs)
    native = [output.numpy() for output in model(arrays if len(arrays) > 1 else arrays[0], training=False)]
    files = [tmp_path / "model.keras", tmp_path / "model.h5"]
    if case is keras_cases.augmentations:  # Keras cannot save these as HDF5
        files.pop()
    for file in files:
        model.save(file)
    for source in (*files, model):
        graph = graphconv.load(source, shapes=[array.shape for array in arrays])
        assert_agrees(graph, arrays, native)
        counted = totals(graph)
        assert counted["params"] + counted["buffers"] == model.count_params()
    (tmp_path / "model.json").write_text(model.to_json())
    bare = graphconv.measure(
        graphconv.load(tmp_path / "model.json", shapes=[array.shape for array in arrays])
    ).to_dict()
    if case.__name__ in NEED_THEIR_WEIGHTS:
        assert bare["uncounted"]
    else:
        assert [bare["totals"][key] for key in FIGURES] == [counted[key] for key in FIGURES]
