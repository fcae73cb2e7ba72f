"""Resizing and sampling."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphconv.convert import Array, Dim, Emitter, Rule, TensorType, Value, is_float, literal, number
from graphconv_torch.ops.table import OPS, dims, rule


def _scale_factors(x: Value, args: dict[str, Any]) -> list[Any] | None:
    """A given scale factor places the samples, even where it is not the ratio of the sizes."""
    factors = args.get("scale_factors") or [each for name, each in args.items() if name.startswith("scales")]
    return list(factors) if len(factors) == x.rank - 2 and all(factors) else None


def _upsample(mode: str, coordinates: str) -> Rule:
    def lower(emit: Emitter, x: Value, *, align_corners: bool = False, result: TensorType, **args: Any) -> Value:
        factors = None if align_corners else _scale_factors(x, args)
        how = {"mode": mode, "coordinates": "align_corners" if align_corners else coordinates}
        return emit("resize", x, sizes=dims(result), scales=factors and (1, 1, *factors), **how)

    return lower


def _triangle(distance: Array) -> Array:
    return np.where(distance < 1, 1 - distance, 0)


def _cubic(distance: Array) -> Array:
    near = (1.5 * distance - 2.5) * distance**2 + 1
    far = -0.5 * (distance - 1) * (distance - 2) ** 2
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))


def _antialiased(curve: Callable[[Array], Array], radius: int) -> Rule:
    """When shrinking, the filter is widened by the same factor. Its weights add up to 1 within the image."""

    def lower(emit: Emitter, x: Value, *, align_corners: bool, result: TensorType, **args: Any) -> Value:
        if not is_float(x.dtype):
            emit.approximate("PyTorch resizes integers in fixed point")
            x = emit.cast(x, "float32")
        for axis, factor in zip((2, 3), _scale_factors(x, args) or (None, None), strict=True):
            old, new = number(x.dims[axis]), number(dims(result)[axis])
            if old == new:
                continue
            step = (old - 1) / max(new - 1, 1) * (new > 1) if align_corners else 1 / factor if factor else old / new
            width, centres = max(step, 1), step * (np.arange(new)[:, None] + 0.5)
            places = np.floor(centres - radius * width + 0.5) + np.arange(int(2 * radius * width) + 2)
            weights = curve(np.abs(places + 0.5 - centres) / width) * ((places >= 0) & (places < old))
            weights = (weights / weights.sum(1, keepdims=True)).reshape(new, -1, *[1] * (3 - axis))
            taps = emit("gather", x, literal(places.clip(0, old - 1), "int64"), axis=axis)
            x = emit("reduce", emit("mul", taps, literal(weights, x.dtype)), mode="sum", axes=[axis + 1])
        return x

    return lower


OPS.add(
    {
        "upsample_nearest1d upsample_nearest2d upsample_nearest3d": _upsample("nearest", "asymmetric"),
        "_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d": _upsample(
            "nearest", "tf_half_pixel_for_nn"
        ),
        "upsample_linear1d upsample_bilinear2d upsample_trilinear3d": _upsample("linear", "half_pixel"),
        "upsample_bicubic2d": _upsample("cubic", "half_pixel"),
        "_upsample_bilinear2d_aa": _antialiased(_triangle, 1),
        "_upsample_bicubic2d_aa": _antialiased(_cubic, 2),
    }
)


@rule("grid_sampler grid_sampler_2d grid_sampler_3d")
def _grid_sampler(
    emit: Emitter, x: Value, grid: Value, *, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Value:
    mode, padding = ("linear", "nearest", "cubic")[interpolation_mode], ("zeros", "border", "reflection")[padding_mode]
    return emit("grid_sample", x, grid, mode=mode, padding=padding, align_corners=align_corners)


@rule("affine_grid_generator")
def _affine_grid(emit: Emitter, theta: Value, *, size: Sequence[Dim], align_corners: bool, result: TensorType) -> Value:
    """Each point of a regular grid from -1 to 1, last axis first and with a 1 at the end, times the matrix."""
    sizes = [number(dim) for dim in dims(result)[1:-1]]
    lines = [np.linspace(-1, 1, n) * (n > 1 if align_corners else (n - 1) / n) for n in sizes]
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(sizes)], -1)
    grid = emit("matmul", literal(points.reshape(-1, len(sizes) + 1), theta.dtype), emit.move_axis(theta, -1, -2))
    return emit.reshape(grid, dims(result))
