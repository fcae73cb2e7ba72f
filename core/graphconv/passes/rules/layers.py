"""Passes for linear layers and convolutions: their biases, and projections that are packed into one."""

import numpy as np

from graphconv.ir import Step, Value, is_static
from graphconv.ops import literal
from graphconv.passes.constants import Derived, is_constant, scalar
from graphconv.passes.engine import Replacement, Rewriter, rewrites
from graphconv.passes.layout import Digit, Sizes, factorise, from_digits
from graphconv.passes.matching import both_orders, with_constant
from graphconv.passes.views import emit_moves, fewest_moves, plain_view, view_through

LAYERS = ("linear", "conv", "conv_transpose")
_PASSED_ON = ("identity", "reshape", "transpose")


def channel_axis(layer: Step) -> int:
    return layer.outputs[0].rank - 1 if layer.kind == "linear" else 1


def bias_of(layer: Step) -> Value | None:
    return layer.inputs[2] if len(layer.inputs) > 2 else None


def _goes_by_channel(constant: Value, layer: Step) -> bool:
    """Whether `constant` broadcasts against the layer's output as its bias does."""
    output = layer.outputs[0]
    wanted = tuple(dim if axis == channel_axis(layer) else 1 for axis, dim in enumerate(output.dims))
    return (1,) * (output.rank - constant.rank) + constant.dims == wanted and constant.dtype == output.dtype


@rewrites("matmul")
def matmul_as_linear(rw: Rewriter, step: Step, x: Value, matrix: Value) -> Replacement:
    """A product with a stored matrix on the right."""
    if not is_constant(matrix) or matrix.rank < 2 or any(dim != 1 for dim in matrix.dims[:-2]):
        return None
    weight = rw.transpose(rw.reshape(matrix, matrix.dims[-2:]), (1, 0))
    return rw.reshape(rw("linear", x, weight), step.outputs[0].dims)


@rewrites("matmul")
def left_matmul_as_linear(rw: Rewriter, step: Step, matrix: Value, x: Value) -> Replacement:
    """A product with a stored matrix on the left."""
    if not is_constant(matrix) or min(matrix.rank, x.rank) < 2 or any(dim != 1 for dim in matrix.dims[:-2]):
        return None
    y = rw("linear", rw.move_axis(x, -1, -2), rw.reshape(matrix, matrix.dims[-2:]))
    return rw.reshape(rw.move_axis(y, -1, -2), step.outputs[0].dims)


@rewrites("add")
def bias_into_layer(rw: Rewriter, step: Step, *_: Value) -> Replacement:
    """A constant for each channel, added to a layer that has no bias, is its bias."""
    found = with_constant(step)
    if found is None or not rw.is_private(found[0]):
        return None
    y, constant = found
    view = rw.made_by(y, "reshape")
    if view and view.reads[0].dims[-1:] == y.dims[-1:] and constant.size == y.dims[-1] and constant.rank <= 1:
        layer = rw.made_by(view.reads[0], "linear")
    else:
        layer = rw.made_by(y, *LAYERS)
    if layer is None or bias_of(layer) or not rw.is_private(layer.outputs[0]) or not _goes_by_channel(constant, layer):
        return None
    rw.absorb(layer)
    biased = rw.again(layer, *layer.inputs[:2], rw.reshape(constant, (constant.size,)))
    return rw.reshape(biased, y.dims)


def _unbiased_layer(rw: Rewriter, value: Value, constant: Value) -> bool:
    layer = rw.made_by(value, *LAYERS)
    return bool(layer and not bias_of(layer) and rw.is_private(value) and _goes_by_channel(constant, layer))


@rewrites("add")
def bias_across_sum(rw: Rewriter, step: Step, *_: Value) -> Replacement:
    """Optimisers add a layer's bias to the other term of a sum, or after the sum. It goes back to the layer."""
    for nested, outer in both_orders(step):
        inner = rw.made_by(nested, "add")
        if inner is None or not rw.is_private(nested):
            continue
        if is_constant(outer):  # (other + layer) + bias
            choices = [(other, layer, outer, step, inner) for other, layer in both_orders(inner)]
        elif (found := with_constant(inner)) and not rw.made_by(found[0], *LAYERS):  # (other + bias) + layer
            choices = [(found[0], outer, found[1], inner, step)]
        else:
            continue
        for other, layer, bias, bias_step, sum_step in choices:
            if not is_constant(other) and _unbiased_layer(rw, layer, bias):
                with rw.standing_for(bias_step):
                    biased = rw("add", layer, bias)
                with rw.standing_for(sum_step):
                    return rw("add", other, biased)
    return None


@rewrites("slice")
def unpack_projection(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """A slice of a layer's channels is a layer with a slice of its weights, as for packed queries, keys and values."""
    last = rw.made_by(x, "reshape", "transpose")
    view = view_through(rw, last) if last else plain_view(x)
    layer = rw.made_by(view.source, "linear", "conv")
    if layer is None or layer.attrs.get("groups", 1) != 1 or not all(map(is_constant, layer.reads[1:])):
        return None
    if not _is_only_sliced(rw, x):
        return None  # The whole is needed too, as by a rotary embedding.
    axis, source = channel_axis(layer), view.stand_ins.numbers(view.source.dims)
    groups = factorise(view.layout, source, view.stand_ins.numbers(x.dims))
    sliced = step.attrs["axis"]
    if groups is None or len(groups[sliced]) != 1 or groups[sliced][0].axis != axis:
        return None
    if not is_static((x.dims[sliced], *(step.attrs[key] or 0 for key in ("start", "stop")))):
        return None
    (cut,) = groups[sliced]
    kept = slice(step.attrs["start"], step.attrs["stop"], step.attrs["step"])
    channels = np.arange(source[axis]).reshape(-1, cut.size, cut.stride)[:, kept].ravel()
    length = len(range(cut.size)[kept])

    def narrowed(digit: Digit) -> Digit:
        if digit == cut:
            return digit._replace(size=length)
        is_slower = digit.axis == axis and digit.stride > cut.stride
        return digit._replace(stride=digit.stride // cut.size * length) if is_slower else digit

    with rw.standing_for(layer):
        weights = [_rows(rw, weight, channels.tolist()) for weight in layer.reads[1:]]
        part = rw.again(layer, layer.reads[0], *weights)
    rw.absorb(*view.steps)
    shape: Sizes = (*source[:axis], len(channels), *source[axis + 1 :])
    layout = from_digits((narrowed(digit) for group in groups for digit in group), shape)
    moves = fewest_moves(layout, shape, view.stand_ins.numbers(step.outputs[0].dims))
    return emit_moves(rw, part, moves, view.stand_ins)


def _is_only_sliced(rw: Rewriter, value: Value) -> bool:
    """The readers are those of the program before this walk, so a copy or a view may still stand before the slices."""
    return all(
        reader.kind == "slice" or (reader.kind in _PASSED_ON and _is_only_sliced(rw, reader.outputs[0]))
        for reader in rw.readers(value)
    )


def _rows(rw: Rewriter, weight: Value, rows: list[int]) -> Value:
    if rows == list(range(rows[0], rows[-1] + 1)):
        return rw.slice(weight, 0, rows[0], rows[-1] + 1)
    return rw("gather", weight, literal(rows, "int64"), axis=0)


@rewrites("conv")
def drop_zero_channels(rw: Rewriter, step: Step, x: Value, weight: Value, *bias: Value | None) -> Replacement:
    """Channels of zeros, which runtimes append to fill a block, add nothing to a convolution."""
    pad = rw.made_by(x, "pad")
    if pad is None or step.attrs["groups"] != 1 or (pad.attrs["mode"], pad.attrs["value"]) != ("constant", 0):
        return None
    batch, (before, after), *spatial = pad.attrs["pads"]
    if before != 0 or not isinstance(after, int) or after < 0 or any(pair != (0, 0) for pair in (batch, *spatial)):
        return None
    (source,) = pad.reads
    return rw.again(step, source, rw.slice(weight, 1, 0, source.dims[1]), *bias)


@rewrites("recurrent")
def merge_recurrent_biases(rw: Rewriter, step: Step, x: Value, w: Value, r: Value, *rest: Value | None) -> Replacement:
    """A cell's two biases count only as their sum, but for a GRU's last gate. The sum becomes the first."""
    first, second = (*rest, None, None)[:2]
    if second is None or not is_constant(second) or (first is not None and not is_constant(first)):
        return None
    if isinstance(second, Derived) and second.step.kind == "concat" and scalar(second.step.reads[0]) == 0:
        return None  # It is already what is left of a GRU's second bias.
    apart = None
    if step.attrs["cell"] == "gru":
        size = second.dims[0]
        last_gate_start = size - size // 3
        zeros_for_last_gate = rw("fill", shape=(size // 3,), value=0.0, dtype=second.dtype)
        zeros_for_others = rw("fill", shape=(last_gate_start,), value=0.0, dtype=second.dtype)
        apart = rw("concat", zeros_for_others, rw.slice(second, 0, last_gate_start, size), axis=0)
        second = rw("concat", rw.slice(second, 0, 0, last_gate_start), zeros_for_last_gate, axis=0)
    total = second if first is None else rw("add", first, second)
    return rw.several("recurrent", x, w, r, total, apart, *rest[2:], **step.attrs)


@rewrites("batch_norm")
def fold_batch_norm(rw: Rewriter, step: Step, x: Value, *vectors: Value | None) -> Replacement:
    """A batch norm with stored statistics is a scale and a shift, which the layer before it takes up."""
    layer = rw.made_by(x, *LAYERS)
    if step.attrs["training"] or layer is None or channel_axis(layer) != 1 or not rw.is_private(x):
        return None
    scale, shift, mean, variance = vectors
    if not all(map(is_constant, (*layer.reads[1:], *step.reads[1:]))) or mean is None or variance is None:
        return None
    factor = rw("rsqrt", rw("add", rw.reshape(variance, (-1,)), float(step.attrs["epsilon"])))
    if scale is not None:
        factor = rw("mul", rw.reshape(scale, (-1,)), factor)
    weight, bias = layer.reads[1], bias_of(layer)
    mean = rw.reshape(mean, (-1,))
    bias = rw("mul", rw("neg", mean) if bias is None else rw("sub", bias, mean), factor)
    if shift is not None:
        bias = rw("add", bias, rw.reshape(shift, (-1,)))
    weight = _scaled_by_output_channel(rw, layer, weight, factor)
    rw.absorb(layer)
    return rw.again(layer, layer.reads[0], weight, bias)


def _scaled_by_output_channel(rw: Rewriter, layer: Step, weight: Value, factor: Value) -> Value:
    window = [1] * (weight.rank - 2)
    if layer.kind != "conv_transpose":
        return rw("mul", weight, rw.reshape(factor, (-1, 1, *window)))
    groups = layer.attrs["groups"]
    scaled = rw("mul", rw.unflatten(weight, 0, (groups, -1)), rw.reshape(factor, (groups, 1, -1, *window)))
    return rw.reshape(scaled, weight.dims)
