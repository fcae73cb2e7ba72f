"""Times a graph's nodes in onnxruntime at its default optimisation level, which is how nets are deployed.

The optimiser fuses ops, so each kernel is traced back to the ops that it came from. They share its time by their FLOPs.
"""

import re
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

from graphconv.convert import Array, Graph, Node, Timing, UnknownError, Value, known, repeat_runs, steps_cost
from graphconv_onnx.read.decoding import read_file
from graphconv_onnx.read.linking import Net, link
from graphconv_onnx.read.model import Op
from graphconv_onnx.run.session import OPTIMISED_FILE, Kernel, Session

_RENAMED = re.compile(r"(fused )?(.*?)(/\w*(Fusion|Transformer)\w*/?|(_bn|_mul)?_nchwc)?(_token_\d+)?", re.DOTALL)
"""The optimiser names a kernel after an op or a value that it replaces, which is the second group here."""


def profile(net: Net, values: Mapping[str, Value], graph: Graph, inputs: Sequence[Array]) -> Timing:
    made = {name: op for op in net.ops for name in op.outputs if name in values}
    wanted = {info.name: values[info.name].dtype for info in net.graph.outputs if info.name in made}
    if not wanted:
        return Timing({}, 0.0, "nothing, since the net has no ops")
    whole, version = _whole_seconds(net, inputs, wanted)
    with tempfile.TemporaryDirectory() as folder:
        session = Session(net, net.graph.ops, inputs, wanted, optimised=True, folder=Path(folder))
        repeat_runs(session.run)
        runs = session.recorded_runs()
        kernels = link(read_file(Path(folder, OPTIMISED_FILE))).ops
    times = _median_seconds(kernels, runs[1:] or runs)  # the first run warms up
    anchors = _anchors(kernels, made)
    group_times: defaultdict[Op, float] = defaultdict(float)
    for kernel, anchor in anchors.items():
        group_times[anchor] += times[kernel.name]
    seconds: dict[Node, float] = {}
    for anchor, members in _groups(net, made, set(anchors.values())).items():
        nodes = [node for op in members if (node := _node_of(op, values))]
        seconds |= _shared(group_times[anchor], nodes)
    return Timing(seconds, whole, f"onnxruntime {version} on the CPU")


def _whole_seconds(net: Net, inputs: Sequence[Array], wanted: Mapping[str, str | None]) -> tuple[float, str]:
    session = Session(net, net.graph.ops, inputs, wanted, optimised=True)

    def timed_run() -> float:
        session.run()
        return session.seconds

    return statistics.median(repeat_runs(timed_run)), session.version


def _median_seconds(kernels: Sequence[Op], runs: Sequence[Sequence[Kernel]]) -> dict[str, float]:
    """By name. The time of a branch or a loop leaves out that of the kernels within it."""
    holders = {kernel.name: kernel.parent.name for kernel in kernels if kernel.parent}
    totals: defaultdict[str, list[float]] = defaultdict(lambda: [0.0] * len(runs))
    for index, run in enumerate(runs):
        for name, seconds, _ in run:
            totals[name][index] += seconds
            if name in holders:
                totals[holders[name]][index] -= seconds
    return {kernel.name: max(statistics.median(totals[kernel.name]), 0.0) for kernel in kernels}


def _anchors(kernels: Sequence[Op], made: Mapping[str, Op]) -> dict[Op, Op]:
    """For each kernel, the last of the net's ops that it stands for.

    A kernel that stands for none, such as a change of layout, goes to the op before it, or else to the one after.
    """
    anchors: dict[Op, Op] = {}
    producers = {name: kernel for kernel in kernels for name in kernel.outputs if name}
    for kernel in kernels:
        match = _RENAMED.fullmatch(kernel.name)
        named_after = unquote(match[2]) if match else ""
        own = [made[name] for name in (*kernel.outputs, named_after) if name in made]
        before = [anchors[producers[name]] for name in kernel.inputs if producers.get(name) in anchors]
        if candidates := (before if kernel.type == "ReorderOutput" else []) + own + before:
            anchors[kernel] = candidates[0]
    for kernel in reversed(kernels):
        for name in kernel.inputs:
            if kernel in anchors and name in producers:
                anchors.setdefault(producers[name], anchors[kernel])
    return anchors


def _groups(net: Net, made: Mapping[str, Op], anchors: set[Op]) -> dict[Op, list[Op]]:
    """Each anchor, with the ops before it that have no kernel of their own."""
    owners = {anchor: anchor for anchor in anchors}
    groups: defaultdict[Op, list[Op]] = defaultdict(list)
    for op in reversed(net.ops):
        if op not in owners:
            continue
        groups[owners[op]].append(op)
        for name in op.inputs:
            if name in made and made[name] not in anchors:
                owners[made[name]] = owners[op]
    return groups


def _node_of(op: Op, values: Mapping[str, Value]) -> Node | None:
    return next((values[name].producer for name in op.outputs if name in values), None)


def _shared(seconds: float, nodes: Sequence[Node]) -> dict[Node, float]:
    """If none of the nodes has FLOPs, the first gets all."""
    weights = [_flops(node) for node in nodes]
    if not any(weights):
        return dict.fromkeys(nodes[:1], seconds)
    total = sum(weights)
    return {node: seconds * weight / total for node, weight in zip(nodes, weights, strict=True)}


def _flops(node: Node) -> int:
    try:
        cost = steps_cost(node.steps)
    except UnknownError:
        return 0
    return known(2 * cost.macs + cost.other) or 0
