"""From a GraphDef to a net. Nothing in a GraphDef marks its outputs, so they are the nodes that nothing reads."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from graphconv.convert import GraphconvError, Origin
from graphconv_tensorflow.read.graph_def import protos
from graphconv_tensorflow.read.graph_def.dilation import fuse_dilations
from graphconv_tensorflow.read.graph_def.frames import Branches, rebuild_loops
from graphconv_tensorflow.read.graph_def.linking import Linker
from graphconv_tensorflow.read.model import Net, Op
from graphconv_tensorflow.read.scheduling import Pool

_HOUSEKEEPING = re.compile(
    r"NoOp|Assert|Assign.*|(Resource)?(Sparse)?Apply.*|(Resource)?Scatter(Add|Sub|Update)|.*Summary(V2)?|Save(V2)?"
    r"|Restore(V2)?|MergeV2Checkpoints|ShardedFilename|(VarIs|IsVariable)Initialized(Op)?|PrintV2|ControlTrigger"
)
"""Ops that train, save, log or check a net, and are no part of it."""
_HOUSEKEEPING_SCOPE = re.compile(r"(gradients|gradient_tape|save)(_\d+)?")
_MADE_UP_LABEL = re.compile(r"(Identity|IdentityN|read|ReadVariableOp|pred_id|switch_[tf]|input|output|)(_\d+)?")
_PIVOT = re.compile(r"(^|/)(switch_[tf]|pred_id|pivot_[tf]/_\d+)$")
_UNUSED_BY_DESIGN = re.compile(r"unused_control_flow_input(_\d+)?")


def read_graph(graph: protos.GraphProto) -> Net:
    """The net of a frozen or training graph, from its placeholders to the nodes that nothing reads."""
    linker = Linker(graph)
    linker.link()
    pool = linker.pool
    housekeeping = _housekeeping(graph.nodes)
    pool.net.outputs = _ends(graph.nodes, housekeeping, linker.ports)
    simplify(linker)
    pool.net.outputs = _results(pool, linker.placeholders, {n.name for n in graph.nodes if n.op == "Identity"})
    if not pool.net.outputs:
        raise GraphconvError("the graph computes nothing")
    needed = {pool.resolve(key) for op in pool.behind(key for _, key in pool.net.outputs) for key in op.reads}
    needed.update(pool.resolve(key) for _, key in pool.net.outputs)
    mentioned = {_node_name(reference) for node in graph.nodes for reference in node.input}
    for key, name in linker.placeholders.items():
        if key in needed or not (key.rpartition(":")[0] in mentioned or _UNUSED_BY_DESIGN.fullmatch(name)):
            pool.net.inputs[key] = name
    if any(tensor.data is None and key in linker.shared_names for key, tensor in pool.net.stored.items()):
        pool.net.notes.append("The graph is not frozen, so it lacks the values of its variables and cannot be run.")
    return pool.schedule()


def simplify(linker: Linker) -> None:
    """Rebuild loops, branches and dilated convolutions, and drop the ops that only pass a tensor on."""
    pool = linker.pool
    rebuild_loops(pool)
    Branches(pool, linker.after).rebuild()
    for key in pool.net.stored:
        pool.producers.pop(key, None)
    outputs = {key for _, key in pool.net.outputs}
    for op in pool.ops:
        if op.type == "Identity" and op.inputs and pool.resolve(op.outputs[0]) == op.outputs[0]:
            _drop_identity(pool, op, is_output=op.outputs[0] in outputs)
    fuse_dilations(pool)


def _drop_identity(pool: Pool, op: Op, is_output: bool) -> None:
    """One that its author named stays. A TF1 variable that was frozen is a constant behind one that reads it."""
    stored = pool.net.stored.get(pool.resolve(op.inputs[0]))
    if stored and op.label.startswith(("read", "ReadVariableOp")):
        stored.origin = Origin.STATE
    if stored or is_output or _MADE_UP_LABEL.fullmatch(op.label):
        pool.alias(op.outputs[0], op.inputs[0])


def _node_name(reference: str | bytes) -> str:
    return protos.text(reference).removeprefix("^").partition(":")[0]


def _housekeeping(nodes: Sequence[Any]) -> set[str]:
    """The names of the nodes that train, save, log or check, and of all that read from them."""
    readers: dict[str, list[str]] = {}
    waiting = []
    for node in nodes:
        name = protos.text(node.name)
        scopes = name.split("/")[:-1]
        if _HOUSEKEEPING.fullmatch(protos.text(node.op)) or any(map(_HOUSEKEEPING_SCOPE.fullmatch, scopes)):
            waiting.append(name)
        for reference in map(protos.text, node.input):
            if not reference.startswith("^"):
                readers.setdefault(_node_name(reference), []).append(name)
    found = set(waiting)
    while waiting:
        new = set(readers.get(waiting.pop(), ())) - found
        found |= new
        waiting += new
    return found


def _ends(nodes: Sequence[Any], housekeeping: set[str], ports: Mapping[str, int]) -> list[tuple[str, str]]:
    """The name and the key of each output of the nodes that no other node of the net reads."""
    kept = [node for node in nodes if node.name not in housekeeping]
    read = {_node_name(reference) for node in kept for reference in node.input}
    # What only a check or a step of training waits for, such as the update of a moving mean, is no output either.
    waited_for = {_node_name(x) for node in nodes for x in map(protos.text, node.input) if x.startswith("^")}
    named = {node.name for node in kept if node.op == "Identity" and not any(x.startswith("^") for x in node.input)}
    checked = {_node_name(x) for node in nodes if node.op.startswith(("Assert", "Assign")) for x in node.input}
    taken = read | (waited_for - named) | checked
    ends = []
    for node in kept:
        if node.name not in taken and node.op not in ("Exit", "Switch", "Const") and not _is_pivot(node):
            count = ports.get(node.name, 1)
            ends += [(f"{node.name}_{port}" if port else node.name, f"{node.name}:{port}") for port in range(count)]
    return ends


def _is_pivot(node: Any) -> bool:
    """A TF1 branch names both sides of its condition, whether an op waits for them or not."""
    return node.op == "Identity" and bool(_PIVOT.search(node.name))


def _results(pool: Pool, placeholders: Mapping[str, str], named: Collection[str]) -> list[tuple[str, str]]:
    """The ends that depend on an input. One that depends only on its shape is a leftover, unless it was `named`."""
    fed = _fed_ops(pool.ops, pool, placeholders)
    fed_with_values = _fed_ops([op for op in pool.ops if op.type not in ("Shape", "Size", "Rank")], pool, placeholders)
    ends = pool.net.outputs
    results = [
        (name, key)
        for name, key in ends
        if pool.producers.get(pool.resolve(key)) in (fed if name in named else fed_with_values)
    ]
    return results or [(name, key) for name, key in ends if key not in placeholders]


def _fed_ops(ops: Sequence[Op], pool: Pool, placeholders: Mapping[str, str]) -> set[Op]:
    """Those of `ops` that a placeholder reaches through others of them."""
    readers: dict[str, list[Op]] = {}
    for op in ops:
        for key in op.reads:
            readers.setdefault(pool.resolve(key), []).append(op)
    found: set[Op] = set()
    waiting = list(placeholders)
    while waiting:
        new = set(readers.get(waiting.pop(), ())) - found
        found |= new
        waiting += [key for op in new for key in op.outputs]
    return found
