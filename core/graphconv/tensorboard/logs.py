"""Writes one graph into a run, with its colour views and its summary."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensorboard.compat.proto.event_pb2 import Event, TaggedRunMetadata
from tensorboard.compat.proto.types_pb2 import DT_STRING

from graphconv.collector import collector_paused
from graphconv.display.titles import differing_folders
from graphconv.errors import GraphconvError
from graphconv.files import PathLike, local_path
from graphconv.ir import Graph
from graphconv.ir.names import clean_segment
from graphconv.stats import Report, measure
from graphconv.stats.render.markdown import summary
from graphconv.tensorboard import events
from graphconv.tensorboard.colours import colour_views
from graphconv.tensorboard.marks import verdict_markdown, with_marks
from graphconv.tensorboard.node_defs import Picture

if TYPE_CHECKING:
    from graphconv.compare import Comparison

_SUMMARY_TAG, _VERDICT_TAG = "graphconv", "compare_verdict"


def log_graph(
    directory: PathLike,
    graph: Graph,
    report: Report | None = None,
    *,
    comparison: Comparison | None = None,
    side: int = 0,
) -> bool:
    """Write the run `directory`, and return whether that replaced an earlier graph.

    With `comparison`, the graph is its net A (`side` 0) or B (`side` 1), and what differs is marked.
    """
    return replace_graph(events.EventFile(directory), graph_events(graph, report, comparison, side))


def replace_graph(file: events.EventFile, new_events: Sequence[Any]) -> bool:
    """Add a graph's events, and withdraw the views and texts of the run's earlier graphs. Return whether it had any."""
    try:
        earlier = [record for record in events.records(file.path.parent) if _belongs_to_graph(record)]
        file.write(*new_events)
        for record in earlier:
            if record.field != Event.GRAPH_DEF_FIELD_NUMBER:  # a graph gives way to one of a higher step
                events.withdraw(record)
    except OSError as error:
        raise GraphconvError(f"cannot write to {file.path.parent}: {error.strerror or error}") from error
    return bool(earlier)


def _belongs_to_graph(record: events.Record) -> bool:
    if record.field == Event.SUMMARY_FIELD_NUMBER:
        return any(_tag_field(tag) in record.start for tag in (_SUMMARY_TAG, _VERDICT_TAG))
    return record.field in (Event.GRAPH_DEF_FIELD_NUMBER, Event.TAGGED_RUN_METADATA_FIELD_NUMBER)


def _tag_field(tag: str) -> bytes:
    """The bytes with which a summary of exactly this tag starts."""
    return b"\n" + bytes([len(tag)]) + tag.encode()


def clock_step() -> int:
    """Both of TensorBoard's loaders show the graph with the highest step, so a graph's step is the time."""
    return time.time_ns() // 1000


@collector_paused()
def graph_events(
    graph: Graph, report: Report | None = None, comparison: Comparison | None = None, side: int = 0
) -> list[Any]:
    report = report or measure(graph)
    picture = Picture(report)
    graph_def = picture.serialised()
    texts = {_SUMMARY_TAG: summary(report)}
    if comparison is not None:
        graph_def = with_marks(graph_def, picture, comparison, side)
        texts[_VERDICT_TAG] = verdict_markdown(comparison, side)
    stamp = {"wall_time": time.time(), "step": clock_step()}
    found = [Event(graph_def=graph_def, **stamp)]
    for tag, metadata in colour_views(picture, report):
        tagged = TaggedRunMetadata(tag=tag, run_metadata=metadata)
        found.append(Event(tagged_run_metadata=tagged, **stamp))
    return found + [_text_event(tag, markdown) for tag, markdown in texts.items()]


def _text_event(tag: str, markdown: str) -> Any:
    event = Event(wall_time=time.time())
    value = event.summary.value.add(tag=tag)
    value.metadata.plugin_data.plugin_name = "text"
    value.tensor.dtype = DT_STRING
    value.tensor.string_val.append(markdown.encode("utf-8", "replace"))
    return event


def run_folder(log_dir: PathLike, model: str, run: str | None = None) -> Path:
    """A run is named after the model's file, so that several models sit side by side in one TensorBoard.

    Where that name is taken by a file or by the model itself, as with `--log .`, it gains `-run`.
    """
    if run:
        return local_path(log_dir) / run
    name = _folder_name("stdin" if model == "-" else Path(os.path.abspath(model)).name)  # noqa: PTH100
    folder = local_path(log_dir) / name
    for number in count(1):
        is_model = folder.resolve() == Path(model).expanduser().resolve()
        if not is_model and (folder.is_dir() or not os.path.lexists(folder)):
            break
        folder = folder.with_name(f"{name}-run" if number == 1 else f"{name}-run{number}")
    return folder


def run_folders(log_dir: PathLike, model_a: str, model_b: str) -> tuple[Path, Path]:
    """Two files of one name are told apart by the nearest folders that differ."""
    a, b = run_folder(log_dir, model_a), run_folder(log_dir, model_b)
    if a != b:
        return a, b
    first, second = differing_folders(model_a, model_b) or ("a", "b")
    return run_folder(a.parent / _folder_name(first), model_a), run_folder(a.parent / _folder_name(second), model_b)


def _folder_name(name: str) -> str:
    """Windows allows no colon, which `file.py:Net` has."""
    return clean_segment(name) if os.name == "nt" or name == os.sep else name
