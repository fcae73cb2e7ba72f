"""The table of rules, and how an op's arguments reach its rule.

A rule is a function of an Emitter and the op's arguments. Its positional-only parameters take the leading
arguments, whatever an overload calls them, and the others go by their names in the op's schema, with the schema's
defaults. A rule may also ask for `result`, the type of the first output, or for `results`, the types of all.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

from graphconv.convert import (
    Cost,
    Dim,
    Emitter,
    ShapeError,
    TensorType,
    UnknownError,
    Value,
    is_static,
    number,
    shape_text,
    steps_cost,
)
from graphconv_torch.program import is_collective

Spelling: TypeAlias = Callable[..., Any]
_Spelling = TypeVar("_Spelling", bound=Spelling)

_INCIDENTAL = frozenset(
    {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "copy", "generator", "dim_order"}
)
"""Arguments that say how a result is stored, not what it is. The result's own type carries the dtype."""


class Rule(NamedTuple):
    spelling: Spelling
    runs: bool
    """Whether its steps have NumPy rules, at least for the usual arguments."""
    by_position: int
    by_name: frozenset[str]
    takes_any: bool
    model: str | None
    """The argument that only lends its shape or type, as that of `zeros_like` does."""


RULES: dict[str, Rule] = {}
"""By op name, with the namespace and a dot in front unless that is `aten`."""


def rule(ops: str, *, runs: bool = True, model: str | None = None) -> Callable[[_Spelling], _Spelling]:
    """Enter a function as the rule of `ops`, which are separated by spaces."""

    def enter(spelling: _Spelling) -> _Spelling:
        parameters = list(inspect.signature(spelling).parameters.values())[1:]
        kinds = [parameter.kind for parameter in parameters]
        entry = Rule(
            spelling,
            runs,
            kinds.count(inspect.Parameter.POSITIONAL_ONLY),
            frozenset(each.name for each in parameters if each.kind is not each.POSITIONAL_ONLY),
            inspect.Parameter.VAR_KEYWORD in kinds,
            model,
        )
        for op in ops.split():
            if RULES.setdefault(op, entry) is not entry:
                raise ValueError(f"{op} has two rules")
        return spelling

    return enter


def rules(spellings: Mapping[str, Spelling], *, runs: bool = True, model: str | None = None) -> None:
    for ops, spelling in spellings.items():
        rule(ops, runs=runs, model=model)(spelling)


@lru_cache(maxsize=4096)
def find_rule(op: str) -> Rule | None:
    """In-place ops and copying views share the rule of their plain op."""
    if is_collective(op):
        return RULES.get(op) or RULES["collective"]
    plain = "_foreach" if op.startswith("_foreach_") else op.removesuffix("_")
    return RULES.get(op) or RULES.get(plain) or RULES.get(plain.removesuffix("_copy"))


def type_only_argument(op: str) -> str | None:
    """The argument of which the op reads only the shape or the dtype, as `zeros_like` does."""
    entry = find_rule(op)
    return entry.model if entry else None


def spell(emit: Emitter, entry: Rule, args: Mapping[str, Any], results: Sequence[TensorType]) -> list[Value | None]:
    """Apply a rule, and hold what it gives against the types that PyTorch gave."""
    leading: list[Any] = []
    named: dict[str, Any] = {}
    for name, argument in args.items():
        if len(leading) < entry.by_position:
            leading.append(argument)
        elif name in entry.by_name or entry.takes_any:
            named[name] = argument
        elif name not in _INCIDENTAL and argument is not None:
            raise UnknownError(f"its rule does not cover the argument {name}")
    if "result" in entry.by_name:
        named["result"] = results[0]
    if "results" in entry.by_name:
        named["results"] = results
    made = entry.spelling(emit, *leading, **named)
    values = (made,) if isinstance(made, Value) else made
    return [value and _conformed(emit, value, wanted) for value, wanted in zip(values, results, strict=False)]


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
    """Enter ops that the kinds cannot run. A cost is a function of the first result and the tensor arguments."""
    for op in ops.split():
        rule(op, runs=False)(opaque(op, flops, macs))


def opaque(op: str, flops: Callable[..., Dim] | None = None, macs: Callable[..., Dim] | None = None) -> Spelling:
    def spelling(emit: Emitter, /, *, results: Sequence[TensorType], **args: Any) -> Sequence[Value]:
        tensors = list(operands(args.values()))
        costs = [cost(Value(*results[0]), *tensors) if cost else 0 for cost in (macs, flops)]
        return emit.opaque(op, tensors, results, macs=costs[0], flops=costs[1])

    return spelling


def at_the_cost_of(
    emit: Emitter, sketch: Emitter, what: str, inputs: Sequence[Value], results: Sequence[TensorType]
) -> Sequence[Value]:
    """For an op that costs what the steps of `sketch` do, but does not compute the same."""
    macs, flops = cost_of(sketch)
    return emit.opaque(what, inputs, results, macs=macs, flops=flops)


def cost_of(sketch: Emitter) -> Cost:
    return steps_cost(sketch.steps)


def per_result(flops: int) -> Callable[..., Dim]:
    return lambda out, *_: out.size * flops


def per_operand(flops: int) -> Callable[..., Dim]:
    return lambda _out, x, *_: x.size * flops


def dims(result: TensorType) -> tuple[Dim, ...]:
    return Value(*result).dims


def sizes(x: Value) -> list[int]:
    return [number(dim) for dim in x.dims]


def listed(dim: Any) -> list[Any]:
    """A schema's `int[1]` arrives as a number or as a list."""
    return list(dim) if isinstance(dim, list | tuple) else [dim]
