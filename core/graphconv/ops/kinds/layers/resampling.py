"""Resizing and sampling, as ONNX's Resize and GridSample define them."""

from collections.abc import Callable, Sequence
from itertools import product as cartesian
from typing import Any

import numpy as np

from graphconv.ir import Array, Dim, Shape, Symbol, TensorType, Value
from graphconv.ops.kind import Cost, Kind, define
from graphconv.ops.schema import (
    FLAG,
    NUMBER,
    NUMBERS,
    SHAPE,
    one_of,
    optional,
)
from graphconv.ops.shapes import require_equal

# Where output position i lies in the input, from the two lengths and the scale.
_COORDINATES: dict[str, Callable[[Array, int, int, float], Array]] = {
    "half_pixel": lambda i, old, new, scale: (i + 0.5) / scale - 0.5,
    "pytorch_half_pixel": lambda i, old, new, scale: (i + 0.5) / scale - 0.5 if new > 1 else np.zeros(new),
    "half_pixel_symmetric": lambda i, old, new, scale: (i + 0.5 - new / 2) / scale + old / 2 - 0.5,
    "tf_half_pixel_for_nn": lambda i, old, new, scale: (i + 0.5) / scale,
    "align_corners": lambda i, old, new, scale: i * (old - 1) / max(new - 1, 1),
    "asymmetric": lambda i, old, new, scale: i / scale,
}
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
}
_TAPS = {"nearest": 0, "linear": 2, "cubic": 4}
"""How many input positions an output position mixes, along one axis."""


def _mixing(at: Array, mode: str, cubic_a: float) -> list[tuple[Array, Array]]:
    """The positions around `at`, each with its weight."""
    result = []
    for offset in range(1 - _TAPS[mode] // 2, 1 + _TAPS[mode] // 2):
        position = np.floor(at) + offset
        d = np.abs(at - position)
        cubic = np.where(d <= 1, ((cubic_a + 2) * d - cubic_a - 3) * d * d + 1, cubic_a * (d - 1) * (d - 2) ** 2)
        result.append((position, 1 - d if mode == "linear" else cubic))
    return result


def _normalise_resize(x: Value, sizes: Shape, scales: Sequence[float] | None, **how: Any) -> dict[str, Any]:
    """What has no effect becomes None."""
    require_equal(x.rank, len(sizes), "there must be one size per axis")
    if scales and all(map(_is_ratio, scales, x.dims, sizes)):
        scales = None
    if how["mode"] != "nearest":
        how["rounding"] = None
    if how["mode"] != "cubic":
        how["cubic_a"] = None
    return {"sizes": sizes, "scales": scales, **how}


def _is_ratio(scale: float, old: Dim, new: Dim) -> bool:
    if isinstance(old, Symbol):
        return float(scale).is_integer() and old * int(scale) == new
    return old * scale == new


def _resize_cost(out: Value, x: Value, mode: str, **_: Any) -> Cost:
    axes = sum(old != new for old, new in zip(x.dims, out.dims, strict=True))
    return Cost(0, out.size * (2 * _TAPS[mode] ** axes if axes else 0))


def _resize(
    x: Array, sizes: Sequence[int], scales: Any, mode: str, coordinates: str, rounding: str, cubic_a: float | None
) -> Array:
    for axis, (old, new) in enumerate(zip(x.shape, sizes, strict=True)):
        scale = scales[axis] if scales else new / old
        if old == new and scale == 1:
            continue
        at = np.round(_COORDINATES[coordinates](np.arange(new), old, new, scale), 9)
        if mode == "nearest":
            x = x.take(_ROUNDINGS[rounding](at).astype(np.intp), axis, mode="clip")
            continue
        along = (new, *[1] * (x.ndim - axis - 1))
        x = np.add.reduce(
            [
                x.take(position.astype(np.intp), axis, mode="clip")
                * weight.reshape(along).astype(np.result_type(x, np.float32))
                for position, weight in _mixing(at, mode, cubic_a or 0)
            ]
        )
    return x


def _into_range(at: Array, length: int, padding: str, align_corners: bool) -> Array:
    if padding == "reflection":
        low, width = (0, length - 1) if align_corners else (-0.5, length)
        at = low + width - np.abs((at - low) % max(2 * width, 1) - width)
    return at if padding == "zeros" else np.clip(at, 0, length - 1)


def _grid_sample(x: Array, grid: Array, mode: str, padding: str, align_corners: bool) -> Array:
    per_axis = []
    for length, unit in zip(x.shape[2:], np.moveaxis(grid, -1, 0)[::-1], strict=True):
        at = (unit + 1) / 2 * (length - 1) if align_corners else ((unit + 1) * length - 1) / 2
        at = at if mode == "cubic" else _into_range(at, length, padding, align_corners)
        mixed = [(np.rint(at), np.ones_like(at))] if mode == "nearest" else _mixing(at, mode, -0.75)
        mixed = [(_into_range(position, length, padding, align_corners), weight) for position, weight in mixed]
        per_axis.append([(np.clip(p, 0, length - 1).astype(np.intp), w * ((p >= 0) & (p < length))) for p, w in mixed])
    batch = np.arange(len(x)).reshape(-1, *[1] * (grid.ndim - 2))
    corners = (zip(*corner, strict=True) for corner in cartesian(*per_axis))
    channels_last = np.moveaxis(x, 1, -1)
    total = sum(channels_last[(batch, *where)] * np.prod(weights, 0)[..., None] for where, weights in corners)
    return np.moveaxis(np.asarray(total), -1, 1)


_MODE = one_of(*_TAPS)
define(
    Kind(
        "resize",
        "`x` at other sizes, one for each axis, as ONNX's Resize defines it. "
        "`scales` is kept only where it is not just the ratio of the sizes.",
        inputs=["x"],
        attributes={
            "sizes": SHAPE,
            "scales": optional(NUMBERS),
            "mode": _MODE.defaulting_to("nearest"),
            "coordinates": one_of(*_COORDINATES).defaulting_to("half_pixel"),
            "rounding": optional(one_of(*_ROUNDINGS)).defaulting_to("floor"),
            "cubic_a": optional(NUMBER).defaulting_to(-0.75),
        },
        normalise=_normalise_resize,
        shape=lambda x, sizes, **_: TensorType(sizes, x.dtype),
        cost=_resize_cost,
        run=_resize,
    ),
    Kind(
        "grid_sample",
        "`x` at the points of a grid, which is [batch, *output positions, axes]. "
        "A point has the last axis first, and runs from -1 to 1.",
        inputs=["x", "grid"],
        attributes={
            "mode": _MODE.defaulting_to("linear"),
            "padding": one_of("zeros", "border", "reflection").defaulting_to("zeros"),
            "align_corners": FLAG.defaulting_to(False),
        },
        shape=lambda x, grid, **_: TensorType(x.dims[:2] + grid.dims[1:-1], x.dtype),
        cost=lambda out, x, _grid, mode, **_: Cost(0, out.size * 2 * _TAPS[mode] ** (x.rank - 2)),
        run=_grid_sample,
    ),
)
