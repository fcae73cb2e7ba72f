"""The Keras layers that rearrange, pad, crop or resize."""

from collections.abc import Sequence
from typing import Any

from graphconv.convert import Emitter, NativeAttributes, UnknownError, Value, number, per_axis
from graphconv_tensorflow.ops.common import images
from graphconv_tensorflow.ops.common.arguments import choice, sized, with_rank
from graphconv_tensorflow.ops.keras.table import LAYERS, is_channels_last

_INTERPOLATIONS = {"nearest": "nearest", "bilinear": "linear", "bicubic": "cubic"}

LAYERS.add(
    {
        "Reshape": lambda emit, x, *, target_shape: emit("reshape", x, shape=(*x.dims[:1], *target_shape)),
        "Permute": lambda emit, x, *, dims: emit("transpose", x, perm=(0, *dims)),
        "RepeatVector": lambda emit, x, *, n: emit("expand", emit.unsqueeze(x, [1]), shape=(n, 1)),
    }
)


@LAYERS.rule("Flatten")
def _flatten(emit: Emitter, x: Value, *, data_format: Any = None) -> Value:
    """Channels-first data is put channels last before, so that the next layer's weights suit both."""
    if x.rank < 2:
        return emit.unsqueeze(x, [-1])
    return emit.flatten(x if is_channels_last(data_format) else emit.move_axis(x, 1, -1), 1)


def _spatial_axes(x: Value, data_format: Any) -> range:
    return range(1, x.rank - 1) if is_channels_last(data_format) else range(2, x.rank)


def _margins(x: Value, amounts: Any) -> list[tuple[int, ...]]:
    """One (low, high) pair for each spatial axis. A layer over one axis has just the pair."""
    is_one_pair = x.rank == 3 and isinstance(amounts, Sequence) and len(amounts) == 2
    per_side = [amounts] if is_one_pair else per_axis(amounts, x.rank - 2)
    return [sized([each] * 2 if isinstance(each, int) else each, 2, "margin") for each in per_side]


@LAYERS.rule("ZeroPadding1D", "ZeroPadding2D", "ZeroPadding3D")
def _zero_padding(emit: Emitter, x: Value, *, padding: Any, data_format: Any = None) -> Value:
    margins = dict(zip(_spatial_axes(x, data_format), _margins(x, padding), strict=True))
    return emit("pad", x, pads=[margins.get(axis, (0, 0)) for axis in range(x.rank)])


@LAYERS.rule("Cropping1D", "Cropping2D", "Cropping3D")
def _cropping(emit: Emitter, x: Value, *, cropping: Any, data_format: Any = None) -> Value:
    for axis, (low, high) in zip(_spatial_axes(x, data_format), _margins(x, cropping), strict=True):
        x = emit.slice(x, axis, low, -high or None) if low or high else x
    return x


@LAYERS.rule("UpSampling1D", "UpSampling2D", "UpSampling3D")
def _up_sampling(
    emit: Emitter, x: Value, *, size: Any, data_format: Any = None, interpolation: str = "nearest"
) -> Value:
    axes = _spatial_axes(x, data_format)
    sizes = [x.dims[axis] * factor for axis, factor in zip(axes, per_axis(size, len(axes)), strict=True)]
    mode = choice(_INTERPOLATIONS, interpolation, "interpolation")
    return images.resize(emit, x, sizes, mode, "half_pixel", is_channels_last(data_format))


def resize(
    emit: Emitter,
    x: Value,
    size: Any,
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    data_format: Any = None,
    **_: Any,
) -> Value:
    height, width = sized(size, 2, "size")
    rows, columns = _spatial_axes(with_rank(x, 4), data_format)
    if antialias or pad_to_aspect_ratio:
        emit.cost_only("there is no NumPy rule for resizing with antialias or pad_to_aspect_ratio")
    if crop_to_aspect_ratio and height and width:
        old_height, old_width = number(x.dims[rows]), number(x.dims[columns])
        x = _centre(emit, x, rows, max(min(old_height, old_width * height // width), 1))
        x = _centre(emit, x, columns, max(min(old_width, old_height * width // height), 1))
    mode = choice(_INTERPOLATIONS, interpolation, "interpolation")
    x = x if mode == "nearest" else emit.cast(x, x.dtype if str(x.dtype).startswith("float") else "float32")
    return images.resize(emit, x, (height, width), mode, "half_pixel", is_channels_last(data_format))


def _centre(emit: Emitter, x: Value, axis: int, size: int) -> Value:
    start = (x.dims[axis] - size) // 2
    return emit.slice(x, axis, start, start + size)


@LAYERS.rule("Resizing")
def _resizing(emit: Emitter, x: Value, *, height: int, width: int, attrs: NativeAttributes) -> Value:
    attrs.ignore("fill_mode", "fill_value")
    names = ("interpolation", "antialias", "crop_to_aspect_ratio", "pad_to_aspect_ratio", "data_format")
    return resize(emit, x, (height, width), **{name: attrs[name] for name in names if name in attrs})


@LAYERS.rule("RandomCrop")
def _random_crop(emit: Emitter, x: Value, *, height: int, width: int, training: bool, version: int, **_: Any) -> Value:
    if training or version >= 3:
        raise UnknownError("what it crops depends on random numbers or on the release of Keras")
    return resize(emit, x, (height, width), crop_to_aspect_ratio=True)


@LAYERS.rule("CenterCrop")
def _centre_crop(emit: Emitter, x: Value, *, height: int, width: int, data_format: Any = None) -> Value:
    rows, columns = _spatial_axes(with_rank(x, 4), data_format)
    if number(x.dims[rows]) < height or number(x.dims[columns]) < width:
        return resize(emit, x, (height, width), crop_to_aspect_ratio=True, data_format=data_format)
    return _centre(emit, _centre(emit, x, rows, height), columns, width)
