"""The table of rules, and how an op's arguments reach its rule.

A rule's positional parameters take the op's leading arguments, whatever an overload calls them. Its keyword-only ones
take the others by their names in the op's schema, and have the schema's defaults. A rule may also ask for `result`,
the type of the first output, or for `results`, the types of all.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, TypeVar

from graphconv.convert import Dim, Emitter, OpTable, Rule, ShapeError, TensorType, Value, is_static, shape_text
from graphconv_torch.program import is_collective

_Rule = TypeVar("_Rule", bound=Rule)

# The result's own type carries the dtype. The others say how it is stored or computed, or what its gradient is.
_WITHOUT_EFFECT = (
    "dtype out_dtype layout device pin_memory memory_format non_blocking copy generator dim_order requires_grad "
    "benchmark deterministic allow_tf32 cudnn_enabled cudnn_enable momentum exponential_average_factor "
    "return_debug_mask compute_log_sumexp sparse sparse_grad scale_grad_by_freq unsafe"
)

OPS = OpTable(without_effect=_WITHOUT_EFFECT.split())
"""The ops go by their names, with the namespace and a dot in front unless that is `aten`."""

_TYPE_ONLY: dict[str, str] = {}
_ALONG_AN_AXIS = frozenset(
    {"sort", "argsort", "topk", "kthvalue", "median", "gather", "scatter", "scatter_add", "scatter_reduce"}
    | {"index_select", "index_add", "index_copy", "index_fill"}
)
"""These ops take a scalar for a vector of one element, and so let it have the axis 0."""


def rule(ops: str, *, runs: bool = True) -> Callable[[_Rule], _Rule]:
    """Enter a function as the rule of `ops`, which are separated by spaces."""
    return OPS.rule(*ops.split(), runs=runs)


def add_with_type_only(argument: str, rules: Mapping[str, Rule]) -> None:
    """Enter ops that read only the shape or the dtype of one argument, as `zeros_like` does."""
    OPS.add(rules)
    _TYPE_ONLY.update((op, argument) for ops in rules for op in ops.split())


def type_only_argument(op: str) -> str | None:
    return _TYPE_ONLY.get(rule_name(op) or op)


@lru_cache(maxsize=4096)
def rule_name(op: str) -> str | None:
    """The name under which the table has the op's rule. In-place ops and copying views share that of their plain op."""
    candidates = [op, op.removesuffix("_"), op.removesuffix("_").removesuffix("_copy")]
    if is_collective(op):
        candidates.append("collective")
    if op.startswith("_foreach_"):
        candidates.append("_foreach")
    return next((name for name in candidates if name in OPS), None)


def lower(emit: Emitter, name: str, args: Mapping[str, Any], results: Sequence[TensorType]) -> list[Value | None]:
    """Apply the rule `name`, and hold what it gives against the types that PyTorch gave."""
    if name in _ALONG_AN_AXIS and next(operands(args.values())).shape == ():
        return _lower_on_scalars(emit, name, args, results)
    by_position, keywords = _parameters(OPS[name])
    arguments = list(args.items())
    leading = [argument for _, argument in arguments[:by_position]]
    named = {key: argument for key, argument in arguments[by_position:] if argument is not None or key in keywords}
    lowering = OPS.lowering(name, leading, named, result=results[0], results=results)
    assert lowering is not None
    made = lowering(emit)
    values = (made,) if isinstance(made, Value) else made
    return [value and _conformed(emit, value, wanted) for value, wanted in zip(values, results, strict=False)]


def _lower_on_scalars(
    emit: Emitter, name: str, args: Mapping[str, Any], results: Sequence[TensorType]
) -> list[Value | None]:
    vectors = {key: emit.reshape(x, [x.size]) if isinstance(x, Value) else x for key, x in args.items()}
    values = lower(emit, name, vectors, [TensorType(None, result.dtype) for result in results])
    return [value and emit.reshape(value, dims(result)) for value, result in zip(values, results, strict=False)]


@cache
def _parameters(function: Rule) -> tuple[int, frozenset[str]]:
    """How many arguments a rule takes by position, and the names of those that it takes by keyword."""
    _emitter, *parameters = inspect.signature(function).parameters.values()
    by_position = sum(each.kind is each.POSITIONAL_OR_KEYWORD for each in parameters)
    return by_position, frozenset(each.name for each in parameters if each.kind is each.KEYWORD_ONLY)


def _conformed(emit: Emitter, value: Value, wanted: TensorType) -> Value:
    if value.shape != wanted.shape and is_static(value.shape) and is_static(wanted.shape):
        raise ShapeError(f"it gives {shape_text(value.shape)} where PyTorch gives {shape_text(wanted.shape)}")
    return emit.cast(value, wanted.dtype)


def operands(arguments: Iterable[Any]) -> Iterator[Value]:
    """The tensors among some arguments, those in lists too."""
    for argument in arguments:
        if isinstance(argument, Value):
            yield argument
        elif isinstance(argument, list):
            yield from operands(argument)


def counted(ops: str, flops: Callable[..., Dim] | None = None, macs: Callable[..., Dim] | None = None) -> None:
    """Enter ops that have a cost but no steps. A cost is a function of the first result and the tensor arguments."""
    for op in ops.split():
        rule(op, runs=False)(_cost_rule(op, flops, macs))


def _cost_rule(op: str, flops: Callable[..., Dim] | None, macs: Callable[..., Dim] | None) -> Rule:
    def lower(emit: Emitter, *, results: Sequence[TensorType], **args: Any) -> Sequence[Value]:
        tensors, out = list(operands(args.values())), Value(*results[0])
        costs = {name: cost(out, *tensors) for name, cost in (("macs", macs), ("flops", flops)) if cost}
        return emit.opaque(op, tensors, results, **costs)

    return lower


def per_result(flops: int) -> Callable[..., Dim]:
    return lambda out, *_: out.size * flops


def per_operand(flops: int) -> Callable[..., Dim]:
    return lambda _out, x, *_: x.size * flops


def dims(result: TensorType) -> tuple[Dim, ...]:
    return Value(*result).dims


def listed(dim: Any) -> list[Any]:
    """A schema's `int[1]` arrives as a number or as a list."""
    return list(dim) if isinstance(dim, list | tuple) else [dim]
