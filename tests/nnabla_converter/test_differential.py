"""Random layers and small nets are built in nnabla, and our shapes and values are held against its own."""

import pickle
import zlib
from importlib.resources import files

import numpy as np
import pytest

import graphconv
from graphconv_nnabla.converter import NnablaConverter
from graphconv_nnabla.read.signatures import SIGNATURES
from tests.export.runtimes import assert_exports_agree
from tests.nnabla_converter.nets import results
from tests.support import require

nn = require("nnabla")
save = require("nnabla.utils.save").save
layers = require("tests.nnabla_converter.layers")

SEEDS = 6
_KEPT = ("ql_min", "ql_max", "qr_min", "qr_max", "t")


def built(name, case, seed):
    """A case's inputs and outputs, with random parameters."""
    nn.clear_parameters()
    draw = layers.Draw([zlib.crc32(name.encode()), seed])
    made = case(draw)
    for path, parameter in nn.get_parameters(grad_only=False).items():
        leaf = path.rpartition("/")[2]
        if leaf == "I":
            parameter.d = draw.random.integers(0, 2, parameter.shape)
        elif leaf not in _KEPT:
            values = draw.random.normal(0, 0.5, parameter.shape)
            parameter.d = np.abs(values) + 0.1 if leaf == "var" else values
    outputs = list(made) if isinstance(made, tuple | list) else [made]
    return draw.inputs, {f"y{index}": output for index, output in enumerate(outputs)}


def saved(path, inputs, outputs):
    contents = {
        "networks": [{"name": "net", "batch_size": 1, "names": inputs, "outputs": outputs}],
        "executors": [{"name": "runtime", "network": "net", "data": list(inputs), "output": list(outputs)}],
    }
    save(str(path), contents, include_params=path.suffix != ".nnp", variable_batch_size=False)
    return graphconv.load(path)


@pytest.mark.parametrize("name", layers.RUN)
def test_values_are_nnablas(name, tmp_path):
    for seed in range(SEEDS):
        path = tmp_path / f"{seed}{('.nnp', '.nntxt', '.protobuf')[seed % 3]}"
        from_file = saved(path, *built(name, layers.RUN[name], seed))
        inputs, outputs = built(name, layers.RUN[name], seed)  # anew, since saving breaks some live functions
        live = NnablaConverter().from_variables(list(outputs.values()), list(outputs), None)
        ours = [results(from_file, {key: x.d for key, x in inputs.items()}), results(live)]
        nn.forward_all(list(outputs.values()))

        learned = sum(parameter.size for parameter in nn.get_parameters().values())
        for report in map(graphconv.measure, (from_file, live)):
            assert (report.uncounted, report.totals.params) == ([], learned)
        assert [node.outputs[0].shape for node in from_file.outputs] == [y.shape for y in outputs.values()]
        for arrays in ours:
            for array, y in zip(arrays, outputs.values(), strict=True):
                assert array.shape == y.shape
                np.testing.assert_allclose(array, y.d, rtol=1e-4, atol=1e-4, err_msg=f"seed {seed}")
        if seed == 0:
            given = [inputs[node.name].d.astype(node.outputs[0].dtype) for node in from_file.inputs]
            assert_exports_agree(from_file, given, [y.d for y in outputs.values()])


@pytest.mark.parametrize("name", layers.SHAPE_ONLY)
def test_what_is_random_or_not_run_is_counted(name, tmp_path):
    inputs, outputs = built(name, layers.SHAPE_ONLY[name], 0)
    graph = saved(tmp_path / "net.nnp", inputs, outputs)
    assert graphconv.measure(graph).uncounted == []
    assert [node.outputs[0].shape for node in graph.outputs] == [y.shape for y in outputs.values()]


@pytest.mark.parametrize("name", layers.LIVE_ONLY)
def test_what_depends_on_live_values_has_nnablas_results(name):
    with nn.auto_forward():
        _, outputs = built(name, layers.LIVE_ONLY[name], 0)
    graph = graphconv.load(outputs["y0"])
    assert graphconv.measure(graph).uncounted == []
    assert graph.outputs[0].outputs[0].shape == outputs["y0"].shape
    if all(NnablaConverter().counted_ops().get(node.op, True) for node in graph.nodes):
        np.testing.assert_array_equal(results(graph)[0], outputs["y0"].d)


def test_every_function_of_nnablas_list_has_a_rule_and_its_arguments():
    listed = pickle.loads(files("nnabla.utils.converter").joinpath("functions.pkl").read_bytes())["nnabla_func_info"]
    functions = {name: function for family in listed.values() for name, function in family.items()}
    types = {"int64": "INT", "float": "REAL", "double": "REAL", "bool": "FLAG", "string": "TEXT", "Shape": "SHAPE"}
    types |= {"repeated int64": "INTS", "repeated float": "REALS", "Communicator": "TEXT"}

    assert set(NnablaConverter().counted_ops()) == set(functions)
    for name, function in functions.items():
        theirs = [(key, types[argument["type"]]) for key, argument in function.get("arguments", {}).items()]
        assert [(key, type.name) for key, type in SIGNATURES.get(name, {}).items()] == theirs, name
