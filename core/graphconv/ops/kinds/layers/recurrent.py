"""Recurrent layers: LSTM, GRU and the plain RNN."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from graphconv.ir import Array, TensorType, Value, product
from graphconv.ops.kind import Cost, Kind, Trait, define
from graphconv.ops.schema import (
    FLAG,
    one_of,
)
from graphconv.ops.shapes import require_equal
from graphconv.ops.special import sigmoid


def _lstm(from_x: Array, h: Array, c: Array, recur: Callable[[Array], Array]) -> tuple[Array, Array]:
    i, f, g, o = np.split(from_x + recur(h), 4, -1)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def _gru(reset_first: bool) -> Callable[..., tuple[Array, Array]]:
    def step(from_x: Array, h: Array, c: Array, recur: Callable[[Array], Array]) -> tuple[Array, Array]:
        (xr, xz, xn), (hr, hz, hn) = np.split(from_x, 3, -1), np.split(recur(h), 3, -1)
        reset, keep = sigmoid(xr + hr), sigmoid(xz + hz)
        new = np.tanh(xn + (np.split(recur(reset * h), 3, -1)[2] if reset_first else reset * hn))
        return (1 - keep) * new + keep * h, c

    return step


class _Cell(NamedTuple):
    gates: int
    flops: int
    """Per hidden unit and step, besides the products and the biases."""
    step: Callable[..., tuple[Array, Array]]


_CELLS = {
    "lstm": _Cell(4, 13, _lstm),
    "gru": _Cell(3, 11, _gru(reset_first=False)),
    "gru_reset_first": _Cell(3, 11, _gru(reset_first=True)),
    "tanh": _Cell(1, 2, lambda from_x, h, c, recur: (np.tanh(from_x + recur(h)), c)),
    "relu": _Cell(1, 2, lambda from_x, h, c, recur: (np.maximum(from_x + recur(h), 0), c)),
}


def _all_optional(optional: tuple[Any, ...]) -> tuple[Any, ...]:
    """The five optional inputs, with None for those that were left off the end."""
    return optional + (None,) * (5 - len(optional))


def _type(x: Value, w: Value, r: Value, *_: Value | None, cell: str, reverse: bool) -> list[TensorType]:
    require_equal(x.rank, 3, "the rank of a recurrent layer's input is wrong")
    steps, batch, features = x.dims
    require_equal(features, w.dims[1], "the input's features do not fit the weight")
    shapes = [(steps, batch, r.dims[1]), (batch, r.dims[1]), (batch, r.dims[0] // _CELLS[cell].gates)]
    return [TensorType(shape, x.dtype) for shape in shapes]


def _cost(_out: Value, x: Value, w: Value, r: Value, *optional: Value | None, cell: str, reverse: bool) -> Cost:
    w_bias, r_bias, _, _, projection = (0 if value is None else value.size for value in _all_optional(optional))
    rows = product(x.dims[:2])
    pointwise = r.dims[0] // _CELLS[cell].gates * _CELLS[cell].flops
    return Cost(rows * (w.size + r.size + projection), rows * (pointwise + w_bias + r_bias))


def _run(x: Array, w: Array, r: Array, *optional: Array | None, cell: str, reverse: bool) -> tuple[Array, ...]:
    w_bias, r_bias, h, c, projection = _all_optional(optional)
    h = np.zeros((x.shape[1], r.shape[1]), x.dtype) if h is None else h
    c = np.zeros((x.shape[1], len(r) // _CELLS[cell].gates), x.dtype) if c is None else c
    order = slice(None, None, -1 if reverse else 1)
    states = []
    for from_x in (x @ w.T + (0 if w_bias is None else w_bias))[order]:
        h, c = _CELLS[cell].step(from_x, h, c, lambda state: state @ r.T + (0 if r_bias is None else r_bias))
        h = h if projection is None else h @ projection.T
        states.append(h)
    return np.stack(states[order]), h, c


define(
    Kind(
        "recurrent",
        "One recurrent layer in one direction. `x` is [steps, batch, in], `w` is [gates * hidden, in], `r` is "
        "[gates * hidden, out], `h` is [batch, out], `c` is [batch, hidden] and an LSTM's projection is [out, hidden]. "
        "Gates are in PyTorch's order: i, f, g, o for an LSTM, and r, z, n for a GRU. "
        "The outputs are every h, the last h and the last c, which is zeros unless the cell is an LSTM.",
        inputs=["x", "w", "r", "w_bias?", "r_bias?", "h?", "c?", "projection?"],
        attributes={"cell": one_of(*_CELLS), "reverse": FLAG.defaulting_to(False)},
        shape=_type,
        cost=_cost,
        run=_run,
        traits=Trait.PRODUCT,
    )
)
