"""The processor time and the memory of one job on a large graph, once Python has started."""

import gc
import importlib
import resource
import time

import graphconv
from graphconv.tensorboard.logs import log_graph


def _megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def cost(path, work, rounds):
    """The best round's time, and the first round's memory."""
    source, options = (f"{path}:Net", {"shapes": (1, 4)}) if path.endswith(".py") else (path, {})
    for module in ("graphconv.compare", "graphconv.stats", *(["torch"] if options else [])):
        importlib.import_module(module)

    def report():
        graph = graphconv.load(source, **options)
        result = graphconv.measure(graph)
        log_graph("runs", graph, result)
        assert str(result)

    def compare():
        graphs = [graphconv.load(source, **options) for _ in "ab"]
        # A pattern to allow keeps a large copy from the short cut, so that both sizes are examined in full.
        assert graphconv.diff(*graphs, static=True, allow="nothing").verdict == "same"

    before = _megabytes()
    seconds, megabytes = [], []
    for _ in range(rounds):
        gc.collect()
        start = time.process_time()
        {"report": report, "compare": compare}[work]()
        seconds.append(time.process_time() - start)
        megabytes.append(_megabytes() - before)
    return {"seconds": min(seconds), "megabytes": megabytes[0]}
