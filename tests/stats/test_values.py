"""Statistics of weights and activations."""

import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphconv import GraphconvError, measure, trace
from graphconv.stats.values import describe
from tests.graphs import apply, dense
from tests.stats.nets import by_name, finish, mystery, start, stored


def logarithm(scale=(1, 1, 2, 2)):
    builder, x = start(4)
    x = apply(builder, "mul", x, stored(builder, np.float32(scale)), scope=())
    return finish(builder, apply(builder, "exp", apply(builder, "log", x)))


def test_by_hand():
    report = measure(logarithm(), np.float32([1, 3, 2.5, 3.5]))
    nodes = by_name(report)
    assert nodes["weight"]["values"] == [{"mean": 1.5, "std": 0.5, "min": 1, "max": 2, "nans": 0, "infs": 0}]
    assert nodes["mul"]["values"] == [{"mean": 4, "std": math.sqrt(5), "min": 1, "max": 7, "nans": 0, "infs": 0}]
    assert report.to_dict()["values"] == {"inputs": "given", "first_nan": None, "first_inf": None}
    assert "no NaN and no Inf" in str(report)


def test_the_first_nan_is_named_and_json_stays_strict():
    report = measure(logarithm(), np.float32([-1, -1, 0, 0.5]))
    data = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert data["values"] == {"inputs": "given", "first_nan": "log", "first_inf": "log"}
    assert by_name(report)["log"]["values"] == [{"mean": 0, "std": 0, "min": 0, "max": 0, "nans": 2, "infs": 1}]
    assert "the first NaN is made by log" in str(report)


def test_a_nan_in_a_weight_is_laid_to_the_weight():
    assert "the first NaN is in weight" in str(measure(logarithm([1, 1, 1, np.nan]), np.ones(4, "float32")))


def test_a_long_report_lists_the_values_that_lead_to_the_nan():
    builder, x = start(4)
    for kind in ["abs"] * 50 + ["neg", "sqrt"] + ["abs"] * 50:
        x = apply(builder, kind, x)
    table = str(measure(finish(builder, x), values=True)).split("values up to the first NaN")[1].split("\n\n")[0]
    assert [line.split()[0] for line in table.splitlines()[-2:]] == ["neg", "sqrt"]


def test_without_values_nothing_runs_and_no_weight_is_read():
    builder, x = start(4)
    w = stored(builder, np.ones(4, "float32"))
    w.data = lambda: pytest.fail("a weight was read")
    report = measure(finish(builder, apply(builder, "mul", x, w)))
    assert "values" not in report.to_dict()
    assert all([str(report), report.to_csv(), report.to_html()])


def test_an_op_that_cannot_run_is_named():
    builder, x = start(4)
    with pytest.raises(GraphconvError, match="cannot run Mystery"):
        measure(finish(builder, mystery(builder, x)), values=True)


@given(st.integers(1, 700_000), st.integers(-10_000, 10_000))
def test_large_tensors_match_numpy(size, offset):
    array = np.linspace(offset, offset + 3, size, dtype="float32") ** 2
    wide = array.astype("float64")
    assert describe(array) == pytest.approx((wide.mean(), wide.std(), wide.min(), wide.max(), 0, 0), rel=1e-9)


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (np.float16([60000, 60000]), (60000, 0, 60000, 60000, 0, 0)),
        (np.float64([-1.5e300, 1.5e300]), (0, 1.5e300, -1.5e300, 1.5e300, 0, 0)),
        (np.int8([-128, 126]), (-1, 127, -128, 126, 0, 0)),
        (np.array([True, False]), (0.5, 0.5, 0, 1, 0, 0)),
        (np.complex64([3 + 4j]), (5, 0, 5, 5, 0, 0)),
        (np.float32(2), (2, 0, 2, 2, 0, 0)),
        (np.float32([]), (None, None, None, None, 0, 0)),
        (np.float32([np.nan, -np.inf]), (None, None, None, None, 1, 1)),
        (np.array(["text"]), None),
    ],
)
def test_unusual_tensors(array, expected):
    assert describe(array) == expected


@pytest.mark.needs("torch")
def test_given_inputs_are_counted_along_the_path_that_they_take():
    import torch

    class Gated(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.small, self.large = torch.nn.Linear(4, 2), torch.nn.Linear(4, 8)

        def forward(self, x):
            return self.small(x) if x.sum() > 0 else self.large(x)

    graph = trace(Gated(), torch.ones(1, 4))
    assert [measure(graph, sign * np.ones((1, 4))).totals.macs for sign in (1, -1)] == [8, 32]


def test_a_size_that_data_decides_is_a_lower_bound_until_a_run_counts_it():
    builder, x = start(5, 4)
    keep = builder.input("keep", (5,), "bool")
    graph = finish(builder, dense(builder, apply(builder, "compress", x, keep), ("fc",), 3))
    assert "--values" in str(measure(graph))
    report = measure(graph, [np.ones((5, 4)), np.array([1, 0, 1, 0, 0])])
    assert (report.totals.macs, report.uncounted) == (2 * 4 * 3, [])
