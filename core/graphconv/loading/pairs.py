"""Loads two nets for a comparison: each takes the options that it needs, and open shapes take the other's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations
from typing import Any

from graphconv.convert import InputSpec, LoadOptions
from graphconv.errors import GraphconvError, NeedsShapesError, ShapeError, UnusedOptionError
from graphconv.ir import Graph
from graphconv.loading.shapes import fitted_specs, layouts, match_shapes, specs_of
from graphconv.loading.sources import is_reference, load_with

_OFFERED_TO_BOTH = ("network", "train", "class_args", "cache")
_MOST_REORDERED = 4
"""With more inputs than this, their other orders are too many to call a module with."""


def load_pair(sources: Sequence[Any], shared: LoadOptions, aimed: Sequence[LoadOptions]) -> tuple[Graph, Graph]:
    """An option in `aimed` must fit its side. One in `shared` must fit at least one of the two."""
    a, b = (_Side(source, own, shared) for source, own in zip(sources, aimed, strict=True))
    graph_a, graph_b = a.load_alone(), b.load_alone()
    graph_a = graph_a or a.load_beside(graph_b)
    graph_b = graph_b or b.load_beside(graph_a)
    if refused_by_both := a.refused.keys() & b.refused.keys():
        raise b.refused[min(refused_by_both)]
    return match_shapes(graph_a, graph_b)


class _Side:
    """One of the two sources, and the options that it has taken so far."""

    def __init__(self, source: Any, own: LoadOptions, shared: LoadOptions) -> None:
        self.refused: dict[str, GraphconvError] = {}
        """Why it did not take a shared option."""
        self._source = source
        self._shared = shared
        self._is_code = is_reference(source)
        self._offered = {name: getattr(shared, name) for name in _OFFERED_TO_BOTH if own.lacks(name)}
        self._options = replace(own, trust=own.trust or shared.trust, **self._offered)
        if self._is_code and not own.weights:
            self._options = replace(self._options, weights=shared.weights)

    def load_alone(self) -> Graph | None:
        """The graph, if the source knows its own inputs or the user gave them for this side."""
        if self._options.inputs:
            return self._with_shared_weights(self._load())
        if self._is_code:
            return None
        try:
            graph = self._load()
        except (NeedsShapesError, ShapeError):  # the second is an open batch that cannot be 1
            return None
        return self._with_shared_weights(self._with_shared_shapes(graph))

    def load_beside(self, other: Graph | None) -> Graph:
        """The graph of a source that takes its inputs from the other net, or else from the shared shapes."""
        given = tuple(spec._replace(name_is_hint=True) for spec in self._shared.inputs)
        if other is None or any(spec.array is not None for spec in given):
            specs = given
        else:
            specs = max(given, specs_of(other), key=len)
        errors = []
        for inputs in _arrangements(specs):
            self._options = replace(self._options, inputs=inputs)
            try:
                return self._with_shared_weights(self._load())
            except GraphconvError as error:
                errors.append(error)
        raise errors[0]

    def _load(self) -> Graph:
        """Load, and do without each shared option that the source says it has no use for."""
        while True:
            try:
                return load_with(self._source, self._options)
            except UnusedOptionError as error:
                if error.option not in self._offered or self._options.lacks(error.option):
                    raise
                self.refused[error.option] = error
                self._options = self._options.without(error.option)

    def _with_shared_shapes(self, graph: Graph) -> Graph:
        if not self._shared.inputs:
            return graph
        return self._taking("inputs", fitted_specs(self._shared.inputs, graph), graph)

    def _with_shared_weights(self, graph: Graph) -> Graph:
        weights = self._shared.weights
        if not weights or self._options.weights:
            return graph
        if all(value.data is not None for node in graph.nodes for value in node.outputs if value.is_weight):
            message = f"neither model lacks weights, so aim {weights} with --weights-a or --weights-b"
            self.refused["weights"] = GraphconvError(message)
            return graph
        return self._taking("weights", weights, graph)

    def _taking(self, option: str, value: Any, graph: Graph) -> Graph:
        """The graph with one more shared option, or else as it was."""
        options = replace(self._options, **{option: value})
        try:
            graph = load_with(self._source, options)
        except GraphconvError as error:
            self.refused[option] = error
        else:
            self._options = options
        return graph


def _arrangements(specs: tuple[InputSpec, ...]) -> Iterator[tuple[InputSpec, ...]]:
    """Another net's inputs as they are, in the other channel layouts, and in each other order.

    Python code declares neither the layout nor the order of its inputs, so only calling it can tell.
    """
    orders = permutations(spec._replace(name=None) for spec in specs) if len(specs) <= _MOST_REORDERED else ()
    relaid = [tuple(InputSpec(None, layouts(spec.shape)[layout], spec.dtype) for spec in specs) for layout in (1, 2)]
    tried = set()
    for arrangement in (specs, *relaid, *orders):
        types = tuple((spec.shape, spec.dtype) for spec in arrangement)
        if types not in tried:
            tried.add(types)
            yield arrangement
