"""Gives the one graph that stands for every batch size and length that a source takes."""

from collections.abc import Sequence
from dataclasses import replace

from graphconv.errors import GraphconvError
from graphconv.ir import Dim, Exactness, Graph, Symbol, TensorType, is_static, symbol
from graphconv.loading.batch_fitting import SAMPLE_BATCHES, fit_batch
from graphconv.loading.shapes import input_values

_BATCH = symbol("batch")


def with_open_dims(graph: Graph, *, fixed_batch_too: bool = True) -> Graph:
    """The same net with its open dimensions as symbols, or `graph` itself if it has none.

    With `fixed_batch_too`, a batch size that the source fixes is opened as well, if the net also takes another.
    The result runs on inputs of any such size without being read again.
    """
    opened = graph
    if graph.source.read_open and (graph.open_batch or graph.shapes_given or _has_symbols(graph)):
        opened = _unless_worse(graph.source.read_open(), graph) or graph
    if fixed_batch_too and isinstance(_batch_size(opened), int):
        opened = _with_open_batch(opened) or opened
    if not _has_symbols(opened):
        return graph
    return replace(opened, title=graph.title, source=replace(opened.source, read_again=None, read_open=None))


def _has_symbols(graph: Graph) -> bool:
    return not all(is_static(value.shape) for value in input_values(graph))


def _batch_size(graph: Graph) -> Dim | None:
    """The first dimension of the first input that has several."""
    return next((x.shape[0] for x in input_values(graph) if x.shape and len(x.shape) > 1), None)


def _with_open_batch(graph: Graph) -> Graph | None:
    read_again = graph.source.read_again
    if read_again is None or any(value.shape is None for value in input_values(graph)):
        return None
    try:
        if graph.source.trace_again:  # a trace holds numbers alone
            return fit_batch([read_again(_types_at(graph, size)) for size in SAMPLE_BATCHES], _BATCH)
        # A symbol hides a size that is built into the net. Another number shows it.
        other_size = next(size for size in SAMPLE_BATCHES[1:] if size != _batch_size(graph))
        if _unless_worse(read_again(_types_at(graph, other_size)), graph) is None:
            return None
        opened = _unless_worse(read_again(_types_at(graph, _BATCH)), graph)
        return opened if opened and isinstance(_batch_size(opened), Symbol) else None
    except GraphconvError:
        return None


def _types_at(graph: Graph, batch: Dim) -> Sequence[TensorType]:
    """The inputs' types with another batch size. An input that does not start with the batch size stays as it is."""
    old = _batch_size(graph)
    return [
        TensorType((batch, *value.dims[1:]), value.dtype) if value.dims[:1] == (old,) else value.type
        for value in input_values(graph)
    ]


def _unless_worse(candidate: Graph, graph: Graph) -> Graph | None:
    """None if fewer of its nodes are exact, as when a rule needs a number where it now has a symbol."""
    return candidate if _inexact_nodes(candidate) <= _inexact_nodes(graph) else None


def _inexact_nodes(graph: Graph) -> int:
    return sum(node.exactness is not Exactness.EXACT for node in graph.nodes if node.repeats != 0)
