"""Functions that compute: elementwise ones, reductions, sorting and products."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from graphconv.convert import Emitter, Results, UnknownError, Value, axis_of, is_float, product
from graphconv_tensorflow.ops.common import arithmetic
from graphconv_tensorflow.ops.common.arguments import choice
from graphconv_tensorflow.ops.graph.layers import batch_matmul
from graphconv_tensorflow.ops.keras import activations
from graphconv_tensorflow.ops.keras.functions.arguments import along, as_float, axes_in, sizes_of, tensor_of


def _binary(kind: str, emit: Emitter, x: Any, y: Any) -> Value:
    a, b = tensor_of(emit, x, y), tensor_of(emit, y, x)
    if kind == "div" or is_float(a.dtype) != is_float(b.dtype):
        a, b = as_float(emit, a), as_float(emit, b)
    return emit(kind, a, b)


def _reduce(mode: str, emit: Emitter, x: Value, axis: Any = None, keepdims: bool = False) -> Value:
    return emit("reduce", x, mode=mode, axes=None if axis is None else axes_in(axis), keepdims=keepdims)


def _arg_reduce(
    mode: str, emit: Emitter, x: Value, axis: Any = None, keepdims: bool = False, output_type: str = ""
) -> Value:
    """Only TensorFlow's function has `output_type`. It takes axis 0 by default, and Keras's takes all."""
    if axis is None and not output_type:
        place = emit.cast(emit("arg_reduce", emit("reshape", x, shape=(-1,)), mode=mode, axis=0), "int32")
        return emit.reshape(place, [1] * x.rank) if keepdims else place
    return emit.cast(emit("arg_reduce", x, mode=mode, axis=axis or 0, keepdims=keepdims), output_type or "int32")


def _scan(
    mode: str, emit: Emitter, x: Value, axis: Any = None, exclusive: bool = False, reverse: bool = False
) -> Value:
    x, axis = along(emit, x, axis)
    return emit("scan", x, mode=mode, axis=axis, exclusive=exclusive, reverse=reverse)


def _norm(emit: Emitter, x: Value, ord: Any = 2, axis: Any = None, keepdims: bool = False) -> Value:
    if not isinstance(axis, int):
        raise UnknownError("its rule covers only a norm along one axis")
    if ord == math.inf:
        return _reduce("max", emit, emit("abs", x), axis, keepdims)
    return _reduce(choice({1: "l1", 2: "l2", "euclidean": "l2"}, ord, "order"), emit, x, axis, keepdims)


def _top_k(emit: Emitter, x: Value, k: Any = 1, sorted: bool = True, is_stable: bool = True) -> list[Value]:
    if not sorted:
        raise UnknownError("the order of its results is not defined")
    values, places = emit.several("top_k", x, k=sizes_of(k)[0])
    return [values, emit.cast(places, "int32")]


def _sort(
    port: int, emit: Emitter, x: Value, axis: Any = None, direction: str = "ASCENDING", stable: bool = False
) -> Value:
    """Port 0 gives the elements, and port 1 their places."""
    x, axis = along(emit, x, axis)
    values, places = emit.several("top_k", x, k=x.dims[axis], axis=axis, largest=direction == "DESCENDING")
    return emit.cast(places, "int32") if port else values


def _round(emit: Emitter, x: Value, decimals: int = 0) -> Value:
    if decimals:
        raise UnknownError("it rounds to decimal places")
    return emit("round", x)


def _clip(
    emit: Emitter,
    x: Value,
    x_min: Any = None,
    x_max: Any = None,
    clip_value_min: Any = None,
    clip_value_max: Any = None,
) -> Value:
    low, high = (clip_value_min, clip_value_max) if x_min is None and x_max is None else (x_min, x_max)
    if all(isinstance(bound, int | float | None) for bound in (low, high)):
        return emit("clip", x, min=low, max=high)
    return _binary("min", emit, _binary("max", emit, x, low), high)


def _matmul(emit: Emitter, x: Any, y: Any, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    return batch_matmul(emit, tensor_of(emit, x, y), tensor_of(emit, y, x), adj_x=transpose_a, adj_y=transpose_b)


def _tensordot(emit: Emitter, x: Any, y: Any, axes: Any = 2) -> Value:
    """A number of axes means the last ones of `x` and the first ones of `y`."""
    a, b = tensor_of(emit, x, y), tensor_of(emit, y, x)
    given = [list(range(-axes, 0)), list(range(axes))] if isinstance(axes, int) else axes
    of_a, of_b = ([axis_of(axis, each.rank) for axis in axes_in(own)] for each, own in zip((a, b), given, strict=True))
    a = emit.transpose(a, [*(axis for axis in range(a.rank) if axis not in of_a), *of_a])
    b = emit.transpose(b, [*of_b, *(axis for axis in range(b.rank) if axis not in of_b)])
    rows, summed, columns = a.dims[: a.rank - len(of_a)], product(b.dims[: len(of_b)]), b.dims[len(of_b) :]
    result = emit("matmul", emit.reshape(a, (product(rows), summed)), emit.reshape(b, (summed, product(columns))))
    return emit.reshape(result, (*rows, *columns))


def _normalise(emit: Emitter, x: Value, axis: Any = -1, order: int = 2, epsilon: float = 1e-7) -> Value:
    return arithmetic.l2_normalise(emit, x, axes_in(axis), choice({2: epsilon**2}, order, "order"))


def _einsum(emit: Emitter, *operands: Any, subscripts: str | None = None) -> Value:
    """TensorFlow's function has the equation before the operands."""
    if subscripts is None:
        subscripts, operands = operands[0], operands[1:]
    return emit("einsum", *(tensor_of(emit, each) for each in operands), equation=subscripts)


def _dot_product_attention(
    emit: Emitter, q: Value, k: Value, v: Value, scale: Any = None, is_causal: bool = False
) -> Value:
    heads_first = [emit.move_axis(each, 2, 1) for each in (q, k, v)]
    return emit.move_axis(emit("attention", *heads_first, scale=scale, causal=is_causal), 1, 2)


_SAME_NAME = """abs ceil cos cosh erf erfinv exp expm1 floor isinf isnan log log1p reciprocal rsqrt sign sin sinh sqrt
tan trunc acos acosh asin asinh atan atanh"""
_BINARY = {
    "add add_v2": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide truediv true_divide realdiv": "div",
    "floor_divide floordiv": "floor_div",
    "mod floormod": "mod",
    "power pow": "pow",
    "maximum": "max",
    "minimum": "min",
    "arctan2 atan2": "atan2",
    "equal eq": "equal",
    "not_equal ne": "not_equal",
    **{name: name for name in ("less", "less_equal", "greater", "greater_equal")},
    **{f"logical_{name}": name for name in ("and", "or", "xor")},
}
_REDUCTIONS = {
    **{f"{mode} reduce_{mode}": mode for mode in ("sum", "mean", "prod", "max", "min", "all", "any", "logsumexp")},
    "average": "mean",
    "amax": "max",
    "amin": "min",
    "var reduce_variance": "var",
}

FUNCTIONS: dict[str, Callable[..., Results]] = {
    **activations.FUNCTIONS,
    **{name: arithmetic.unary(name) for name in _SAME_NAME.split()},
    **{f"arc{name}": arithmetic.unary(f"a{name}") for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh")},
    **{names: partial(_binary, kind) for names, kind in _BINARY.items()},
    **{names: partial(_reduce, mode) for names, mode in _REDUCTIONS.items()},
    "absolute": arithmetic.unary("abs"),
    "negative": arithmetic.unary("neg"),
    "logical_not": arithmetic.unary("not"),
    "square": arithmetic.square,
    "erfc": arithmetic.erfc,
    "isfinite": arithmetic.is_finite,
    "copy identity stop_gradient": arithmetic.identity,
    "round rint": _round,
    "squared_difference": lambda emit, x, y: arithmetic.square(emit, _binary("sub", emit, x, y)),
    "divide_no_nan": lambda emit, x, y: arithmetic.divide_no_nan(emit, tensor_of(emit, x, y), tensor_of(emit, y, x)),
    "add_n": lambda emit, parts: arithmetic.combine(emit, "add", parts),
    "bias_add": lambda emit, x, bias: _binary("add", emit, x, bias),
    "std reduce_std": lambda emit, x, axis=None, keepdims=False: emit("sqrt", _reduce("var", emit, x, axis, keepdims)),
    "argmax": partial(_arg_reduce, "max"),
    "argmin": partial(_arg_reduce, "min"),
    "cumsum": partial(_scan, "sum"),
    "cumprod": partial(_scan, "prod"),
    "moments": lambda emit, x, axes, keepdims=False, synchronized=False: [
        _reduce(mode, emit, x, axes, keepdims) for mode in ("mean", "var")
    ],
    "norm": _norm,
    "top_k": _top_k,
    "sort": partial(_sort, 0),
    "argsort": partial(_sort, 1),
    "gelu": lambda emit, x, approximate=False: emit("gelu", x, approximate="tanh" if approximate else "none"),
    "elu": lambda emit, x, alpha=1.0: emit("elu", x, alpha=alpha),
    "celu": lambda emit, x, alpha=1.0: emit("celu", x, alpha=alpha),
    "silu swish": lambda emit, x, beta=1.0: (
        emit("silu", x) if beta == 1 else emit("mul", x, emit("sigmoid", emit("mul", x, beta)))
    ),
    "leaky_relu": lambda emit, x, negative_slope=0.2, alpha=None: emit(
        "leaky_relu", x, alpha=negative_slope if alpha is None else alpha
    ),
    "relu": lambda emit, x, negative_slope=0.0, max_value=None, threshold=0.0: activations.relu(
        emit, x, max_value=max_value, negative_slope=negative_slope, threshold=threshold
    ),
    "clip clip_by_value": _clip,
    "where": lambda emit, condition, x, y: emit("where", condition, tensor_of(emit, x, y), tensor_of(emit, y, x)),
    "matmul": _matmul,
    "dot": lambda emit, x, y: _tensordot(emit, x, y, [[-1], [-min(tensor_of(emit, y).rank, 2)]]),
    "tensordot": _tensordot,
    "einsum": _einsum,
    "dot_product_attention": _dot_product_attention,
    "normalize": _normalise,
    "l2_normalize": lambda emit, x, axis=None, epsilon=1e-12: arithmetic.l2_normalise(
        emit, x, None if axis is None else axes_in(axis), epsilon
    ),
}
