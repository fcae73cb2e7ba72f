"""One examination of two graphs, for one set of inputs: match their ops, check the pairs, and run both."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from graphconv.compare.check.checker import Checker
from graphconv.compare.check.context import Context
from graphconv.compare.check.evidence import Cause, Check, Evidence, Finding, Offset, behind
from graphconv.compare.check.ports import reordered_ports, unpaired_ports
from graphconv.compare.check.values import ValueCheck
from graphconv.compare.match import Matching, match
from graphconv.compare.match.values import pairs_by_values
from graphconv.compare.numeric.inputs import inputs_for_both
from graphconv.compare.numeric.runs import Runs
from graphconv.compare.numeric.sampling import QUANTISED_SPACING
from graphconv.compare.options import Options
from graphconv.compare.view.constants import spacing
from graphconv.compare.view.ops import Op
from graphconv.compare.view.preparing import Prepared, prepare_nets
from graphconv.ir import Array, Graph, Value


@dataclass(frozen=True)
class Request:
    """What stays the same over all examinations of two nets."""

    options: Options
    names: Mapping[str, str]
    """The user's pairs."""
    is_one_net: bool = False


class Examination:
    def __init__(
        self, graphs: Sequence[Graph], request: Request, when: str = "", fixed: Mapping[Value, Array] | None = None
    ) -> None:
        """This only matches the ops. `when` says how the inputs differ from those of the first examination."""
        self.graphs, self.request, self.when, self.fixed = (graphs[0], graphs[1]), request, when, fixed or {}
        self.prepared: Prepared = prepare_nets(graphs, self.fixed)
        self.nets = self.prepared.nets
        self.matching = self._match()
        options = request.options._replace(has_half_weights=any(map(_has_half_weights, graphs)))
        self.context = Context(self.nets, self.matching.partner, options, is_one_net=request.is_one_net)
        self.context.liberties = self.prepared.liberties
        self.inputs: Sequence[Sequence[Array]] = ()
        self.roots: list[Check] = []
        """The checks of the outputs, on which all others hang."""
        self.general: list[Finding] = []
        """The findings that belong to no pair of tensors."""

    def _match(self, known: Sequence[tuple[Op, Op]] = ()) -> Matching:
        return match(*self.nets, not self.request.options.ignore_weights, self.request.names, known)

    @cached_property
    def spacing(self) -> float:
        """Of the coarsest numbers that either net computes with, or keeps its layers' weights in."""
        origins = (each.origin for net in self.nets for op in net.ops for each in op.constants if each.weight)
        stored = (QUANTISED_SPACING if origin.quanta else origin.spacing for origin in origins)
        rounded = QUANTISED_SPACING if self.prepared.quantised is not None else 0.0
        return max(rounded, *map(spacing, self.prepared.precisions), *stored)

    @property
    def can_run(self) -> bool:
        options = self.request.options
        return not options.static and not options.ignore_weights and all(net.is_readable for net in self.nets)

    def check(self, inputs: Sequence[Sequence[Array]] = (), is_given: bool = False, measures: bool = True) -> None:
        """Without `inputs`, one list for each net, neither net is run."""
        context, self.inputs = self.context, inputs
        if inputs and self.can_run:
            context.runs = Runs(self.nets, inputs, is_given)
            context.likeness = max(context.likeness, 8 * self.spacing)
            self._match_by_values(context.runs)
        self.roots = Checker(context).run()
        self.general = [*unpaired_ports(context), *reordered_ports(context, self.matching.named), *self._roundings()]
        if context.runs and measures:
            coarser = self.prepared.coarser_side
            checks = behind(self.roots)
            ValueCheck(context, context.runs, self.spacing, None if coarser is None else 1 - coarser).run(checks)
            failures = context.runs.failures
            if len(failures) == 1 or (failures and any(each.evidence is Evidence.SAMPLED for each in checks)):
                self.general.append(Finding(Cause.RUN_FAILED, (), (), facts={"failures": failures}, is_shown=False))

    def for_both(self, arrays: Sequence[Array]) -> list[list[Array]]:
        """Other inputs for A, and the same numbers as B takes them."""
        return inputs_for_both(self.nets, self.context.partner, dict(zip(self.graphs[0].inputs, arrays, strict=True)))

    @property
    def findings(self) -> list[Finding]:
        return [finding for check in behind(self.roots) for finding in check.findings]

    @property
    def outputs_agree(self) -> bool:
        """Whether the run gave the same outputs, but for rounding."""
        measurements = [check.measurement for check in self.roots]
        return all(each and each.total_sqnr_db > -20 * math.log10(100 * self.spacing) for each in measurements)

    def _match_by_values(self, runs: Runs) -> None:
        """Where the structure has left ops without a partner, their results may find one."""
        partner = self.context.partner
        if all(op in partner for op in self.nets[0].ops) and all(op in partner for op in self.nets[1].ops):
            return
        found = list(pairs_by_values(*self.nets, runs.summaries))
        if self.prepared.quantised is not None:  # a rounded layer can give the values of the ReLU after it
            found = [(a, b) for a, b in found if a.kind == b.kind]
        if any(partner.get(a) is not b for a, b in found):
            ports = [(op, partner[op]) for op in self.nets[0].inputs if op in partner]
            self.context.partner = self._match([*ports, *found]).partner

    def _roundings(self) -> Iterator[Finding]:
        side = self.prepared.quantised
        if side is None:
            return
        of_weights = [op.nodes for op in self.nets[side].ops if any(each.origin.quanta for each in op.constants)]
        for nodes in self.prepared.roundings or of_weights:
            a, b = ((), nodes) if side else (nodes, ())
            yield Finding(Cause.ROUNDING, a, b, facts={"side": side}, offset=Offset.NOTHING)


def _has_half_weights(graph: Graph) -> bool:
    return any(value.is_weight and value.dtype == "float16" for node in graph.nodes for value in node.outputs)
