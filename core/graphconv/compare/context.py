"""What the checks of all pairs share."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from graphconv.compare.alignment import Alignment
from graphconv.compare.constants import Constant
from graphconv.compare.ends import likely_layout
from graphconv.compare.findings import Options
from graphconv.compare.form import Edge, Nodes, Op
from graphconv.compare.gaps import Gaps
from graphconv.compare.layout import KEPT, Layout
from graphconv.compare.native import NativeValues
from graphconv.compare.parameters import ParameterMap
from graphconv.compare.probing import Prober
from graphconv.compare.signatures import fingerprint
from graphconv.compare.wording import Names


class Relation(NamedTuple):
    """How a tensor of B holds the elements of one of A."""

    layout: Layout | None
    """None where their sizes differ."""
    guessed: bool = False
    """It goes by unequal shapes alone, so a misfit further on may be the effect of the difference before it."""
    since: tuple[Nodes, Nodes] = ((), ())
    """The rearrangements that set the two apart."""


def guess(a: Edge, b: Edge) -> Relation:
    """The relation with which to go on after a difference."""
    if a.shape == b.shape or -1 in a.shape + b.shape:
        return Relation(KEPT, a.shape != b.shape)
    return Relation(likely_layout(a.shape, b.shape) or (KEPT if a.op.size == b.op.size else None), True)


@dataclass
class Context:
    alignment: Alignment
    options: Options
    native: NativeValues = field(default_factory=NativeValues)
    relations: dict[Op, Relation] = field(default_factory=dict)
    """For each op of A that has been judged."""
    parameters: ParameterMap = field(default_factory=ParameterMap)
    weights_agreed: int = 0

    @cached_property
    def partner(self) -> dict[Op, Op]:
        return self.alignment.partner

    @cached_property
    def names(self) -> list[Names]:
        return [Names(form.graph) for form in self.alignment.forms]

    @cached_property
    def gaps(self) -> Gaps:
        return Gaps(self.partner, self.names)

    @cached_property
    def prober(self) -> Prober:
        return Prober(self.partner, self.native, self.options, [op for form in self.alignment.forms for op in form.ops])

    @cached_property
    def _owners(self) -> dict[object, Op]:
        return {key: op for op, key in self.alignment.a.prints.items() if key is not None}

    def relate(self, a: Op, relation: Relation) -> None:
        self.relations[a], self.prober.layouts[a] = relation, relation.layout

    def of_a(self, op: Op) -> Op | None:
        """The op if it is A's, or else its partner."""
        return op if op in self.alignment.a.own else self.partner.get(op)

    def whose(self, weight: Constant, other_than: Op) -> str | None:
        """The layer of A that has this weight of B."""
        owner = self._owners.get(fingerprint(weight, True))
        return self.names[0].title(owner.nodes) + owner.part if owner and owner is not other_than else None
