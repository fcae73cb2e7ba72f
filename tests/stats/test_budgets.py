"""`--max`, `--profile` and the attributes in the JSON."""

import json

import numpy as np
import pytest

from graphconv import GraphconvError, load, measure
from graphconv.cli import main
from graphconv.stats.budgets import parse_budgets
from tests.graphs import dense
from tests.stats.nets import by_name, finish, mystery, start
from tests.support import TWINS, expected

RESNET = str(TWINS / "resnet/megengine.mge")
MACS = expected("resnet")["macs"]


@pytest.mark.parametrize(
    ("key", "text", "limit"),
    [
        ("macs", "4.1G", 4_100_000_000),
        ("MACs", "4.1e9", 4_100_000_000),
        ("params", "7B", 7_000_000_000),
        ("params", "25,557,032", 25_557_032),
        ("param_bytes", "20MiB", 20 * 2**20),
        ("param-bytes", "20 MB", 20_000_000),
        ("param_bytes", "512B", 512),
        ("seconds", "20ms", 20_000_000),
        ("seconds", 0.5, 500_000_000),
    ],
)
def test_limits_as_people_write_them(key, text, limit):
    assert parse_budgets({key: text})[0].limit == limit


@pytest.mark.parametrize("budget", ["macs", "speed=1", "macs=fast", "macs=-1", "macs=4MiB", "macs=4,1G", "macs=nan"])
def test_a_budget_that_cannot_be_read_is_an_error(budget, capsys):
    assert main([RESNET, "--max", budget]) == 2
    assert "unexpected" not in capsys.readouterr().err


def test_the_exit_code_and_the_largest_layers(capsys):
    assert main([RESNET, "--max", f"macs={MACS}", "--max", "param_bytes=1MiB"]) == 0
    capsys.readouterr()
    assert main([RESNET, "--max", f"macs={MACS - 1}", "--json", "-"]) == 1
    out, err = capsys.readouterr()
    (budget,) = json.loads(out)["budgets"]
    assert (budget["verdict"], budget["value"], budget["largest"][0]) == ("over", MACS, "conv1/Convolution")
    assert f"macs is {MACS:,}, and the limit is {MACS - 1:,}" in err
    assert "conv1/Convolution: 602K" in err


def test_every_total_takes_a_budget():
    graph = load(RESNET)
    data = measure(graph, backward=True).to_dict()
    for key, value in {**data["totals"], **data["memory"]}.items():
        assert measure(graph, budgets={key: value}).budgets[0].verdict == "within"
        if value:
            assert "Over budget" in measure(graph, budgets={key: value - 1}).to_html()


def test_a_lower_bound_can_be_over_but_never_within(monkeypatch):
    builder, x = start(1, 4)
    graph = finish(builder, mystery(builder, dense(builder, x, ("fc",)), shape=(1, 4)))
    monkeypatch.setattr("graphconv.cli.report.load_one", lambda *_: (graph, None))
    assert [main(["net", "--max", budget]) for budget in ("macs=15", "macs=16", "params=16")] == [1, 3, 0]


def test_a_profile_in_numpy_says_so_and_adds_up():
    report = measure(load(RESNET), profile=True)
    data = report.to_dict()
    assert data["totals"]["seconds"] == pytest.approx(sum(node["seconds"] for node in data["nodes"]))
    assert by_name(report)["conv1/Convolution"]["seconds"] > 0
    assert "values" not in data
    assert "NumPy" in str(report)
    assert "FLOP/s" in str(report)
    with pytest.raises(GraphconvError, match="--profile"):
        measure(load(RESNET)).table(sort="seconds")


def test_attributes_are_plain_json():
    builder, x = start(1, 4)
    attrs = {"pads": (1, 2), "low": -np.inf, "mode": b"edge", "one": np.float32(1), "table": np.zeros(1000)}
    report = measure(finish(builder, *builder.op("Odd", [x], None, attrs=attrs, scope=())))
    found = json.loads(json.dumps(by_name(report)["Odd"]["attrs"], allow_nan=False))
    assert found == {"pads": [1, 2], "low": "-inf", "mode": "edge", "one": 1.0, "table": "1000 values"}


def test_a_cache_is_known_by_the_names_of_its_inputs():
    builder, x = start(1, 4)
    for kind in ("key", "value"):
        builder.input(f"past_key_values.0.{kind}", (1, 2, 10, 4), "float16")
    assert measure(finish(builder, x)).to_dict()["memory"]["cache_bytes"] == 2 * 80 * 2
