"""Whole nets of `keras.applications`. Only the smallest is quick enough to run without --hub."""

import pytest

import graphconv
from tests.support import require
from tests.tensorflow_converter.checks import sentences, totals

keras = require("keras")
from tests.tensorflow_converter import native  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

LARGE = ("ResNet50", "MobileNetV3Large", "EfficientNetB0", "ConvNeXtTiny")


@pytest.mark.parametrize("name", ["MobileNetV3Small", *(pytest.param(each, marks=pytest.mark.hub) for each in LARGE)])
def test_the_keras_file_has_the_parameters_and_is_the_same_as_the_tflite_file(name, tmp_path):
    model = getattr(keras.applications, name)(weights=None, input_shape=(64, 64, 3))
    model.save(tmp_path / "net.keras")
    graphs = [
        graphconv.load(file) for file in (tmp_path / "net.keras", native.to_tflite(model, tmp_path / "net.tflite"))
    ]
    counted, converted = map(totals, graphs)
    assert counted["params"] + counted["buffers"] == model.count_params()
    assert counted["macs"] == converted["macs"]
    comparison = graphconv.diff(*graphs)
    assert comparison.verdict == "same", sentences(comparison)
