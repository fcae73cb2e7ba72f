"""How often a net is run to time it, the same in every runtime."""

import time
from collections.abc import Callable
from typing import TypeVar

_Result = TypeVar("_Result")

_FEWEST_RUNS, _MOST_RUNS = 3, 25
_SECONDS_TO_SPEND = 2.0


def repeat_runs(run: Callable[[], _Result]) -> list[_Result]:
    """Call `run` once to warm up, and then for about two seconds. Return what the later calls gave."""
    run()
    results: list[_Result] = []
    deadline = time.perf_counter() + _SECONDS_TO_SPEND
    while len(results) < _FEWEST_RUNS or (len(results) < _MOST_RUNS and time.perf_counter() < deadline):
        results.append(run())
    return results
