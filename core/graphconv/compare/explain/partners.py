"""Pairs single nodes for a side-by-side view, like with like."""

from graphconv.compare.records import Difference, Findings, Pair, Undecided
from graphconv.compare.view.ops import has_trait
from graphconv.ir import Node
from graphconv.ops import Trait

_JOBS = {"product": Trait.PRODUCT, "norm": Trait.NORMALISATION, "activation": Trait.ACTIVATION, "window": Trait.WINDOW}


def partners(result: Findings) -> dict[str, str]:
    nodes = [{node.name: node for node in graph.nodes} for graph in result.graphs]
    found: dict[str, str] = {}
    taken: set[str] = set()
    records: list[Pair | Difference | Undecided] = [*result.pairs, *result.differences, *result.undecided]
    for each in records:
        ours = [nodes[0][name] for name in each.a if name in nodes[0] and name not in found]
        theirs = [nodes[1][name] for name in each.b if name in nodes[1] and name not in taken]
        links = []
        for node in ours:
            if other := next((other for other in theirs if _job(other) == _job(node)), None):
                theirs.remove(other)
                links.append((node, other))
        if not links and ours and theirs and isinstance(each, Pair):  # one op against its parts, spelled out
            links = [(ours[-1], theirs[-1])]
        found.update((a.name, b.name) for a, b in links)
        taken.update(b.name for _, b in links)
    return found


def _job(node: Node) -> str:
    kinds = [step.kind for step in node.steps]
    job = next((job for job, trait in _JOBS.items() if any(has_trait(kind, trait) for kind in kinds)), None)
    return job or next((kind for kind in kinds if not has_trait(kind, Trait.VIEW)), node.place.value)
