"""What the checks establish: facts, with no wording."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from graphconv.compare.numeric.sampling import Counterexample
from graphconv.compare.view.ops import Edge, Nodes, Op
from graphconv.passes.layout import Layout


class Evidence(Enum):
    PROVED = "proved"
    """The same kind, attributes, wiring and weights."""
    SAMPLED = "sampled"
    """Spelled differently, and equal on probes that include every boundary in either region."""
    REFUTED = "refuted"
    """A difference was shown."""
    UNKNOWN = "unknown"


class Cause(Enum):
    """Why a check did not succeed."""

    KIND = auto()
    ATTRIBUTE = auto()
    DTYPE = auto()
    OVERFLOW = auto()
    NAN_GUARD = auto()
    GAP = auto()
    """The inputs of two paired ops come from ops that are no pair."""
    OPERAND = auto()
    """An input is computed on one side, and stored or absent on the other."""
    INPUT_ORDER = auto()
    ARRANGEMENT = auto()
    SHAPE = auto()
    WEIGHT = auto()
    WEIGHT_SHAPE = auto()
    WEIGHT_ORDER = auto()
    """The weights would agree if the layers got their inputs in one order."""
    EPSILON = auto()
    STAGE = auto()
    """One side has a bias, a scale or a batch normalisation that the other lacks."""
    MASK = auto()
    REGION = auto()
    """Two regions agree on ordinary numbers but not on all."""
    ROUNDING = auto()
    PORT_MISSING = auto()
    PORT_ORDER = auto()
    VALUE = auto()
    OUTPUTS = auto()
    """The layers left doubts, and an input was found on which the outputs differ."""
    MASKED_ROWS = auto()
    UNREAD_WEIGHT = auto()
    NO_WEIGHTS = auto()
    NO_RULE = auto()
    UNCHECKED = auto()
    """An earlier difference has left the two ops with inputs that cannot be held against each other."""
    DRIFT = auto()
    RUN_FAILED = auto()
    BRANCH = auto()
    SIZES = auto()


class Offset(Enum):
    """What may make up for a difference, as a halved weight does for a doubled input."""

    NOTHING = auto()
    """Probes of a larger region could miss it."""
    ELEMENTWISE = auto()
    """It shows on rare numbers alone, which probes only reach through elementwise ops."""
    ANY = auto()


@dataclass(eq=False)
class Finding:
    cause: Cause
    a: Nodes
    """The nodes at fault. There are none on a side that lacks something."""
    b: Nodes
    ops: tuple[Op, Op] | None = None
    """Where it was found."""
    facts: dict[str, Any] = field(default_factory=dict)
    is_shown: bool = True
    """False while it may be another spelling of the same thing, or where nothing is known."""
    offset: Offset = Offset.ANY
    counterexample: Counterexample | None = None

    @property
    def key(self) -> tuple[object, ...]:
        """What stays the same when the nets are examined again for other inputs."""
        names = (tuple(node.name for node in nodes) for nodes in (self.a, self.b))
        return self.cause, *names, self.facts.get("key"), self.facts.get("part"), self.is_shown


class Relation(NamedTuple):
    """How a tensor of B holds the elements of one of A."""

    layout: Layout | None
    """None where their sizes differ."""
    is_guess: bool = False
    """It goes by unequal shapes alone, so a misfit further on may be the effect of the difference before it."""
    since: tuple[Nodes, Nodes] = ((), ())
    """The rearrangements that set the two apart."""


class Measurement(NamedTuple):
    """How two tensors differed in the run of both nets."""

    largest: float
    total_sqnr_db: float
    sqnr_db: float
    """Of the error that this pair adds."""


@dataclass(eq=False)
class Check:
    """The claim that two tensors are equal, given that the claims in `needs` hold."""

    a: Edge
    b: Edge
    ops: list[Op]
    """The ops of both nets that it answers for."""
    needs: list[Check] = field(default_factory=list)
    relation: Relation = Relation(None)  # noqa: RUF009
    evidence: Evidence = Evidence.UNKNOWN
    findings: list[Finding] = field(default_factory=list)
    measurement: Measurement | None = None

    @property
    def holds(self) -> bool:
        return self.evidence is Evidence.PROVED or self.evidence is Evidence.SAMPLED

    def conclude(self, findings: list[Finding], otherwise: Evidence = Evidence.UNKNOWN) -> None:
        self.findings = findings
        if findings:
            self.evidence = Evidence.REFUTED if any(each.is_shown for each in findings) else Evidence.UNKNOWN
        else:
            self.evidence = otherwise


def behind(roots: Iterable[Check]) -> list[Check]:
    """The checks that `roots` rest on, each after those that it needs."""
    found: dict[Check, None] = {}
    entered: set[Check] = set()
    pending = list(roots)[::-1]
    while pending:
        check = pending[-1]
        if check in entered:
            found[pending.pop()] = None
        else:
            entered.add(check)
            pending += (need for need in reversed(check.needs) if need not in entered)
    return list(found)
