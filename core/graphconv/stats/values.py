"""Runs the net, and describes the elements of each weight and activation as they go by."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from graphconv.display.progress import progress
from graphconv.ir import Array, Graph, Node, Place, Role, Value
from graphconv.loading import as_run, execute, prepare
from graphconv.stats.counting import used_values

_CHUNK = 1 << 18
"""Elements that are widened to float64 at a time."""


class ValueStats(NamedTuple):
    """The first four are over the finite elements, and None where there are none. `std` is the population's."""

    mean: float | None
    std: float | None
    min: float | None
    max: float | None
    nans: int
    infs: int


@dataclass
class Values:
    origin: str
    """Which inputs the net ran on: `given`, `traced` or `random`."""
    stats: dict[Value, ValueStats] = field(default_factory=dict)
    first_nan: Node | None = None
    """The first node, in graph order, with a NaN in its output: an op, or an input or weight that holds one."""
    first_inf: Node | None = None
    """The same for infinities."""

    def of(self, node: Node) -> ValueStats | None:
        """The statistics of a node's first output."""
        return self.stats.get(node.outputs[0]) if node.outputs else None


def run_graph(graph: Graph, inputs: Any) -> tuple[Graph, list[Array]]:
    """One array per input, and the graph with the sizes, branches and trip counts that those arrays lead to."""
    graph, arrays = prepare(graph, inputs)
    with progress("Running the net"):
        if inputs is not None and graph.source.branches and graph.source.trace_again:
            counted = graph.source.trace_again(arrays)  # these inputs may take another path than the traced ones
        else:
            counted = as_run(graph, arrays)
    counted.title = graph.title
    return counted, arrays


def observe(graph: Graph, arrays: Sequence[Array], origin: str) -> Values:
    """Run the net on one array per input."""
    values = Values(origin)
    used = used_values(graph)

    def record(value: Value, array: Array) -> None:
        if (found := describe(array)) is not None:
            values.stats[value] = found

    with progress("Running the net", len(graph.nodes)) as advance:
        for node, results in execute(graph, arrays):
            for value, array in zip(node.outputs, results, strict=False):
                if value.port == 0 or value in used or np.size(array):
                    record(value, array)
            advance()
        for value in (node.outputs[0] for node in graph.nodes if node.place is Place.SOURCE):
            if value.data is not None and value.role is not Role.INPUT and value not in values.stats:
                record(value, value.array())
            advance()
    flowing = [
        (node, values.stats[value])
        for node in graph.nodes
        for value in node.outputs
        if value in values.stats and (value in used or (value.port == 0 and node.place is Place.OP))
    ]
    values.first_nan = next((node for node, stats in flowing if stats.nans), None)
    values.first_inf = next((node for node, stats in flowing if stats.infs and not node.is_constant), None)
    return values


def describe(array: Array) -> ValueStats | None:
    """None for what holds no numbers. A complex number counts as its magnitude."""
    flat = np.ravel(array, "K")
    if flat.dtype.kind in "OSU":
        return None
    nans = infs = 0
    parts = []
    for start in range(0, flat.size, _CHUNK):
        chunk = flat[start : start + _CHUNK]
        chunk = (np.abs(chunk) if chunk.dtype.kind == "c" else chunk).astype(np.float64)
        if not (finite := np.isfinite(chunk)).all():
            nans += int(np.isnan(chunk).sum())
            infs += int(np.isinf(chunk).sum())
            chunk = chunk[finite]
        if chunk.size:
            parts.append(_moments(chunk))
    if not parts:
        return ValueStats(None, None, None, None, nans, infs)
    sizes, means, deviations, lows, highs = np.array(parts).T
    weights = sizes / sizes.sum()
    mean = float(weights @ means)
    roots = np.sqrt(weights)
    std = math.hypot(*(roots * deviations), *(roots * means - roots * mean))
    return ValueStats(mean, std, float(lows.min()), float(highs.max()), nans, infs)


def _moments(chunk: Array) -> tuple[float, ...]:
    """Size, mean, deviation and extremes. Scaling by a power of two keeps the squares of huge values finite."""
    low, high = float(chunk.min()), float(chunk.max())
    scale = math.ldexp(0.5, math.frexp(max(-low, high))[1])
    chunk /= scale
    return chunk.size, float(chunk.mean()) * scale, float(chunk.std()) * scale, low, high
