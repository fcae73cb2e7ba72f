"""What a comparison found, as plain data."""

from dataclasses import dataclass, field

from graphconv.compare.verdict import Verdict
from graphconv.ir import Array, Graph


@dataclass(frozen=True)
class Difference:
    kind: str
    """`attribute`, `operator`, `weight`, `wiring`, `shape`, `missing`, `extra` or `value`."""
    a: list[str]
    """The names of A's nodes or, where A has none, of the nearest."""
    b: list[str]
    message: str


@dataclass(frozen=True)
class Undecided:
    a: list[str]
    b: list[str]
    reason: str


@dataclass(frozen=True)
class Pair:
    """Nodes that play the same part in both nets."""

    a: list[str]
    b: list[str]
    max_abs_error: float | None
    """Between their values, with all that piled up before them. None if they have none to compare."""
    evidence: str = "unknown"
    """`proved`, `sampled`, `refuted` or `unknown`."""
    sqnr_db: float | None = None
    """The ratio of the signal to the error that this pair adds, in decibels. Lower is worse."""
    total_sqnr_db: float | None = None
    """The same, with all the error that piled up before it."""
    layer_a: str = field(default="", repr=False)
    layer_b: str = field(default="", repr=False)
    what: str = field(default="", repr=False)


@dataclass(frozen=True)
class Parameter:
    """How a weight of B should be made from one of A, for the nets to be the same."""

    a: str
    b: str
    transform: tuple[str, ...]
    """The steps that turn A's tensor into B's."""
    numpy: str | None
    """Those steps as an expression in `a`, where they only rearrange it or cut a part out of it."""


@dataclass(frozen=True, eq=False)
class Counterexample:
    """An input on which the outputs differ."""

    inputs: dict[str, Array]
    """By the names of A's inputs."""
    description: str
    output: str
    max_abs_error: float


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """The fields of a Comparison, which is all that the renderers need."""

    graphs: tuple[Graph, Graph]
    differences: list[Difference] = field(default_factory=list)
    """Causes only, in data-flow order."""
    undecided: list[Undecided] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)
    parameters: list[Parameter] = field(default_factory=list)
    allowed: list[Difference] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    verdict: Verdict = "undecided"
    scope: list[str] = field(default_factory=list)
    """Sentences that say what the verdict covers."""
    ranking: list[Pair] = field(default_factory=list)
    """For a quantised or half-precision copy, its layers by the error that each adds, the worst first."""
    counterexample: Counterexample | None = None
