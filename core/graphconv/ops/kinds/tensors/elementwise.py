"""Kinds that work element by element, with NumPy's broadcasting. Arithmetic costs one flop per output element."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from graphconv.ir import Array, TensorType, Value
from graphconv.ir.dtypes import promote, real_dtype, round_to
from graphconv.ops.kind import Kind, Trait, define, per_output, same_type
from graphconv.ops.schema import DTYPE, NUMBER
from graphconv.ops.shapes import broadcast
from graphconv.ops.special import erf, erfinv

Formulas: TypeAlias = Mapping[str, tuple[str, Callable[..., Any]]]
"""By the name of a kind, its summary and its NumPy rule."""

_TRIGONOMETRY = ("sin", "cos", "tan", "sinh", "cosh")


def _trunc_div(a: Array, b: Array) -> Any:
    """Whole numbers are not divided as floats, which cannot hold the large ones."""
    return np.trunc(a / b) if np.result_type(a, b).kind == "f" else (a - np.fmod(a, b)) // b


_UNARY: Formulas = {
    "neg": ("`-x`", np.negative),
    "sign": ("-1, 0 or 1.", lambda x: x if x.dtype == bool else np.sign(x)),
    "floor": ("Rounds down.", np.floor),
    "ceil": ("Rounds up.", np.ceil),
    "round": ("Rounds to the nearest whole number. Halves go to the even neighbour.", np.rint),
    "trunc": ("Rounds towards zero.", np.trunc),
    "reciprocal": ("`1 / x`", lambda x: 1 / x),
    "sqrt": ("The square root.", np.sqrt),
    "rsqrt": ("`1 / sqrt(x)`", lambda x: 1 / np.sqrt(x)),
    "exp": ("The exponential function.", np.exp),
    "expm1": ("`exp(x) - 1`", np.expm1),
    "log": ("The natural logarithm.", np.log),
    "log1p": ("`log(1 + x)`", np.log1p),
    "erf": ("The error function.", erf),
    "erfinv": ("The inverse of `erf`.", erfinv),
    **{name: (f"`{name}(x)`", getattr(np, name)) for name in _TRIGONOMETRY},
    **{f"a{name}": (f"The inverse of `{name}`.", getattr(np, f"arc{name}")) for name in (*_TRIGONOMETRY, "tanh")},
    "bitwise_not": ("`~x`", np.invert),
}
_COMMUTATIVE: Formulas = {
    "add": ("`a + b`", np.add),
    "mul": ("`a * b`", np.multiply),
    "max": ("The larger of the two, or NaN if either is.", np.maximum),
    "min": ("The smaller of the two, or NaN if either is.", np.minimum),
    "bitwise_and": ("The bits that both have.", np.bitwise_and),
    "bitwise_or": ("The bits that either has.", np.bitwise_or),
    "bitwise_xor": ("The bits that just one has.", np.bitwise_xor),
}
_ORDERED: Formulas = {
    "sub": ("`a - b`", np.subtract),
    "div": ("`a / b`", np.true_divide),
    "floor_div": ("`a / b`, rounded down.", np.floor_divide),
    "trunc_div": ("`a / b`, rounded towards zero.", _trunc_div),
    "mod": ("The remainder, with the sign of `b`.", np.mod),
    "fmod": ("The remainder, with the sign of `a`.", np.fmod),
    "pow": ("`a ** b`", np.power),
    "atan2": ("The angle of the point whose y is `a` and whose x is `b`.", np.arctan2),
    "shift_left": ("`a << b`", np.left_shift),
    "shift_right": ("`a >> b`", np.right_shift),
}
_TESTS: Formulas = {
    "isnan": ("Whether it is NaN.", np.isnan),
    "isinf": ("Whether it is infinite.", np.isinf),
    "not": ("Whether it is false or zero.", np.logical_not),
}
_EQUALITIES: Formulas = {"equal": ("`a == b`", np.equal), "not_equal": ("`a != b`", np.not_equal)}
_INEQUALITIES: Formulas = {
    "less": ("`a < b`", np.less),
    "less_equal": ("`a <= b`", np.less_equal),
    "greater": ("`a > b`", np.greater),
    "greater_equal": ("`a >= b`", np.greater_equal),
}
_LOGIC: Formulas = {
    "and": ("Whether both are true.", np.logical_and),
    "or": ("Whether either is true.", np.logical_or),
    "xor": ("Whether just one is true.", np.logical_xor),
}


def arithmetic_type(*inputs: Value) -> TensorType:
    dtype = promote(*(x.dtype for x in inputs))
    if any(x.shape is None for x in inputs):
        return TensorType(None, dtype)
    return TensorType(broadcast([x.dims for x in inputs]), dtype)


def _predicate_type(*inputs: Value) -> TensorType:
    return TensorType(arithmetic_type(*inputs).shape, "bool")


def _where_type(condition: Value, a: Value, b: Value) -> TensorType:
    return TensorType(arithmetic_type(condition, a, b).shape, promote(a.dtype, b.dtype))


def real_type(x: Value) -> TensorType:
    return TensorType(x.shape, real_dtype(x.dtype))


def _cast(x: Array, to: str | None) -> Array:
    return round_to(x, to)


def elementwise_kinds(
    formulas: Formulas, inputs: Sequence[str], shape: Callable[..., TensorType], traits: Trait = Trait.NONE
) -> Iterator[Kind]:
    """The kinds of a table, which share their inputs and their shape rule, and have no attributes."""
    for name, (summary, run) in formulas.items():
        yield Kind(name, summary, inputs, shape, run, per_output(1), traits=Trait.ELEMENTWISE | traits)


define(
    *elementwise_kinds(_UNARY, ["x"], same_type),
    *elementwise_kinds({"abs": ("The magnitude.", np.abs)}, ["x"], real_type),
    *elementwise_kinds(_COMMUTATIVE, ["a", "b"], arithmetic_type, Trait.COMMUTATIVE),
    *elementwise_kinds(_ORDERED, ["a", "b"], arithmetic_type),
    *elementwise_kinds(_TESTS, ["x"], _predicate_type),
    *elementwise_kinds(_EQUALITIES, ["a", "b"], _predicate_type, Trait.COMPARISON | Trait.COMMUTATIVE),
    *elementwise_kinds(_INEQUALITIES, ["a", "b"], _predicate_type, Trait.COMPARISON),
    *elementwise_kinds(_LOGIC, ["a", "b"], _predicate_type, Trait.COMMUTATIVE),
    *elementwise_kinds(
        {"where": ("`a` where the condition holds, and else `b`.", np.where)}, ["condition", "a", "b"], _where_type
    ),
    Kind(
        "identity",
        "Its input.",
        inputs=["x"],
        shape=same_type,
        run=lambda x: x,
        traits=Trait.ELEMENTWISE | Trait.VIEW | Trait.MOVES_DATA,
    ),
    Kind(
        "cast",
        "Its input in another dtype. A float becomes a whole number by rounding towards zero.",
        inputs=["x"],
        attributes={"to": DTYPE},
        shape=lambda x, to: TensorType(x.shape, to),
        run=_cast,
        traits=Trait.ELEMENTWISE | Trait.CONVERTS,
    ),
    Kind(
        "dropout",
        "Dropout while training. It runs as its expectation, so that two runs agree.",
        inputs=["x"],
        attributes={"ratio": NUMBER.defaulting_to(0.5)},
        shape=same_type,
        cost=per_output(1),
        run=lambda x, ratio: x,
        traits=Trait.ELEMENTWISE | Trait.RANDOM,
    ),
)
