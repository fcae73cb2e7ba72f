"""Properties of `compare` that hold for any net. GRAPHCONV_SEEDS sets how many nets are tried."""

import os

import pytest

import graphconv
from tests.support import require

require("torch")
require("onnxruntime")
onnx = require("onnx")

from tests.compare.mutation.nets import Design, gaps, is_witnessed  # noqa: E402

SEEDS = range(int(os.environ.get("GRAPHCONV_SEEDS", "12")))


def test_allowing_one_faulty_block_never_hides_another(tmp_path):
    tried = 0
    for seed in SEEDS:
        design = Design(seed)
        first = design.fault()
        second = design.fault(first)
        original, port = design.original(), design.port(first, second)
        noise = gaps(design.outputs(original), design.outputs(design.port()))
        a = graphconv.trace(original, *design.example)
        b = graphconv.load(design.exported(port, tmp_path / f"{seed}.onnx"))
        for allowed, other in ((first, second), (second, first)):
            # The other fault counts only if it changes the outputs of a net that has the allowed one.
            if is_witnessed(gaps(design.outputs(design.port(allowed)), design.outputs(port)), noise):
                result = graphconv.diff(a, b, allow=[f"block{allowed.place}", f"stage{allowed.place}"])
                assert result.verdict != "same", f"seed {seed}, {design}: allowing {allowed} hides {other}"
                tried += 1
    assert tried >= len(SEEDS)


def with_custom_op(model, place, path):
    """`model` with one node moved to a domain that nobody knows."""
    changed = onnx.ModelProto()
    changed.CopyFrom(model)
    changed.graph.node[place].domain = "example.custom"
    changed.opset_import.append(onnx.helper.make_opsetid("example.custom", 1))
    onnx.save(changed, path)
    return path


@pytest.mark.parametrize("stores_shapes", [False, True])
def test_making_any_op_custom_never_crashes(tmp_path, stores_shapes):
    for seed in SEEDS[stores_shapes::6]:
        design = Design(seed)
        path = design.exported(design.port(), tmp_path / "original.onnx")
        model, original = onnx.load(path), graphconv.load(path)
        if stores_shapes:
            model = onnx.shape_inference.infer_shapes(model)
        one_of_each_op = {node.op_type: place for place, node in enumerate(model.graph.node)}
        for op, place in one_of_each_op.items():
            custom = graphconv.load(with_custom_op(model, place, tmp_path / f"{seed}.{op}.onnx"))
            story = f"seed {seed}, {design}: {model.graph.node[place].name}"
            sides = (original, custom) if place % 2 else (custom, original)
            assert graphconv.diff(*sides).verdict != "same", story
            assert graphconv.diff(custom, custom).verdict != "different", story
