"""Runs both nets, each in its own way, on one input, and holds the values that the forms' ops stand for."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from graphconv.compare.ends import likely_layout
from graphconv.compare.form import Form, Op
from graphconv.compare.layout import Layout
from graphconv.errors import GraphconvError
from graphconv.ir import Array, Graph, Node, Place, Role
from graphconv.ir.dtypes import cast, is_float
from graphconv.running import execute, prepare, seeded_inputs

Inputs: TypeAlias = dict[Node, Array]

_ALIKE = 2e-3


class NativeValues:
    def __init__(self) -> None:
        self.arrays: dict[Op, Array] = {}
        """In the order of the form, which may differ from the net's."""
        self.failures: list[str] = []
        self._moments: dict[Op, Array] = {}

    def run(self, forms: Sequence[Form], partner: Mapping[Op, Op], given: Inputs, fixed: Inputs) -> None:
        """The side that was given inputs leads, or else the one that was traced, or else A."""
        graphs = [form.graph for form in forms]
        order = sorted((0, 1), key=lambda i: (given.keys().isdisjoint(graphs[i].inputs), graphs[i].example is None))
        for side in order:
            try:
                self._run(forms[side], self._inputs(forms[side], partner, given | fixed))
            except GraphconvError as error:
                self.failures.append(f"{'AB'[side]} could not be run to its end ({error})")

    def _inputs(self, form: Form, partner: Mapping[Op, Op], arrays: Inputs) -> list[Array]:
        graph = form.graph
        for op in form.inputs:
            other = self.arrays.get(partner[op]) if op in partner else None
            if other is not None and (layout := likely_layout(other.shape, op.shape)) is not None:
                arrays[op.nodes[0]] = cast(layout.apply(other, op.shape), op.dtype).copy()
        if not all(node in arrays for node in graph.inputs):
            own = graph.example() if graph.example else seeded_inputs(graph)
            arrays = dict(zip(graph.inputs, own, strict=True)) | arrays
        self.arrays.update((op, arrays[op.nodes[0]]) for op in form.inputs)
        return [arrays[node] for node in graph.inputs]

    def _run(self, form: Form, inputs: Sequence[Array]) -> None:
        wanted: dict[Any, list[tuple[Op, Layout]]] = {}
        for op in form.ops:
            if op.native:
                wanted.setdefault(op.native[0], []).append((op, op.native[1]))
        for node, arrays in execute(form.graph, inputs):
            for value, array in zip(node.outputs, arrays, strict=False):
                for op, layout in wanted.get(value, ()):
                    if array.dtype.kind in "biufc" and (-1 in op.shape or array.size == op.size):
                        self.arrays[op] = array if -1 in op.shape else layout.inverse.apply(array, op.shape)

    def error(self, a: Op, b: Op, layout: Layout | None) -> tuple[float, float] | None:
        """The largest difference between two ops' values, and that as a share of the largest value."""
        if layout is None or a not in self.arrays or b not in self.arrays:
            return None
        ours, theirs = self.arrays[a], self.arrays[b]
        return distance(layout.apply(ours, theirs.shape), theirs) if ours.size == theirs.size else None

    def moments(self, op: Op) -> Array | None:
        """Figures of an op's values that no rearrangement changes."""
        if op in self.arrays and op not in self._moments:
            x = np.nan_to_num(self.arrays[op].real.astype(np.float32), nan=0, posinf=0, neginf=0).ravel()
            with np.errstate(all="ignore"):
                figures = [x.mean(dtype=np.float64), np.abs(x).mean(dtype=np.float64), x.std(), x.min(), x.max()]
            self._moments[op] = np.array(figures if x.size else [0.0] * 5, np.float64)
        return self._moments.get(op)

    def alike(self, a: Op, b: Op) -> bool | None:
        """Whether two ops seem to hold the same elements, in any order. None where there are no values."""
        if a.size != b.size and -1 not in a.shape + b.shape:
            return False
        ours, theirs = self.moments(a), self.moments(b)
        if ours is None or theirs is None:
            return None
        return bool((np.abs(ours - theirs) <= _ALIKE * np.maximum(np.abs(ours), ours[2])).all())


def distance(a: Array, b: Array) -> tuple[float, float]:
    """The largest difference, and that as a share of the largest value. Like infinities and NaNs do not differ."""
    if not a.size:
        return 0.0, 0.0
    kind = np.result_type(a, b, np.float32)
    with np.errstate(all="ignore"):
        gaps = np.abs(np.subtract(a, b, dtype=kind))
        largest = float(gaps.max())
        if not np.isfinite(largest):
            largest = float(np.nan_to_num(gaps[(a != b) & ~(np.isnan(a) & np.isnan(b))], nan=np.inf).max(initial=0))
            a = a[np.isfinite(a)]
        scale = float(np.abs(a.astype(kind, copy=False)).max(initial=0))
    return largest, largest / scale if scale else float(largest > 0)


def bind(graphs: Sequence[Graph], inputs: Any) -> tuple[tuple[Graph, Graph], Inputs]:
    """The graphs, read again for the arrays' shapes if need be, and the array of each input. One net must take them."""
    fitted, errors = list(graphs), []
    given: Inputs = {}
    for side in () if inputs is None else (0, 1):
        try:
            fitted[side], arrays = prepare(graphs[side], inputs)
        except GraphconvError as error:
            errors.append(error)
            continue
        given.update(zip(fitted[side].inputs, arrays, strict=True))
        if fitted[side] is graphs[side]:  # the other net takes them from this one, in its own order and layout
            break
    if len(errors) == len(graphs):
        raise errors[0]
    return (fitted[0], fitted[1]), given


def branch_inputs(form: Form) -> Iterator[tuple[Op, Array]]:
    """The masks of a traced net that were all ones, and that it looked at to decide what to do.

    Its graph then holds no more than what it does for such a mask.
    """
    graph = form.graph
    candidates = [op for op in form.inputs if graph.example and len(form.inputs) > 1 and len(op.shape) > 1]
    if not candidates or graph.example is None:
        return
    read = {value for node in graph.nodes for value in node.inputs}
    deciding: set[Node] = set()
    for node in reversed(graph.nodes):
        ends_here = node.place is Place.OP and all(x not in read and x.size == 1 for x in node.outputs)
        if (ends_here or node in deciding) and not any(value.is_weight for value in node.inputs):
            deciding.update(x.producer for x in node.inputs if x.producer and x.role is not Role.CONSTANT)
    indices = {edge.op for op in form.ops if op.is_weighted for edge in op.edges}
    examples = dict(zip(graph.inputs, graph.example(), strict=True)) if deciding else {}
    for op in candidates:
        if op.nodes[0] in deciding and op not in indices and (examples[op.nodes[0]] == 1).all():
            yield op, examples[op.nodes[0]]


def is_mask(op: Op, array: Array | None) -> bool:
    """Whether it holds only zeros and ones, as far as one can tell."""
    if array is None:
        return not is_float(op.dtype)
    return bool(((array == 0) | (array == 1)).all()) and (op.dtype == "bool" or op.kind in ("input", "cast", "expand"))
