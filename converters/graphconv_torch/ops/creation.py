"""Ops that make a tensor from nothing but its type: constants, ranges and noise."""

from typing import Any

from graphconv.convert import Emitter, TensorType, Value, number
from graphconv_torch.ops.layout import count_to, expanded
from graphconv_torch.ops.table import Spelling, counted, dims, per_result, rule, rules


def _full(emit: Emitter, /, *, result: TensorType, **args: Any) -> Value:
    value = next(args[name] for name in ("fill_value", "value", "s") if name in args)
    if isinstance(value, Value):
        return expanded(emit, value, result=result)
    return emit("fill", shape=dims(result), value=value, dtype=result.dtype)


def _filled(value: int) -> Spelling:
    return lambda emit, /, *, result, **_: _full(emit, result=result, value=value)


def _noise(distribution: str, **parameters: float | None) -> Spelling:
    """`parameters` are the op's arguments that NumPy's generator takes too, with their defaults."""

    def spelling(emit: Emitter, /, *, result: TensorType, **args: Any) -> Value:
        given = [args.get(name, default) for name, default in parameters.items()]
        if tensors := [each for each in given if isinstance(each, Value)]:
            return emit.opaque(distribution, tensors, [result], flops=Value(*result).size)[0]
        return emit("random", shape=dims(result), dtype=result.dtype, distribution=distribution, parameters=given)

    return spelling


rules(
    {
        "zeros zeros_like new_zeros zero empty empty_like new_empty empty_strided new_empty_strided empty_permuted "
        "_efficientzerotensor dim_order_ops._empty_dim_order": _filled(0),
        "ones ones_like new_ones": _filled(1),
        "full full_like new_full fill scalar_tensor": _full,
        "rand rand_like uniform": _noise("uniform", **{"from": 0.0, "to": 1.0}),
        "randn randn_like normal normal_functional": _noise("normal", mean=0.0, std=1.0),
        "randint randint_like": _noise("integers", low=0, high=None),
    },
    model="self",
)
counted("bernoulli multinomial randperm poisson exponential geometric cauchy log_normal random", per_result(1))
counted("hann_window hamming_window blackman_window bartlett_window kaiser_window tril_indices triu_indices logspace")


@rule("arange")
def _arange(emit: Emitter, /, *, end: Any, start: Any = 0, step: Any = 1, result: TensorType) -> Value:
    return emit("range", start=start, stop=end, step=step, dtype=result.dtype)


@rule("linspace")
def _linspace(emit: Emitter, /, *, start: Any, end: Any, steps: int) -> Value:
    fractions = emit("div", emit.cast(count_to(emit, steps), "float64"), max(number(steps) - 1, 1))
    span = emit("sub", end, start) if Value in (type(start), type(end)) else end - start
    return emit("add", emit("mul", fractions, span), start)


@rule("eye")
def _eye(emit: Emitter, /, *, result: TensorType, **_: Any) -> Value:
    rows, columns = dims(result)
    return emit("one_hot", count_to(emit, rows), depth=columns, dtype=result.dtype)
