"""onnxruntime's NCHWc ops. Their steps work on the plain order of channels, with the padding that the file has."""

from graphconv.convert import Value, number
from graphconv_onnx.ops.call import Call, rule
from graphconv_onnx.ops.extensions.fused import fused_conv
from graphconv_onnx.ops.standard.pooling import global_pool, pool
from graphconv_onnx.read.nchwc import DOMAIN


@rule(f"{DOMAIN}.ReorderInput")
def _reorder_input(op: Call) -> Value:
    x = op.ranked(0, 4)
    if op.get("channels_last"):
        x = op.emit.move_axis(x, -1, 1)
    missing = -number(x.dims[1]) % op.context.block_size
    return op.emit("pad", x, pads=[(0, 0), (0, missing), (0, 0), (0, 0)]) if missing else x


@rule(f"{DOMAIN}.ReorderOutput")
def _reorder_output(op: Call) -> Value:
    x, channels = op.ranked(0, 4), op.count("channels")
    if channels != x.dims[1]:
        x = op.emit.slice(x, 1, 0, channels)
    return op.emit.move_axis(x, 1, -1) if op.get("channels_last") else x


@rule(f"{DOMAIN}.Conv")
def _conv(op: Call) -> Value:
    return fused_conv(op, op[0], op[1])


@rule(f"{DOMAIN}.MaxPool", f"{DOMAIN}.AveragePool")
def _pool(op: Call) -> Value:
    op.ignore("storage_order")
    return pool(op, "max_pool" if op.type == "MaxPool" else "avg_pool", op[0])


@rule(f"{DOMAIN}.GlobalMaxPool", f"{DOMAIN}.GlobalAveragePool")
def _global_pool(op: Call) -> Value:
    return global_pool(op, "max" if op.type == "GlobalMaxPool" else "mean", op[0])


@rule(f"{DOMAIN}.Upsample")
def _upsample(op: Call) -> Value:
    x, scales = op.ranked(0, 4), op.get_list("scales", int)
    op.require(len(scales) == 4, "it needs one scale per axis")
    mode = op.choice("mode", "nearest", "linear")
    coordinates = op.choice("coordinate_transformation_mode", "asymmetric", "align_corners", "half_pixel")
    sizes = [size * scale for size, scale in zip(x.dims, scales, strict=True)]
    return op.emit("resize", x, sizes=sizes, mode=mode, coordinates=coordinates, rounding="floor")
