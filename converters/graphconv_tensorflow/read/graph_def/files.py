"""The files that hold one GraphDef: binary, as text, within a MetaGraphDef or within an event file."""

import re
import struct
from collections.abc import Iterator
from typing import Any

from tensorboard.compat.proto import config_pb2, event_pb2, graph_pb2, meta_graph_pb2

from graphconv.convert import MAX_GRAPH_BYTES, GraphconvError, check_limit
from graphconv.convert.readers.content import damaged
from graphconv_tensorflow.read.graph_def import protos

_RECORD_HEADER = struct.Struct("<QI")
"""An event's length and the checksum of that. Another checksum follows the event."""
_CHECKSUM_BYTES = 4
_TRACE_PLUGIN, _KERAS_PLUGIN = "graph_run_metadata", "graph_keras_model"


def parse_text(content: memoryview, message: Any) -> Any:
    from google.protobuf import text_format

    check_limit(len(content), MAX_GRAPH_BYTES, "the byte size of the text")
    try:
        return text_format.Parse(str(content, "utf-8-sig"), message(), allow_unknown_field=True)
    except (text_format.ParseError, ValueError, RecursionError) as error:
        raise damaged(f"as text: {error!s:.200}") from error


def text_graph(content: memoryview) -> protos.GraphProto:
    return protos.whole_graph(parse_text(content, graph_pb2.GraphDef))


def decode_meta_graph(content: memoryview) -> tuple[protos.GraphProto, Any]:
    """The graph of a MetaGraphDef, and the rest of it."""
    graphs, rest = protos.split_off(content, protos.field_number(meta_graph_pb2.MetaGraphDef, "graph_def"))
    if not graphs:
        raise damaged("it lacks its graph")
    return protos.decode_graph(graphs[0]), protos.parse(meta_graph_pb2.MetaGraphDef, rest)


def event_graph(content: memoryview) -> protos.GraphProto:
    """The last of TensorFlow's graphs in an event file. Other frameworks write theirs with ops of their own."""
    graphs = [graph for record in _records(content) for graph in _graphs_in(record) if _is_tensorflows(graph)]
    if not graphs:
        raise GraphconvError(
            "this is a TensorBoard event file with no graph of TensorFlow's; open its folder with tensorboard --logdir"
        )
    return graphs[-1]


def event_model(content: memoryview) -> bytes | None:
    """The JSON of the last model that Keras's TensorBoard callback wrote into an event file."""
    models = [text for record in _records(content) for text in _summaries(record, _KERAS_PLUGIN)]
    return models[-1] if models else None


def _records(content: memoryview) -> Iterator[memoryview]:
    """The file may end within an event while it is being written."""
    start = _RECORD_HEADER.size
    while start <= len(content):
        end = start + _RECORD_HEADER.unpack_from(content, start - _RECORD_HEADER.size)[0]
        if end > len(content):
            return
        yield content[start:end]
        start = end + _CHECKSUM_BYTES + _RECORD_HEADER.size


def _graphs_in(record: memoryview) -> Iterator[protos.GraphProto]:
    graphs, _ = protos.split_off(record, protos.field_number(event_pb2.Event, "graph_def"))
    yield from map(protos.decode_graph, graphs)
    for encoded in _summaries(record, _TRACE_PLUGIN):  # `tf.summary.trace_export` writes these
        traces = protos.parse(config_pb2.RunMetadata, encoded).function_graphs
        # Each eager op that ran during the trace has a small graph of its own. The largest comes last.
        yield from sorted((protos.whole_graph(each.pre_optimization_graph) for each in traces), key=_size)


def _size(graph: protos.GraphProto) -> int:
    return len(graph.nodes)


def _summaries(record: memoryview, plugin: str) -> Iterator[bytes]:
    """What an event holds for the TensorBoard plugins whose names start with `plugin`."""
    if re.search(plugin.encode(), record):
        for summary in protos.parse(event_pb2.Event, record).summary.value:
            if protos.text(summary.metadata.plugin_data.plugin_name).startswith(plugin):
                yield from summary.tensor.string_val


def _is_tensorflows(graph: protos.GraphProto) -> bool:
    sources = ("Placeholder", "IteratorGetNext", "_Arg", "VariableV2", "VarHandleOp")
    return any(node.op in sources for node in graph.nodes)
