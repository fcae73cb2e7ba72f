"""Image operators that keep to the pixel grid, and non-maximum suppression."""

from collections.abc import Sequence

from graphconv.convert import Emitter, Rule, Value, literal
from graphconv_megengine.ops.support import counted, require

_GRAY = (0.299, 0.587, 0.114)
# By mode: the input channel that each output channel copies.
_REORDERED = {"RGB2BGR": (2, 1, 0), "BGR2RGB": (2, 1, 0), "RGBA2RGB": (0, 1, 2), "RGBA2BGR": (2, 1, 0)}
_REORDERED |= {"GRAY2RGB": (0, 0, 0)}
_WEIGHTED = {"RGB2GRAY": _GRAY, "BGR2GRAY": _GRAY[::-1], "RGBA2GRAY": (*_GRAY, 0.0)}


def convert_color(emit: Emitter, x: Value, *, mode: str) -> Value:
    """Images are NHWC. A planar YUV image is half as tall again as its picture."""
    if mode in _REORDERED:
        return emit("gather", x, literal(_REORDERED[mode], "int32"), axis=3)
    if mode in _WEIGHTED:
        gray = emit("reduce", emit("mul", x, literal(_WEIGHTED[mode], "float32")), mode="sum", axes=[3], keepdims=True)
        if x.dtype != "uint8":
            return gray
        emit.approximate("MegEngine weighs the colours of bytes in fixed point, and may round otherwise")
        return emit.cast(emit("round", gray), x.dtype)
    batch, height, width, channels = x.dims
    shape = (batch, height * 2 // 3 if channels == 1 else height, width, 1 if "GRAY" in mode else 3)
    return counted(emit, f"the colour conversion {mode}", [x], shape, flops=6)


def correlation(
    emit: Emitter,
    a: Value,
    b: Value,
    *,
    kernel_size: int,
    max_displacement: int,
    stride1: int,
    stride2: int,
    pad_size: int,
    is_multiply: bool,
    format: str = "NCHW",
) -> Value:
    """One output channel per displacement of `b`: its likeness to `a`, averaged over channels and a window."""
    require(format, "NCHW")
    radius = max_displacement // stride2
    a, b = (
        emit("pad", x, pads=[(0, 0), (0, 0), *[(pad_size - cut, pad_size - cut)] * 2])
        for x, cut in ((a, max_displacement), (b, max_displacement - radius * stride2))
    )
    shifted = emit("unfold", b, kernel=(2 * radius + 1,) * 2, dilations=stride2)
    a = emit.unsqueeze(a, [2])
    likeness = emit("mul", a, shifted) if is_multiply else emit("abs", emit("sub", a, shifted))
    side = (kernel_size - 1) // 2 * 2 + 1
    return emit("avg_pool", emit("reduce", likeness, mode="mean", axes=[1]), kernel=side, strides=stride1)


def _suppress(emit: Emitter, boxes: Value, *, iou_thresh: float, max_output: int) -> Sequence[Value]:
    """The kept positions come first, and the last of them fills the rest. The second output counts them."""
    kept = emit.cast(emit("nms", boxes, threshold=iou_thresh), "int32")
    count = emit("clip", emit("reduce", kept, mode="sum", axes=[1]), max=max_output)
    order = emit.several("top_k", kept, k=boxes.dims[1])[1]
    slots = emit("range", start=0, stop=max_output, step=1, dtype="int32")
    slots = emit("min", slots, emit("sub", emit.unsqueeze(count, [1]), 1))
    return emit.cast(emit("gather_elements", order, slots, axis=1), "int32"), count


def _flip(emit: Emitter, x: Value, *, vertical: bool, horizontal: bool) -> Value:
    return emit.flip(x, [axis for axis, wanted in ((1, vertical), (2, horizontal)) if wanted])


RULES: dict[str, Rule] = {
    "CvtColor": convert_color,
    "CorrelationForward": correlation,
    "NMSKeepMGB": _suppress,
    "Flip": _flip,
    "Rotate": lambda emit, x, *, clockwise: emit.flip(emit.move_axis(x, 1, 2), [2 if clockwise else 1]),
}
