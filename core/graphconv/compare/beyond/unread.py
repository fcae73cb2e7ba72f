"""Compares the weights that no traced path has read, such as those of an expert that no token was sent to."""

from collections.abc import Iterator, Mapping, Sequence

from graphconv.compare.beyond.conditions import depends_on_data
from graphconv.compare.check.evidence import Cause, Finding, Offset
from graphconv.compare.check.tensors import mismatch, tolerance_for
from graphconv.compare.examination import Examination
from graphconv.compare.options import Options
from graphconv.compare.view.constants import constant_of, weight_name
from graphconv.ir import Graph, Value
from graphconv.ir.dtypes import is_float


def unread_weights(examinations: Sequence[Examination], options: Options) -> Iterator[Finding]:
    """Weights that no path read pair by name or, where the nets branch on data, by their order and shapes."""
    ours, theirs = (_unread([each.graphs[side] for each in examinations]) for side in (0, 1))
    pairs = [(weight, theirs[name]) for name, weight in ours.items() if name in theirs]
    same_shapes = [x.shape for x in ours.values()] == [x.shape for x in theirs.values()]
    if not pairs and same_shapes and any(map(depends_on_data, examinations[0].graphs)):
        pairs = list(zip(ours.values(), theirs.values(), strict=True))
    for weights in pairs:
        a, b = map(constant_of, weights)
        if a.shape != b.shape or not (a.is_readable and b.is_readable and a.value.producer and b.value.producer):
            continue
        tolerance = tolerance_for(options, a, b)
        if not tolerance.fits(a.read(), b.read()):
            facts = {"mismatch": mismatch(a.read(), b.read(), tolerance), "name": weight_name(a.value)}
            yield Finding(
                Cause.UNREAD_WEIGHT, (a.value.producer,), (b.value.producer,), None, facts, True, Offset.NOTHING
            )


def read_weights(graphs: Sequence[Graph]) -> set[str]:
    return {weight_name(value) for graph in graphs for node in graph.nodes for value in node.inputs if value.is_weight}


def _unread(graphs: Sequence[Graph]) -> Mapping[str, Value]:
    read = read_weights(graphs)
    weights = (value for node in graphs[0].nodes for value in node.outputs if value.is_weight and is_float(value.dtype))
    return {weight_name(weight): weight for weight in weights if weight_name(weight) not in read}
