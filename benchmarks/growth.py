"""The processor time and the memory of one job on a long chain once Python has started."""

import importlib
import resource
import time

import graphconv
from graphconv.tensorboard.logs import log_graph


def _megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def cost(path, work):
    source, options = (f"{path}:Net", {"shapes": (1, 4)}) if path.endswith(".py") else (path, {})
    for module in ("graphconv.compare", "graphconv.loading", *["torch"] * bool(options)):
        importlib.import_module(module)
    before, start = _megabytes(), time.process_time()
    graph = graphconv.load(source, **options)
    if work == "report":
        report = graphconv.measure(graph)
        log_graph("runs", graph, report)
        assert str(report)
    else:
        assert graphconv.diff(graph, graphconv.load(source, **options), static=True).verdict == "same"
    return {"seconds": time.process_time() - start, "megabytes": _megabytes() - before}
