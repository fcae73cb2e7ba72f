"""Compares the dimensions that both nets leave open at other sizes too.

A mean over the batch does nothing at a batch size of 1, and an export may hold its example's length as a constant.
"""

from collections.abc import Sequence
from itertools import count, product
from typing import Any, NamedTuple

import numpy as np

from graphconv.compare.check.evidence import Cause, Finding
from graphconv.compare.examination import Examination
from graphconv.compare.numeric.inputs import is_binary
from graphconv.compare.view.axes import other_orders
from graphconv.compare.view.ops import Op
from graphconv.errors import GraphconvError
from graphconv.ir import Array, Graph, TensorType, is_static, known, shape_text
from graphconv.loading import with_open_dims

_FIRST_SIZE, _STEP = 64, 32
"""Multiples of 32 suit nets that halve an image five times."""


def with_all_sizes(graphs: Sequence[Graph]) -> tuple[list[Graph], list[str]]:
    """A dimension that both nets leave open gets a size, since weights are folded and nets are run with numbers."""
    bound, notes = list(graphs), []
    for side, graph in enumerate(graphs):
        values = [node.outputs[0] for node in graph.inputs]
        open_input = next((value for value in values if not is_static(value.shape)), None)
        if open_input is None:
            continue
        problem = (
            f"the input {open_input.name} of {'AB'[side]} is {shape_text(open_input.shape)}: give --shape or --input"
        )
        if graph.source.read_again is None or any(value.shape is None for value in values):
            raise GraphconvError(problem)
        types = [TensorType(tuple(known(dim) or _FIRST_SIZE for dim in x.dims), x.dtype) for x in values]
        try:
            bound[side] = graph.source.read_again(types)
        except GraphconvError as error:
            raise GraphconvError(problem) from error
        notes = [f"open dimensions are taken as {_FIRST_SIZE}; --shape or --input sets others"]
    return bound, notes


def at_other_sizes(first: Examination) -> list[Graph] | Finding | None:
    """Both graphs with other, distinct sizes above 1 in the dimensions that both leave open.

    None if there is nothing to change, and a finding if one file cannot take the sizes that it says it does.
    """
    ours, links = first.nets[0], _input_links(first)
    if links is None or first.request.is_one_net or not all(map(_may_be_open, first.graphs)):
        return None
    declared = [_declared_shapes(graph) for graph in first.graphs]
    tried, failure = [[op.shape for op in ours.inputs]], None
    # A net may take no longer input, and a file may give one size two names, or none.
    for changes_all, ties_by_size in product((True, False), (False, True) if any(declared) else (True,)):
        shapes = _other_shapes(ours.inputs, links, declared, _Sizes(changes_all), ties_by_size)
        if shapes[0] not in tried and (changes_all or failure is None):
            tried.append(shapes[0])
            result = _read_at(first, shapes)
            if isinstance(result, list):
                return result
            failure = result
    return failure


class _Link(NamedTuple):
    """Where B takes an input of A, and in what order of A's axes."""

    place: int
    order: tuple[int, ...]


def _input_links(first: Examination) -> list[_Link] | None:
    """None unless both nets take the same inputs."""
    ours, theirs = first.nets
    places, links = {op: place for place, op in enumerate(theirs.inputs)}, []
    for op in ours.inputs:
        other = first.context.partner.get(op)
        order = None if other is None else _axis_order(op, other)
        if other is None or order is None:
            return None
        links.append(_Link(places[other], order))
    return links if len(links) == len(places) else None


def _other_shapes(
    inputs: Sequence[Op],
    links: Sequence[_Link],
    declared: Sequence[list[Any] | None],
    sizes: "_Sizes",
    ties_by_size: bool,
) -> tuple[list[Any], list[Any]]:
    """For the inputs of A and of B. Two live modules declare nothing, so a leading 1 is taken for their batch size."""
    declared_a, declared_b = declared
    shapes: tuple[list[Any], list[Any]] = [], [()] * len(links)
    for place, (op, link) in enumerate(zip(inputs, links, strict=True)):
        shape = []
        for axis, size in enumerate(op.shape):
            dims = [declared_a[place][axis]] if declared_a else []
            dims += [declared_b[link.place][link.order.index(axis)]] if declared_b else []
            if dims:
                is_open = not any(isinstance(dim, int) for dim in dims)
            else:
                is_open = axis == 0 and size == 1 and len(op.shape) > 1
            shape.append(sizes.of(("" if ties_by_size else dims[0], size), axis) if is_open else size)
        shapes[0].append(tuple(shape))
        shapes[1][link.place] = tuple(shape[axis] for axis in link.order)
    return shapes


class _Sizes:
    """Gives each open dimension a size above 1 that no other has."""

    def __init__(self, changes_all: bool) -> None:
        """Unless it `changes_all`, a size that is above 1 and distinct stays."""
        self._changes_all = changes_all
        self._given: dict[tuple[object, int], int] = {}

    def of(self, dimension: tuple[object, int], axis: int) -> int:
        if dimension not in self._given:
            size = dimension[1]
            taken = {1, *self._given.values(), *([size] if self._changes_all else [])}
            choices = count(2) if axis == 0 and self._changes_all else count(size, min(size, _STEP))
            self._given[dimension] = next(each for each in choices if each not in taken)
        return self._given[dimension]


def _may_be_open(graph: Graph) -> bool:
    return graph.source.trace_again is not None or graph.open_batch or graph.shapes_given


def _declared_shapes(graph: Graph) -> list[Any] | None:
    """The inputs' shapes with their open dimensions as symbols. None for a live module, which declares nothing."""
    if graph.source.trace_again is not None:
        return None
    try:
        opened = with_open_dims(graph, fixed_batch_too=False)
    except GraphconvError:
        opened = graph
    pairs = [(x.outputs[0].shape, y.outputs[0].dims) for x, y in zip(opened.inputs, graph.inputs, strict=True)]
    shapes = [own if own is not None and len(own) == len(bound) else bound for own, bound in pairs]
    if opened is graph and graph.open_batch:
        return [("batch", *shape[1:]) if shape[:1] == (1,) else shape for shape in shapes]
    return shapes


def _axis_order(a: Op, b: Op) -> tuple[int, ...] | None:
    orders = [tuple(range(len(a.shape))), *other_orders(len(a.shape))]
    return next((order for order in orders if tuple(a.shape[axis] for axis in order) == b.shape), None)


def _read_at(first: Examination, shapes: Sequence[Sequence[Any]]) -> list[Graph] | Finding | None:
    graphs, failures = [], {}
    for side, graph in enumerate(first.graphs):
        source = graph.source
        try:
            if source.trace_again is not None and source.example is not None:
                graphs.append(source.trace_again(list(map(_resized, source.example(), shapes[side]))))
            elif source.read_again is not None:
                types = [
                    TensorType(shape, x.outputs[0].dtype) for shape, x in zip(shapes[side], graph.inputs, strict=True)
                ]
                graphs.append(source.read_again(types))
                known_before = {node.name for node in graph.nodes if not node.inexact}
                if misfit := next((x for x in graphs[-1].nodes if x.inexact and x.name in known_before), None):
                    failures[side] = f"{misfit.name}: {misfit.inexact}"
            else:
                return None
        except GraphconvError as error:
            if source.trace_again is not None:  # a module never said that it takes other sizes
                return None
            failures[side] = str(error)
    if len(failures) == 1:
        return Finding(Cause.SIZES, (), (), facts={"failures": failures, "shapes": shapes}, is_shown=False)
    return None if failures else graphs


def _resized(array: Array, shape: Sequence[int]) -> Array:
    """The example, cut or repeated to fill another shape. Floats are shuffled, so that the copies differ."""
    if array.shape == tuple(shape) or not array.size:
        return array
    tiled = array[np.ix_(*(np.arange(new) % old for new, old in zip(shape, array.shape, strict=True)))]
    if array.dtype.kind != "f" or is_binary(array):
        return tiled
    return np.random.default_rng(0).choice(array.ravel(), shape)
