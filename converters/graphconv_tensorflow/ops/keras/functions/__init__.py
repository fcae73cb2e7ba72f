"""Bare ops between the layers of a model: the classes of `keras.ops`, and the TensorFlow functions of Keras 2.

A rule here has the signature of the Python function, and gets the arguments as the author wrote them.
"""

import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any

from graphconv.convert import Emitter, Lowering, Results, UnknownError, Value
from graphconv_tensorflow.ops.keras.functions import arrays, mathematics
from graphconv_tensorflow.ops.keras.functions.arguments import as_float


def _key(name: str) -> str:
    return name.rpartition(".")[2].replace("_", "").lower()


_FUNCTIONS = {**mathematics.FUNCTIONS, **arrays.FUNCTIONS}
_RULES = {_key(name): rule for names, rule in _FUNCTIONS.items() for name in names.split()}
"""By the function's name in lower case, without its module and without underscores."""
NAMES = {name for names in _FUNCTIONS for name in names.split()}
"""The names of the functions that have a rule."""
_RENAMED_KEYWORDS = {
    **dict.fromkeys(("x1", "a", "inputs", "images"), "x"),
    **dict.fromkeys(("x2", "b", "other"), "y"),
    "keep_dims": "keepdims",
    "num_classes": "depth",
    "ksize": "pool_size",
    "sizes": "size",
    "rates": "dilation_rate",
    "start_indices": "begin",
}
_FLATTENING_WITHOUT_AXIS = ("Softmax", "LogSoftmax", "Concatenate", "Normalize")
_TENSORFLOW_DEFAULTS: dict[str, dict[str, Any]] = {
    **{name: {"output_type": "int64"} for name in ("argmax", "argmin")},
    **{name: {"axis": 0} for name in ("cumsum", "cumprod")},
    **{name: {"axis": -1} for name in ("sort", "argsort")},
}
"""Where they are not those of `keras.ops`."""
_GIVING_FLOATS = """arccos arccosh arcsin arcsinh arctan arctanh average ceil celu cos cosh elu erf erfinv exp expm1
floor gelu hardsigmoid hardsilu leakyrelu log log1p logsigmoid logsoftmax logsumexp mean norm reciprocal rsqrt selu
sigmoid silu sin sinh softmax softplus softsign sqrt std tan tanh var"""
"""In `keras.ops`, these turn whole numbers into floats first."""
_LIKE_KERAS_OPS = re.compile(
    r"tf\.(compat\.v1\.(?!where))?((math|nn|__operators__)\.)?\w+"
    r"|tf\.linalg\.(matmul|einsum|l2_normalize|band_part)|tf\.image\.(resize|extract_patches)"
    r"|tf\.keras\.backend\.batch_flatten"
)
"""Other modules use the same names for other things, such as `tf.image.transpose`."""


def keras_lowering(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Lowering | None:
    """`name` is a class of `keras.ops`, such as `ExpandDims`."""
    flattens = name in _FLATTENING_WITHOUT_AXIS and kwargs.get("axis", 0) is None
    return None if flattens else _lowering(name, args, kwargs, in_floats=_key(name) in _GIVING_FLOATS.split())


def tensorflow_lowering(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Lowering | None:
    """`name` is that of a function such as `tf.math.reduce_mean`."""
    if not _LIKE_KERAS_OPS.fullmatch(name):
        return None
    return _lowering(name, args, {**_TENSORFLOW_DEFAULTS.get(_key(name), {}), **kwargs})


def _lowering(name: str, args: Sequence[Any], kwargs: Mapping[str, Any], in_floats: bool = False) -> Lowering | None:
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
        operands = [as_float(emit, x) if in_floats and isinstance(x, Value) else x for x in args]
        return rule(emit, *operands, **keywords)

    return lower
