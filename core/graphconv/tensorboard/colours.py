"""Our figures as RunMetadata, which feeds TensorBoard's "Compute time" and "Memory" colourings.

The units there are fixed, so each view's tag says what its time and its bytes stand for.
"""

from collections.abc import Iterator
from typing import Any

from tensorboard.compat.proto.config_pb2 import RunMetadata

from graphconv.ir import Place
from graphconv.stats import Report
from graphconv.tensorboard.node_defs import Picture

# the figure shown as time: (its name, the figure shown as memory, its name)
_VIEWS = {"flops": ("FLOPs", "activation_bytes", "activations"), "macs": ("MACs", "param_bytes", "params")}
_LONGEST = 60_000_000
"""Microseconds. Up to a minute, TensorBoard's times are decimal, and so read as the figures."""
_PER_MILLISECOND = ("1k", "1M", "1G", "1T", "1P", "1E")


def colour_views(picture: Picture, report: Report) -> Iterator[tuple[str, Any]]:
    """Each view's tag and RunMetadata."""
    # A group's time runs from its first start to its last end, so its members must follow each other.
    rows = sorted(
        (
            (picture.names[row.node], row.figures)
            for row in report.rows
            if (row.node.place is Place.OP and not row.node.is_constant) or row.figures.params
        ),
        key=lambda row: row[0],
    )
    for work, (work_name, memory, memory_name) in _VIEWS.items():
        total = report.totals.amount(work)
        power = next((p for p in range(len(_PER_MILLISECOND)) if total < _LONGEST * 1000**p), len(_PER_MILLISECOND) - 1)
        metadata = RunMetadata()
        add = metadata.step_stats.dev_stats.add(device="/device:CPU:0").node_stats.add
        done = clock = 0
        for name, figures in rows:
            if work in figures.unknown:  # a node without figures is drawn faded
                continue
            done += figures.amount(work)
            start, clock = clock, min(done // 1000**power, _LONGEST)
            stats = add(node_name=name, all_start_micros=start + 1, all_end_rel_micros=clock - start)
            stats.memory.add(total_bytes=min(figures.amount(memory), 2**63 - 1))
        yield f"time = {work_name} ({_PER_MILLISECOND[power]} per ms), memory = {memory_name}", metadata
