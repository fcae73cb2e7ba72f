"""Describes a recurrent layer, so that it can become one `recurrent` step or else a loop over its cell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from graphconv.convert import Emitter, Shape, Value

Activation: TypeAlias = Callable[[Emitter, Value], Value]
State: TypeAlias = Sequence[Value]


class Fused(NamedTuple):
    """A cell that the kind `recurrent` has."""

    cell: str
    weights: Callable[[Emitter], Sequence[Value | None]]
    """Gives the kind's `w`, `r`, `w_bias` and `r_bias`."""


class Cell(NamedTuple):
    name: str
    state_shapes: Sequence[Shape]
    """Without the batch axis. The first state is also the cell's output."""
    step: Callable[[Emitter, Value, State], State]
    """From one step's input and the state, to the next state."""
    fused: Fused | None = None


@dataclass
class Recurrence:
    cell: Cell
    x: Value
    prepare: Activation
    """Turns `x` into real numbers of the shape [steps, batch, ...]."""
    finish: Callable[[Emitter, Value, State], Sequence[Value]]
    """Gives the op's outputs, from the last state and from the cell's outputs in the order of the input's steps."""
    initial: Sequence[Value] = ()
    """The first state. It is zero if this is empty."""
    reverse: bool = False
    mask: Value | None = None
    """[batch, steps]. Where it is false, the state stays as it is."""
    zero_where_masked: bool = False
    """A masked step gives zeros, and not the output of the step before it."""
