"""Times each node: in the net's own runtime if the source can, and else in NumPy."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import median

from graphconv.convert import repeat_runs
from graphconv.ir import Array, Graph, Node, Place, Step, Timing, Value
from graphconv.ops import Interpreter, interpret


def profile(graph: Graph, arrays: Sequence[Array]) -> Timing:
    """Time each node on these inputs. The graph and the arrays come from `prepare`."""
    if graph.source.profile:
        return graph.source.profile(graph, arrays)
    weights: dict[Value, Array] = {}

    def run(observe: Callable[[Step, list[Array]], None] | None = None) -> float:
        start = time.perf_counter()
        for _ in interpret(graph, arrays, _KeepingWeights(weights, observe)):
            pass
        return time.perf_counter() - start

    def profiled_and_plain_run() -> tuple[dict[Node, float], float]:
        stopwatch = _Stopwatch()
        run(stopwatch.charge)
        return stopwatch.seconds, run()

    by_node, wholes = zip(*repeat_runs(profiled_and_plain_run), strict=True)
    seconds = {node: median(each[node] for each in by_node) for node in by_node[0] if node.place is Place.OP}
    return Timing(seconds, median(wholes), "graphconv's own NumPy rules")


class _KeepingWeights(Interpreter):
    """Reads each weight once, in the warm-up, so that later runs time the arithmetic alone."""

    def __init__(self, weights: dict[Value, Array], observe: Callable[[Step, list[Array]], None] | None) -> None:
        super().__init__(observe=observe)
        self._weights = weights

    def stored(self, value: Value) -> Array:
        if value.data is None:
            return super().stored(value)
        if value not in self._weights:
            self._weights[value] = super().stored(value)
        return self._weights[value]


class _Stopwatch:
    """Charges the time since the last step ended to the node of the step that has just ended."""

    def __init__(self) -> None:
        self.seconds: defaultdict[Node, float] = defaultdict(float)
        self._last = time.perf_counter()

    def charge(self, step: Step, _: list[Array]) -> None:
        now = time.perf_counter()
        self.seconds[step.nodes[0]] += now - self._last
        self._last = now
