"""Measures how long each node takes."""

import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from graphconv.display.progress import progress
from graphconv.errors import GraphconvError
from graphconv.ir import Array, Graph, Node, Place
from graphconv.loading import execute
from graphconv.stats.figures import Row

_FEWEST_RUNS, _MOST_RUNS = 3, 30
_SECONDS_TO_SPEND = 1.0


@dataclass(frozen=True)
class Profile:
    seconds: Mapping[Node, float]
    """The time of each node in one run of the net. A node that takes none may be left out."""
    runtime: str
    """What ran the net, as it reads after "in": `onnxruntime 1.20 on the CPU`."""
    runs: int
    """The number of timed runs, after the warm-up."""

    def charge(self, rows: Sequence[Row]) -> None:
        """Add each node's time to its row."""
        for row in rows:
            if nanoseconds := round(self.seconds.get(row.node, 0) * 1e9):
                row.figures = row.figures._replace(nanoseconds=nanoseconds)


def profile_net(graph: Graph, arrays: Sequence[Array]) -> Profile:
    """Time the net on one array per input."""
    with progress("Timing the net"):
        if graph.source.run is not None:
            raise GraphconvError(f"the {graph.framework} converter cannot time its nodes; leave --profile out")
        return _profile_in_numpy(graph, arrays)


def _profile_in_numpy(graph: Graph, arrays: Sequence[Array]) -> Profile:
    _time_one_run(graph, arrays)  # the warm-up
    runs: list[dict[Node, float]] = []
    deadline = time.perf_counter() + _SECONDS_TO_SPEND
    while len(runs) < _FEWEST_RUNS or (len(runs) < _MOST_RUNS and time.perf_counter() < deadline):
        runs.append(_time_one_run(graph, arrays))
    seconds = {node: statistics.median(run.get(node, 0) for run in runs) for node in runs[0]}
    return Profile(seconds, f"graphconv's NumPy rules, which say little of {graph.framework}'s own speed", len(runs))


def _time_one_run(graph: Graph, arrays: Sequence[Array]) -> dict[Node, float]:
    seconds = {}
    start = time.perf_counter()
    for node, _ in execute(graph, arrays):
        if node.place is Place.OP and not node.is_constant:
            seconds[node] = time.perf_counter() - start
        start = time.perf_counter()
    return seconds
