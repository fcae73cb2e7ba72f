"""What the tests of this converter share."""

import numpy as np

import graphconv
from graphconv.ir import Exactness
from graphconv.ops import interpret


def totals(graph):
    """The report's totals. Nothing may be uncounted."""
    report = graphconv.measure(graph).to_dict()
    assert report["uncounted"] == []
    return report["totals"]


def shapes(nodes):
    return [list(node.outputs[0].shape) for node in nodes]


def numpy_outputs(graph, arrays):
    """The outputs by the rules of the kinds, whether or not the graph has a runtime of its own."""
    values = dict(interpret(graph, arrays))
    return [values[node][0] for node in graph.outputs]


def run_litert(path, arrays):
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path))
    for details, array in zip(interpreter.get_input_details(), arrays, strict=True):
        interpreter.resize_tensor_input(details["index"], array.shape)
    interpreter.allocate_tensors()
    for details, array in zip(interpreter.get_input_details(), arrays, strict=True):
        interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]


def assert_close(ours, theirs, tolerance=2e-5):
    """Within `tolerance` of the largest magnitude, and with the same shapes and kinds of number."""
    assert len(ours) == len(theirs)
    pairs = enumerate(zip(ours, map(np.asarray, theirs), strict=True))
    assert [
        (place, mine.shape, native.shape) for place, (mine, native) in pairs if _differ(mine, native, tolerance)
    ] == []


def _differ(mine, native, tolerance):
    if (mine.shape, mine.dtype.kind) != (native.shape, native.dtype.kind):
        return True
    largest = np.abs(native[np.isfinite(native)].astype(complex)).max(initial=1)
    return not np.allclose(mine.astype(complex), native.astype(complex), 0, tolerance * largest, equal_nan=True)


def assert_agrees(graph, arrays, native, tolerance=2e-5):
    """The graph is exact, and gives the native outputs."""
    assert {node.name: node.inexact for node in graph.nodes if node.exactness is not Exactness.EXACT} == {}
    assert_close(numpy_outputs(graph, arrays), native, tolerance)


def sentences(comparison):
    return [each.message for each in comparison.differences] + [each.reason for each in comparison.undecided]


def uncounted(graph):
    return [each["op"] for each in graphconv.measure(graph).to_dict()["uncounted"]]


def channels_last(array):
    return np.moveaxis(array, 1, -1) if array.ndim == 4 else array
