"""Times each op of a run: by the clock on a CPU, and by CUDA events on a GPU, which works ahead of Python."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from graphconv.convert import Node, Timing, repeat_runs
from graphconv_torch.program import Call


class Stopwatch:
    def __init__(self, on_gpu: bool = False) -> None:
        self._on_gpu = on_gpu
        self._spans: list[tuple[Any, Any, Any]] = []

    @contextmanager
    def timing(self, what: Call | None) -> Iterator[None]:
        start = self._now()
        yield
        self._spans.append((what, start, self._now()))

    def seconds(self) -> dict[Call | None, float]:
        """The time of each thing that was timed, over all its runs."""
        if self._on_gpu:
            torch.cuda.synchronize()
        totals: defaultdict[Call | None, float] = defaultdict(float)
        for what, start, end in self._spans:
            totals[what] += start.elapsed_time(end) / 1000 if self._on_gpu else end - start
        return totals

    def _now(self) -> Any:
        if not self._on_gpu:
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event


def timing_of(
    by_node: Callable[[Stopwatch], Mapping[Node, float]],
    whole: Callable[[Stopwatch], None] | None,
    on_gpu: bool = False,
) -> Timing:
    """The medians of several runs. `whole` times an unprofiled run as None. Without it, the ops' times are added."""

    def run_both() -> tuple[Mapping[Node, float], float]:
        seconds, stopwatch = by_node(Stopwatch(on_gpu)), Stopwatch(on_gpu)
        if whole is None:
            return seconds, sum(seconds.values())
        whole(stopwatch)
        return seconds, stopwatch.seconds()[None]

    profiles: Sequence[Mapping[Node, float]]
    profiles, wholes = zip(*repeat_runs(run_both), strict=True)
    medians = {node: statistics.median(each.get(node, 0.0) for each in profiles) for node in profiles[0]}
    device = torch.cuda.get_device_name() if on_gpu else "the CPU"
    return Timing(medians, statistics.median(wholes), f"PyTorch {torch.__version__.partition('+')[0]} on {device}")
