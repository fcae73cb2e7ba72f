"""A converter's table from native ops to rules.

A rule takes an emitter, then the op's inputs by position. Its keyword-only parameters take the native attributes of
the same names:

    OPS = OpTable()

    @OPS.rule("Dense")
    def _dense(emit, x, weight, bias=None, *, transposed=False):
        return emit("linear", x, emit.transpose(weight, (1, 0)) if transposed else weight, bias)

    builder.op("Dense", inputs, OPS.lowering("Dense", inputs, attributes))

An attribute that the rule does not read may change the result. The node is then counted, but not trusted to run.
"""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

from graphconv.errors import UnknownError
from graphconv.ir import Value
from graphconv.ops import Emitter

Results: TypeAlias = Value | Sequence[Value | None]
Lowering: TypeAlias = Callable[[Emitter], Results]
"""Emits the steps of one op and returns its outputs, with None for a side output that no step gives."""
Rule: TypeAlias = Callable[..., Results]
_Rule = TypeVar("_Rule", bound=Rule)


class NativeAttributes(Mapping[str, Any]):
    """An op's attributes, which note down each that is read. A rule gets them through a parameter named `attrs`."""

    __slots__ = ("_values", "unread")

    def __init__(self, values: Mapping[str, Any], without_effect: Collection[str] = ()) -> None:
        self._values = values
        self.unread = {name: value for name, value in values.items() if name not in without_effect}

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            raise UnknownError(f"it lacks its attribute {name}")
        self.unread.pop(name, None)
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self._values else default

    def ignore(self, *names: str) -> None:
        """Say that these attributes have no effect on the op's results."""
        for name in names:
            self.unread.pop(name, None)

    def allow(self, **values: Any) -> None:
        """Say that the rule is right where these attributes have these values."""
        self.ignore(*(name for name, value in values.items() if name in self._values and self._values[name] == value))


class _Signature(NamedTuple):
    fewest_inputs: int
    most_inputs: int | None
    keywords: Mapping[str, bool]
    """Whether each keyword-only parameter is required."""
    takes_all_attributes: bool


class OpTable:
    """The rules of one framework, by the name of the native op.

    `without_effect` names the attributes that never change a result, such as a hint to the framework's allocator.
    """

    def __init__(self, *, without_effect: Iterable[str] = ()) -> None:
        self._without_effect = frozenset(without_effect)
        self._rules: dict[str, Rule] = {}
        self._runs: dict[str, bool] = {}

    def __contains__(self, op: object) -> bool:
        return op in self._rules

    def __getitem__(self, op: str) -> Rule:
        return self._rules[op]

    def rule(self, *ops: str, runs: bool = True) -> Callable[[_Rule], _Rule]:
        """Enter a function as the rule of `ops`. `runs` is false for one that gives a cost but no values."""

        def enter(function: _Rule) -> _Rule:
            for op in ops:
                if op in self._rules:
                    raise ValueError(f"the op {op} has two rules")
                self._rules[op], self._runs[op] = function, runs
            return function

        return enter

    def add(self, rules: Mapping[str, Rule], *, runs: bool = True) -> None:
        """Enter several rules. A key may name several ops, with spaces between them."""
        for ops, function in rules.items():
            self.rule(*ops.split(), runs=runs)(function)

    def coverage(self) -> dict[str, bool]:
        """Each op that has a rule, and whether it also runs. `Converter.counted_ops` returns this."""
        return dict(self._runs)

    def lowering(self, op: str, inputs: Sequence[Any], attrs: Mapping[str, Any], /, **context: Any) -> Lowering | None:
        """What `GraphBuilder.op` needs for one op, or None if it has no rule.

        A rule gets each keyword of `context` that it has a parameter for, such as the file's version.
        """
        if op not in self._rules:
            return None
        return partial(self._lower, op, inputs, attrs, context)

    def _lower(
        self, op: str, inputs: Sequence[Any], attrs: Mapping[str, Any], context: Mapping[str, Any], emit: Emitter
    ) -> Results:
        native = NativeAttributes(attrs, self._without_effect)
        results = apply_rule(self._rules[op], emit, inputs, native, **context)
        if native.unread:
            listed = ", ".join(f"{name}={value}" for name, value in sorted(native.unread.items()))
            emit.cost_only(f"there is no NumPy rule for {op} with {listed}")
        return results


def apply_rule(rule: Rule, emit: Emitter, inputs: Sequence[Any], attrs: NativeAttributes, /, **context: Any) -> Results:
    """Call a rule with the attributes and the context that it asks for. One rule can so pass an op on to another."""
    signature = _signature_of(rule)
    too_many = signature.most_inputs is not None and len(inputs) > signature.most_inputs
    if too_many or len(inputs) < signature.fewest_inputs:
        raise UnknownError(f"its rule does not cover {len(inputs)} inputs")
    keywords = dict(attrs.unread) if signature.takes_all_attributes else {}
    attrs.ignore(*keywords)
    for name, is_required in signature.keywords.items():
        if name == "attrs":
            keywords[name] = attrs
        elif name in context:
            keywords[name] = context[name]
        elif is_required or name in attrs:
            keywords[name] = attrs[name]
    return rule(emit, *inputs, **keywords)


@cache
def _signature_of(rule: Rule) -> _Signature:
    _emitter, *parameters = inspect.signature(rule).parameters.values()
    kinds = {each.kind for each in parameters}
    positional = [each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    return _Signature(
        fewest_inputs=sum(each.default is each.empty for each in positional),
        most_inputs=None if inspect.Parameter.VAR_POSITIONAL in kinds else len(positional),
        keywords={each.name: each.default is each.empty for each in parameters if each.kind is each.KEYWORD_ONLY},
        takes_all_attributes=inspect.Parameter.VAR_KEYWORD in kinds,
    )
