"""Recurrent layers, which are the LSTM, the GRU and the plain RNN, and the packed sequences that they can take."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from graphconv.errors import ShapeError
from graphconv.ir import Array, Dim, TensorType, Value, product
from graphconv.ops.kind import Cost, Kind, Trait, define
from graphconv.ops.schema import DIM, FLAG, NUMBER, one_of
from graphconv.ops.shapes import require_equal
from graphconv.ops.special import sigmoid

RECURRENT_MASK = 8
"""The place of the mask among the inputs of `recurrent`."""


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


def all_optional(optional: tuple[Any, ...]) -> tuple[Any, ...]:
    """The six optional inputs, with None for those that were left off the end."""
    return optional + (None,) * (6 - len(optional))


def _type(x: Value, w: Value, r: Value, *optional: Value | None, cell: str, **_: Any) -> list[TensorType]:
    require_equal(x.rank, 3, "the rank of a recurrent layer's input is wrong")
    steps, batch, features = x.dims
    require_equal(features, w.dims[1], "the input's features do not fit the weight")
    if mask := all_optional(optional)[-1]:
        if mask.rank not in (1, 2):
            raise ShapeError("a recurrent layer's mask has one or two axes")
        require_equal(mask.dims[-1], batch, "the mask does not fit the batch")
    shapes = [(steps, batch, r.dims[1]), (batch, r.dims[1]), (batch, r.dims[0] // _CELLS[cell].gates)]
    return [TensorType(shape, x.dtype) for shape in shapes]


def _cost(_out: Value, x: Value, w: Value, r: Value, *optional: Value | None, cell: str, **_: Any) -> Cost:
    w_bias, r_bias, _h, _c, projection, _mask = (0 if value is None else value.size for value in all_optional(optional))
    rows = product(x.dims[:-1])
    pointwise = r.dims[0] // _CELLS[cell].gates * _CELLS[cell].flops
    return Cost(rows * (w.size + r.size + projection), rows * (pointwise + w_bias + r_bias))


def _within(lengths: Array, steps: int) -> Array:
    """[steps, batch]: whether each step lies within its sequence."""
    return np.arange(steps)[:, None] < lengths


def _run(
    x: Array, w: Array, r: Array, *optional: Array | None, cell: str, reverse: bool, repeats_output: bool = False
) -> tuple[Array, ...]:
    w_bias, r_bias, h, c, projection, mask = all_optional(optional)
    h = np.zeros((x.shape[1], r.shape[1]), x.dtype) if h is None else h
    c = np.zeros((x.shape[1], len(r) // _CELLS[cell].gates), x.dtype) if c is None else c
    if mask is not None and mask.ndim == 1:
        mask = _within(mask, len(x))
    from_x = x @ w.T + (0 if w_bias is None else w_bias)
    outputs, output = [], np.zeros_like(h)
    order = slice(None, None, -1 if reverse else 1)
    for time in range(len(x))[order]:
        new_h, new_c = _CELLS[cell].step(from_x[time], h, c, lambda y: y @ r.T + (0 if r_bias is None else r_bias))
        new_h = new_h if projection is None else new_h @ projection.T
        if mask is None:
            output, h, c = new_h, new_h, new_c
        else:
            is_read = mask[time, :, None]
            output = np.where(is_read, new_h, output if repeats_output else 0)
            h, c = np.where(is_read, new_h, h), np.where(is_read, new_c, c)
        outputs.append(output)
    return np.stack(outputs[order]), h, c


def _pack_type(x: Value, _lengths: Value, rows: Dim, longest: Dim) -> list[TensorType]:
    return [TensorType((rows, *x.dims[2:]), x.dtype), TensorType((longest,), "int64")]


def _pack(x: Array, lengths: Array, **_: Any) -> tuple[Array, Array]:
    if (np.diff(lengths) > 0).any() or lengths[0] > len(x) or lengths[-1] < 1:
        raise ShapeError(f"the lengths must fall, from at most {len(x)} to at least 1")
    mask = _within(lengths, len(x))
    return x[mask], mask.sum(1)[: lengths.max()]


def _unpack_type(rows: Value, _batch_sizes: Value, steps: Dim, batch: Dim, **_: Any) -> list[TensorType]:
    return [TensorType((steps, batch, *rows.dims[1:]), rows.dtype), TensorType((batch,), "int64")]


def _unpack(
    rows: Array, batch_sizes: Array, steps: int = 0, to_longest: bool = True, padding: float = 0, **_: Any
) -> tuple[Array, Array]:
    mask = _within(batch_sizes, batch_sizes[0]).T
    x = np.full((len(mask) if to_longest else steps, mask.shape[1], *rows.shape[1:]), padding, rows.dtype)
    x[: len(mask)][mask] = rows
    return x, mask.sum(0)


def _packed_type(rows: Value, _batch_sizes: Value, *inputs: Any, cell: str, reverse: bool) -> list[TensorType]:
    w, r, _w_bias, _r_bias, h, *_ = inputs
    every, *last = _type(Value((1, h.dims[0], rows.dims[1]), rows.dtype), w, r, cell=cell)
    return [TensorType((rows.dims[0], r.dims[1]), every.dtype), *last]


def _run_packed(rows: Array, batch_sizes: Array, w: Array, r: Array, *optional: Any, **how: Any) -> tuple[Array, ...]:
    x, lengths = _unpack(rows, batch_sizes)
    every, h, c = _run(x, w, r, *all_optional(optional)[:-1], lengths, **how)
    return _pack(every, lengths)[0], h, c


_ATTRIBUTES = {"cell": one_of(*_CELLS), "reverse": FLAG.defaulting_to(False)}
define(
    Kind(
        "recurrent",
        "One recurrent layer in one direction. `x` is [steps, batch, in], `w` is [gates * hidden, in], `r` is "
        "[gates * hidden, out], `h` is [batch, out], `c` is [batch, hidden] and an LSTM's projection is [out, hidden]. "
        "Gates are in PyTorch's order: i, f, g, o for an LSTM, and r, z, n for a GRU. "
        "The outputs are every h, the last h and the last c, which is zeros unless the cell is an LSTM. "
        "`mask` is [steps, batch] booleans, or the length of each sequence. A step that it leaves out keeps the state, "
        "and gives zeros or, with `repeats_output`, the output before it.",
        inputs=["x", "w", "r", "w_bias?", "r_bias?", "h?", "c?", "projection?", "mask?"],
        attributes={**_ATTRIBUTES, "repeats_output": FLAG.defaulting_to(False)},
        shape=_type,
        cost=_cost,
        run=_run,
        traits=Trait.PRODUCT,
    ),
    Kind(
        "pack",
        "PyTorch's packed sequence, of a `x` that is [steps, batch, ...] and has its longest sequence first. "
        "The outputs are the rows that are no padding, step by step, and how many of them each step has. "
        "The data decides how long both are, and `rows` and `longest` are what is known of that before.",
        inputs=["x", "lengths"],
        attributes={"rows": DIM, "longest": DIM},
        shape=_pack_type,
        run=_pack,
    ),
    Kind(
        "unpack",
        "The reverse of `pack`, which gives the padded sequences and their lengths. "
        "With `to_longest` they end where the longest does, and `steps` is only what is known of that before.",
        inputs=["rows", "batch_sizes"],
        attributes={"steps": DIM, "batch": DIM, "to_longest": FLAG, "padding": NUMBER.defaulting_to(0)},
        shape=_unpack_type,
        run=_unpack,
    ),
    Kind(
        "packed_recurrent",
        "`recurrent`, which takes and gives the rows of a packed sequence. It does no work on padding.",
        inputs=["rows", "batch_sizes", "w", "r", "w_bias?", "r_bias?", "h", "c?", "projection?"],
        attributes=_ATTRIBUTES,
        shape=_packed_type,
        cost=lambda out, rows, _batch_sizes, *inputs, **how: _cost(out, rows, *inputs, **how),
        run=_run_packed,
        traits=Trait.PRODUCT,
    ),
)
