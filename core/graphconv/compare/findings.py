"""What the checks hand to the judge, and the settings that they share."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from graphconv.compare.constants import FLOAT32_SPACING
from graphconv.compare.form import Nodes, Stage


class Hold(Enum):
    """What it takes to set a finding aside."""

    FIRM = auto()
    """Nothing does: a probe could miss it."""
    LOCAL = auto()
    """The two ops give the same on every probe."""
    SOFT = auto()
    """A larger region does, since something nearby makes up for it."""


@dataclass(eq=False)
class Finding:
    kind: str
    a: Nodes
    b: Nodes
    text: str
    hold: Hold = Hold.SOFT
    sure: bool = True
    """False while it may be another spelling of the same thing. Unless values settle that, it is undecided."""
    topic: str = ""
    """What it is about, where findings on one topic may have one cause: `bias`, `factor`, `no weights`."""
    subject: str = ""
    """What one side has and the other lacks."""
    stages: tuple[Stage, ...] = ()
    """The scales, shifts and normalisations with which that ends."""
    shorter: str = ""
    """The text if the other side turns out to have those after all."""
    lead: int | None = None
    """The side whose name for the layer says more, where that is known."""
    at: tuple[Nodes, Nodes] | None = None
    """The nodes to name in the message, if not all."""
    titled: bool = True
    """Whether the message starts with the layer's name."""

    @property
    def is_about_weights(self) -> bool:
        return self.kind == "weight" or self.topic == "bias"


class Tolerance(NamedTuple):
    rtol: float | None = None
    atol: float | None = None

    def relative(self, spacing: float, steps: float) -> float:
        """`steps` of float32 rounding or, where numbers were stored more coarsely, two steps of that."""
        return max(steps * FLOAT32_SPACING, 2 * spacing) if self.rtol is None else self.rtol


class Options(NamedTuple):
    static: bool = False
    ignore_weights: bool = False
    tolerance: Tolerance = Tolerance()
