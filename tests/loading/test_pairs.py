"""With two models, each loading option goes where it is needed."""

import zipfile

import pytest

import graphconv
from graphconv.convert import LoadOptions
from graphconv.convert.options import shape_specs
from graphconv.loading import load_pair
from tests.support import TWINS

LENET, NONE = TWINS / "lenet", LoadOptions()
CODE = f"{TWINS}/make/torch_nets.py:LeNet"


def pair(a, b, shared=NONE, aimed=(NONE, NONE)):
    return load_pair((str(a), str(b)), shared, aimed)


def shapes(graphs):
    return [graph.inputs[0].outputs[0].shape for graph in graphs]


def has_weights(graph):
    return all(value.data for node in graph.nodes for value in node.outputs if value.is_weight)


@pytest.mark.parametrize("order", [1, -1])
def test_an_open_batch_takes_the_other_sides(order):
    assert shapes(pair(*[LENET / "legacy.onnx", LENET / "megengine.mge"][::order])) == [(2, 1, 28, 28)] * 2


def test_a_shape_serves_both_though_only_one_knows_its_name():
    shared = LoadOptions(shape_specs("input0=5,1,28,28"))
    assert shapes(pair(LENET / "legacy.onnx", LENET / "nnabla.nnp", shared)) == [(5, 1, 28, 28)] * 2


def test_a_shape_that_is_aimed_at_one_side_is_kept_and_the_other_follows():
    aimed = (NONE, LoadOptions(shape_specs("3,1,28,28")))
    assert shapes(pair(LENET / "megengine.mge", LENET / "nnabla.nnp", aimed=aimed)) == [(3, 1, 28, 28)] * 2


@pytest.mark.parametrize(
    ("shared", "message"),
    [
        (LoadOptions(shape_specs("1,3,28,28")), "nnabla.nnp"),
        (LoadOptions(network="absent"), "absent"),
        (LoadOptions(weights=LENET / "weights.npz"), "--weights-a or --weights-b"),
    ],
)
def test_an_option_that_serves_neither_is_an_error(shared, message):
    with pytest.raises(graphconv.GraphconvError, match=message):
        pair(LENET / "megengine.mge", LENET / "nnabla.nnp", shared)


def test_weights_and_a_network_go_to_the_side_that_needs_them(tmp_path):
    with zipfile.ZipFile(LENET / "nnabla.nnp") as archive:
        archive.extract("parameter.h5", tmp_path)
    shared = LoadOptions(weights=tmp_path / "parameter.h5", network="lenet")
    assert all(map(has_weights, pair(LENET / "megengine.mge", LENET / "nnabla.nntxt", shared)))


@pytest.mark.needs("torch")
def test_code_takes_its_shapes_from_the_file_and_the_weights_for_itself():
    a, b = pair(CODE, LENET / "nnabla.nntxt", LoadOptions(weights=LENET / "weights.npz"))
    assert shapes((a, b)) == [(2, 1, 28, 28)] * 2
    assert not has_weights(b)


@pytest.mark.needs("torch")
def test_code_takes_the_other_sides_shapes_in_any_order(tmp_path):
    (tmp_path / "nets.py").write_text(
        "import torch\n"
        "class A(torch.nn.Module):\n"
        "    def forward(self, rows, columns):\n"
        "        return rows @ columns\n"
        "class B(torch.nn.Module):\n"
        "    def forward(self, right, left):\n"
        "        return left @ right\n"
    )
    graphs = pair(
        f"{tmp_path}/nets.py:A", f"{tmp_path}/nets.py:B", aimed=(NONE, LoadOptions(shape_specs(["3,4", "2,3"])))
    )
    assert shapes(graphs) == [(2, 3), (3, 4)]


@pytest.mark.needs("onnx")
def test_an_open_batch_that_only_fits_the_other_sides(tmp_path):
    import onnx

    model = onnx.load(LENET / "dynamo.onnx")  # its Reshape has the batch of 2 built in
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    onnx.save(model, tmp_path / "open.onnx")
    assert shapes(pair(tmp_path / "open.onnx", LENET / "megengine.mge")) == [(2, 1, 28, 28)] * 2
