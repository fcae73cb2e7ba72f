"""In every report, the parts add up to the totals."""

import csv
import io
import json
import math
import re

from hypothesis import given
from hypothesis import strategies as st

from graphconv import measure
from graphconv.ir import Role
from graphconv.stats.figures import AMOUNTS, total
from graphconv.stats.render.outline import Outline
from tests.graphs import apply, weight
from tests.stats.nets import finish, mystery, start

SCOPES = st.lists(st.sampled_from(["0", "1", "2", "block", "mlp"]), max_size=3).map(tuple)
OPS = st.sampled_from(["linear", "tied", "transposed", "relu", "add", "view", "buffer", "unused", "mystery"])


@st.composite
def nets(draw):
    """A net of 3x4 tensors, with its params, unused params and MACs as tallied while it was built."""
    builder, x = start(3, 4)
    values, weights, unused, macs = [x], [], 0, 0
    for op, scope in draw(st.lists(st.tuples(OPS, SCOPES), max_size=40)):
        x = draw(st.sampled_from(values))
        if op in ("linear", "tied", "transposed"):
            if op == "linear" or not weights:
                weights.append(weight(builder, scope, (4, 4)))
            w = weights[-1] if op == "linear" else draw(st.sampled_from(weights))
            w = apply(builder, "transpose", w, scope=scope, perm=(1, 0)) if op == "transposed" else w
            x, macs = apply(builder, "linear", x, w, scope=scope), macs + 3 * 4 * 4
        elif op == "unused":
            unused += weight(builder, scope, (5,)).size
        elif op == "mystery":
            x = mystery(builder, x, scope, (3, 4))
        elif op in ("add", "buffer"):
            other = weight(builder, scope, (4,), "mean", Role.BUFFER) if op == "buffer" else values[0]
            x = apply(builder, "add", x, other, scope=scope)
        else:
            x = apply(builder, "identity" if op == "view" else op, x, scope=scope)
        values.append(x)
    return finish(builder, values[-1]), {"params": 16 * len(weights) + unused, "unused_params": unused, "macs": macs}


def summed(entries):
    entries = list(entries)
    return {name: sum(int(entry[name] or 0) for entry in entries) for name in AMOUNTS}


@given(nets())
def test_json(net):
    graph, tally = net
    data = json.loads(json.dumps(measure(graph).to_dict(), allow_nan=False))
    totals = summed([data["totals"]])
    assert {name: totals[name] for name in tally} == tally
    assert summed(data["nodes"]) == summed(data["ops"]) == totals
    assert summed(entry for entry in data["nodes"] + data["scopes"] if "/" not in entry["name"]) == totals
    for scope in data["scopes"]:
        assert summed(node for node in data["nodes"] if node["name"].startswith(scope["name"] + "/")) == summed([scope])
    names = {node["name"] for node in data["nodes"]}
    assert {name for node in data["nodes"] for name in node["inputs"]} <= names
    assert [entry["name"] for entry in data["uncounted"]] == [n["name"] for n in data["nodes"] if n["op"] == "Mystery"]


@given(nets())
def test_csv(net):
    report = measure(net[0])
    rows = list(csv.DictReader(io.StringIO(report.to_csv())))
    assert summed(rows) == report.totals.amounts()
    assert math.isclose(sum(float(row["params_share"]) for row in rows), bool(report.totals.params))


@given(nets(), st.integers(1, 4), st.sampled_from([None, "macs", "activations"]))
def test_outline_at_a_depth(net, depth, sort):
    report = measure(net[0])
    items = Outline(report.folded, sort).to_depth(depth)
    assert total(item.figures for item in items if not item.is_open) == report.totals
    assert total(item.figures for item in items if not item.guides) == report.totals


@given(nets(), st.integers(4, 30))
def test_outline_cut_to_fit(net, height):
    graph, tally = net
    items = Outline(measure(graph).folded).fitting(height)
    leaves = total(item.figures for item in items if not item.is_open)
    assert len(items) <= height
    assert (leaves.params, leaves.macs) == (tally["params"], tally["macs"])


@given(nets())
def test_page(net):
    graph, tally = net
    data = json.loads(re.search(r'id="data">(.*?)</script>', measure(graph).to_html())[1])
    parts = [data["tree"], data["folded"] or data["tree"]]
    assert all(part.get("f", [0, 0])[:2] == [tally["params"], tally["macs"]] for part in parts)
    while parts:
        part = parts.pop()
        if children := part.get("c"):
            amounts = [each.get("f", [0] * len(data["figures"])) for each in (part, *children)]
            assert all(whole == sum(rest) for whole, *rest in zip(*amounts, strict=True))
            parts += children
