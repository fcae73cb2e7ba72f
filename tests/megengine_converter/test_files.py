"""The twins' files and the less usual ones, read with no framework."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest

import graphconv
from graphconv import GraphconvError
from graphconv.ir import Place
from graphconv_megengine.converter import MegEngineConverter
from tests.support import TWIN_NAMES, TWINS, expected, graphconv_command, twin_io, wild

EXTRAS = TWINS / "extras/megengine"
EXTRA_TRUTH = json.loads((EXTRAS / "truth.json").read_text())
DUMPS = [(twin, f"megengine{form}.mge") for twin in TWIN_NAMES for form in ("", ".v1", ".optimized")]
FILES = [*DUMPS, ("lenet", "megengine.tm"), ("resnet", "megengine.tm")]


def outputs(graph, inputs):
    values = graphconv.run(graph, inputs)
    return [values[node.name][0] for node in graph.outputs]


def names(path):
    return {node.name for node in graphconv.load(path).nodes}


def assert_is_what_megengine_sees(graph, truth):
    """A norm's result is the largest of its outputs."""
    seen = Counter(
        (op.removesuffix("Forward"), tuple(max(shapes, key=np.prod)))
        for op, _, shapes in truth["operators"]
        if op not in ("ImmutableTensor", "Host2DeviceCopy")
    )
    ops = [node for node in graph.nodes if node.place is Place.OP]
    assert Counter((node.op.removesuffix("Forward"), node.outputs[0].shape) for node in ops) == seen
    for ours, theirs in ((graph.inputs, truth["inputs"]), (graph.outputs, truth["outputs"])):
        assert [(list(n.outputs[0].shape), n.outputs[0].dtype) for n in ours] == [
            (v["shape"], v["dtype"]) for v in theirs
        ]


@pytest.mark.parametrize(("twin", "file"), FILES)
def test_a_twin_is_counted_and_run(twin, file):
    graph, wanted = graphconv.load(TWINS / twin / file), expected(twin)
    report = graphconv.measure(graph)
    assert (report.totals.macs, report.uncounted) == (wanted["macs"], [])
    assert report.totals.params == wanted["params"] - (
        112 if file == "megengine.optimized.mge" and twin == "resnet" else 0
    )
    assert [list(node.outputs[0].shape) for node in graph.outputs] == wanted["outputs"]
    inputs, results = twin_io(twin)
    for got, want in zip(outputs(graph, inputs), results, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-4)


@pytest.mark.parametrize(("twin", "file"), DUMPS)
def test_every_operator_has_the_shape_that_megengine_gives_it(twin, file):
    truth = json.loads((TWINS / twin / "megengine.truth.json").read_text())
    assert_is_what_megengine_sees(graphconv.load(TWINS / twin / file), truth[file])


@pytest.mark.parametrize("file", EXTRA_TRUTH)
def test_a_less_usual_dump(file):
    graph, truth = graphconv.load(EXTRAS / file), EXTRA_TRUTH[file]
    assert graphconv.measure(graph).uncounted == []
    if file != "testcases.mge":
        assert_is_what_megengine_sees(graph, truth)
    with np.load(
        TWINS / truth["twin"] / "io.npz" if "twin" in truth else (EXTRAS / file).with_suffix(".io.npz")
    ) as data:
        for index, got in enumerate(outputs(graph, data["input0"])):
            np.testing.assert_allclose(got, data[f"output{index}"], atol=2e-3 if "float16" in file else 1e-4)


def test_embedded_test_cases_give_the_example_and_are_no_part_of_the_net():
    graph = graphconv.load(EXTRAS / "testcases.mge")
    assert [node.name for node in graph.inputs] == ["arg_0"]
    assert graphconv.measure(graph).totals == graphconv.measure(graphconv.load(TWINS / "unet/megengine.mge")).totals
    for got, want in zip(outputs(graph, None), twin_io("unet")[1], strict=True):
        np.testing.assert_allclose(got, want, atol=1e-4)


@pytest.mark.parametrize(("twin", "file"), FILES)
def test_another_batch_size(twin, file):
    batch, *rest = expected(twin)["inputs"][0]
    graph = graphconv.load(TWINS / twin / file, shapes=(5 * batch, *rest))
    assert graphconv.measure(graph).totals.macs == 5 * expected(twin)["macs"]


@pytest.mark.parametrize("file", ["megengine.mge", "megengine.v1.mge", "megengine.tm"])
def test_running_statistics_are_buffers(file):
    with np.load(TWINS / "resnet/weights.npz") as weights:
        statistics = sum(array.size for name, array in weights.items() if "running" in name)
    assert graphconv.measure(graphconv.load(TWINS / "resnet" / file)).totals.buffers == statistics


@pytest.mark.parametrize(
    "file",
    ["resnet/megengine.mge", "resnet/megengine.tm", "encoder/megengine.mge", "extras/megengine/all_names.v1.mge"],
)
def test_weights_have_the_authors_paths(file):
    with np.load(TWINS / ("mobile" if "extras" in file else file.split("/")[0]) / "weights.npz") as weights:
        paths = {name.replace(".", "/") for name in weights if "num_batches" not in name}
    assert {node.name for node in graphconv.load(TWINS / file).nodes if node.outputs[0].is_weight} == paths


def test_operators_with_generated_names_join_the_layer_that_they_serve():
    assert {"blocks/0/MAX", "blocks/0/MIN"} <= names(TWINS / "mobile/megengine.mge")
    assert {"blocks/0/Reshape", "blocks/0/query/Reshape"} <= names(TWINS / "encoder/megengine.mge")
    assert {"blocks/0/project/ConvBiasForward", "blocks/0/project/bias"} <= names(EXTRAS / "nchw88.mge")
    folded = graphconv.load(TWINS / "resnet/megengine.optimized.mge")
    blocks = Counter("/".join(node.scope) for node in folded.nodes if node.op.startswith("Conv"))
    assert blocks == {"": 1, "layer1/0": 2, "layer1/1": 2, "layer2/0": 3, "layer2/1": 2}


@pytest.mark.parametrize("file", ["megengine.mge", "megengine.v1.mge", "megengine.tm"])
def test_drawing_and_counting_read_no_weight(file, monkeypatch):
    read = []
    original = np.frombuffer
    monkeypatch.setattr(np, "frombuffer", lambda raw, dtype: read.append(len(raw)) or original(raw, dtype))
    graph = graphconv.load(TWINS / "resnet" / file)
    graphconv.to_node_defs(graph)
    graphconv.measure(graph)
    assert max(read, default=0) <= 8  # the size that the pooling asks for
    graphconv.run(graph)
    assert max(read) == 12 * 12 * 9 * 4


@pytest.mark.parametrize("file", ["megengine.mge", "megengine.v1.mge", "megengine.tm"])
def test_the_content_decides_and_not_the_name(file, tmp_path):
    renamed = shutil.copy(TWINS / "lenet" / file, tmp_path / "mein Netz, größer.ONNX")
    assert names(renamed) == names(TWINS / "lenet" / file)


def test_notes_say_what_the_figures_do_not():
    assert "optimised for inference" in graphconv.load(TWINS / "resnet/megengine.optimized.mge").notes[0]
    assert (
        "as int32, so int64 is not used" in graphconv.load(TWINS / "encoder/megengine.mge", shapes="1,7:int64").notes[0]
    )


def test_the_command_line(tmp_path):
    done = graphconv_command("megengine", TWINS / "resnet/megengine.tm", "--json", "-", "--log", tmp_path)
    assert json.loads(done.stdout)["totals"]["macs"] == expected("resnet")["macs"]
    assert list(tmp_path.glob("megengine.tm/events.out.tfevents*"))


def test_counted_ops_say_which_also_run():
    table = MegEngineConverter().counted_ops()
    used = {
        node.op for twin, file in FILES for node in graphconv.load(TWINS / twin / file).nodes if node.place is Place.OP
    }
    assert all(table[op] for op in used)
    assert table["SVD"] is False


def test_an_old_gradient_graph():
    """The loss is the sum of a convolution's output, so each filter's gradient is the sum of the windows."""
    graph = graphconv.load(wild("megengine/convolution-backward-filter.mge"))
    (gradient,) = outputs(graph, np.ones((8, 1, 32, 32), np.float32))
    convolution = next(node for node in graph.nodes if node.op == "Convolution")
    assert gradient.shape == (5, 1, 3, 3)
    np.testing.assert_allclose(gradient[:, 0, 1, 1], convolution.outputs[0].size / 5)
    assert graphconv.measure(graph).totals.macs == 2 * 9 * convolution.outputs[0].size


def test_an_old_chain_of_reshapes():
    x = np.arange(24, dtype=np.float32).reshape(1, 2, 3, 4)
    np.testing.assert_equal(outputs(graphconv.load(wild("megengine/test_model.mge")), x), [x.reshape(1, 2, 12)])


@pytest.mark.parametrize(("file", "cause"), [("resblock_l2loss.mge", "closed format"), ("tensor_v1_2.mge", "no graph")])
def test_third_party_files_that_cannot_be_read(file, cause):
    with pytest.raises(GraphconvError, match=cause):
        graphconv.load(wild(f"megengine/{file}"))
