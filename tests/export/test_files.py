"""Real files go to both targets, and give the outputs of their own frameworks there at two batch sizes."""

import json
import runpy

import numpy as np
import pytest

import graphconv
from tests.export.runtimes import TARGETS, assert_outputs, exported, onnx_session
from tests.support import TWIN_NAMES, TWINS, twin_io, wild

EXTRAS = TWINS / "extras"
MEGENGINE_EXTRAS = json.loads((EXTRAS / "megengine/truth.json").read_text())
with np.load(EXTRAS / "nnabla/runs.npz") as _runs:
    NNABLA_RUNS = sorted({tuple(key.split("/")[:2]) for key in _runs})
NEEDS = {".pt": ["torch"], ".pt2": ["torch"], ".tflite": ["ai_edge_litert"], "": ["tensorflow"]}
TOLERANCES = {"float16.tflite": 5e-3, "int8.tflite": 0.15, "float16.mge": 2e-3, "kws_int8.tflite": 2 / 127}
"""The twins' files with rounded weights are held against the float net. LiteRT's integer kernels round differently."""
FIXED_BATCH = (
    *("*.pt2", "encoder/*.nnp", "static_batch.mge", "face_detection_short_range.tflite"),
    *(f"{twin}/dynamo.onnx" for twin in ("lenet", "resnet", "mobile", "encoder")),
)
"""These take one batch size only. A .pt2 file says so, and in each of the others a reshape holds the number."""


def twin_files(*patterns):
    paths = sorted(path for twin in TWIN_NAMES for pattern in patterns for path in (TWINS / twin).glob(pattern))
    return [
        pytest.param(path, id=str(path.relative_to(TWINS)), marks=pytest.mark.needs(*NEEDS.get(path.suffix, ())))
        for path in paths
    ]


def stored_run(path, prefix=""):
    """The inputs and the native outputs in an `io.npz`."""
    with np.load(path) as data:
        return [[data[key] for key in sorted(data) if key.startswith(prefix + side)] for side in ("input", "output")]


def another_batch(arrays):
    """The samples backwards, and the last of them once more."""
    return [np.concatenate([array[::-1], array[-1:]]) for array in arrays]


def assert_native(path, run, inputs, outputs):
    tolerance = TOLERANCES.get(path.name, 1e-4)
    assert_outputs(run(inputs), outputs, tolerance)
    if not any(map(path.match, FIXED_BATCH)):
        assert_outputs(run(another_batch(inputs)), another_batch(outputs), tolerance)


@pytest.mark.parametrize("suffix", TARGETS)
@pytest.mark.parametrize("path", twin_files("*.mge", "*.tm", "*.nnp", "*.onnx", "*.pt2", "*.pt"))
def test_a_twin(path, suffix, tmp_path):
    inputs, outputs = twin_io(path.parent.name)
    options = {"trust": True, "inputs": inputs} if path.suffix == ".pt" else {}
    assert_native(path, exported(path, tmp_path / f"net{suffix}", **options), inputs, outputs)


@pytest.mark.parametrize("suffix", TARGETS)
@pytest.mark.parametrize("path", twin_files("tensorflow/*"))
def test_a_channels_last_twin(path, suffix, tmp_path):
    inputs, outputs = (
        [np.moveaxis(x, 1, -1) if x.ndim == 4 else x for x in arrays] for arrays in twin_io(path.parents[1].name)
    )
    run = exported(path, tmp_path / f"net{suffix}", fused="int8" not in path.name)

    def run_in_order(arrays):  # TFLite has an order of outputs of its own
        return sorted(run(arrays), key=np.size)

    assert_native(path, run_in_order, inputs, outputs)


@pytest.mark.parametrize("suffix", TARGETS)
@pytest.mark.parametrize("file", MEGENGINE_EXTRAS)
def test_a_less_usual_megengine_dump(file, suffix, tmp_path):
    path, twin = EXTRAS / "megengine" / file, MEGENGINE_EXTRAS[file].get("twin")
    inputs, outputs = twin_io(twin) if twin else stored_run(path.with_suffix(".io.npz"))
    assert_native(path, exported(path, tmp_path / f"net{suffix}", fused="int8" not in file), inputs, outputs)


@pytest.mark.parametrize("suffix", TARGETS)
@pytest.mark.parametrize(("file", "batch"), NNABLA_RUNS)
def test_a_less_usual_nnabla_file(file, batch, suffix, tmp_path):
    inputs, outputs = stored_run(EXTRAS / "nnabla/runs.npz", f"{file}/{batch}/")
    assert_outputs(exported(EXTRAS / "nnabla" / file, tmp_path / f"net{suffix}")(inputs), outputs)


@pytest.mark.parametrize("suffix", TARGETS)
@pytest.mark.parametrize("file", ["lenet_mnist.nnp", "console_cloud_2018.nnp", "minomako.nnp", "titanic.nnp"])
@pytest.mark.needs("nnabla")
def test_a_third_party_nnabla_file(file, suffix, tmp_path):
    path, native_run = wild(f"nnabla/{file}"), runpy.run_path(str(TWINS / "make/nnabla_runs.py"))["native_run"]
    run = exported(path, tmp_path / f"net{suffix}")
    for batch in (1, 3):
        inputs, outputs = native_run(path, batch)
        assert_outputs(run(inputs), outputs)


@pytest.mark.parametrize("suffix", TARGETS)
@pytest.mark.parametrize("file", ["convolution-backward-filter.mge", "test_model.mge"])
@pytest.mark.needs("megengine")
def test_a_third_party_megengine_dump(file, suffix, tmp_path):
    from megengine.utils.comp_graph_tools import GraphInference

    path = wild(f"megengine/{file}")
    (source,) = graphconv.load(path).inputs
    x = np.random.default_rng(0).standard_normal(source.outputs[0].shape, np.float32)
    assert_outputs(exported(path, tmp_path / f"net{suffix}")([x]), list(GraphInference(str(path)).run(x).values()))


WILD_ONNX = (
    *("onnx/mtcnn_rnet", "onnx/mtcnn_rnet.ort_all", "onnx/mtcnn_rnet.qdq", "onnx/skl_linreg", "onnx/skl_lof"),
    *("onnx/tract_qrelu", "onnx/tract_qrelu.ort_extended", "onnx/velardo9", "onnx/winml_cntk_conv"),
    *("nnabla/minomako", "nnabla/titanic"),
)


@pytest.mark.parametrize("suffix", TARGETS)
@pytest.mark.parametrize("name", WILD_ONNX)
@pytest.mark.needs("onnxruntime")
def test_a_third_party_onnx_file(name, suffix, tmp_path):
    path = wild(f"{name}.onnx")
    # A file with NCHWc ops runs only on the kind of processor that saved it, so the file before that is the judge.
    native = onnx_session(wild(f"{name.removesuffix('.ort_all')}.onnx"), fused=False)
    run = exported(path, tmp_path / f"net{suffix}", fused=False)
    for batch in (1, 3):
        (given,) = native.get_inputs()
        shape = [size if isinstance(size, int) else batch for size in given.shape]
        x = np.random.default_rng(batch).standard_normal(shape).astype("f8" if "double" in given.type else "f4")
        assert_outputs(run([x]), list(map(_as_array, native.run(None, {given.name: x}))))


def _as_array(output):
    """A classifier gives a dictionary of scores for each sample. graphconv gives the matrix of them."""
    return np.array([list(row.values()) for row in output]) if isinstance(output, list) else output


@pytest.mark.parametrize("suffix", TARGETS)
@pytest.mark.needs("onnxruntime")
def test_both_branches_of_a_voice_detector(suffix, tmp_path):
    path = wild("onnx/silero_vad.onnx")
    native = onnx_session(path)
    run = exported(path, tmp_path / f"net{suffix}")
    random = np.random.default_rng(0)
    for batch, rate, length in ((1, 16000, 576), (3, 8000, 288)):
        sound, state = (random.standard_normal(shape, np.float32) for shape in ((batch, length), (2, batch, 128)))
        feeds = {"input": sound, "state": state, "sr": np.array(rate)}
        assert_outputs(run(list(feeds.values())), native.run(None, feeds))


WILD_TFLITE = ("resnet8_float", "kws_int8", "face_detection_short_range", "mnist_lstm")


@pytest.mark.parametrize("suffix", TARGETS)
@pytest.mark.parametrize(
    "file",
    [
        *(pytest.param(f"{name}.tflite", marks=pytest.mark.needs("ai_edge_litert")) for name in WILD_TFLITE),
        *("espcn_x2.pb", "resnet8.h5", "keypoint.hdf5", "traffic_lstm.h5", "air_quality.keras"),
    ],
)
def test_a_third_party_tensorflow_file(file, suffix, tmp_path):
    inputs, outputs = stored_run(wild(f"tensorflow/{file}.io.npz"))
    options = {"shapes": inputs[0].shape} if file == "espcn_x2.pb" else {}  # it does not even give its input's rank
    path = wild(f"tensorflow/{file}")
    assert_native(path, exported(path, tmp_path / f"net{suffix}", fused="int8" not in file, **options), inputs, outputs)
