"""Kinds that work on boxes in an image, each given by its corners (x1, y1, x2, y2)."""

import math
from collections.abc import Sequence
from itertools import product as cartesian
from typing import Any

import numpy as np

from graphconv.ir import Array, Shape, TensorType, Value
from graphconv.ops.kind import Cost, Kind, define, per_output
from graphconv.ops.schema import (
    NUMBER,
    SHAPE,
    one_of,
)
from graphconv.ops.shapes import require_equal

_OVERLAP_FLOPS = 12


def _roi_pool_type(x: Value, rois: Value, sizes: Shape, **_: Any) -> TensorType:
    require_equal(rois.dims[1], 5, "a region is a sample index and four coordinates")
    return TensorType((rois.dims[0], x.dims[1], *sizes), x.dtype)


def _bins(first: int, last: int, count: int) -> list[slice]:
    size = np.float32(max(last - first + 1, 1)) / np.float32(count)
    edges = np.arange(count + 1, dtype=np.float32) * size
    return [slice(max(first + math.floor(edges[i]), 0), max(first + math.ceil(edges[i + 1]), 0)) for i in range(count)]


def _roi_pool(x: Array, rois: Array, sizes: Sequence[int], scale: float, mode: str) -> Array:
    result = np.zeros((len(rois), x.shape[1], *sizes), x.dtype)
    for pooled, (sample, *box) in zip(result, rois, strict=True):
        x1, y1, x2, y2 = (int(math.copysign(abs(corner * scale) + 0.5, corner)) for corner in box)
        for (i, rows), (j, columns) in cartesian(
            enumerate(_bins(y1, y2, sizes[0])), enumerate(_bins(x1, x2, sizes[1]))
        ):
            cell = x[int(sample), :, rows, columns]
            if cell.size:
                pooled[:, i, j] = getattr(cell, mode)((1, 2))
    return result


def _suppression_cost(out: Value, boxes: Value, threshold: float) -> Cost:
    """Each pair of boxes is looked at once."""
    return Cost(0, out.size * boxes.dims[-2] * (_OVERLAP_FLOPS // 2))


def _suppress(boxes: Array, threshold: float) -> Array:
    low, high = boxes[..., :2], boxes[..., 2:]
    areas = (high - low).prod(-1)
    kept = np.ones(areas.shape, bool)
    for i in range(areas.shape[-1]):
        this, later = slice(i, i + 1), slice(i + 1, None)
        sides = np.minimum(high[..., this, :], high[..., later, :]) - np.maximum(low[..., this, :], low[..., later, :])
        shared = np.maximum(sides, 0).prod(-1)
        kept[..., later] &= ~(kept[..., this] & (shared > threshold * (areas[..., this] + areas[..., later] - shared)))
    return kept


define(
    Kind(
        "roi_pool",
        "Fast R-CNN's pooling. Each row of `rois` is the index of a sample, then a box. "
        "Corners are rounded to pixels, and an empty bin gives 0.",
        inputs=["x", "rois"],
        attributes={
            "sizes": SHAPE,
            "scale": NUMBER.defaulting_to(1.0),
            "mode": one_of("max", "mean").defaulting_to("max"),
        },
        shape=_roi_pool_type,
        cost=per_output(1),
        run=_roi_pool,
    ),
    Kind(
        "nms",
        "Which boxes to keep. They are [..., count, 4], best first. "
        "One is kept unless an earlier kept one overlaps it by more than the threshold.",
        inputs=["boxes"],
        attributes={"threshold": NUMBER},
        shape=lambda boxes, threshold: TensorType(boxes.dims[:-1], "bool"),
        cost=_suppression_cost,
        run=_suppress,
    ),
)
