"""A traced module's graph holds only for inputs that take the same branches. This finds inputs that take the others."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from graphconv.compare.beyond.conditions import (
    Cone,
    cone_of,
    depends_on_data,
    identity,
    open_branches,
    selections,
    switch_values,
    switches,
    traced_on,
    with_conditions_as_outputs,
)
from graphconv.compare.beyond.thresholds import beyond_thresholds
from graphconv.compare.beyond.unread import read_weights
from graphconv.compare.check.evidence import Cause, Finding
from graphconv.compare.examination import Examination
from graphconv.compare.numeric.inputs import Variation, extreme_variations, far_variations, is_binary, variations
from graphconv.errors import GraphconvError
from graphconv.ir import Array, Branch, Graph, Value

Inputs = Sequence[Sequence[Array]]

_MOST_PATHS = 8
_MOST_TRACES = 40
_OF_STRUCTURE = (Cause.GAP, Cause.REGION, Cause.OPERAND, Cause.KIND)


def on_its_path(first: Examination, inputs: Inputs) -> Examination:
    """An examination of the graphs that hold for `inputs`, with what their branches have decided held fixed."""
    if first.request.options.static:
        return _examination(first, first.graphs, inputs, first.when)
    return _examination(first, list(map(traced_on, first.graphs, inputs)), inputs, first.when)


def _examination(first: Examination, graphs: Sequence[Graph], inputs: Inputs, when: str) -> Examination:
    fixed = {}
    for side, graph in enumerate(graphs):
        for branch in graph.source.branches[:_MOST_TRACES]:
            place = _mask_place(graph, branch, inputs[side])
            if place is not None and inputs[side][place].all():
                fixed.update(_fixed_input(first, graphs, inputs, side, place))
        if not first.request.options.static:
            fixed.update((each.value, each.seen) for each in _followed_switches(graphs, inputs, side))
    if not fixed and when == first.when and tuple(graphs) == first.graphs:
        return first
    return Examination(graphs, first.request, when, fixed)


def _mask_place(graph: Graph, branch: Branch, arrays: Sequence[Array]) -> int | None:
    """Which input it is, if the branch looks at a mask and at nothing else."""
    cone = cone_of([branch.value])
    if len(cone.inputs) != 1 or cone.has_weights or len(graph.inputs) < 2:
        return None
    place = graph.inputs.index(next(iter(cone.inputs)))
    return place if is_binary(arrays[place]) else None


def _fixed_input(
    first: Examination, graphs: Sequence[Graph], inputs: Inputs, side: int, place: int
) -> dict[Value, Array]:
    """A module that sees a mask of all ones may skip its masking. Both nets are then compared for that mask alone."""
    places = {side: place}
    if other := first.context.partner.get(first.nets[side].inputs[place]):
        places[1 - side] = first.nets[1 - side].inputs.index(other)
    return {graphs[own].inputs[index].outputs[0]: inputs[own][index] for own, index in places.items()}


def _on_other_data(graph: Graph, arrays: Sequence[Array]) -> list[Branch]:
    return [branch for branch in graph.source.branches if _mask_place(graph, branch, arrays) is None]


def _followed_switches(graphs: Sequence[Graph], inputs: Inputs, side: int) -> list[Branch]:
    """A graph that holds both ways is compared for the one that the other net's trace took."""
    if graphs[side].source.branches or not _on_other_data(graphs[1 - side], inputs[1 - side]):
        return []
    return switches(graphs[side], inputs[side])


class Paths:
    """Traces the live modules again until each of their branches has gone both ways."""

    def __init__(self, first: Examination) -> None:
        self._first = first
        self.branches: dict[tuple[int, object], Branch] = {}
        """By their side and their identity."""
        self._ways: defaultdict[tuple[int, object], set[bytes]] = defaultdict(set)
        self._read: set[tuple[int, str]] = set()
        self._seen = {self._record(first.graphs, first.inputs)}

    def _record(self, graphs: Sequence[Graph], inputs: Inputs) -> object:
        """Note which way each branch went, and give what tells this path from others."""
        ways = []
        for side, graph in enumerate(graphs):
            self._read.update((side, name) for name in read_weights([graph]))
            for branch in open_branches(graph):
                key = side, identity(branch)
                self.branches.setdefault(key, branch)
                self._ways[key].add(branch.seen.tobytes())
            own = _followed_switches(graphs, inputs, side) if inputs and not self._first.request.options.static else []
            ways.append(tuple(branch.seen.tobytes() for branch in (*graph.source.branches, *own)))
        # Where only sizes depend on the data, a path is new if it reaches other weights.
        return tuple(ways) if self.branches else len(self._read)

    def is_settled(self, key: tuple[int, object]) -> bool:
        """Whether a branch has gone both ways. What Python does with a number that it read is never settled."""
        return len(self._ways[key]) > 1 and self.branches[key].seen.dtype == bool

    @property
    def _has_untaken(self) -> bool:
        return any(len(ways) < 2 for ways in self._ways.values())

    def others(self) -> Iterator[Examination]:
        """A checked examination of each other path that is found."""
        first = self._first
        for variation in self._variations():
            if len(self._seen) > _MOST_PATHS:
                return
            inputs = first.for_both(variation.arrays)
            try:
                graphs = list(map(traced_on, first.graphs, inputs))
            except GraphconvError:  # a module does not take this input, so its branch stays untaken
                continue
            path = self._record(graphs, inputs)
            if path not in self._seen:
                self._seen.add(path)
                examination = _examination(first, graphs, inputs, f"for {variation.words}")
                examination.check(inputs, is_given=True, measures=not variation.is_extreme and not variation.is_far)
                yield examination

    def _variations(self) -> Iterator[Variation]:
        """Which are needed depends on the paths that the earlier ones took."""
        first = self._first
        net, arrays = first.nets[0], first.inputs[0]
        cones = [
            cone_of([*(x.value for x in g.source.branches), *selections(g), *switch_values(g)]) for g in first.graphs
        ]
        places, numbers = self._places_in(*cones), cones[0].numbers + cones[1].numbers
        reads_numbers = any(branch.seen.dtype != bool for branch in self.branches.values())
        if reads_numbers:
            yield from beyond_thresholds(first, places)
            yield from far_variations(net, arrays, places)
        yield from islice(variations(net, arrays, places, numbers), _MOST_TRACES)
        if self._has_untaken:  # a branch within another one has numbers of its own
            inner = cone_of([self.branches[key].value for key, ways in self._ways.items() if len(ways) < 2]).numbers
            fresh = [number for number in inner if number not in numbers]
            yield from islice(variations(net, arrays, places, fresh), _MOST_TRACES if fresh else 0)
        if self._has_untaken and not reads_numbers:
            yield from beyond_thresholds(first, places)
        for variation in islice(extreme_variations(net, arrays, places), _MOST_TRACES):
            if self._has_untaken:
                yield variation

    def _places_in(self, ours: Cone, theirs: Cone) -> list[int]:
        """Which inputs of A the conditions of either net depend on."""
        partner, places = self._first.context.partner, []
        for place, op in enumerate(self._first.nets[0].inputs):
            if op.nodes[0] in ours.inputs or (op in partner and partner[op].nodes[0] in theirs.inputs):
                places.append(place)
        return places

    def one_sided(self) -> Iterator[Finding]:
        """Where only one net has a branch that is not settled, nothing says that the nets agree on its other ways."""
        unsettled = [key for key in self.branches if not self.is_settled(key)]
        sides = [side for side, _ in unsettled]
        for side, place in unsettled:
            if sides.count(side) > sides.count(1 - side):
                yield _doubt(side, self.branches[side, place], has_counterpart=False)


def _doubt(side: int, branch: Branch, has_counterpart: bool) -> Finding:
    nodes = (branch.value.producer,) if branch.value.producer else ()
    facts = {"side": side, "branch": branch, "has_counterpart": has_counterpart}
    return Finding(Cause.BRANCH, () if side else nodes, nodes if side else (), facts=facts, is_shown=False)


def conditions_of(examination: Examination) -> Iterator[Examination]:
    """Where both nets branch, their paths only go together if they branch on the same conditions."""
    graphs, inputs, request = examination.graphs, examination.inputs, examination.request
    if not inputs:
        return
    followed = [[] if request.options.static else _followed_switches(graphs, inputs, side) for side in (0, 1)]
    ours, theirs = ([*graph.source.branches, *own] for graph, own in zip(graphs, followed, strict=True))
    if len(ours) != len(theirs):
        ours, theirs = ([*_on_other_data(graphs[side], inputs[side]), *followed[side]] for side in (0, 1))
    if not ours or not theirs:
        return
    if len(ours) != len(theirs) or (any(followed) and len(ours) > _MOST_PATHS):
        examination.general.append(_doubt(0, ours[0], has_counterpart=True))
        return
    # A switch cannot be fixed and be compared at once, so each gets an examination with those before it fixed.
    spans = [(place, place + 1) for place in range(len(ours))] if any(followed) else [(0, len(ours))]
    for start, end in spans:
        asked = [
            with_conditions_as_outputs(graph, own[start:end]) for graph, own in zip(graphs, (ours, theirs), strict=True)
        ]
        fixed = {each.value: each.seen for own in followed for each in own[:start]}
        found = Examination(asked, request, examination.when, fixed)
        found.check()
        found.general = []  # the conditions need not read all inputs
        yield found


def doubt_path_effects(examinations: Sequence[Examination]) -> None:
    """Probes ignore the branch that led to a path. So a difference that one path of one net has may never be met.

    It only counts if the outputs differ on that path's inputs, or if the other paths have it too.
    """
    graphs = examinations[0].graphs
    if len(examinations) < 2 or all(depends_on_data(graph) or switch_values(graph) for graph in graphs):
        return
    for examination in examinations:
        others = [{each.key for each in other.findings} for other in examinations if other is not examination]
        for finding in examination.findings if examination.outputs_agree else []:
            if finding.cause in _OF_STRUCTURE and any(finding.key not in x for x in others):
                finding.is_shown = False
