"""Brings two graphs to their canonical programs, at the precision that the coarser of them has."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from graphconv import passes
from graphconv.compare.view.building import net_of
from graphconv.compare.view.constants import spacing
from graphconv.compare.view.ops import Net, Nodes, has_trait
from graphconv.ir import Array, Exactness, Graph, Node, Program, Value, all_steps, flatten
from graphconv.ir.dtypes import is_float
from graphconv.ops import Trait

_OVERFLOWING = ("name_overflowing_activation", "name_overflowing_softmax", "log_of_softmax")


@dataclass
class Liberties:
    """The nodes, of both nets, in which an inexact pass has overlooked something."""

    overflowing: set[Node] = field(default_factory=set)
    """They spell out a softmax, a softplus or their like so that an exponential can overflow, or round to 0."""
    guarded: set[Node] = field(default_factory=set)
    """They are a softmax whose NaN becomes 0, as in a fused attention."""
    guarded_by_hand: set[Node] = field(default_factory=set)
    """The same, where the net's author wrote that guard, and no exporter."""

    def add(self, graph: Graph, applied: passes.Applied) -> None:
        if applied.name in _OVERFLOWING:
            self.overflowing.update(applied.nodes)
        elif applied.name == "drop_nan_guard":
            self.guarded.update(applied.nodes)
            if graph.source.trace_again and len(applied.nodes) > 1:
                self.guarded_by_hand.update(applied.nodes)


class Prepared(NamedTuple):
    nets: tuple[Net, Net]
    precisions: tuple[str, str]
    quantised: int | None
    """The side that alone is quantised. It is compared as the float net that it was made from."""
    roundings: list[Nodes]
    """The nodes of each place at which that side rounds an activation."""
    liberties: Liberties

    @property
    def coarser_side(self) -> int | None:
        ours, theirs = map(spacing, self.precisions)
        if self.quantised is not None or ours == theirs:
            return self.quantised
        return 0 if ours > theirs else 1


def prepare_nets(graphs: Sequence[Graph], fixed: Mapping[Value, Array]) -> Prepared:
    """The values in `fixed` count as constants."""
    programs = [flatten(graph) for graph in graphs]
    precisions = _precision(programs[0]), _precision(programs[1])
    rounds = [any(map(_rounds, graph.nodes)) or _has_scaled_bytes(graph) for graph in graphs]
    quantised = rounds.index(True) if sum(rounds) == 1 else None
    roundings: list[passes.Rounding] = []
    if quantised is not None:
        programs[quantised], roundings = passes.without_rounding(_with_dynamic_layers(graphs[quantised]))
    also = _further_passes(graphs, programs)
    nets, liberties = [], Liberties()
    for graph, program in zip(graphs, programs, strict=True):
        result = passes.canonical(program, fixed, also=also)
        nets.append(net_of(graph, result.program, result.native, max(precisions, key=spacing)))
        for applied in result.inexact:
            liberties.add(graph, applied)
    for each in roundings:
        if quantised is not None and each.low is not None and each.high is not None:
            nets[quantised].rounded.update(dict.fromkeys(each.source_nodes, (each.low, each.high)))
    places = [each.nodes for each in roundings]
    return Prepared((nets[0], nets[1]), precisions, quantised, places, liberties)


def _further_passes(graphs: Sequence[Graph], programs: Sequence[Program]) -> list[passes.Pass]:
    """Some spellings are only made alike where the two nets seem to differ in them."""
    ours, theirs = (Counter(step.kind for step in program.steps) for program in programs)
    also = list(passes.UNGUARDED)
    if any(graph.framework == "torch" for graph in graphs):
        also += passes.FROM_ZERO  # PyTorch refuses a negative class, so what the other net makes of one is no matter
    if ours["conv"] != theirs["conv"]:
        also += passes.PATCHES
    shorter, longer = sorted((ours, theirs), key=Counter.total)
    if shorter["loop"] and not longer["loop"]:
        also += passes.UNROLLING
    return also


def _rounds(node: Node) -> bool:
    return node.runs and any(step.kind in ("quantize", "dequantize") for step in node.steps)


def _has_scaled_bytes(graph: Graph) -> bool:
    """Whether the net is quantised without saying so: it casts a weight of bytes, and scales it."""
    if not any(value.is_weight and value.dtype in ("int8", "uint8") for node in graph.nodes for value in node.outputs):
        return False
    return any(step.kind == "dequantize" for step in passes.without_rounding(flatten(graph))[0].steps)


def _with_dynamic_layers(graph: Graph) -> Program:
    """The steps of a layer that rounds its inputs as it runs are approximate, since they leave that rounding out."""
    approximate = (node for node in graph.nodes if node.exactness is Exactness.APPROXIMATE)
    return flatten(graph, approximate=all(map(_rounds, approximate)))


def _precision(program: Program) -> str:
    """The float type of most of a net's products or, if it has none, of its inputs."""
    products = [step.outputs[0] for step in all_steps(program) if has_trait(step.kind, Trait.PRODUCT)]
    counts = Counter(value.dtype for value in products or program.inputs if is_float(value.dtype))
    return next((dtype for dtype, count in counts.items() if dtype and 2 * count > counts.total()), "float32")
