"""How onnxruntime is called, and how files of unusual age or make are recognised."""

import os
import signal
import sys
import threading
import time

import numpy as np
import pytest

import graphconv
from graphconv import GraphconvError
from tests.onnx_converter.models import floats, graph, helper, model, node, onnx, report
from tests.support import TWINS, expected, twin_io

RELU = [node("Relu", "x", "y")]


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_stops_a_run():
    """The loop would take an hour."""
    body = graph([node("Tanh", "s", "t")], {"i": np.array(0), "go": np.array(True), "s": [1, 4]}, "go t")
    loaded = graphconv.load(model([node("Loop", "n _ x", "y", body=body)], {"x": [1, 4]}, stored={"n": 10**10}))
    before = threading.active_count()

    def interrupt_the_run():
        while threading.active_count() < before + 2:
            time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGINT)

    sender = threading.Thread(target=interrupt_the_run, daemon=True)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        sender.start()
        with pytest.raises(KeyboardInterrupt):
            graphconv.run(loaded)
    finally:
        signal.signal(signal.SIGINT, handler)
    for thread in threading.enumerate()[before:]:
        thread.join(30)
    assert threading.active_count() == before


@pytest.mark.parametrize("name", ["BFLOAT16", "FLOAT8E4M3FN", "FLOAT6E2M3", "FLOAT6E3M2"])
def test_an_input_of_a_type_that_numpy_lacks_runs(name):
    if not hasattr(onnx.TensorProto, name):
        pytest.skip("this release of onnx lacks the type")
    net = model([node("Cast", "x", "t", to=onnx.TensorProto.FLOAT), node("Relu", "t", "y")], opset=21)
    net.graph.input.append(helper.make_tensor_value_info("x", getattr(onnx.TensorProto, name), [2]))
    assert graphconv.run(graphconv.load(net), np.float32([1.5, -1]))["y"][0].tolist() == [1.5, 0]


def test_an_omitted_output_is_not_fetched():
    stored = {"w": floats(1, 3, 4), "r": floats(1, 3, 3)}
    loaded = graphconv.load(model([node("RNN", "x w r", "_ y", hidden_size=3)], {"x": [5, 2, 4]}, stored=stored))
    assert graphconv.run(loaded)["y"][0].shape == (1, 2, 3)


def test_two_runs_of_a_random_op_agree():
    loaded = graphconv.load(
        model([node("RandomNormalLike", "x", "y"), node("RandomNormalLike", "x", "z")], {"x": [9]}, "y z")
    )
    first, second = graphconv.run(loaded), graphconv.run(loaded)
    assert first["y"][0].tolist() == second["y"][0].tolist() != first["z"][0].tolist()


def saved(proto, tmp_path):
    (tmp_path / "net.onnx").write_bytes(proto.SerializeToString())
    return tmp_path / "net.onnx"


@pytest.mark.parametrize("length", [0, 10, 130, 20_000])
def test_a_producers_name_may_have_any_length(length, tmp_path):
    net = model(RELU, {"x": [2]})
    net.producer_name = "p" * length
    assert report(saved(net, tmp_path))["totals"]["flops"] == 2


@pytest.mark.parametrize("ir_version", [1, 3])
def test_a_file_from_before_opsets_is_read_and_run(ir_version, tmp_path):
    net = model([node("Add", "x b", "y", broadcast=1, axis=0)], {"x": [2, 3]}, stored={"b": np.float32([1, 2])})
    net.ir_version = ir_version
    del net.opset_import[:]
    loaded = graphconv.load(saved(net, tmp_path))
    assert "before ONNX had operator sets" in loaded.notes[0]
    assert graphconv.run(loaded, np.zeros((2, 3)))["y"][0].tolist() == [[1] * 3, [2] * 3]


def test_a_newer_file_without_an_opset_and_a_bare_graph_are_named_for_what_they_are(tmp_path):
    net = model(RELU, {"x": [2]})
    del net.opset_import[:]
    with pytest.raises(GraphconvError, match=r"names no operator set.*opset_import\.add"):
        graphconv.load(saved(net, tmp_path))
    with pytest.raises(GraphconvError, match="ONNX graph with no model around it"):
        graphconv.load(saved(net.graph, tmp_path))


def test_attributes_of_every_type_are_read_and_tell_custom_ops_apart():
    def attributes(value):
        tensor, kind = onnx.numpy_helper.from_array(floats(3) * value), helper.make_tensor_type_proto(1, [value])
        body = graph([node("LeakyRelu", "x", "t", alpha=float(value))], outputs="t")
        held = {"tensor": tensor, "tensors": [tensor], "kind": kind, "kinds": [kind], "body": body, "bodies": [body]}
        loaded = graphconv.load(model([node("local.Mystery", "x", "y", **held)], {"x": [2]}))
        return loaded.outputs[0].inputs[0].producer.attrs

    first, again, other = attributes(1), attributes(1), attributes(2)
    assert first == again
    assert len(first) == 6
    assert all(first[name] != other[name] for name in first)


def test_from_onnx_writes_a_graph_for_tensorboard(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    path = TWINS / "lenet/legacy.onnx"
    for index, source in enumerate((path, onnx.load(path))):
        with graphconv.TBGraphWriter(tmp_path / str(index)) as writer:
            writer.from_onnx(source)
        ops = [each.op for each in EventAccumulator(str(tmp_path / str(index))).Reload().Graph().node]
        assert ops.count("Conv") == sum(each.op_type == "Conv" for each in onnx.load(path).graph.node) > 0


@pytest.mark.parametrize("twin", ["resnet", "encoder"])
def test_a_profile_charges_fused_kernels_to_their_layers(twin, monkeypatch):
    monkeypatch.setattr("graphconv_onnx.run.timing.repeat_runs", lambda run: [run(), run(), run()])
    loaded = graphconv.load(TWINS / twin / "legacy.onnx", shapes=expected(twin)["inputs"])
    timing = loaded.source.profile(loaded, twin_io(twin)[0])
    products = [each for each in loaded.nodes if each.op in ("Conv", "Gemm", "MatMul")]
    assert products
    assert all(timing.seconds[each] > 0 for each in products)
    assert timing.whole > 0
    assert timing.runtime.startswith("onnxruntime")
