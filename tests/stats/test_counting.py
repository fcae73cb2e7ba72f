"""Figures and peak memory of nets that are small enough to work out by hand. All tensors are float32."""

import pytest

from graphconv import GraphconvError, measure
from graphconv.ir import Role, TensorType, symbol
from tests.graphs import apply, dense, weight
from tests.stats.nets import by_name, finish, mystery, start


def peak(builder, *outputs):
    data = measure(finish(builder, *outputs)).to_dict()
    return data["totals"]["peak_activation_bytes"] // 4, data["peak_at"]


def test_a_layer():
    builder, x = start(2, 3)
    w, b = weight(builder, ("fc",), (5, 3)), weight(builder, ("fc",), (5,), "bias")
    weight(builder, ("spare",), (7,))
    weight(builder, (), (2,), "steps", Role.BUFFER)
    data = measure(finish(builder, apply(builder, "linear", x, w, b, scope=("fc",)))).to_dict()
    assert data["totals"] == {
        "params": 15 + 5 + 7,
        "unused_params": 7,
        "param_bytes": 4 * 27,
        "buffers": 2,
        "buffer_bytes": 8,
        "macs": 30,
        "flops": 2 * 30 + 10,
        "activations": 10,
        "activation_bytes": 40,
        "bytes_read": 4 * (6 + 15 + 5),
        "bytes_written": 40,
        "peak_activation_bytes": 4 * (6 + 10),
    }
    assert data["inputs"] == [{"name": "x", "shape": [2, 3], "dtype": "float32"}]
    assert data["outputs"] == [{"name": "output", "shape": [2, 5], "dtype": "float32"}]


def test_a_lookup_reads_only_what_it_picks():
    builder, ids = start(3, dtype="int64")
    y = apply(builder, "gather", weight(builder, (), (1000, 4)), ids)
    assert measure(finish(builder, y)).totals.bytes_read == 3 * 8 + 3 * 4 * 4


def test_a_weight_that_only_gives_its_shape_is_unused():
    builder, x = start(2)
    shape = apply(builder, "shape", weight(builder, (), (3, 5)))
    totals = measure(finish(builder, apply(builder, "mul", x, shape))).totals
    assert (totals.params, totals.unused_params, totals.activations) == (15, 15, 2)


@pytest.mark.parametrize(("repeats", "activations", "most"), [(0, 0, 6), (1, 6, 12), (5, 30, 12)])
def test_repeats_multiply_the_work_but_not_the_peak(repeats, activations, most):
    builder, x = start(6)
    builder.op("Relu", [x], lambda emit: emit("relu", x), repeats=repeats)
    report = measure(finish(builder, x))
    assert (report.totals.activations, report.totals.flops, report.peak.nbytes) == (activations, activations, 4 * most)


def test_scratch_space_that_nothing_reads_is_no_activation():
    builder, x = start(6)
    types = [TensorType((6,), "float32"), TensorType()]
    y, _ = builder.op("Norm", [x], lambda emit: (emit("relu", x), None), outputs=types)
    report = measure(finish(builder, y))
    assert (report.totals.activations, report.uncounted) == (6, [])


def test_an_op_without_a_rule_is_null_and_named():
    builder, x = start(1, 4)
    report = measure(finish(builder, apply(builder, "relu", mystery(builder, dense(builder, x, ("fc",))))))
    data, nodes = report.to_dict(), by_name(report)
    assert [entry["op"] for entry in data["uncounted"]] == ["Mystery", "relu"]
    assert [nodes["Mystery"][key] for key in ("macs", "flops", "activations")] == [None] * 3
    assert nodes["Mystery"]["output_shapes"] == [None]
    assert (data["totals"]["macs"], data["totals"]["params"]) == (16, 16)
    assert "params" not in report.totals.unknown
    assert not report.peak.exact


def test_an_open_dimension_is_null_and_named():
    builder, x = start(1, symbol("seq"), 4)
    data = measure(finish(builder, dense(builder, x, ("fc",)))).to_dict()
    assert data["inputs"][0]["shape"] == [1, None, 4]
    assert "seq" in data["uncounted"][0]["reason"]


def test_measure_wants_a_graph():
    with pytest.raises(GraphconvError, match="load or trace"):
        measure("model.onnx")


def test_peak_of_a_chain_is_its_largest_pair():
    builder, x = start(1, 10)
    for index, features in enumerate([100, 30, 80, 5]):
        x = dense(builder, x, (f"fc{index}",), features)
    assert peak(builder, x) == (130, "fc1/linear")


def test_a_skip_connection_stays_alive():
    builder, x = start(1, 10)
    y = dense(builder, dense(builder, dense(builder, x, ("a",), 40), ("b",), 50), ("c",), 10)
    assert peak(builder, apply(builder, "add", x, y)) == (10 + 40 + 50, "b/linear")


def test_an_early_output_stays_alive():
    builder, x = start(1, 10)
    early = dense(builder, x, ("a",), 7)
    late = dense(builder, dense(builder, early, ("b",), 20), ("c",), 30)
    assert peak(builder, early, late) == (7 + 20 + 30, "c/linear")


def test_a_view_takes_no_memory_but_keeps_its_whole_base_alive():
    builder, x = start(1, 100)
    corner = apply(builder, "reshape", apply(builder, "slice", x, axis=1, stop=2), shape=(2, 1))
    y = dense(builder, dense(builder, corner, ("a",), 5), ("b",), 1)
    assert peak(builder, apply(builder, "add", y, corner)) == (100 + 10 + 2, "b/linear")


def test_a_view_of_a_weight_takes_no_memory():
    builder, x = start(1, 10)
    w = apply(builder, "transpose", weight(builder, (), (50, 10)), perm=(1, 0))
    assert peak(builder, apply(builder, "matmul", x, w, scope=())) == (60, "matmul")


def test_inputs_arrive_together_and_an_unread_result_is_freed_at_once():
    builder, x = start(1, 10)
    builder.input("ignored", (25,), "float32")
    dense(builder, x, ("unread",), 20)
    assert peak(builder, dense(builder, x, ("fc",), 20)) == (35, "ignored")
