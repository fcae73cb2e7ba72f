"""Writes one graph into a run, with its colour views and its summary."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, TaggedRunMetadata
from tensorboard.compat.proto.types_pb2 import DT_STRING

from graphconv.collector import collector_paused
from graphconv.ir import Graph
from graphconv.ir.names import clean_segment
from graphconv.stats import Report, measure
from graphconv.stats.markdown import summary
from graphconv.tensorboard.colours import colour_views
from graphconv.tensorboard.events import EventFile
from graphconv.tensorboard.node_defs import Picture


def log_graph(
    directory: str | os.PathLike[str],
    graph: Graph,
    report: Report | None = None,
    marks: Mapping[str, str] | None = None,
) -> None:
    """Write the run `directory`. `marks` maps the names of nodes that differ from another net to a message."""
    EventFile(directory).write(*graph_events(graph, report, marks))


@collector_paused()
def graph_events(graph: Graph, report: Report | None = None, marks: Mapping[str, str] | None = None) -> list[Any]:
    report = report or measure(graph)
    picture = Picture(graph)
    # Both of TensorBoard's loaders show the graph with the highest step, so the step is the clock.
    stamp = {"wall_time": time.time(), "step": time.time_ns() // 1000}
    events = [Event(graph_def=picture.graph_def(marks).SerializeToString(), **stamp)]
    for tag, metadata in colour_views(picture, report):
        tagged = TaggedRunMetadata(tag=tag, run_metadata=metadata.SerializeToString())
        events.append(Event(tagged_run_metadata=tagged, **stamp))
    return [*events, _text_event("graphconv", summary(report))]


def _text_event(tag: str, markdown: str) -> Any:
    event = Event(wall_time=time.time())
    value = event.summary.value.add(tag=tag)
    value.metadata.plugin_data.plugin_name = "text"
    value.tensor.dtype = DT_STRING
    value.tensor.string_val.append(markdown.encode("utf-8", "replace"))
    return event


def run_folder(log_dir: str | os.PathLike[str], model: str, run: str | None = None) -> Path:
    """A run is named after the model's file, so that several models sit side by side in one TensorBoard."""
    return Path(log_dir, run or _folder_name(Path(model).name)).expanduser()


def run_folders(log_dir: str | os.PathLike[str], model_a: str, model_b: str) -> tuple[Path, Path]:
    """Two files of one name are told apart by the nearest folders that differ."""
    a, b = run_folder(log_dir, model_a), run_folder(log_dir, model_b)
    if a != b:
        return a, b
    folders = zip(*(reversed(Path(model).resolve().parent.parts) for model in (model_a, model_b)), strict=False)
    first, second = next((pair for pair in folders if pair[0] != pair[1]), ("a", "b"))
    return a.parent / _folder_name(first) / a.name, a.parent / _folder_name(second) / a.name


def _folder_name(name: str) -> str:
    """Windows allows no colon, which `file.py:Net` has."""
    return clean_segment(name) if os.name == "nt" or name == os.sep else name
