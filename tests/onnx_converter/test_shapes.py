"""Open dimensions, given shapes, and what stored types are good for."""

import numpy as np
import pytest

import graphconv
from graphconv import GraphconvError
from tests.onnx_converter.models import floats, info, model, node, report
from tests.support import TWINS, expected

W = {"w": floats(4, 6)}


def product(shape, **options):
    return model([node("MatMul", "x w", "y")], {"x": shape}, stored=W, **options)


@pytest.mark.parametrize("shape", [["N", 4], [None, 4], [-1, 4], ["unk__7", 4], [1, "batch_size", 4]])
def test_an_open_batch_counts_as_one_and_says_so(shape):
    loaded = graphconv.load(product(shape))
    assert graphconv.measure(loaded).to_dict()["totals"]["macs"] == 24
    assert loaded.open_batch
    assert "counts as 1" in loaded.notes[0]


@pytest.mark.parametrize("shape", [["batch", "seq", 4], ["seq", "batch", 4], ["seq", 4]])
def test_other_open_dimensions_stay_open(shape):
    (entry,) = report(product(shape))["uncounted"]
    assert "seq is open" in entry["reason"]


def test_one_shape_binds_a_symbol_in_every_input():
    inputs = {"x": ["batch", "new", 4], "past": ["batch", "old", 4], "mask": ["batch", "old + new"], "like": ["new"]}
    result = report(model([node("Relu", "x", "y")], inputs), shapes={"x": (2, 3, 4), "past": (2, 5, 4)})
    assert [each["shape"] for each in result["inputs"][2:]] == [[2, 8], [3]]


@pytest.mark.parametrize("producer", ["legacy", "ort"])
def test_shape_arithmetic_follows_the_batch(producer):
    result = report(TWINS / "encoder" / f"{producer}.onnx", shapes=(6, 7))
    assert (result["totals"]["macs"], result["uncounted"]) == (3 * expected("encoder")["macs"], [])


def test_a_given_shape_overrides_the_stored_one():
    assert report(product([2, 4], hints=[info("y", [2, 6])]), shapes=(5, 4))["outputs"][0]["shape"] == [5, 6]


@pytest.mark.parametrize(("shape", "message"), [((2, 5), "inner sizes.*check --shape"), ((4,), "of rank 2")])
def test_a_shape_that_does_not_fit_is_refused(shape, message):
    with pytest.raises(GraphconvError, match=message):
        graphconv.load(product([2, 4]), shapes=shape)


def after_unknown_op(shape, hints):
    nodes = [
        node("Relu", "x", "r"),
        node("local.Mystery", "r", "t"),
        node("MatMul", "t w", "y"),
        node("MatMul", "x w", "z"),
    ]
    return model(nodes, {"x": shape}, "y z", W, hints)


@pytest.mark.parametrize(
    ("stored", "hints", "given", "macs"),
    [
        ([2, 4], [], None, 48),
        ([2, 4], [info("t", [2, 4])], None, 96),
        (["N", 4], [info("t", ["N", 4])], (3, 4), 144),
        ([2, 4], [info("t", [2, 4])], (3, 4), 72),
        (["N", 4], [info("r", [2, 4]), info("t", [2, 4])], (3, 4), 72),
    ],
    ids=["none", "static", "symbolic", "overridden", "edited"],
)
def test_a_stored_type_bridges_an_unknown_op_unless_it_is_stale(stored, hints, given, macs):
    result = report(after_unknown_op(stored, hints), shapes=given)
    assert result["totals"]["macs"] == macs
    assert result["uncounted"][0]["op"] == "Mystery"


def test_a_size_from_the_data_keeps_the_rank():
    nodes = [node("Reshape", "x sizes", "t"), node("MatMul", "t w", "y")]
    result = report(model(nodes, {"x": [8], "sizes": np.array([2, 4])}, stored=W))
    assert result["outputs"][0]["shape"] == [None, 6]
    assert result["uncounted"][-1]["op"] == "MatMul"


def test_nodes_may_come_in_any_order():
    nodes = [node("MatMul", "t w", "y"), node("Relu", "x", "t")]
    assert report(model(nodes, {"x": [2, 4]}, stored=W))["totals"]["macs"] == 48
