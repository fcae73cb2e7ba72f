"""Tables of rules by kind, and the error with which a rule declines a step."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypeVar

from graphconv.errors import GraphconvError

Rule: TypeAlias = Callable[..., Any]
"""Takes a context, then a step's inputs by position and its attributes by keyword, and gives the step's outputs."""

_RuleT = TypeVar("_RuleT", bound=Rule)


class UnwritableError(GraphconvError):
    """A rule cannot write this step exactly. The message says why."""


def require(condition: object, reason: str) -> None:
    """Decline the step unless the condition holds."""
    if not condition:
        raise UnwritableError(reason)


class KindTable(dict[str, Rule]):
    """One rule for each kind."""

    def add(self, rules: Mapping[str, Rule]) -> None:
        for kind, rule in rules.items():
            if self.setdefault(kind, rule) is not rule:
                raise ValueError(f"the kind {kind} has two rules")

    def rule(self, *kinds: str) -> Callable[[_RuleT], _RuleT]:
        def register(rule: _RuleT) -> _RuleT:
            self.add(dict.fromkeys(kinds, rule))
            return rule

        return register
