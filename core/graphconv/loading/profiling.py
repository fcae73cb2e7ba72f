"""Times each node: in the net's own runtime if the source can, and else in NumPy."""

import time
from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from graphconv.convert import repeat_runs
from graphconv.ir import Array, Graph, Node, Place, Step, Timing, Value
from graphconv.ops import Interpreter, interpret


def profile(graph: Graph, arrays: Sequence[Array]) -> Timing:
    """Time each node on these inputs. The graph and the arrays come from `prepare`."""
    if graph.source.profile:
        return graph.source.profile(graph, arrays)
    interpreter = _TimingInterpreter()
    runs = repeat_runs(lambda: interpreter.timed_run(graph, arrays))
    seconds = {node: median(run[node] for run in runs) for node in runs[0] if node.place is Place.OP}
    return Timing(seconds, median(sum(run.values()) for run in runs), "graphconv's own NumPy rules")


class _TimingInterpreter(Interpreter):
    """It reads each weight once, in the warm-up, so that later runs time the arithmetic alone."""

    def __init__(self) -> None:
        super().__init__(observe=self._charge)
        self._weights: dict[Value, Array] = {}
        self._seconds: defaultdict[Node, float] = defaultdict(float)
        self._last = 0.0

    def stored(self, value: Value) -> Array:
        if value.data is not None and value not in self._weights:
            self._weights[value] = super().stored(value)
        return self._weights[value] if value in self._weights else super().stored(value)

    def timed_run(self, graph: Graph, arrays: Sequence[Array]) -> dict[Node, float]:
        self._seconds, self._last = defaultdict(float), time.perf_counter()
        for _ in interpret(graph, arrays, self):
            pass
        return self._seconds

    def _charge(self, step: Step, _: list[Array]) -> None:
        now = time.perf_counter()
        self._seconds[step.nodes[0]] += now - self._last
        self._last = now
