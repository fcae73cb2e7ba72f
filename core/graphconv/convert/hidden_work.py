"""Notices that a traced module may have computed outside its framework, where the tracer cannot follow."""

from graphconv.ir import Graph, Place, Role, Value
from graphconv.ir.dtypes import is_float


def note_hidden_work(graph: Graph) -> None:
    """Add a note if a tensor like the data appears from nowhere, while an input or a weight leads nowhere.

    That is what a detour through NumPy leaves in a trace that records only the framework's own functions.
    """
    needed: set[Value] = set()
    for node in reversed(graph.nodes):
        if node.place is Place.OUTPUT or (not node.is_constant and not needed.isdisjoint(node.outputs)):
            needed.update(node.inputs)
    sources = [node.outputs[0] for node in graph.nodes if node.place is Place.SOURCE]
    dropped = [x for x in sources if x.role in (Role.INPUT, Role.PARAMETER) and x not in needed]
    batches = {x.shape[0] for x in sources if x.role is Role.INPUT and x.shape}
    constants = [x for x in sources if x.role is Role.CONSTANT and is_float(x.dtype) and x.size != 1]
    appeared = [x for x in constants if x.shape and x.shape[0] in batches]
    if dropped and appeared:
        graph.notes.append(
            f"The trace has {appeared[0].source_name} as a constant, and no output depends on "
            f"{dropped[0].source_name}. If the module computes outside its framework, as with NumPy, that work is "
            "missing and the totals are lower bounds."
        )
