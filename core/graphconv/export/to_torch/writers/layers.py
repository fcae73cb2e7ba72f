"""Writers for products, attention, normalisations and recurrent layers."""

import math
from typing import Any

from graphconv.export.table import require
from graphconv.export.to_torch.syntax.code import Line, Node, Setting, binary, call, method, text
from graphconv.export.to_torch.writers.table import (
    LAYER_FORMS,
    WRITERS,
    Layer,
    Slot,
    dtype_unless,
    filled,
    fit_a_layer,
    layer,
    require_floats,
    setting,
    with_weights,
)
from graphconv.export.values import is_stored
from graphconv.ir import Dim, Role, Step, Symbol, Value, is_static
from graphconv.ops import number
from graphconv.ops.kinds.layers.recurrent import all_optional
from graphconv.ops.windows import Ints

CELL_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")
_CELLS = {"lstm": ("LSTM", 4), "gru": ("GRU", 3), "tanh": ("RNN", 1), "relu": ("RNN", 1)}
"""PyTorch's module for each cell, and its number of gates."""

WRITERS.add(
    {
        "matmul": lambda step, a, b: binary(a, "@", b),
        "einsum": lambda step, *operands, equation: call("torch.einsum", equation, *operands),
        "inverse": lambda step, x: call("torch.linalg.inv", x),
    }
)


def has_bias(bias: Value | None) -> Setting:
    return Setting(bias is not None, "bias", True)


def _epsilon(epsilon: float) -> Setting:
    return Setting(epsilon, "eps", 1e-5)


@WRITERS.rule("linear")
def _linear(step: Step, x: Value, weight: Value, bias: Value | None = None) -> Node:
    if not fit_a_layer(weight, bias) or (bias is not None and bias.shape != weight.dims[:1]):
        return call("F.linear", x, weight, *filter(None, [bias]))
    sizes = Setting(weight.dims[1], "in_features"), Setting(weight.dims[0], "out_features")
    made = layer("Linear", "fc", *sizes, bias=has_bias(bias), dtype=dtype_unless(weight.dtype))
    return call(with_weights(made, weight=weight, bias=bias), x)


@WRITERS.rule("attention")
def _attention(
    step: Step, q: Value, k: Value, v: Value, mask: Value | None = None, *, scale: float, causal: bool
) -> Node:
    require(mask is None or not causal, "PyTorch's attention takes a mask or is causal, not both")
    require(mask is None or 2 <= mask.rank <= q.rank, "the mask must have the axes of the scores")
    size = q.dims[-1]
    is_usual_scale = isinstance(size, int) and math.isclose(scale, size**-0.5, rel_tol=1e-6)
    is_grouped = min(q.rank, k.rank) > 2 and q.dims[-3] != k.dims[-3] and 1 not in (q.dims[-3], k.dims[-3])
    keywords = {
        "attn_mask": mask,
        "is_causal": causal or None,
        "scale": None if is_usual_scale else Setting(scale, "scale"),
        "enable_gqa": is_grouped or None,
    }
    return call("F.scaled_dot_product_attention", q, k, v, **keywords)


def _affine(x: Value, size: Dim, scale: Value | None, bias: Value | None) -> dict[str, Value]:
    """A scale and a bias, with a frozen neutral one in the place of one that is omitted."""
    return {
        "weight": scale or filled((size,), 1, x.dtype, Role.CONSTANT),
        "bias": bias or filled((size,), 0, x.dtype, Role.CONSTANT),
    }


def _are_stored(*values: Value | None) -> bool:
    return all(value is None or is_stored(value) for value in values)


@WRITERS.rule("batch_norm")
def _batch_norm(step: Step, x: Value, *vectors: Value | None, epsilon: float, training: bool) -> Node:
    scale, bias, mean, variance = (*vectors, None, None, None, None)[:4]
    channels = x.dims[1]
    require_floats(x)
    require(x.rank <= 5 and isinstance(channels, int) and _are_stored(*vectors), "nn.BatchNorm stores its vectors")
    is_affine, is_tracked = bool(scale or bias), bool(mean and variance and not training)
    made = layer(
        f"BatchNorm{max(x.rank - 2, 1)}d",
        "bn",
        Setting(channels, "channels"),
        eps=_epsilon(epsilon),
        affine=None if is_affine else False,
        track_running_stats=None if is_tracked else False,
        dtype=dtype_unless(x.dtype),
    )
    if is_affine:
        with_weights(made, (channels,), **_affine(x, channels, scale, bias))
    if is_tracked and mean and variance:
        made.slots["running_mean"] = Slot(mean, (channels,), is_parameter=False)
        made.slots["running_var"] = Slot(variance, (channels,), is_parameter=False)
        made.slots["num_batches_tracked"] = Slot(filled((), 0, "int64", Role.BUFFER), (), is_parameter=False)
    return call(made, x)


@WRITERS.rule("layer_norm", "rms_norm")
def _layer_norm(
    step: Step, x: Value, scale: Value | None = None, bias: Value | None = None, *, axes: Ints, epsilon: float
) -> Node:
    shape = tuple(x.dims[axis] for axis in axes)
    are_last = tuple(axes) == tuple(range(x.rank - len(axes), x.rank))
    require(are_last or len(axes) == 1, "PyTorch normalises over the last axes")
    spread = tuple(dim if axis in axes else 1 for axis, dim in enumerate(x.dims))
    for each in filter(None, (scale, bias)):
        require((1,) * (x.rank - each.rank) + each.dims == spread, "the scale must span just the normalised axes")
    require(step.kind == "layer_norm" or bias is None, "PyTorch's RMS norm has no bias")
    moved = x if are_last else method(x, "movedim", axes[0], -1)
    eps = _epsilon(epsilon) if step.kind == "layer_norm" else Setting(epsilon, "eps")
    if fit_a_layer(scale, bias):
        size = Setting(shape[0], "features") if len(shape) == 1 else Setting(shape, "shape")
        keywords = {"eps": eps, "bias": has_bias(bias) if step.kind == "layer_norm" else None}
        name = "LayerNorm" if step.kind == "layer_norm" else "RMSNorm"
        made = layer(name, "norm", size, **keywords, dtype=dtype_unless(x.dtype))
        scale = scale or filled(shape, 1, x.dtype, Role.CONSTANT)
        normalised = call(with_weights(made, shape, weight=scale, bias=bias), moved)
    else:
        require(all(each is None or each.dims == shape for each in (scale, bias)), "the scale has further axes")
        sizes = tuple(setting(dim, "features") for dim in shape)
        normalised = call(f"F.{step.kind}", moved, sizes, weight=scale, bias=bias, eps=eps)
    return normalised if are_last else method(normalised, "movedim", -1, axes[0])


@WRITERS.rule("group_norm")
def _group_norm(
    step: Step, x: Value, scale: Value | None = None, bias: Value | None = None, *, groups: Dim, epsilon: float
) -> Node:
    channels = x.dims[1]
    is_instance_norm = groups == channels and 3 <= x.rank <= 5
    if not fit_a_layer(scale, bias):
        require(all(each is None or each.rank == 1 for each in (scale, bias)), "the scale must be a vector")
        if is_instance_norm:
            return call("F.instance_norm", x, weight=scale, bias=bias, eps=_epsilon(epsilon))
        return call("F.group_norm", x, setting(groups, "groups"), weight=scale, bias=bias, eps=_epsilon(epsilon))
    require(not isinstance(groups, Symbol) and not isinstance(channels, Symbol), "the number of groups is open")
    size, keywords = Setting(channels, "channels"), {"eps": _epsilon(epsilon), "dtype": dtype_unless(x.dtype)}
    if is_instance_norm:
        made = layer(f"InstanceNorm{x.rank - 2}d", "norm", size, affine=True, **keywords)
    else:
        made = layer("GroupNorm", "norm", Setting(groups, "groups"), size, **keywords)
    return call(with_weights(made, (channels,), **_affine(x, channels, scale, bias)), x)


@LAYER_FORMS.rule("group_norm")
def _plain_group_norm(step: Step, x: Value, *affine: Value | None, groups: Dim, epsilon: float) -> Layer | None:
    if any(affine) or not is_static((groups, x.dims[1])):
        return None
    size, eps = Setting(x.dims[1], "channels"), _epsilon(epsilon)
    if groups == x.dims[1] and 3 <= x.rank <= 5:
        return layer(f"InstanceNorm{x.rank - 2}d", "norm", size, eps=eps)
    return layer("GroupNorm", "norm", Setting(groups, "groups"), size, eps=eps, affine=False)


@LAYER_FORMS.rule("layer_norm")
def _plain_layer_norm(step: Step, x: Value, *affine: Value | None, axes: Ints, epsilon: float) -> Layer | None:
    if any(affine) or tuple(axes) != (x.rank - 1,) or not is_static(x.dims[-1:]):
        return None
    return layer("LayerNorm", "norm", Setting(x.dims[-1], "features"), eps=_epsilon(epsilon), elementwise_affine=False)


@WRITERS.rule("lrn")
def _lrn(step: Step, x: Value, size: int, alpha: float, beta: float, bias: float) -> Node:
    require(size % 2 and x.rank > 2, "PyTorch centres a window of even size on the other side")
    keywords = {"alpha": Setting(alpha, "alpha", 1e-4), "beta": Setting(beta, "beta", 0.75), "k": Setting(bias, "k", 1)}
    return call(layer("LocalResponseNorm", "lrn", Setting(size, "size"), **keywords), x)


@WRITERS.rule("recurrent")
def _recurrent(step: Step, x: Value, w: Value, r: Value, *optional: Value | None, cell: str, **_: Any) -> list[Line]:
    """`recurrent_stacks` makes an `nn.LSTM` or the like of each step that passes these conditions."""
    w_bias, r_bias, _h, _c, projection, mask = all_optional(optional)
    require(mask is None, "PyTorch's recurrent layers take no mask")
    require(cell in _CELLS, "PyTorch's GRU applies its reset gate after the product")
    require(_are_stored(w, r, w_bias, r_bias, projection), "PyTorch's recurrent layers store their weights")
    if projection is not None:
        require(cell == "lstm" and number(projection.dims[0]) < number(projection.dims[1]), "a projection must narrow")
    return []


@WRITERS.rule("torch.recurrent_stack")
def _recurrent_stack(
    step: Step, x: Value, h: Value | None, c: Value | None, *weights: Any, cell: str, directions: int, batch_first: bool
) -> list[Line]:
    """`weights` has those of CELL_WEIGHTS for each layer and direction. The outputs are those of PyTorch's module."""
    cells = [dict(zip(CELL_WEIGHTS, weights[at : at + 5], strict=True)) for at in range(0, len(weights), 5)]
    first = cells[0]
    name, gates = _CELLS[cell]
    rows, features = first["weight_ih"].dims
    is_biased = any(each["bias_ih"] or each["bias_hh"] for each in cells)
    made = layer(
        name,
        name.lower(),
        Setting(features, "in_features"),
        Setting(rows // gates, "hidden_features"),
        num_layers=Setting(len(cells) // directions, "num_layers", 1),
        nonlinearity="relu" if cell == "relu" else None,
        bias=Setting(is_biased, "bias", True),
        batch_first=batch_first or None,
        bidirectional=directions == 2 or None,
        proj_size=first["weight_hr"] and Setting(first["weight_hr"].dims[0], "out_features"),
        dtype=dtype_unless(x.dtype),
    )
    for place, each in enumerate(cells):
        suffix = f"_l{place // directions}{'_reverse' if place % directions else ''}"
        for key in ("bias_ih", "bias_hh") if is_biased else ():
            each[key] = each[key] or filled((rows,), 0, x.dtype, Role.PARAMETER)
        with_weights(made, **{key + suffix: value for key, value in each.items()})
    y, last_h, last_c = step.outputs
    if cell != "lstm":
        return [Line((y, last_h), call(made, x, *filter(None, [h])))]
    state = [(h, c)] if h and c else []
    return [Line((y, text("({}, {})", last_h, last_c)), call(made, x, *state))]


@WRITERS.rule("torch.recurrent_cell")
def _recurrent_cell(step: Step, x: Value, h: Value | None, c: Value | None, *weights: Any, cell: str) -> list[Line]:
    """One step in time. The weights are the first four of CELL_WEIGHTS."""
    name, gates = _CELLS[cell]
    w, r, *biases = weights
    rows, features = w.dims
    if any(biases):
        biases = [bias or filled((rows,), 0, x.dtype, Role.PARAMETER) for bias in biases]
    made = layer(
        f"{name}Cell",
        "cell",
        Setting(features, "in_features"),
        Setting(rows // gates, "hidden_features"),
        bias=has_bias(biases[0]),
        nonlinearity="relu" if cell == "relu" else None,
        dtype=dtype_unless(x.dtype),
    )
    with_weights(made, None, **dict(zip(CELL_WEIGHTS[:4], (w, r, *biases), strict=True)))
    state = [] if h is None else [(h, c) if cell == "lstm" else h]
    return [Line(step.outputs if cell == "lstm" else step.outputs[0], call(made, x, *state))]
