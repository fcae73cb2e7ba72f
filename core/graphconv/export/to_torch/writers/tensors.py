"""Writers for rearrangements, reductions and new tensors."""

from collections.abc import Sequence
from typing import Any

from graphconv.export.table import require
from graphconv.export.to_torch.syntax.code import Line, Node, Setting, binary, call, method, shortest, text
from graphconv.export.to_torch.writers.elementwise import converted
from graphconv.export.to_torch.writers.table import (
    DEVICE,
    LAYER_FORMS,
    WRITERS,
    Layer,
    dim_of,
    dtype_unless,
    layer,
    per_axis,
    require_floats,
    setting,
    torch_dtype,
)
from graphconv.export.to_torch.writers.windows import adaptive_pool_layer
from graphconv.export.values import single_number
from graphconv.ir import UNKNOWN, Dim, Shape, Step, Symbol, Value, at_least, is_unknown, product, variables
from graphconv.ir.dtypes import is_complex, is_float, is_integer

_PAD_MODES = {"reflect": "reflect", "edge": "replicate", "wrap": "circular"}
_PAD_LAYERS = {"constant": "Zero", "reflect": "Reflection", "edge": "Replication", "wrap": "Circular"}
_REDUCTIONS = {
    "max": "amax",
    "min": "amin",
    **{x: x for x in ("sum", "mean", "prod", "any", "all", "logsumexp", "var")},
}

WRITERS.add(
    {
        "concat": lambda step, *parts, axis: call("torch.cat", list(parts), dim=dim_of(parts[0], axis) or None),
        "torch.stack": lambda step, *parts, axis: call("torch.stack", list(parts), dim=axis or None),
        "torch.pixel_shuffle": lambda step, x, factor: call("F.pixel_shuffle", x, Setting(factor, "upscale_factor")),
        "torch.normalize": lambda step, x, axis, epsilon: call(
            "F.normalize", x, dim=dim_of(x, axis), eps=Setting(epsilon, "eps", 1e-12)
        ),
        "tile": lambda step, x, repeats: method(x, "repeat", *(setting(each, "repeats") for each in repeats)),
        "trilu": lambda step, x, upper, k: method(x, "triu" if upper else "tril", *([] if k == 0 else [k])),
        "shape": lambda step, x, dtype: call(
            "torch.tensor", text("{}.shape", x), dtype=dtype_unless(dtype, "int64"), device=DEVICE
        ),
        "reshape_to": lambda step, x, target, shape: method(x, "reshape", method(target, "tolist")),
        "expand_to": lambda step, x, target, shape: method(x, "expand", method(target, "tolist")),
        "count_to": lambda step, count, shape, dtype: call(
            "torch.arange", method(count, "item"), dtype=dtype_unless(dtype, "int64"), device=DEVICE
        ),
        "range_by": lambda step, *bounds: call(
            "torch.arange", *(method(x, "item") for x in bounds), dtype=torch_dtype(bounds[0].dtype), device=DEVICE
        ),
    }
)


def _changed_axes(old: Shape, new: Shape) -> tuple[int, Shape, Shape]:
    """The first axis that a reshape changes, and the sizes from there on that it replaces and gives."""
    first = 0
    while first < min(len(old), len(new)) and old[first] == new[first]:
        first += 1
    old, new = old[first:], new[first:]
    while old and new and old[-1] == new[-1]:
        old, new = old[:-1], new[:-1]
    return first, old, new


def _with_one_left_open(x: Value, sizes: Shape) -> list[Node]:
    """The sizes with -1 for an open one, and first of all for one that the input does not have."""
    given = {size for dim in x.shape or () for size in variables(dim)}
    open_axes = [axis for axis, dim in enumerate(sizes) if isinstance(dim, Symbol)]
    new = [axis for axis in open_axes if is_unknown(sizes[axis]) and not given.issuperset(variables(sizes[axis]))]
    left = max(new or open_axes, default=None)
    if not new and any(dim == 0 or is_unknown(dim) for axis, dim in enumerate(sizes) if axis != left):
        left = None  # PyTorch cannot work a size out beside an empty axis
    return [-1 if axis == left else setting(dim, "size") for axis, dim in enumerate(sizes)]


@WRITERS.rule("reshape")
def _reshape(step: Step, x: Value, shape: Shape) -> Node:
    first, old, new = _changed_axes(x.dims, shape) if x.shape is not None else (0, (UNKNOWN,) * 2, shape * 2)
    if not old and len(new) <= 1:
        return method(x, "unsqueeze", dim_of(step.outputs[0], first)) if new else x
    if not new and len(old) == 1:
        return method(x, "squeeze", dim_of(x, first))
    if not new and first and first + len(old) == x.rank:  # 1x1 feature maps
        first, old, new = first - 1, x.dims[first - 1 :], shape[-1:]
    if len(new) == 1 and len(old) > 1:
        last = first + len(old) - 1
        return method(x, "flatten", *([first, last] if last < x.rank - 1 else [first] if first else []))
    if len(old) > 1 and new[1:] == (1,) and first + len(old) == x.rank:  # a head with one channel
        return method(method(x, "flatten", first), "unsqueeze", -1)
    if len(old) == 1 and len(new) > 1:
        return method(x, "unflatten", dim_of(x, first), tuple(_with_one_left_open(x, new)))
    if not old:
        return text(f"{{}}[{'..., ' if first == x.rank else ':, ' * first}{', '.join(['None'] * len(new))}]", x)
    return method(x, "reshape", *(_with_one_left_open(x, shape) or [()]))


@LAYER_FORMS.rule("reshape")
def _flatten_layer(step: Step, x: Value, shape: Shape) -> Layer | None:
    is_flatten = x.shape is not None and x.rank > 2 and shape == (x.dims[0], product(x.dims[1:]))
    return layer("Flatten", "flatten") if is_flatten else None


@LAYER_FORMS.rule("torch.pixel_shuffle")
def _pixel_shuffle_layer(step: Step, x: Value, factor: int) -> Layer:
    return layer("PixelShuffle", "shuffle", Setting(factor, "upscale_factor"))


@WRITERS.rule("transpose")
def _transpose(step: Step, x: Value, perm: Sequence[int]) -> Node:
    moved = [axis for axis, source in enumerate(perm) if axis != source]
    if len(moved) == 2:
        return text("{}.T", x) if len(perm) == 2 else method(x, "transpose", *moved)
    return method(x, "permute", *perm) if moved else x


@WRITERS.rule("expand")
def _expand(step: Step, x: Value, shape: Shape) -> Node:
    if isinstance(element := single_number(x), int | float):
        return _fill(step, shape, element if x.dtype == "float64" else shortest(element), x.dtype)
    old = (None,) * (len(shape) - x.rank) + x.dims
    sizes = [-1 if new == dim else setting(new, "size") for dim, new in zip(old, shape, strict=True)]
    return method(x, "expand", *sizes) if sizes else x


def _pad_widths(x: Value, pads: Sequence[tuple[Dim, Dim]], mode: str) -> tuple[Node, ...]:
    """PyTorch lists the last axis first, and leaves the first ones out."""
    first = next((axis for axis, pair in enumerate(pads) if pair != (0, 0)), x.rank - 1)
    if mode != "constant":
        require_floats(x)
        first = min(first, 2)
        require(mode in _PAD_MODES and first >= 1 and x.rank - first <= 3, f"PyTorch has no such {mode} padding")
        for size, pad in ((size, pad) for size, pair in zip(x.dims, pads, strict=True) for pad in pair):
            require(at_least(pad, 0) and (mode == "edge" or pad == 0 or not at_least(pad, size)), "the pad is too wide")
    return tuple(setting(pad, "padding") for pair in reversed(pads[first:]) for pad in pair)


@WRITERS.rule("pad")
def _pad(step: Step, x: Value, pads: Sequence[tuple[Dim, Dim]], mode: str, value: Any) -> Node:
    filling = setting(value, "value", 0) if mode == "constant" else None
    return call("F.pad", x, _pad_widths(x, pads, mode), mode=_PAD_MODES.get(mode), value=filling)


@LAYER_FORMS.rule("pad")
def _pad_layer(step: Step, x: Value, pads: Sequence[tuple[Dim, Dim]], mode: str, value: Any) -> Layer | None:
    widths = _pad_widths(x, pads, mode)
    fits = len(widths) <= 6 and all(isinstance(width, Setting) for width in widths) and value == 0
    if not fits or mode not in _PAD_LAYERS:
        return None
    return layer(
        f"{_PAD_LAYERS[mode]}Pad{len(widths) // 2}d", "pad", per_axis([width.value for width in widths], "padding")
    )


@WRITERS.rule("pad_by")
def _pad_by(step: Step, x: Value, pads: Value, shape: Shape, mode: str, value: Any) -> Node:
    require(mode == "constant", "PyTorch has its other modes only for some axes")
    widths = method(method(method(pads, "flip", 0), "flatten"), "tolist")
    return call("F.pad", x, widths, value=setting(value, "value", 0))


@WRITERS.rule("fill")
def _fill(step: Step, shape: Shape, value: Any, dtype: str | None) -> Node:
    sizes = [setting(dim, "size") for dim in shape]
    if value in (0, 1):
        return call(
            "torch.ones" if value else "torch.zeros", *(sizes or [()]), dtype=dtype_unless(dtype), device=DEVICE
        )
    return call("torch.full", tuple(sizes), setting(value, "value"), dtype=torch_dtype(dtype), device=DEVICE)


@WRITERS.rule("range")
def _range(step_: Step, start: Any, stop: Any, step: Any, dtype: str) -> Node:
    bounds = [start, stop, step] if step != 1 else [start, stop] if start != 0 else [stop]
    default = "float32" if any(isinstance(bound, float) for bound in bounds) else "int64"
    sizes = (setting(bound, "size") for bound in bounds)
    return call("torch.arange", *sizes, dtype=dtype_unless(dtype, default), device=DEVICE)


@WRITERS.rule("random")
def _random(step: Step, shape: Shape, dtype: str, distribution: str, parameters: Sequence[float]) -> Node:
    functions = {"uniform": "torch.rand", "normal": "torch.randn"}
    require(distribution in functions and is_float(dtype), f"graphconv writes no {distribution} numbers of {dtype}")
    offset, second = parameters
    scale = second - offset if distribution == "uniform" else second
    drawn: Node = call(functions[distribution], tuple(shape), dtype=dtype_unless(dtype), device=DEVICE)
    drawn = drawn if scale == 1 else binary(drawn, "*", Setting(scale, "scale"))
    return drawn if offset == 0 else binary(drawn, "+", Setting(offset, "offset"))


def _in_own_dtype(step: Step, result: Node) -> Node:
    """PyTorch sums whole numbers as int64."""
    dtype = step.outputs[0].dtype
    return converted(result, dtype) if is_integer(dtype) and dtype != "int64" else result


@WRITERS.rule("reduce")
def _reduce(step: Step, x: Value, mode: str, axes: Sequence[int], keepdims: bool) -> Node:
    require(axes and (mode != "prod" or len(axes) == 1), "PyTorch does not reduce over these axes")
    require(mode not in ("mean", "var", "l2", "logsumexp") or not is_integer(x.dtype), f"{mode} takes floats")
    is_whole = len(axes) == x.rank and not keepdims and mode != "logsumexp"
    keywords = {"dim": dim_of(x, axes[0]) if len(axes) == 1 else tuple(axes), "keepdim": keepdims or None}
    keywords = {} if is_whole else keywords
    if mode == "l2":
        return call("torch.linalg.vector_norm", x, **keywords)
    require(mode in _REDUCTIONS, f"PyTorch has no reduction by {mode}")
    reduced = method(x, _REDUCTIONS[mode], **keywords, correction=0 if mode == "var" else None)
    return _in_own_dtype(step, reduced) if mode in ("sum", "prod") else reduced


@LAYER_FORMS.rule("reduce")
def _global_pool_layer(step: Step, x: Value, mode: str, axes: Sequence[int], keepdims: bool) -> Layer | None:
    is_global = keepdims and x.rank in (4, 5) and tuple(axes) == tuple(range(2, x.rank)) and is_float(x.dtype)
    return adaptive_pool_layer(step, x, mode, (1,) * len(axes)) if is_global and mode in ("mean", "max") else None


@WRITERS.rule("arg_reduce")
def _arg_reduce(step: Step, x: Value, mode: str, axis: int, keepdims: bool, last: bool) -> Node:
    require(not last and x.dtype != "bool", "PyTorch finds the first of equal numbers")
    return method(x, f"arg{mode}", dim=dim_of(x, axis), keepdim=keepdims or None)


@WRITERS.rule("scan")
def _scan(step: Step, x: Value, mode: str, axis: int, exclusive: bool, reverse: bool) -> Node:
    require(not exclusive and not reverse, "PyTorch accumulates forwards, with each element itself")
    return _in_own_dtype(step, method(x, f"cum{mode}", dim=dim_of(x, axis)))


@WRITERS.rule("top_k")
def _top_k(step: Step, x: Value, k: Dim, axis: int, largest: bool) -> list[Line]:
    """`topk` leaves the order of equal elements open, so this is a stable sort."""
    ordered = method(x, "sort", dim=dim_of(x, axis), descending=largest or None, stable=True)
    if k is UNKNOWN or k == x.dims[axis]:
        return [Line(step.outputs, ordered)]
    whole = tuple(Value(x.shape, output.dtype) for output in step.outputs)
    firsts = (method(each, "narrow", dim_of(x, axis), 0, setting(k, "k")) for each in whole)
    return [Line(whole, ordered), *map(Line, step.outputs, firsts)]


@WRITERS.rule("softmax", "log_softmax")
def _softmax(step: Step, x: Value, axis: int) -> Node:
    return call(f"F.{step.kind}", x, dim=dim_of(x, axis))


@LAYER_FORMS.rule("softmax", "log_softmax")
def _softmax_layer(step: Step, x: Value, axis: int) -> Layer:
    return layer("Softmax" if step.kind == "softmax" else "LogSoftmax", step.kind, dim=dim_of(x, axis))


@WRITERS.rule("fft")
def _fft(step: Step, x: Value, axis: int, length: Dim, inverse: bool, onesided: bool, norm: str) -> Node:
    name = f"torch.fft.{'i' if inverse else ''}{'r' if onesided else ''}fft"
    signal = text("{}.real", x) if onesided and not inverse and is_complex(x.dtype) else x
    size = None if length == x.dims[axis] and not (inverse and onesided) else setting(length, "length")
    return call(
        name, signal, n=size, dim=None if axis == x.rank - 1 else axis, norm=None if norm == "backward" else norm
    )
