"""How well the profiled times of an ONNX net's nodes add up to the time of a run that is not profiled."""

import graphconv
from graphconv import loading


def added_up(path):
    graph, arrays = loading.prepare(graphconv.load(path))
    timing = loading.profile(graph, arrays)
    return {"nodes": sum(timing.seconds.values()), "whole": timing.whole}
