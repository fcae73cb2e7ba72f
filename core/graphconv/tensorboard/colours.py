"""Our figures as RunMetadata, which feeds TensorBoard's "Compute time" and "Memory" colourings.

The units there are fixed, so each view's tag says what its time and its bytes stand for.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

from tensorboard.compat.proto.config_pb2 import RunMetadata
from tensorboard.compat.proto.step_stats_pb2 import DeviceStepStats, NodeExecStats, StepStats

from graphconv.ir import Place
from graphconv.stats import Figures, Report
from graphconv.stats.figures import TIME
from graphconv.tensorboard.encoding import integer, nested
from graphconv.tensorboard.node_defs import Picture


class _View(NamedTuple):
    time: str
    """The figure that is shown as time."""
    time_words: str
    memory: str
    memory_words: str


_VIEWS = (
    _View("flops", "FLOPs", "activation_bytes", "activations"),
    _View("macs", "MACs", "param_bytes", "params"),
    _View("backward_macs", "backward MACs", "saved_activation_bytes", "saved activations"),
    _View(TIME, "measured", "activation_bytes", "activations"),
)
_LONGEST = 60_000_000
"""Microseconds. Up to a minute, TensorBoard's times are decimal, and so read as the figures."""
_PER_MILLISECOND = ("1k", "1M", "1G", "1T", "1P", "1E")
_LARGEST_INTEGER = 2**63 - 1


def colour_views(picture: Picture, report: Report) -> Iterator[tuple[str, bytes]]:
    """Each view's tag and serialised RunMetadata."""
    nodes = [
        (picture.encoded_names[row.node], row.figures)
        for row in report.rows
        if (row.node.place is Place.OP and not row.node.is_constant) or row.figures.params
    ]
    # A group's time runs from its first start to its last end, so its members must follow each other.
    nodes.sort(key=itemgetter(0))
    for view in _VIEWS:
        if view.time not in report.amounts:
            continue
        if view.time == TIME:
            per_microsecond, words = 1000, view.time_words
        else:
            power = _scale(report.totals.amount(view.time))
            per_microsecond, words = 1000**power, f"{view.time_words} ({_PER_MILLISECOND[power]} per ms)"
        yield f"time = {words}, memory = {view.memory_words}", _run_metadata(nodes, view, per_microsecond)


def _scale(total: int) -> int:
    """The lowest power of 1000 at which the whole net takes under a minute."""
    powers = range(len(_PER_MILLISECOND))
    return next((power for power in powers if total < _LONGEST * 1000**power), powers[-1])


def _run_metadata(nodes: Sequence[tuple[bytes, Figures]], view: _View, per_microsecond: int) -> bytes:
    fields = [nested(DeviceStepStats.DEVICE_FIELD_NUMBER, b"/device:CPU:0")]
    done = clock = 0
    for name, figures in nodes:
        if view.time in figures.unknown:  # a node without figures is drawn faded
            continue
        done += getattr(figures, view.time)
        start, clock = clock, min(done // per_microsecond, _LARGEST_INTEGER - 1)
        stats = nested(NodeExecStats.NODE_NAME_FIELD_NUMBER, name)
        stats += integer(NodeExecStats.ALL_START_MICROS_FIELD_NUMBER, start + 1)  # a start of 0 is taken for none
        stats += _duration_and_memory(clock - start, getattr(figures, view.memory))
        fields.append(nested(DeviceStepStats.NODE_STATS_FIELD_NUMBER, stats))
    return nested(RunMetadata.STEP_STATS_FIELD_NUMBER, nested(StepStats.DEV_STATS_FIELD_NUMBER, b"".join(fields)))


@lru_cache(maxsize=4096)
def _duration_and_memory(microseconds: int, nbytes: int) -> bytes:
    memory = [{"total_bytes": min(nbytes, _LARGEST_INTEGER)}]
    return bytes(NodeExecStats(all_end_rel_micros=microseconds, memory=memory).SerializeToString())
