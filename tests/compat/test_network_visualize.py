"""`visualize`, alone and against MegEngine's own."""

import numpy as np
import pytest

from graphconv import GraphconvError
from graphconv_megengine import visualize
from tests.support import TWIN_NAMES, TWINS, expected, require, twin_io

LENET = TWINS / "lenet/megengine.mge"
# Per sample: a bias and a ReLU after both convolutions and two linear layers, and a bias after the last.
LENET_ELEMENTWISE = 2 * (6 * 28 * 28 + 8 * 10 * 10 + 24 + 24) + 10


def by_name(rows):
    return {row["name"]: row for row in rows}


def test_the_result_unpacks_and_is_for_one_sample(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (param_size, param_dims, flops, act_size, act_dims), (params, ops, activations) = visualize(LENET, None)
    assert (param_dims, param_size, act_size) == (7038, 4 * 7038, 4 * act_dims)
    assert flops == expected("lenet")["macs"] // 2 + LENET_ELEMENTWISE
    assert [rows[-1]["name"] for rows in (params, ops, activations)] == ["total"] * 3
    assert by_name(ops)["conv2.Convolution"]["receptive_field"] == (14, 14)
    assert float(by_name(activations)["conv1.Convolution"]["std"]) > 0
    assert list(tmp_path.iterdir()) == []
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("param stats", "flops stats", "activations stats", "summary", "27.492 KiB"))


@pytest.mark.parametrize("keyword", ["input", "inp_dict"])
def test_a_given_input_sets_the_batch_and_the_values(keyword):
    (x,), (y,) = twin_io("lenet")
    totals, details = visualize(LENET, None, **{keyword: x if keyword == "input" else {"arg_0": x}})
    assert totals.flops == expected("lenet")["macs"] + 2 * LENET_ELEMENTWISE
    assert by_name(details.activations)["fc3.ADD"]["mean"] == f"{y.mean():.3g}"


@pytest.mark.parametrize(
    ("flag", "table", "zeros"), [("cal_params", 0, {0, 1}), ("cal_flops", 1, {2}), ("cal_activations", 2, {3, 4})]
)
def test_a_flag_leaves_its_table_out(flag, table, zeros):
    totals, details = visualize(LENET, None, **{flag: False})
    assert {index for index, total in enumerate(totals) if total == 0} == zeros
    assert [index for index, rows in enumerate(details) if not rows] == [table]


def test_bars_silence_and_the_event_file(tmp_path, capsys):
    _, details = visualize(str(LENET), str(tmp_path), logging_to_stdout=False, bar_length_max=7)
    assert max(row.get("size_bar", "") for row in details.params) == "#" * 7
    assert capsys.readouterr().out == ""
    (events,) = tmp_path.glob("events.out.tfevents*")
    assert b"conv1/Convolution" in events.read_bytes()


def test_a_fixed_batch_is_kept_and_said(capsys):
    totals, _ = visualize(TWINS / "extras/megengine/static_batch.mge", None)
    assert totals.flops > expected("mobile")["macs"]
    assert "for 2 samples" in capsys.readouterr().out


def test_a_wrong_input_is_an_error():
    with pytest.raises(GraphconvError, match="traced with arg_0=2x1x28x28"):
        visualize(LENET, None, np.zeros((1, 3, 28, 28), np.float32))


@pytest.mark.needs("megengine")
@pytest.mark.parametrize("twin", TWIN_NAMES)
def test_each_difference_from_megengines_own_has_its_reason(twin):
    """With an input, MegEngine's own crashes the process, so values are held against the twins' outputs above."""
    path = str(TWINS / twin / "megengine.mge")
    their_totals, theirs = require("megengine.tools.network_visualize").visualize(path, None)
    our_totals, ours = visualize(path, None)
    assert (our_totals._fields, ours._fields) == (their_totals._fields, theirs._fields)
    for our_rows, their_rows in zip(ours, theirs, strict=True):
        assert set().union(*our_rows) >= set().union(*their_rows)

    # MegEngine takes every stored tensor for a parameter: running statistics and literals too.
    our_params, their_params = by_name(ours.params[:-1]), by_name(theirs.params[:-1])
    for name, row in our_params.items():
        assert all(
            row[key] == their_params[name][key] for key in ("dtype", "shape", "param_dim", "size", "mean", "std")
        )
    others = {name: row["param_dim"] for name, row in their_params.items() if name not in our_params}
    assert all("running_" in name or size <= 2 for name, size in others.items())
    assert our_totals.param_dims == their_totals.param_dims - sum(others.values())

    # It has no rule for a transposed convolution.
    missed = 12 * 6 * 6 * 6 * 2 * 2 if twin == "unet" else 0
    assert our_totals.flops == their_totals.flops + missed

    # It takes every var for an activation: inputs, stored tensors, views and shapes too.
    free = {"Host2DeviceCopy", "ImmutableTensor", "Reshape", "Dimshuffle", "AxisAddRemove", "Identity"}
    computed = [row for row in theirs.activations[:-1] if row["class_name"] not in free and row["dtype"] == np.float32]
    assert sorted(row["shape"] for row in ours.activations[:-1]) == sorted(row["shape"] for row in computed)
    assert our_totals.act_dims == sum(row["act_dim"] for row in computed)
