"""Bare ops between the layers of a model: the classes of `keras.ops`, and the TensorFlow functions of Keras 2.

A rule here has the signature of the Python function, and gets the arguments as the author wrote them.
"""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from graphconv.convert import Dim, Emitter, Lowering, Results, UnknownError, Value, axis_of, is_float, literal, number
from graphconv_tensorflow.ops.common import arithmetic, images, slicing
from graphconv_tensorflow.ops.common.arguments import choice, dims, scalar, sized
from graphconv_tensorflow.ops.graph.layers import batch_matmul
from graphconv_tensorflow.ops.keras import activations, reshaping, windows
from graphconv_tensorflow.ops.keras.table import is_channels_last

_Rule = Callable[..., Results]
_RULES: dict[str, _Rule] = {}
"""By the function's name in lower case, without its module and without underscores."""
NAMES: set[str] = set()
"""The names of the functions that have a rule."""
_RENAMED_KEYWORDS = {"x1": "x", "x2": "y", "a": "x", "b": "y", "keep_dims": "keepdims", "inputs": "x", "images": "x"}
_FLATTENING_WITHOUT_AXIS = ("Softmax", "LogSoftmax", "Concatenate", "Normalize")
_LIKE_KERAS_OPS = re.compile(
    r"tf\.(compat\.v1\.(?!where))?((math|nn|__operators__)\.)?\w+"
    r"|tf\.linalg\.(matmul|einsum|l2_normalize)|tf\.image\.resize"
)
"""Other modules use the same names for other things, such as `tf.image.transpose`."""


def _add(rules: Mapping[str, _Rule]) -> None:
    for names, rule in rules.items():
        NAMES.update(names.split())
        _RULES.update(dict.fromkeys(map(_key, names.split()), rule))


def _key(name: str) -> str:
    return name.rpartition(".")[2].replace("_", "").lower()


def keras_lowering(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Lowering | None:
    """`name` is a class of `keras.ops`, such as `ExpandDims`."""
    flattens = name in _FLATTENING_WITHOUT_AXIS and kwargs.get("axis", 0) is None
    return None if flattens else _lowering(name, args, kwargs)


def tensorflow_lowering(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Lowering | None:
    """`name` is that of a function such as `tf.math.reduce_mean`."""
    if not _LIKE_KERAS_OPS.fullmatch(name):
        return None
    return _lowering(name, args, {"output_type": "int64", **kwargs} if _key(name) in ("argmax", "argmin") else kwargs)


def _lowering(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Lowering | None:
    rule = _RULES.get(_key(name))
    if rule is None:
        return None

    def lower(emit: Emitter) -> Results:
        signature = inspect.signature(rule)
        keywords = {
            key if key in signature.parameters else _RENAMED_KEYWORDS.get(key, key): value
            for key, value in kwargs.items()
            if value is not None and key != "name"
        }
        try:
            signature.bind(emit, *args, **keywords)
        except TypeError as error:
            raise UnknownError(f"its rule does not cover these arguments ({error})") from error
        return rule(emit, *args, **keywords)

    return lower


def _tensor(emit: Emitter, thing: Any, like: Any = None) -> Value:
    """A number or a list of them takes the dtype of the tensor `like`, unless that would round it."""
    if isinstance(thing, Value):
        return thing
    if isinstance(thing, list) and any(isinstance(part, Value) for part in thing):
        neighbour = next(part for part in thing if isinstance(part, Value))
        return emit.stack([_tensor(emit, part, neighbour) for part in thing], 0)
    array = np.asarray(thing)
    if array.dtype.kind not in "biuf":
        raise UnknownError(f"its argument {thing!s:.40} is no tensor of numbers")
    own = {"f": "float32", "b": "bool"}.get(array.dtype.kind, "int32")
    fits = isinstance(like, Value) and like.dtype != "bool" and (is_float(like.dtype) or not is_float(own))
    return literal(array, like.dtype if fits else own)


def _sizes(thing: Any) -> list[Dim]:
    """A shape or a list of axes, which may hold tensors that are worked out from other shapes."""
    if isinstance(thing, Value):
        return dims(thing)
    parts = thing if isinstance(thing, list | np.ndarray) else [thing]
    return [scalar(part) if isinstance(part, Value) else -1 if part is None else int(part) for part in parts]


def _axes(thing: Any) -> list[int]:
    return [number(axis) for axis in _sizes(thing)]


def _as_float(emit: Emitter, x: Value) -> Value:
    return x if x.dtype is None or is_float(x.dtype) else emit.cast(x, "float32")


def _binary(kind: str, emit: Emitter, x: Any, y: Any) -> Value:
    a, b = _tensor(emit, x, y), _tensor(emit, y, x)
    if kind == "div" or is_float(a.dtype) != is_float(b.dtype):
        a, b = _as_float(emit, a), _as_float(emit, b)
    return emit(kind, a, b)


def _reduce(mode: str, emit: Emitter, x: Value, axis: Any = None, keepdims: bool = False) -> Value:
    return emit("reduce", x, mode=mode, axes=None if axis is None else _axes(axis), keepdims=keepdims)


def _arg_reduce(
    mode: str, emit: Emitter, x: Value, axis: Any = None, keepdims: bool = False, output_type: str = ""
) -> Value:
    """Only TensorFlow's function has `output_type`. It takes axis 0 by default, and Keras's takes all."""
    if axis is None and not output_type:
        x = emit("reshape", x, shape=(-1,))
    return emit.cast(emit("arg_reduce", x, mode=mode, axis=axis or 0, keepdims=keepdims), output_type or "int32")


def _round(emit: Emitter, x: Value, decimals: int = 0) -> Value:
    if decimals:
        raise UnknownError("it rounds to decimal places")
    return emit("round", x)


def _split(
    emit: Emitter, x: Value, indices_or_sections: Any = None, num_or_size_splits: Any = None, axis: int = 0
) -> Results:
    if isinstance(count := num_or_size_splits or indices_or_sections, int):
        return slicing.split_evenly(emit, x, axis, count)
    if num_or_size_splits:
        return slicing.split_by_sizes(emit, x, axis, _sizes(num_or_size_splits))
    cuts = _sizes(indices_or_sections)
    return [emit.slice(x, axis, start, stop) for start, stop in zip([0, *cuts], [*cuts, None], strict=True)]


def _pad(
    emit: Emitter,
    x: Value,
    constant_values: Any = 0,
    pad_width: Any = None,
    paddings: Any = None,
    mode: str = "constant",
) -> Value:
    pads = np.broadcast_to(pad_width if paddings is None else paddings, (x.rank, 2)).tolist()
    kind = choice({name: name for name in ("constant", "reflect", "symmetric")}, mode.lower(), "mode")
    return emit("pad", x, pads=[tuple(_sizes(pair)) for pair in pads], mode=kind, value=constant_values or 0)


def _get_item(emit: Emitter, x: Value, key: Any = None, slice_spec: Any = None) -> Value:
    key = slice_spec if key is None else key
    parts = key if isinstance(key, list) else [key]
    if sum(isinstance(part, list | np.ndarray) or (isinstance(part, Value) and part.rank > 0) for part in parts):
        raise UnknownError("it is indexed with a list or a tensor")
    return slicing.subscript(emit, x, parts)


def _transpose(emit: Emitter, x: Value, axes: Any = None, perm: Any = None, conjugate: bool = False) -> Value:
    return emit("transpose", x, perm=_axes(axes or perm or list(range(x.rank))[::-1]))


def _swap_axes(emit: Emitter, x: Value, axis1: int, axis2: int) -> Value:
    first, second = axis_of(axis1, x.rank), axis_of(axis2, x.rank)
    return emit.transpose(x, [{first: second, second: first}.get(axis, axis) for axis in range(x.rank)])


def _squeeze(emit: Emitter, x: Value, axis: Any = None) -> Value:
    return emit.squeeze(x, [place for place, dim in enumerate(x.dims) if dim == 1] if axis is None else _axes(axis))


def _tile(emit: Emitter, x: Value, repeats: Any = None, multiples: Any = None) -> Value:
    counts = _sizes(repeats if multiples is None else multiples)
    x = emit.unsqueeze(x, range(len(counts) - x.rank))
    return emit("tile", x, repeats=[1] * (x.rank - len(counts)) + counts)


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
    return batch_matmul(emit, _tensor(emit, x, y), _tensor(emit, y, x), adj_x=transpose_a, adj_y=transpose_b)


def _concat(emit: Emitter, parts: Sequence[Any], axis: int = 0) -> Value:
    like = next((part for part in parts if isinstance(part, Value)), None)
    return emit("concat", *(_tensor(emit, part, like) for part in parts), axis=axis)


def _resize(
    emit: Emitter, x: Value, size: Any, method: str | None = None, preserve_aspect_ratio: bool = False, **options: Any
) -> Value:
    if preserve_aspect_ratio:
        raise UnknownError("it preserves the aspect ratio")
    options.setdefault("interpolation", method or "bilinear")
    return reshaping.resize(emit, x, _sizes(size), **options)


def _normalise(emit: Emitter, x: Value, axis: Any = -1, order: int = 2, epsilon: float = 1e-7) -> Value:
    return arithmetic.l2_normalise(emit, x, _axes(axis), choice({2: epsilon**2}, order, "order"))


def _blocks(move: _Rule, emit: Emitter, x: Value, block_size: int, data_format: str = "NHWC") -> Results:
    return move(emit, x, block_size, data_format == "NHWC" or (data_format != "NCHW" and is_channels_last(data_format)))


def _einsum(emit: Emitter, *operands: Any, subscripts: str | None = None) -> Value:
    """TensorFlow's function has the equation before the operands."""
    if subscripts is None:
        subscripts, operands = operands[0], operands[1:]
    return emit("einsum", *(_tensor(emit, each) for each in operands), equation=subscripts)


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
    "amax": "max",
    "amin": "min",
    "var reduce_variance": "var",
}

_add(activations.FUNCTIONS)
_add({name: arithmetic.unary(name) for name in _SAME_NAME.split()})
_add({f"arc{name}": arithmetic.unary(f"a{name}") for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh")})
_add({names: partial(_binary, kind) for names, kind in _BINARY.items()})
_add({names: partial(_reduce, mode) for names, mode in _REDUCTIONS.items()})
_add(
    {
        "absolute": arithmetic.unary("abs"),
        "negative": arithmetic.unary("neg"),
        "logical_not": arithmetic.unary("not"),
        "square": arithmetic.square,
        "erfc": arithmetic.erfc,
        "isfinite": arithmetic.is_finite,
        "copy identity stop_gradient": arithmetic.identity,
        "round": _round,
        "squared_difference": lambda emit, x, y: arithmetic.square(emit, _binary("sub", emit, x, y)),
        "divide_no_nan": lambda emit, x, y: arithmetic.divide_no_nan(emit, _tensor(emit, x, y), _tensor(emit, y, x)),
        "add_n": lambda emit, parts: arithmetic.combine(emit, "add", parts),
        "bias_add": lambda emit, x, bias: _binary("add", emit, x, bias),
        "std reduce_std": lambda emit, x, axis=None, keepdims=False: emit(
            "sqrt", _reduce("var", emit, x, axis, keepdims)
        ),
        "argmax": partial(_arg_reduce, "max"),
        "argmin": partial(_arg_reduce, "min"),
        "cumsum": lambda emit, x, axis: emit("scan", x, axis=axis),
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
        "where": lambda emit, condition, x, y: emit("where", condition, _tensor(emit, x, y), _tensor(emit, y, x)),
        "cast convert_to_tensor": lambda emit, x, dtype=None: emit.cast(x, dtype),
        "zeros_like": lambda emit, x, dtype=None: arithmetic.filled_like(emit, x, 0, dtype),
        "ones_like": lambda emit, x, dtype=None: arithmetic.filled_like(emit, x, 1, dtype),
        "shape": lambda emit, x, out_type="int32": emit("shape", x, dtype=out_type),
        "reshape": lambda emit, x, newshape=None, shape=None: emit(
            "reshape", x, shape=_sizes(newshape if shape is None else shape)
        ),
        "broadcast_to": lambda emit, x, shape: emit("expand", _tensor(emit, x), shape=_sizes(shape)),
        "expand_dims": lambda emit, x, axis: emit.unsqueeze(x, _axes(axis)),
        "squeeze": _squeeze,
        "transpose": _transpose,
        "swapaxes": _swap_axes,
        "moveaxis": lambda emit, x, source, destination: emit.move_axis(
            x, *sized(_axes(source) + _axes(destination), 2, "pair of axes")
        ),
        "flip reverse": lambda emit, x, axis=None: emit.flip(x, range(x.rank) if axis is None else _axes(axis)),
        "roll": lambda emit, x, shift, axis: slicing.roll(emit, x, _sizes(shift), _axes(axis)),
        "repeat": lambda emit, x, repeats, axis: slicing.repeat(emit, x, axis, *sized(_axes(repeats), 1, "count")),
        "tile": _tile,
        "pad": _pad,
        "concatenate concat": _concat,
        "stack": lambda emit, parts, axis=0: emit.move_axis(_tensor(emit, list(parts)), 0, axis),
        "unstack": lambda emit, x, num=None, axis=0: [
            emit.select(x, axis, i) for i in range(number(x.dims[axis_of(axis, x.rank)]))
        ],
        "split": _split,
        "getitem": _get_item,
        "take": lambda emit, x, indices, axis: emit("gather", _tensor(emit, x), _tensor(emit, indices), axis=axis),
        "gather": lambda emit, x, indices, axis=None, batch_dims=0: slicing.gather(
            emit, _tensor(emit, x), _tensor(emit, indices), batch_dims if axis is None else axis, batch_dims
        ),
        "tril": lambda emit, x, k=0: emit("trilu", x, upper=False, k=k),
        "triu": lambda emit, x, k=0: emit("trilu", x, upper=True, k=k),
        "one_hot": lambda emit, x, num_classes=None, depth=None, axis=-1, dtype="float32", sparse=False: emit.move_axis(
            emit("one_hot", x, depth=num_classes or depth, dtype=dtype), -1, axis
        ),
        "matmul": _matmul,
        "einsum": _einsum,
        "dot_product_attention": _dot_product_attention,
        "normalize": _normalise,
        "l2_normalize": lambda emit, x, axis=None, epsilon=1e-12: arithmetic.l2_normalise(
            emit, x, None if axis is None else _axes(axis), epsilon
        ),
        "resize": _resize,
        "depth_to_space": partial(_blocks, images.depth_to_space),
        "space_to_depth": partial(_blocks, images.space_to_depth),
        "max_pool": partial(windows.pool, "max_pool"),
        "average_pool": partial(windows.pool, "avg_pool"),
    }
)
