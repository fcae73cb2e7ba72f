"""Loads two nets for a comparison: each takes the options that it needs, and open shapes take the other's."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple

from graphconv.convert import InputSpec, LoadOptions
from graphconv.errors import GraphconvError
from graphconv.ir import Graph, Shape, TensorType, Value, conflict, is_static, known, most_specific
from graphconv.ir.dtypes import is_float
from graphconv.loading import load_with

_MOST_REORDERED = 4
"""With more inputs than this, their other orders are too many to try."""


class _Loaded(NamedTuple):
    graph: Graph
    refused: dict[str, GraphconvError]
    """Why it did not take a shared option."""


def load_pair(sources: Sequence[Any], shared: LoadOptions, aimed: Sequence[LoadOptions]) -> tuple[Graph, Graph]:
    """An option in `aimed` must fit its side. One in `shared` must fit at least one of the two."""
    sides = [
        replace(
            own,
            trust=own.trust or shared.trust,
            train=own.train or shared.train,
            class_args=own.class_args or (shared.class_args if _is_code(source) else None),
        )
        for source, own in zip(sources, aimed, strict=True)
    ]

    def load(side: int, other: _Loaded | None = None) -> _Loaded:
        return _load_side(sources[side], sides[side], shared, other and other.graph)

    first, second = sorted((0, 1), key=lambda side: _is_code(sources[side]))  # code takes its shapes from a file
    try:
        loaded = {first: load(first)}
    except GraphconvError as error:  # it may only lack the other's shapes
        try:
            other = load(second)
        except GraphconvError:
            raise error from None
        loaded = {second: other, first: load(first, other)}
    else:
        loaded[second] = load(second, loaded[first])
    for option in sorted(loaded[0].refused.keys() & loaded[1].refused.keys()):
        raise loaded[1].refused[option]
    return match_shapes(loaded[0].graph, loaded[1].graph)


def _is_code(source: Any) -> bool:
    return isinstance(source, str) and not Path(source).expanduser().exists()


def _load_side(source: Any, own: LoadOptions, shared: LoadOptions, other: Graph | None) -> _Loaded:
    refused: dict[str, GraphconvError] = {}
    if _is_code(source):
        own = replace(own, weights=own.weights or shared.weights)
    shapes = [own.inputs] if own.inputs else _spellings(shared.inputs or _specs(other))
    if not (own.inputs or shared.inputs or _is_code(source)):  # a file tries its own shapes first
        shapes.insert(0, shapes.pop())
    networks = dict.fromkeys([own.network] if own.network or _is_code(source) else [shared.network, None])
    attempts = (replace(own, inputs=inputs, network=network) for inputs in shapes for network in networks)
    graph, options, errors = _first_that_loads(source, attempts)
    for option in ("inputs", "network"):
        if errors and getattr(shared, option) and not getattr(options, option):
            refused[option] = errors[0]
    if shared.weights and not options.weights:
        try:
            graph = _with_weights(source, graph, replace(options, weights=shared.weights))
        except GraphconvError as error:
            refused["weights"] = error
    return _Loaded(graph, refused)


def _with_weights(source: Any, graph: Graph, options: LoadOptions) -> Graph:
    if all(value.data is not None for node in graph.nodes for value in node.outputs if value.is_weight):
        raise GraphconvError(f"neither model lacks weights, so aim {options.weights} with --weights-a or --weights-b")
    return load_with(source, options)


def _first_that_loads(source: Any, attempts: Iterable[LoadOptions]) -> tuple[Graph, LoadOptions, list[GraphconvError]]:
    errors: list[GraphconvError] = []
    for options in attempts:
        try:
            return load_with(source, options), options, errors
        except GraphconvError as error:
            errors.append(error)
    raise next((error for error in errors if "has no input named" not in str(error)), errors[0])


def _specs(graph: Graph | None) -> tuple[InputSpec, ...]:
    values = _inputs(graph) if graph else []
    if not all(is_static(value.shape) for value in values):
        return ()
    return tuple(
        InputSpec(x.name, tuple(known(dim) or 0 for dim in x.dims), None if is_float(x.dtype) else x.dtype)
        for x in values
    )


def _spellings(specs: tuple[InputSpec, ...]) -> list[tuple[InputSpec, ...]]:
    """The inputs as given; without their names; in the other channel layouts and orders; and last not at all."""
    found = [specs]
    if any(spec.name and spec.array is None for spec in specs):
        found.append(tuple(spec._replace(name=None) for spec in specs))
    for layout in (1, 2) if any(len(spec.shape) > 2 for spec in specs) else ():
        found.append(tuple(InputSpec(None, _layouts(spec.shape)[layout], spec.dtype) for spec in specs))
    orders = permutations(spec._replace(name=None) for spec in specs) if len(specs) <= _MOST_REORDERED else ()
    found += list({tuple(spec[:3] for spec in order): order for order in orders}.values())[1:]
    return [*found, ()] if specs else found


def _layouts(shape: tuple[Any, ...]) -> list[tuple[Any, ...]]:
    """As it is, with the last axis as the channels, and with the channels last."""
    if len(shape) < 3:
        return [shape] * 3
    return [shape, (shape[0], shape[-1], *shape[1:-1]), (shape[0], *shape[2:], shape[1])]


def match_shapes(a: Graph, b: Graph) -> tuple[Graph, Graph]:
    """Read one net again with the other's batch size and open dimensions, where it allows that."""
    graphs = [a, b]
    for side in sorted((1, 0), key=lambda side: -_openness(graphs[side])):
        graph = graphs[side]
        types = list(_borrowed(_inputs(graph), _inputs(graphs[1 - side])))
        if graph.reshaped is None or _openness(graph) < 0 or not all(is_static(each.shape) for each in types):
            continue
        if [each.shape for each in types] == [value.shape for value in _inputs(graph)]:
            continue
        try:
            graphs[side] = graph.reshaped(types)
        except GraphconvError:  # its shapes are fixed, so the other side may yield
            continue
        break
    return graphs[0], graphs[1]


def _inputs(graph: Graph) -> list[Value]:
    return [node.outputs[0] for node in graph.inputs]


def _openness(graph: Graph) -> int:
    """How readily a net takes other shapes. Below 0, not at all."""
    if any(not is_static(value.shape) for value in _inputs(graph)):
        return 3
    return -1 if graph.shapes_given else 2 if graph.open_batch else 0 if graph.example else 1


def _borrowed(values: Sequence[Value], others: Sequence[Value]) -> Iterator[TensorType]:
    """Each input's type, completed from the other net's input of its name, or else from the next that fits."""
    free = list(others)
    for value in values:
        fits = (
            (other, shape)
            for other in sorted(free, key=lambda other: other.name != value.name)
            for layout in (_layouts(other.shape) if other.shape is not None else ())
            if (shape := _completed(value.shape, layout)) is not None
        )
        other, shape = next(fits, (None, value.shape))
        free = [each for each in free if each is not other]
        yield TensorType(shape, value.dtype)


def _completed(own: Shape | None, other: Shape) -> Shape | None:
    if own is None:
        return other
    if len(own) != len(other) or any(map(conflict, own[1:], other[1:])):
        return None
    return (*map(most_specific, other[:1], own[:1]), *map(most_specific, own[1:], other[1:]))
