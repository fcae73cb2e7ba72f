"""Opens the batch size of a traced module, whose graph holds numbers alone.

The module is traced at three batch sizes. If the three graphs differ only in whole numbers that lie on a straight
line, such as 24, 36 and 60, those numbers become that line: `12*batch`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graphconv.ir import Attributes, Graph, Role, Symbol, Value

SAMPLE_BATCHES = (2, 3, 5)


class _MisfitError(Exception):
    """The graphs differ in more than sizes that grow with the batch."""


def fit_batch(graphs: Sequence[Graph], batch: Symbol) -> Graph | None:
    """One graph for all batch sizes, from those for SAMPLE_BATCHES. The first of them is changed into it."""
    if len({_outline(graph) for graph in graphs}) > 1:
        return None
    fitted: set[Value] = set()
    try:
        for nodes in zip(*(graph.nodes for graph in graphs), strict=True):
            values = list(zip(*(node.outputs for node in nodes), strict=True))
            for steps in zip(*(node.steps for node in nodes), strict=True):
                attrs = {name: _fit([step.attrs[name] for step in steps], batch) for name in steps[0].attrs}
                steps[0].attrs = Attributes(attrs)
                values += zip(*([*step.reads, *step.outputs] for step in steps), strict=True)
            for samples in values:
                if samples[0] not in fitted:
                    fitted.add(samples[0])
                    _fit_value(samples, batch)
    except _MisfitError:
        return None
    # The native run replays the trace, with its sizes.
    return replace(graphs[0], source=replace(graphs[0].source, run=None))


def _outline(graph: Graph) -> tuple[Any, ...]:
    """All that must be the same in each of the graphs."""
    return tuple(
        (
            node.name,
            len(node.outputs),
            tuple(value.source_name for value in node.inputs),
            tuple((step.kind, len(step.reads), len(step.outputs)) for step in node.steps),
        )
        for node in graph.nodes
    )


def _fit_value(samples: Sequence[Value], batch: Symbol) -> None:
    value = samples[0]
    shape = _fit([each.shape for each in samples], batch)
    if shape != value.shape:
        if value.data is not None:  # a stored tensor cannot grow
            raise _MisfitError
        value.shape, value.const = shape, None
    elif value.role is Role.CONSTANT and (value.const is not None or value.data is not None):
        arrays = [each.array() for each in samples]
        if any(array.tobytes() != arrays[0].tobytes() for array in arrays):
            elements = _fit([tuple(array.ravel().tolist()) for array in arrays], batch)
            value.const = np.array(elements, object).reshape(arrays[0].shape)


def _fit(samples: Sequence[Any], batch: Symbol) -> Any:
    """One attribute, shape or number that gives each of `samples` at its batch size."""
    first = samples[0]
    if all(each is first or each == first for each in samples) or all(isinstance(x, Symbol) for x in samples):
        return first
    if all(isinstance(each, tuple) and len(each) == len(first) for each in samples):
        parts = [_fit(column, batch) for column in zip(*samples, strict=True)]
        return first._make(parts) if hasattr(first, "_make") else tuple(parts)
    if all(type(each) is int for each in samples):
        slope = (samples[1] - first) // (SAMPLE_BATCHES[1] - SAMPLE_BATCHES[0])
        offset = first - slope * SAMPLE_BATCHES[0]
        if list(samples) == [slope * size + offset for size in SAMPLE_BATCHES]:
            return slope * batch + offset
    raise _MisfitError
