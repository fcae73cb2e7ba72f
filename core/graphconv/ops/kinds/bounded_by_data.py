"""`range`, `slice`, `pad` and `resize` with bounds that are tensors. `shape` is what is known of the result before."""

from typing import Any

import numpy as np

from graphconv.ir import UNKNOWN, Array, Dim, Shape, TensorType, Value
from graphconv.ir.limits import check_tensor
from graphconv.ops.kind import KINDS, Kind, Trait, define
from graphconv.ops.kinds.layers import resampling  # noqa: F401  (defines `resize`)
from graphconv.ops.kinds.tensors import layout  # noqa: F401  (defines `pad`)
from graphconv.ops.schema import AXIS, DIM, INTEGER, SHAPE, optional
from graphconv.ops.shapes import replaced

_PAD, _RESIZE = KINDS["pad"], KINDS["resize"]


def _range(start: Array, stop: Array, step: Array) -> Array:
    count = max(int(-((start.item() - stop.item()) // step.item())), 0)
    check_tensor(Value((count,), "int64"))
    return np.asarray(start + np.arange(count) * step)


def _slice_type(x: Value, start: Value, stop: Value, axis: int, step: int, length: Dim | None) -> TensorType:
    return TensorType(replaced(x.dims, axis, UNKNOWN if length is None else length), x.dtype)


def _slice(x: Array, start: Array, stop: Array, axis: int, step: int, **_: Any) -> Array:
    return x[(*[slice(None)] * axis, slice(int(start), int(stop), step))]


def _given_type(x: Value, _bounds: Value, shape: Shape, **_: Any) -> TensorType:
    return TensorType(shape, x.dtype)


def _run_at_size(kind: Kind, x: Array, shape: list[int], **attrs: Any) -> Any:
    check_tensor(Value(tuple(shape), x.dtype.name))
    assert kind.run is not None
    return kind.run(x, **attrs)


def _pad(x: Array, pads: Array, shape: Shape, **how: Any) -> Any:
    return _run_at_size(_PAD, x, (pads.sum(1) + x.shape).tolist(), pads=pads.tolist(), **how)


def _resize(x: Array, target: Array, shape: Shape, **how: Any) -> Any:
    sizes, scales = target.tolist(), None
    if target.dtype.kind == "f":
        sizes, scales = (np.array(x.shape, np.float32) * target).astype(np.int64).tolist(), target.tolist()
    return _run_at_size(_RESIZE, x, sizes, sizes=sizes, scales=scales, **how)


def _attributes_but(kind: Kind, *left_out: str) -> dict[str, Any]:
    return {"shape": SHAPE, **{name: each for name, each in kind.attributes.items() if name not in left_out}}


define(
    Kind(
        "range_by",
        "`range`, from three scalars.",
        inputs=["start", "stop", "step"],
        shape=lambda start, stop, step: TensorType((UNKNOWN,), start.dtype),
        run=_range,
    ),
    Kind(
        "slice_by",
        "`x[start:stop:step]` along one axis, where `start` and `stop` are scalars. "
        "`length` is what is known of the result before.",
        inputs=["x", "start", "stop"],
        attributes={"axis": AXIS, "step": INTEGER.defaulting_to(1), "length": optional(DIM)},
        shape=_slice_type,
        run=_slice,
        traits=Trait.VIEW,
    ),
    Kind(
        "pad_by",
        "`pad`, by a tensor that has a row of (low, high) for each axis.",
        inputs=["x", "pads"],
        attributes=_attributes_but(_PAD, "pads"),
        shape=_given_type,
        run=_pad,
    ),
    Kind(
        "resize_by",
        "`resize`, by a vector with an entry for each axis: its size if the vector holds integers, else its scale.",
        inputs=["x", "target"],
        attributes=_attributes_but(_RESIZE, "sizes", "scales"),
        shape=_given_type,
        cost=lambda out, x, _target, **attrs: _RESIZE.cost(out, x, **attrs),  # type: ignore[misc]
        run=_resize,
    ),
)
