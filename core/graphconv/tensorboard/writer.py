"""A tensorboardX SummaryWriter that also writes graphs. Importing tensorboardX is slow, so only this module does."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from tensorboardX import FileWriter, SummaryWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog

from graphconv import loading
from graphconv.errors import GraphconvError
from graphconv.files import local_path
from graphconv.ir import Graph
from graphconv.stats import Report, measure
from graphconv.tensorboard.events import EventFile
from graphconv.tensorboard.logs import clock_step, graph_events, replace_graph


class _DirectFileWriter(FileWriter):  # type: ignore[misc]
    """Sends tensorboardX's events to our file, so that a run has one file and no thread loses an error."""

    def __init__(self, events: EventFile) -> None:
        self.event_writer = _EventSink(events)
        self._default_metadata: dict[str, Any] = {}


class _EventSink:
    """What a FileWriter expects of its event writer. Each event is on disk at once, so nothing is left to flush."""

    def __init__(self, events: EventFile) -> None:
        self.add_event = partial(_add_event, events)
        self.get_logdir = lambda: str(events.path.parent)
        self.flush = self.close = self.reopen = lambda: None


def _add_event(events: EventFile, event: Any) -> None:
    """A graph from tensorboardX's own `add_graph` replaces the run's graph as ours do."""
    if event.HasField("graph_def"):
        event.step = clock_step()
        replace_graph(events, [event])
    else:
        events.write(event)


class TBGraphWriter(SummaryWriter):  # type: ignore[misc]
    """Writes nets to TensorBoard, beside scalars, histograms and all else that a SummaryWriter logs.

    Each `from_*` method returns the Graph, which is on disk by then. TensorBoard shows the last graph of a run.
    """

    def __init__(self, log_dir: str | os.PathLike[str] | None = "log_out", comment: str = "", **kwargs: Any) -> None:
        self._events: EventFile | None = None
        log_dir = kwargs.pop("logdir", None) or log_dir
        super().__init__(str(local_path(log_dir)) if log_dir else None, comment, **kwargs)

    def from_variable(self, leaf: Any, output_name: str | Sequence[str] = "output", *, model: Any = None) -> Graph:
        """Draw what computed `leaf`: a torch.Tensor, an nnabla.Variable or a MegEngine VarNode.

        Several go in a list, with one name or a name each, or in a dict by name. `model` is the module that
        computed them, and lends its parameter names and scopes.
        """
        if isinstance(leaf, Mapping):
            leaf, output_name = list(leaf.values()), list(map(str, leaf))
        leaves = list(leaf) if isinstance(leaf, list | tuple) else [leaf]
        names = [output_name] * len(leaves) if isinstance(output_name, str) else list(output_name)
        if not leaves or len(names) != len(leaves):
            raise GraphconvError(f"from_variable got {len(leaves)} variables and {len(names)} output names")
        return self.from_graph(loading.from_variables(leaves, names, model))

    def from_module(self, module: Any, /, *args: Any, **kwargs: Any) -> Graph:
        """Draw what `module(*args, **kwargs)` does."""
        return self.from_graph(loading.trace(module, *args, **kwargs))

    def from_graph_def(self, graph_def: Any, **options: Any) -> Graph:
        """Draw an nnabla ProtoGraph or ProtoNetwork. `options` are those of `graphconv.load`."""
        return self.from_graph(loading.load(graph_def, **options))

    def from_onnx(self, model_or_path: Any, **options: Any) -> Graph:
        """Draw an ONNX file or ModelProto. `options` are those of `graphconv.load`."""
        return self.from_graph(loading.load(model_or_path, **options))

    def from_megengine(self, path: Any, **options: Any) -> Graph:
        """Draw a MegEngine dump or traced module. `options` are those of `graphconv.load`."""
        return self.from_graph(loading.load(path, **options))

    def from_graph(self, graph: Graph | Report) -> Graph:
        """Draw a Graph, the net of a Report with all its figures, or anything that `graphconv.load` reads."""
        report = graph if isinstance(graph, Report) else measure(loading.load(graph))
        self._get_file_writer()
        if self._events:
            replace_graph(self._events, graph_events(report.graph, report))
        return report.graph

    def _get_file_writer(self) -> Any:
        if not self._write_to_disk:
            return super()._get_file_writer()
        if self._events is None:
            self._events = EventFile(self.logdir, self._filename_suffix)
            self._events.write()  # makes the file, so that an error shows now
            if self.purge_step is not None:
                self._events.write(Event(step=self.purge_step, session_log=SessionLog(status=SessionLog.START)))
        if not self.all_writers:  # type: ignore[has-type]
            self.file_writer = _DirectFileWriter(self._events)
            self.all_writers = {self.file_writer.get_logdir(): self.file_writer}
        return self.file_writer
