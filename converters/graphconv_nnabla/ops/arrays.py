"""Functions that make or rearrange tensors."""

from collections.abc import Sequence
from typing import Any

from graphconv.convert import Dim, Emitter, Rule, ShapeError, TensorType, Value, axis_of, known, literal, number
from graphconv_nnabla.ops.support import Ints, along, as_number, choose, count_up

_NO_BOUND = 2**31 - 1
"""Stands for None in a Slice."""
_PAD_MODES = {"": "constant", "constant": "constant", "reflect": "reflect", "repeat": "edge"}


def _slice(emit: Emitter, x: Value, *, start: Ints, stop: Ints, step: Ints) -> Value:
    """The bounds cover the last axes."""
    if not len(start) == len(stop) == len(step) <= x.rank:
        raise ShapeError("its starts, stops and steps do not fit the axes of its input")
    for axis, bounds in enumerate(zip(start, stop, step, strict=True), x.rank - len(start)):
        first, last, stride = (None if bound == _NO_BOUND else bound for bound in bounds)
        length = known(x.dims[axis]) or _NO_BOUND
        if slice(first, last, stride or 1).indices(length) != (0, length, 1):
            x = emit.slice(x, axis, first, last, 1 if stride is None else stride)
    return x


def pad(emit: Emitter, x: Value, *, pad_width: Ints, mode: str, constant_value: float) -> Value:
    """The widths are a pair for each of the last axes."""
    if len(pad_width) % 2:
        raise ShapeError("its widths are not in pairs")
    pairs = list(zip(pad_width[::2], pad_width[1::2], strict=True))
    pads = [(0, 0)] * (x.rank - len(pairs)) + pairs
    return emit("pad", x, pads=pads, mode=choose(_PAD_MODES, mode), value=constant_value)


def _shift(emit: Emitter, x: Value, *, shifts: Ints, border_mode: str) -> Value:
    mode = choose({"reflect": "symmetric", "nearest": "edge", "": "edge"}, border_mode)
    for axis, shift in enumerate(shifts, x.rank - len(shifts)):
        if shift:
            pads = [(max(shift, 0), max(-shift, 0)) if at == axis else (0, 0) for at in range(x.rank)]
            wide = emit("pad", x, pads=pads, mode=mode)
            x = emit.slice(wide, axis, max(-shift, 0), x.dims[axis] + max(-shift, 0))
    return x


def _split(emit: Emitter, x: Value, *, axis: int, stored: Sequence[TensorType]) -> list[Value]:
    if x.dims[axis_of(axis, x.rank)] != len(stored):
        raise ShapeError(f"it has {len(stored)} outputs, which is not the length of the axis that it splits")
    return [emit.select(x, axis, index) for index in range(len(stored))]


def _broadcast_to(emit: Emitter, like: Value, x: Value, *, axis: int) -> Value:
    trailing = 0 if axis < 0 else like.rank - x.rank - axis
    return emit("expand", emit.reshape(x, (*x.dims, *[1] * min(trailing, like.rank))), shape=like.dims)


def _tile(emit: Emitter, x: Value, *, reps: Ints) -> Value:
    x = emit.reshape(x, (*[1] * (len(reps) - x.rank), *x.dims))
    return emit("tile", x, repeats=(*[1] * (x.rank - len(reps)), *reps))


def _meshgrid(emit: Emitter, *vectors: Value, ij_indexing: bool) -> list[Value]:
    axes = list(range(len(vectors)))
    if not ij_indexing:
        axes[:2] = reversed(axes[:2])
    shape = [vectors[axis].size for axis in axes]
    return [emit("expand", along(emit, x, at, len(axes)), shape=shape) for x, at in zip(vectors, axes, strict=True)]


def _eye(emit: Emitter, rows: Dim, columns: Dim, k: int = 0) -> Value:
    return emit("equal", along(emit, emit("add", count_up(emit, rows), float(k)), 0, 2), count_up(emit, columns))


def _matrix_diag(emit: Emitter, x: Value) -> Value:
    return emit("where", _eye(emit, x.dims[-1], x.dims[-1]), emit.unsqueeze(x, [-1]), 0.0)


def _linspace(emit: Emitter, *, start: float, stop: float, num: int) -> Value:
    return emit("add", emit("mul", count_up(emit, num), (stop - start) / max(num - 1, 1)), start)


def _random(distribution: str, *names: str, dtype: str = "float32") -> Rule:
    def rule(emit: Emitter, *, shape: Ints, **args: Any) -> Value:
        parameters = [args[name] for name in names]
        return emit("random", shape=shape, dtype=dtype, distribution=distribution, parameters=parameters)

    return rule


RULES: dict[str, Rule] = {
    "Reshape": lambda emit, x, *, shape: emit("reshape", x, shape=shape),
    "Transpose": lambda emit, x, *, axes: emit("transpose", x, perm=axes),
    "Concatenate": lambda emit, *parts, axis: emit("concat", *parts, axis=axis),
    "Stack": lambda emit, *parts, axis: emit.stack(parts, axis),
    "Split": _split,
    "Slice": _slice,
    "Pad": pad,
    "Shift": _shift,
    "Flip": lambda emit, x, *, axes: emit.flip(x, axes),
    "Broadcast": lambda emit, x, *, shape: emit("expand", x, shape=shape),
    "BroadcastTo": _broadcast_to,
    "Tile": _tile,
    "Meshgrid": _meshgrid,
    "Trilu": lambda emit, x, *, k, upper: emit("trilu", x, upper=upper, k=k),
    "MatrixDiag": _matrix_diag,
    "MatrixDiagPart": lambda emit, x: emit.slice(emit.flatten(x, -2), -1, None, None, number(x.dims[-1]) + 1),
    "EyeLike": lambda emit, x, *, k: as_number(emit, _eye(emit, x.dims[0], x.dims[1], k)),
    "Shape": lambda emit, x, *, start, end: emit.slice(emit("shape", x), 0, start, end or None),
    "Assign": lambda emit, _target, source: source,
    "Sink": lambda emit, *_, one_input_grad: emit("identity", literal(0.0, "float32")),
    "Constant": lambda emit, *, val, shape: emit("fill", shape=shape, value=val, dtype="float32"),
    "Arange": lambda emit, *, start, stop, step: emit("range", start=start, stop=stop, step=step, dtype="float32"),
    "Linspace": _linspace,
    "Rand": _random("uniform", "low", "high"),
    "Randint": _random("integers", "low", "high", dtype="int32"),
    "Randn": _random("normal", "mu", "sigma"),
    "RandBinomial": _random("binomial", "n", "p"),
    "RandBeta": _random("beta", "alpha", "beta"),
    "RandGamma": _random("gamma", "k", "theta"),
}
