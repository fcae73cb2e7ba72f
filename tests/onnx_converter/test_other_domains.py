"""Whole nets as onnxruntime's optimiser and quantisers write them, and the ops of QONNX and ai.onnx.ml."""

import numpy as np
import pytest

import graphconv
from graphconv.ops import interpret
from graphconv_onnx.converter import OnnxConverter
from tests.onnx_converter.models import by_steps, floats, ints, is_exact, model, native, node, onnx, ort, report
from tests.support import TWINS, expected, older_than, twin_io, wild


def optimised(net, path):
    options = ort.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(path), 3
    ort.InferenceSession(net if isinstance(net, str) else net.SerializeToString(), options)
    return path


def assert_each_node_agrees(loaded, arrays, tolerance=1e-4):
    assert is_exact(loaded)
    values = graphconv.run(loaded, arrays)
    for each, found in interpret(loaded, arrays):
        if each.name in values:
            np.testing.assert_allclose(found[0], values[each.name][0], tolerance, tolerance, err_msg=each.name)


def test_nchwc_ops_give_onnxruntimes_values(tmp_path):
    nodes = [
        node("Conv", "x first", "a", pads=[1] * 4),
        node("Conv", "a depthwise", "b", group=32, pads=[1] * 4),
        node("MaxPool", "b", "c", kernel_shape=[2, 2], strides=[2, 2]),
        node(
            "Resize",
            "c _ twice",
            "d",
            mode="nearest",
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor",
        ),
        node("AveragePool", "d", "e", kernel_shape=[3, 3], pads=[1] * 4),
        node("GlobalAveragePool", "e", "f"),
        node("GlobalMaxPool", "e", "g"),
        node("Add", "f g", "h"),
        node("Add", "e h", "i"),
        node("Erf", "i", "j"),
        node("Conv", "j last", "y"),
    ]
    stored = {"first": floats(32, 3, 3, 3), "depthwise": floats(32, 1, 3, 3), "last": floats(20, 32, 1, 1)}
    x = floats(2, 3, 8, 8) / 30
    net = model(nodes, {"x": x}, stored={**stored, "twice": np.float32([1, 1, 2, 2])})
    path = optimised(net, tmp_path / "net.onnx")
    written = {f"{each.domain}.{each.op_type}" for each in onnx.load(path).graph.node if "nchwc" in each.domain}
    if not written:
        pytest.skip("onnxruntime has no NCHWc kernels for this processor")
    assert written == {op for op in OnnxConverter().counted_ops() if "nchwc" in op} or older_than("onnxruntime", 1, 32)
    loaded = graphconv.load(path)
    assert_each_node_agrees(loaded, [x])
    np.testing.assert_allclose(by_steps(loaded, [x])[0], native(net, {"x": x})[0], atol=1e-4)


@pytest.mark.parametrize("block", [8, 16])
def test_the_zeros_of_a_padded_weight_show_its_blocks_on_any_processor(block):
    x, weight = floats(1, 3, 4, 4), floats(28, 3, 1, 1)
    blocked = np.pad(weight, [(0, 4), (0, 0), (0, 0), (0, 0)]).reshape(-1, block, 3).swapaxes(1, 2).reshape(32, 3, 1, 1)
    nodes = [node("Conv", "x w", "a"), node("ReorderOutput", "a", "y", channels=28)]
    net = model(nodes, {"x": x}, stored={"w": blocked})
    net.opset_import.add(domain="com.microsoft.nchwc", version=1)
    for each in net.graph.node:
        each.domain = "com.microsoft.nchwc"
    loaded = graphconv.load(net)
    (found,) = graphconv.run(loaded, [x])[loaded.outputs[0].name]
    np.testing.assert_allclose(found, np.einsum("oi,bihw->bohw", weight[..., 0, 0], x), atol=1e-4)


@pytest.mark.parametrize("twin", ["resnet", "mobile", "unet", "encoder"])
def test_a_twin_at_the_default_optimisation_level_is_exact(twin, tmp_path):
    inputs, outputs = twin_io(twin)
    path = optimised(str(TWINS / twin / "legacy.onnx"), tmp_path / "net.onnx")
    loaded = graphconv.load(path, shapes=expected(twin)["inputs"])
    assert_each_node_agrees(loaded, inputs)
    np.testing.assert_allclose(by_steps(loaded, inputs)[0], outputs[0], atol=1e-4)


def quantised(twin, form, path):
    from onnxruntime import quantization

    source, feed = TWINS / twin / "legacy.onnx", twin_io(twin)[0]
    feeds = iter([dict(zip((each.name for each in onnx.load(source).graph.input), feed, strict=True))])

    class Samples(quantization.CalibrationDataReader):
        def get_next(self):
            return next(feeds, None)

    # Without VNNI, onnxruntime saturates products of unsigned and signed bytes.
    types = {"weight_type": quantization.QuantType.QUInt8}
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, **types)
    else:
        types["activation_type"] = quantization.QuantType.QUInt8
        quantization.quantize_static(source, path, Samples(), quantization.QuantFormat[form], **types)
    return path


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
@pytest.mark.parametrize("twin", ["mobile", "encoder"])
def test_a_quantised_twin_is_exact_and_has_the_float_nets_macs(twin, form, tmp_path):
    inputs, outputs = twin_io(twin)
    plain = quantised(twin, form, tmp_path / "plain.onnx")
    for path in (plain, optimised(str(plain), tmp_path / "optimised.onnx")):
        loaded = graphconv.load(path, shapes=expected(twin)["inputs"])
        assert is_exact(loaded)
        assert graphconv.measure(loaded).to_dict()["totals"]["macs"] == expected(twin)["macs"]
        found, wanted = by_steps(loaded, inputs)[0], graphconv.run(loaded, inputs)[loaded.outputs[0].name][0]
        np.testing.assert_allclose(found, wanted, atol=0.03 * np.abs(outputs[0]).max())  # a value may round either way


@pytest.mark.parametrize("is_tied", [False, True])
def test_a_table_of_4_bit_elements_counts_each_once(is_tied):
    blocks = {"bits": 4, "block_size": 32}
    stored = {"w": ints(0, 255, 100, 2, 16, dtype="uint8"), "scales": floats(100, 2), "shape": [100, 32]}
    nodes = [node("Reshape", "w shape", "table"), node("ms.GatherBlockQuantized", "table x scales", "e", **blocks)]
    head = node("ms.MatMulNBits", "e w scales", "y", K=64, N=100, **blocks) if is_tied else node("Relu", "e", "y")
    x = np.array([[1, 2, 3]])
    net = model([*nodes, head], {"x": x}, stored=stored, opset=21)
    totals = report(net)["totals"]
    assert (totals["params"], totals["macs"]) == (6400, 3 * 6400 if is_tied else 0)
    if not older_than("onnxruntime", 1, 23):  # earlier releases take no table in bytes
        assert_each_node_agrees(graphconv.load(net), [x], 1e-3)


X = np.float32([[-3, -1.25, -0.25, 0, 0.25, 0.75, 1.25, 3]])


@pytest.mark.parametrize(
    ("op", "width", "attrs", "levels"),
    [
        ("Quant", 3, {"signed": 1, "narrow": 0}, [-4, -2, 0, 0, 0, 2, 2, 3]),
        ("Quant", 3, {"signed": 1, "narrow": 1, "rounding_mode": "FLOOR"}, [-3, -3, -1, 0, 0, 1, 2, 3]),
        ("IntQuant", 2, {"signed": 0, "narrow": 1, "rounding_mode": "HALF_UP"}, [0, 0, 0, 0, 1, 2, 2, 2]),
        ("Quant", 1, {"signed": 1, "narrow": 0}, [-1, -1, -1, 1, 1, 1, 1, 1]),
        ("BipolarQuant", None, {}, [-1, -1, -1, 1, 1, 1, 1, 1]),
    ],
)
@pytest.mark.parametrize("domain", ["qonnx.custom_op.general", "onnx.brevitas"])
def test_qonnx_rounds_to_its_levels(domain, op, width, attrs, levels):
    stored = {"scale": np.float32(0.5)} | ({"zero": np.float32(0), "width": np.float32(width)} if width else {})
    net = model([node(f"{domain}.{op}", " ".join(["x", *stored]), "y", **attrs)], {"x": X}, stored=stored)
    assert (graphconv.run(graphconv.load(net), X)["y"][0] * 2).tolist() == [levels]
    assert report(net)["totals"]["params"] == 0


def test_finn_counts_the_thresholds_that_are_reached():
    threshold = node("finn.custom_op.general.MultiThreshold", "x t", "y", out_scale=2.0, out_bias=-1.0)
    net = model([threshold], {"x": [1, 2, 4]}, stored={"t": np.float32([[-2, 0], [0.5, 3]])})
    assert graphconv.run(graphconv.load(net), X.reshape(1, 2, 4))["y"][0].tolist() == [[[-1, 1, 1, 3], [-1, 1, 1, 3]]]


def test_shapes_pass_a_forest_and_its_labelled_scores():
    tree = {
        **{f"nodes_{name}": [0, 0, 0] for name in ("treeids", "featureids")},
        "nodes_nodeids": [0, 1, 2],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_values": [0.0] * 3,
        "class_weights": [1.0, 1.0],
        "class_treeids": [0, 0],
        "class_nodeids": [1, 2],
        "class_ids": [0, 2],
        "classlabels_int64s": [5, 4, 3],
    }
    nodes = [node("ml.TreeEnsembleClassifier", "x", "label scores", **tree)]
    nodes.append(node("ml.ZipMap", "scores", "y", classlabels_int64s=[5, 4, 3]))
    loaded = graphconv.load(model(nodes, {"x": [2, 1]}, "label y"))
    assert [each.outputs[0].shape for each in loaded.outputs] == [(2,), (2, 3)]
    assert graphconv.run(loaded, np.float32([[-1], [1]]))["y"][0].tolist() == [[1, 0, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("name", "params", "macs"),
    [
        ("velardo9", 21, 15),
        ("skl_linreg", 5, 4),
        ("winml_cntk_conv", 32 * 10 + 32 * 289 + 128 * 4609 + 1290, 6_094_208),
        ("qonnx_espcn_quant", 63_552 + 3 * (64 + 64 + 32), 128 * 128 * (64 * 75 + 64 * 576 + 32 * 576 + 12 * 288)),
    ],
)
def test_third_party_files_are_counted(name, params, macs):
    result = report(wild(f"onnx/{name}.onnx"))
    assert (result["totals"]["params"], result["totals"]["macs"], result["uncounted"]) == (params, macs, [])


@pytest.mark.parametrize("name", ["skl_lof", "mtcnn_rnet.qdq", "winml_cntk_conv"])
def test_third_party_files_run_in_numpy(name):
    loaded = graphconv.load(wild(f"onnx/{name}.onnx"))
    x = floats(*loaded.inputs[0].outputs[0].shape)
    values = graphconv.run(loaded, x)
    for each, found in zip(loaded.outputs, by_steps(loaded, [x]), strict=True):
        np.testing.assert_allclose(found, values[each.name][0], atol=1e-2)


def test_silero_runs_in_numpy_and_is_counted_by_its_run():
    with np.load(wild("onnx/silero_vad.input.npz")) as data:
        arrays = [data[name] for name in ("input", "state", "sr")]
    loaded = graphconv.load(wild("onnx/silero_vad.onnx"), shapes=[x.shape for x in arrays[:2]])
    assert_each_node_agrees(loaded, arrays)
    result = graphconv.measure(loaded.source.read_as_run(arrays)).to_dict()
    assert (result["totals"]["macs"], result["uncounted"]) == (679_552, [])
