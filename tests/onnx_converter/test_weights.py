"""Which stored tensors are parameters, how their elements are decoded, and external data."""

import os

import numpy as np
import pytest

import graphconv
from graphconv import GraphconvError
from tests.onnx_converter.models import floats, helper, info, model, node, onnx, report
from tests.support import older_than

X, W = floats(2, 40), floats(40, 500)


def roles(nodes, stored, shape=(1, 4, 6, 6)):
    loaded = graphconv.load(model(nodes, {"x": shape}, stored=stored))
    return {each.outputs[0].name: each.op for each in loaded.nodes if not each.inputs and each.op != "Input"}


def test_use_decides_the_role():
    nodes = [
        node("DequantizeLinear", "a b c", "w", axis=0),
        node("Conv", "x w", "t"),
        node("BatchNormalization", "t d e f g", "u"),
        node("Resize", "u _ h", "v"),
        node("Mul", "v i", "s"),
        node("Add", "s j", "y"),
    ]
    stored = {
        "a": np.ones((4, 4, 1, 1), "int8"),
        "b": floats(4),
        "c": np.zeros(4, "int8"),
        "h": np.float32([1, 1, 2, 2]),
    }
    stored |= {**dict.fromkeys("defg", floats(4)), "i": np.float32(2), "j": floats(4, 12, 12), "k": floats(3)}
    expected = {"Parameter": "adejk", "Buffer": "fg", "Constant": "bchi"}
    assert roles(nodes, stored) == {name: role for role, names in expected.items() for name in names}


def test_a_name_tells_a_fixed_table_from_a_learnt_one():
    nodes = [node("Add", "x encoder.pe", "t"), node("Add", "t mask_token", "y")]
    stored = dict.fromkeys(("encoder.pe", "mask_token"), floats(6, 6))
    assert roles(nodes, stored) == {"encoder.pe": "Buffer", "mask_token": "Parameter"}


def test_what_meets_a_shape_or_a_dynamic_scale_is_a_constant():
    nodes = [
        node("Shape", "x", "shape"),
        node("Cast", "shape", "real", to=onnx.TensorProto.FLOAT),
        node("Mul", "real factors", "z"),
        node("DynamicQuantizeLinear", "x", "q scale zero"),
        node("Mul", "scale columns", "y"),
    ]
    assert set(roles(nodes, {"factors": floats(4), "columns": floats(60)}).values()) == {"Constant"}


def test_a_mask_that_the_exporter_folded_is_a_constant_but_a_reshaped_gain_is_not():
    nodes = [node("Add", "x onnx::Add_7", "t"), node("Mul", "t onnx::Mul_8", "y")]
    found = roles(nodes, {"onnx::Add_7": floats(6, 6), "onnx::Mul_8": floats(4, 1, 1)})
    assert found == {"onnx::Add_7": "Constant", "onnx::Mul_8": "Parameter"}


@pytest.mark.parametrize(("name", "role"), [("/head/Mul", "Parameter"), ("Mul_3", "Constant")])
def test_a_named_scalar_is_learnt_only_in_the_legacy_exporters_files(name, role):
    assert roles([node("Mul", "x temperature", "y", name)], {"temperature": np.float32(2)}) == {"temperature": role}


def test_weights_in_constant_nodes_count():
    nodes = [node("Constant", "", name, value=onnx.numpy_helper.from_array(x)) for name, x in (("w", W), ("b", W[0]))]
    nodes += [node("MatMul", "x w", "t"), node("Add", "t b", "y")]
    assert report(model(nodes, {"x": X}))["totals"]["params"] == 41 * 500


def test_initializers_that_are_listed_as_inputs_are_no_inputs():
    net = model([node("MatMul", "x w", "y")], {"x": X, "w": W}, stored={"w": W})
    assert [each["name"] for each in report(net)["inputs"]] == ["x"]


def stored_array(tensor, path):
    net = model([node("Identity", "w", "y")])
    (net.graph.initializer if isinstance(tensor, onnx.TensorProto) else net.graph.sparse_initializer).append(tensor)
    path.write_bytes(net.SerializeToString())
    return graphconv.load(path).nodes[0].outputs[0].array()


@pytest.mark.parametrize("is_raw", [True, False])
@pytest.mark.parametrize("number", [n for n in range(1, 29) if n != 8 and n in onnx.TensorProto.DataType.values()])
def test_every_element_type_is_decoded(number, is_raw, tmp_path):
    dtype = helper.tensor_dtype_to_np_dtype(number)
    is_narrow_float = onnx.TensorProto.BFLOAT16 <= number <= onnx.TensorProto.FLOAT8E5M2FNUZ
    if (dtype.kind == "c" or is_narrow_float) and not is_raw and older_than("onnx", 1, 19):
        pytest.skip("this release of onnx cannot write that form and read it back")
    values = floats(3, 67)
    values = ((values * 3).astype(int) if "int" in dtype.name else values).astype(dtype)
    tensor = onnx.numpy_helper.from_array(values, "w") if is_raw else helper.make_tensor("w", number, [3, 67], values)
    expected = onnx.numpy_helper.to_array(tensor).astype(complex)
    np.testing.assert_array_equal(stored_array(tensor, tmp_path / "net").astype(complex), expected)


@pytest.mark.parametrize("places", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_tensor_is_made_dense(places, tmp_path):
    parts = (onnx.numpy_helper.from_array(*each) for each in ((np.float32([7, 8]), "w"), (np.array(places), "at")))
    found = stored_array(helper.make_sparse_tensor(*parts, [2, 3]), tmp_path / "net")
    np.testing.assert_array_equal(found, [[0, 7, 0], [0, 0, 8]])


def test_a_value_of_a_type_that_numpy_lacks_is_widened():
    net = model([node("Cast", "x", "y", to=onnx.TensorProto.BFLOAT16)], {"x": [2]})
    assert graphconv.run(graphconv.load(net), np.float32([1.001, -3]))["y"][0].tolist() == [1, -3]


def test_a_file_that_was_written_again_is_not_read_at_the_old_offsets(tmp_path):
    onnx.save(model([node("MatMul", "x w", "y")], {"x": X}, stored={"w": W}), tmp_path / "net.onnx")
    loaded = graphconv.load(tmp_path / "net.onnx")
    onnx.save(model([node("MatMul", "x w", "y", "longer")], {"x": X}, stored={"w": W}), tmp_path / "net.onnx")
    with pytest.raises(GraphconvError, match="has changed"):
        graphconv.run(loaded)


def with_side_file(folder, location="net.data"):
    """Even the shape that it reshapes to is external."""
    folder.mkdir(parents=True)
    nodes = [node("Reshape", "x shape", "t"), node("MatMul", "t w", "y")]
    net = model(nodes, {"x": [80]}, stored={"shape": np.array([2, 40]), "w": W}, hints=[info("t", [2, 40])])
    onnx.save(net, folder / "net.onnx", save_as_external_data=True, location="net.data", size_threshold=0)
    for tensor in net.graph.initializer:
        tensor.external_data[0].value = location
    (folder / "net.onnx").write_bytes(net.SerializeToString())
    return folder / "net.onnx"


def assert_runs(path):
    np.testing.assert_allclose(graphconv.run(graphconv.load(path), X.ravel())["y"][0], X @ W, atol=1e-4)


def test_external_data_is_found_beside_the_model(tmp_path):
    path = with_side_file(tmp_path / "módel dir")
    assert_runs(path)
    assert path.with_suffix(".data").resolve() in graphconv.load(path).source.files


def test_a_download_cache_of_links_works(tmp_path):
    with_side_file(tmp_path / "blobs")
    snapshot = tmp_path / "snapshots/main/onnx"
    snapshot.mkdir(parents=True)
    for name, blob in (("net.onnx", "1f"), ("net.data", "2e")):
        (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / blob)
        (snapshot / name).symlink_to(f"../../../blobs/{blob}")
    assert_runs(snapshot / "net.onnx")


def test_without_its_side_file_a_model_counts_but_does_not_run(tmp_path):
    path = with_side_file(tmp_path / "model")
    path.with_suffix(".data").unlink()
    for source in (path, onnx.load(path, load_external_data=False)):
        loaded = graphconv.load(source)
        totals = graphconv.measure(loaded).to_dict()["totals"]
        assert (totals["params"], totals["macs"]) == (W.size, 2 * W.size)
        assert "net.data" in loaded.notes[0]
        with pytest.raises(GraphconvError, match=r"put net\.data beside"):
            graphconv.run(loaded)


def test_a_short_side_file_is_named(tmp_path):
    path = with_side_file(tmp_path / "model")
    os.truncate(path.with_suffix(".data"), 100)
    with pytest.raises(GraphconvError, match=r"net\.data is cut short"):
        graphconv.run(graphconv.load(path))


@pytest.mark.parametrize("location", ["../secret", "sub/../../secret", "..\\secret", "{}/secret", "link", "up/secret"])
def test_external_data_cannot_leave_the_folder(location, tmp_path):
    (tmp_path / "secret").write_bytes(bytes(10**5))
    path = with_side_file(tmp_path / "model", location.format(tmp_path))
    (path.parent / "link").symlink_to(tmp_path / "secret")
    (path.parent / "up").symlink_to(tmp_path)
    with pytest.raises(GraphconvError, match="outside the model's folder"):
        graphconv.load(path)
