"""Recognises activation functions that are spelled out in arithmetic.

The steps are read as a formula and held against a table of known ones. Nothing is sampled, so a stray clamp or
comparison, however far out, keeps a function from being recognised.
"""

import heapq
import math
import operator
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

from graphconv.ir import Step, Value
from graphconv.ir.dtypes import is_float
from graphconv.passes.constants import scalar
from graphconv.passes.engine import Replacement, Rewriter, rewrites
from graphconv.passes.matching import both_orders, with_constant
from graphconv.passes.ranges import clip_bounds
from graphconv.passes.rules.formulas import Formula, NoFormula, X, call, formula

_MOST_STEPS = 14

erf, tanh, exp, log, sigmoid = (partial(call, name) for name in ("erf", "tanh", "exp", "log", "sigmoid"))
where, maximum, minimum = (partial(call, name) for name in ("where", "max", "min"))


def _clip(x: Formula, min: float | None = None, max: float | None = None) -> Formula:
    x = x if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


_FORMULAS: dict[str, Callable[..., Formula]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "pow": operator.pow,
    "neg": operator.neg,
    "reciprocal": lambda x: x**-1,
    "expm1": lambda x: exp(x) - 1,
    "log1p": lambda x: log(x + 1),
    "relu": lambda x: maximum(x, 0),
    "clip": _clip,
    "hardsigmoid": lambda x, alpha, beta: _clip(alpha * x + beta, 0, 1),
    "softplus": lambda x, beta: call("softplus", x, beta),
    "elu": lambda x, alpha: call("elu", x, alpha),
    "less": lambda a, b: call("greater", b, a),
    "less_equal": lambda a, b: call("greater_equal", b, a),
    **{kind: partial(call, kind) for kind in ("erf", "tanh", "exp", "log", "sigmoid", "abs", "max", "min", "where")},
    **{kind: partial(call, kind) for kind in ("greater", "greater_equal")},
}
"""The formula of each kind that an activation may be spelled in."""


class _Spelling(NamedTuple):
    formula: Formula
    kind: str
    attrs: dict[str, Any]


def _spellings(kind: str, *formulas: Formula, **attrs: Any) -> list[_Spelling]:
    return [_Spelling(each, kind, attrs) for each in formulas]


def _by_sign(positive: Formula, negative: Formula) -> list[Formula]:
    """The ways to choose between two formulas that meet at 0, and that both keep NaN."""
    above = [where(call(test, X, 0), positive, negative) for test in ("greater", "greater_equal")]
    below = [where(call(test, 0, X), negative, positive) for test in ("greater", "greater_equal")]
    return above + below


_CUBIC = math.sqrt(2 / math.pi) * (X + 0.044715 * X**3)
_SOFTPLUS_TAIL = log(1 + exp(-call("abs", X)))
_KNOWN = [
    *_spellings("gelu", 0.5 * X * (1 + erf(X / math.sqrt(2))), approximate="none"),
    *_spellings("gelu", 0.5 * X * (-erf(-X / math.sqrt(2)) + 1), approximate="none"),
    *_spellings("gelu", 0.5 * X * (1 + tanh(_CUBIC)), X * sigmoid(2 * _CUBIC), approximate="tanh"),
    *_spellings("sigmoid", (1 + exp(-X)) ** -1),
    *_spellings("silu", X * sigmoid(X), X / (1 + exp(-X))),
    *_spellings("hardswish", X * _clip(X + 3, 0, 6) / 6, X * _clip(X / 6 + 0.5, 0, 1)),
    *_spellings("mish", X * tanh(call("softplus", X, 1)), X * tanh(log(1 + exp(X)))),
    *_spellings("softsign", X / (1 + call("abs", X))),
    *_spellings("softplus", maximum(X, 0) + _SOFTPLUS_TAIL, beta=1.0),
    *_spellings("softplus", where(call("greater", X, 20), X, log(1 + exp(X))), beta=1.0),
    *_spellings("softplus", where(call("greater", X, 20), X, call("softplus", X, 1)), beta=1.0),
    *_spellings("log_sigmoid", minimum(X, 0) - _SOFTPLUS_TAIL, -call("softplus", -X, 1)),
]
_OVERFLOWING = [
    *_spellings("softplus", log(1 + exp(X)), beta=1.0),
    *_spellings("log_sigmoid", log(sigmoid(X))),
]


@lru_cache(maxsize=64)
def _with_slope(alpha: float) -> list[_Spelling]:
    leaky = [*_by_sign(X, alpha * X), maximum(X, 0) + alpha * minimum(X, 0), maximum(X, 0) - alpha * maximum(-X, 0)]
    if 0 < alpha < 1:
        leaky.append(maximum(X, alpha * X))
    curve = alpha * (exp(X) - 1)
    elu = [*_by_sign(X, curve), maximum(X, 0) + alpha * (exp(minimum(X, 0)) - 1)]
    if alpha > 0:
        elu.append(maximum(X, 0) + minimum(curve, 0))
    return [*_spellings("leaky_relu", *leaky, alpha=alpha), *_spellings("elu", *elu, alpha=alpha)]


def _regions(rw: Rewriter, last: Step) -> Iterator[tuple[Value, list[Step]]]:
    """Each tensor of which the output of `last` is a function, element by element, with the steps in between."""
    steps: list[Step] = []
    open_values: dict[int, Value] = {}
    latest: list[int] = []
    step: Step | None = last
    while step is not None and len(steps) < _MOST_STEPS:
        steps.insert(0, step)
        for value in step.reads:
            if (number := scalar(value)) is not None and math.isfinite(number):
                continue
            place = rw.place(value)
            if value.shape != last.outputs[0].shape or open_values.get(place, value) is not value:
                return
            if place not in open_values:
                open_values[place] = value
                heapq.heappush(latest, -place)
        if not latest:
            return
        value = open_values.pop(-heapq.heappop(latest))
        if not open_values and len(steps) > 1 and value.dtype == last.outputs[0].dtype:
            yield value, steps
        step = rw.made_by(value, *_FORMULAS)


def _formula_of(x: Value, steps: list[Step]) -> Formula | None:
    formulas = {x: X}
    try:
        for step in steps:
            if not all(isinstance(setting, int | float | None) for setting in step.attrs.values()):
                return None
            if step.outputs[0].dtype != x.dtype and not step.kind.startswith(("greater", "less")):
                return None
            arguments = [formulas.get(value) or formula(scalar(value) or 0) for value in step.reads]
            formulas[step.outputs[0]] = _FORMULAS[step.kind](*arguments, **step.attrs)
    except NoFormula:
        return None
    return formulas[steps[-1].outputs[0]]


def _recognise(rw: Rewriter, step: Step, table: Callable[[list[Step]], list[_Spelling]]) -> Value | None:
    if not is_float(step.outputs[0].dtype):
        return None
    for x, steps in _regions(rw, step):
        is_linear = all(each.kind in ("add", "sub", "mul", "neg") for each in steps)
        found = None if is_linear else _formula_of(x, steps)
        if found is None:
            continue
        for spelling in table(steps):
            if found.equals(spelling.formula, x.dtype):
                rw.absorb(*steps)
                return rw(spelling.kind, x, **spelling.attrs)
    return None


def _exact_table(steps: list[Step]) -> list[_Spelling]:
    if not any(step.kind in ("where", "max", "relu", "clip") for step in steps):
        return _KNOWN
    numbers = [scalar(value) for step in steps if step.kind == "mul" for value in step.reads]
    slopes = dict.fromkeys([1.0, *(sign * float(number) for number in numbers if number for sign in (1, -1))])
    return [*_KNOWN, *(spelling for slope in slopes for spelling in _with_slope(slope))]


@rewrites("add", "sub", "mul", "div", "neg", "pow", "reciprocal", "max", "where")
def name_activation(rw: Rewriter, step: Step, *_: Value) -> Replacement:
    """GELU, SiLU, hard-swish, Mish, ELU and their like, however their terms are ordered and bracketed."""
    return _recognise(rw, step, _exact_table)


@rewrites("log", "log1p", exact=False)
def name_overflowing_activation(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """`log(1 + exp(x))` is softplus, but overflows where softplus does not. So does `log(sigmoid(x))`."""
    return _recognise(rw, step, lambda steps: _OVERFLOWING)


@rewrites("mul")
def name_gated_silu(rw: Rewriter, step: Step, *_: Value) -> Replacement:
    """`value * gate * sigmoid(gate)`, where the first product hides the SiLU."""
    for inner, squashed in both_orders(step):
        first, squash = rw.made_by(inner, "mul"), rw.made_by(squashed, "sigmoid")
        if first is None or squash is None:
            continue
        for value, gate in both_orders(first):
            if gate is squash.reads[0] and scalar(value) is None:
                rw.absorb(squash, first)
                return rw("mul", value, rw("silu", gate))
    return None


@rewrites("add")
def name_prelu(rw: Rewriter, step: Step, *_: Value) -> Replacement:
    """`max(x, 0) + slope * min(x, 0)`, with a learned slope."""
    for positive, scaled in both_orders(step):
        above, product = rw.made_by(positive, "relu", "clip"), rw.made_by(scaled, "mul")
        found = product and with_constant(product)
        below = found and rw.made_by(found[0], "clip")
        if not above or not found or not below or above.reads != below.reads:
            continue
        if (clip_bounds(above), clip_bounds(below)) == ((0, math.inf), (-math.inf, 0)):
            rw.absorb_back_to(*above.reads)
            return rw("prelu", above.reads[0], found[1])
    return None
