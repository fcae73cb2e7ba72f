"""The CSV of PytorchToCaffe's pytorch_analyser.py, which splits the arithmetic by its sort."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from graphconv.collector import collector_paused
from graphconv.ir import Node, Place, Role, Step, Value, known
from graphconv.ops import Trait, has_trait, steps_cost
from graphconv.stats.figures import FREE, Row
from graphconv.stats.render.spreadsheet import csv_text
from graphconv.stats.report import Report

_COLUMNS = ("name", "layer_info", "input", "out", "dot", "add", "compare", "ops", "weight_size", "activation_size")
_CONVS = ("conv", "conv_transpose")
_POOLS = {"max_pool": "max", "avg_pool": "avg", "sum_pool": "sum"}
# Per output element: multiplications, additions, comparisons.
_PER_ELEMENT = {
    **dict.fromkeys(("mul", "div", "reciprocal", "dropout"), (1, 0, 0)),
    **dict.fromkeys(("add", "sub", "neg"), (0, 1, 0)),
    **dict.fromkeys(("relu", "clip", "max", "min", "threshold", "abs", "where"), (0, 0, 1)),
    **dict.fromkeys(("prelu", "leaky_relu"), (1, 0, 1)),
    **dict.fromkeys(("softmax", "log_softmax"), (1, 1, 0)),
}


@collector_paused()
def analyser_csv(report: Report) -> str:
    return csv_text(_COLUMNS, (_cells(name, row) for name, row in _layers(report)))


def _layers(report: Report) -> Iterator[tuple[str, Row]]:
    """The ops that compute. One that has a module to itself takes the module's dotted name."""
    rows = [row for row in report.rows if row.node.place is Place.OP and row.figures is not FREE]
    within = Counter(row.node.scope[:depth] for row in rows for depth in range(1, len(row.node.scope) + 1))
    for row in rows:
        scope = row.node.scope
        yield ".".join(scope if within[scope] == 1 else (*scope, row.label)), row


def _cells(name: str, row: Row) -> list[object]:
    node = row.node
    flowing = [value for value in node.inputs if value.role in (Role.INPUT, Role.ACTIVATION)]
    counts: Sequence[int | None] = [None] * 4
    if not {"macs", "flops"} & row.figures.unknown:
        repeats = known(node.repeats) or 0
        counts = [repeats * sum(column) for column in zip((0, 0, 0, 0), *map(_arithmetic, node.steps), strict=True)]
    weights = sum(known(value.size) or 0 for value in node.inputs if value.role is Role.PARAMETER and value.rank > 1)
    return [
        name,
        _info(node),
        _shapes(flowing),
        _shapes(node.outputs[:1]),
        *counts,
        weights,
        row.figures.exact()["activations"],
    ]


def _shapes(values: Sequence[Value]) -> str:
    return " ".join("?" if value.shape is None else str(list(value.shape)) for value in values)


def _arithmetic(step: Step) -> tuple[int, int, int, int]:
    """Multiplications, additions, comparisons, and all operations."""
    macs, other = (known(amount) or 0 for amount in steps_cost([step]))
    if not macs and not other:
        return 0, 0, 0, 0
    size = known(step.outputs[0].size) or 0
    mode = _POOLS.get(step.kind) or (step.attrs["mode"] if step.kind in ("adaptive_pool", "reduce") else None)
    if macs:
        dot, add, compare = macs, macs, 0
    elif mode in ("max", "min"):
        dot, add, compare = 0, 0, other - size
    elif mode in ("avg", "mean", "sum"):
        dot, add, compare = (0 if mode == "sum" else size), other, 0
    elif step.kind in _PER_ELEMENT:
        dot, add, compare = (size * each for each in _PER_ELEMENT[step.kind])
    elif has_trait(step, Trait.COMPARISON):
        dot, add, compare = 0, 0, size
    elif has_trait(step, Trait.NORMALISATION):
        dot, add, compare = size, size, 0
    else:  # powers, exponentials and the like are operations of none of the three sorts
        return 0, 0, 0, other
    return dot, add, compare, dot + add + compare


def _info(node: Node) -> str:
    """`kernel=3x3,stride=1x1,pad=1x1,num_out=64` for a window, and else the op's type."""
    step = next((step for step in node.steps if step.kind in _CONVS or step.kind in _POOLS), None)
    if step is None:
        return node.op
    attrs = step.attrs
    weight = step.inputs[1] if step.kind in _CONVS else None
    window: dict[str, Sequence[Any]] = {
        "kernel": weight.dims[2:] if weight else attrs["kernel"],
        "stride": attrs["strides"],
        "pad": [low for low, _ in attrs["pads"]],
    }
    words = [f"{key}={'x'.join(map(str, per_axis))}" for key, per_axis in window.items()]
    if step.kind in _POOLS:
        return ",".join([*words, f"type={_POOLS[step.kind]}"])
    if step.kind == "conv_transpose":
        words.append("transpose")
    words.append(f"num_out={step.outputs[0].dims[1]}")
    if attrs["groups"] != 1:
        words.append(f"group_size={attrs['groups']}")
    return ",".join(words)
