"""Ops that make a tensor from nothing but its type: constants, ranges and noise."""

from collections.abc import Callable
from typing import Any

import numpy as np

from graphconv.convert import Dim, Emitter, Rule, TensorType, Value, literal, maximum, number
from graphconv_torch.ops.layout import count_to, expanded
from graphconv_torch.ops.table import OPS, add_with_type_only, counted, dims, per_result, rule


def _full(emit: Emitter, *, result: TensorType, **args: Any) -> Value:
    value = next(args[name] for name in ("fill_value", "value", "s") if name in args)
    if isinstance(value, Value):
        return expanded(emit, value, result=result)
    return emit("fill", shape=dims(result), value=value, dtype=result.dtype)


def _filled(value: int) -> Rule:
    return lambda emit, *, result, **_: _full(emit, result=result, value=value)


def _noise(distribution: str, **parameters: float | None) -> Rule:
    """`parameters` are the op's arguments that NumPy's generator takes too, with their defaults."""

    def lower(emit: Emitter, *, result: TensorType, **args: Any) -> Value:
        given = [args.get(name, default) for name, default in parameters.items()]
        if tensors := [each for each in given if isinstance(each, Value)]:
            return emit.opaque(distribution, tensors, [result], flops=Value(*result).size)[0]
        return emit("random", shape=dims(result), dtype=result.dtype, distribution=distribution, parameters=given)

    return lower


add_with_type_only(
    "self",
    {
        "zeros zeros_like new_zeros zero empty empty_like new_empty empty_strided new_empty_strided empty_permuted "
        "_efficientzerotensor dim_order_ops._empty_dim_order": _filled(0),
        "ones ones_like new_ones": _filled(1),
        "full full_like new_full fill scalar_tensor": _full,
        "rand rand_like uniform": _noise("uniform", **{"from": 0.0, "to": 1.0}),
        "randn randn_like normal normal_functional": _noise("normal", mean=0.0, std=1.0),
        "randint randint_like": _noise("integers", low=0, high=None),
    },
)
counted("bernoulli multinomial randperm poisson exponential geometric cauchy log_normal random", per_result(1))


def _triangle_indices(find: Callable[..., Any]) -> Rule:
    return lambda emit, rows, columns, *, offset=0, result: literal(
        find(number(rows), offset, number(columns)), result.dtype
    )


OPS.add({"tril_indices": _triangle_indices(np.tril_indices), "triu_indices": _triangle_indices(np.triu_indices)})


@rule("arange")
def _arange(emit: Emitter, *, end: Any, start: Any = 0, step: Any = 1, result: TensorType) -> Value:
    if any(isinstance(bound, Value) for bound in (start, end, step)):
        count = emit("neg", emit("floor_div", emit("sub", start, end), step))
        counted_up = emit("count_to", emit("max", count, 0), shape=dims(result), dtype="int64")
        return emit("add", emit("mul", counted_up, step), start)
    return emit("range", start=start, stop=end, step=step, dtype=result.dtype)


@rule("linspace")
def _linspace(emit: Emitter, *, start: Any, end: Any, steps: Dim) -> Value:
    fractions = emit("div", emit.cast(count_to(emit, steps), "float64"), maximum(steps - 1, 1))
    span = emit("sub", end, start) if Value in (type(start), type(end)) else end - start
    return emit("add", emit("mul", fractions, span), start)


@rule("logspace")
def _logspace(emit: Emitter, *, start: Any, end: Any, steps: Dim, base: float = 10.0) -> Value:
    return emit("pow", base, _linspace(emit, start=start, end=end, steps=steps))


@rule("eye")
def _eye(emit: Emitter, *, result: TensorType, **_: Any) -> Value:
    rows, columns = dims(result)
    return emit("one_hot", count_to(emit, rows), depth=columns, dtype=result.dtype)
