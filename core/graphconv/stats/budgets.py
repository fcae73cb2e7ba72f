"""Limits on a net's totals, such as `macs=4.1G`, and whether the net keeps to them."""

import heapq
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Literal, NamedTuple

from graphconv.errors import GraphconvError
from graphconv.stats.figures import AMOUNTS, BACKWARD_AMOUNTS, TIME, Amount, Row
from graphconv.stats.measurements import Measurements

_MOST_LAYERS = 3
_NANOSECONDS = 10**9
# Each key of the totals that is no sum over nodes, with the figure of a node that matters most to it.
_INFERENCE_MEMORY = {"peak_activation_bytes": "activation_bytes", "inference_bytes": "param_bytes", "cache_bytes": None}
_TRAINING_MEMORY = dict.fromkeys(("gradient_bytes", "optimizer_bytes", "training_bytes"), "param_bytes")
_KEYS = (*AMOUNTS, *_INFERENCE_MEMORY, *BACKWARD_AMOUNTS, *_TRAINING_MEMORY, "seconds")

_DECIMAL = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "p": 10**15}
_COUNT_UNITS = {**_DECIMAL, "b": 10**9}
_BYTE_UNITS = {
    **_DECIMAL,
    **{f"{prefix}b": size for prefix, size in _DECIMAL.items()},
    **{f"{prefix}i{end}": 1024**power for power, prefix in enumerate("kmgtp", 1) for end in ("", "b")},
}
_TIME_UNITS = {"": _NANOSECONDS, "s": _NANOSECONDS, "ms": 10**6, "us": 10**3, "µs": 10**3, "ns": 1}
_QUANTITY = re.compile(r"((?:\d{1,3}(?:,\d{3})+|\d[\d_]*|(?=\.\d))(?:\.\d*)?(?:e[-+]?\d{1,2})?)\s*([^\W\d]*)")


class Budget(NamedTuple):
    key: str
    """A key of the JSON's `totals` or `memory`."""
    limit: int
    """For `seconds`, this is in nanoseconds."""

    @property
    def figure(self) -> str:
        """The name of the key in `Figures` or `Measurements.memory`."""
        return TIME if self.key == "seconds" else self.key

    @property
    def needs(self) -> str | None:
        """The option of `measure` without which the figure is not measured."""
        if self.key in BACKWARD_AMOUNTS or self.key in _TRAINING_MEMORY:
            return "backward"
        return "profile" if self.key == "seconds" else None


class BudgetCheck(NamedTuple):
    budget: Budget
    amount: Amount
    largest: list[Row]
    """The layers that add most, if the net is over the budget."""
    ranked_by: str | None
    """The figure by which those are the largest."""

    @property
    def verdict(self) -> Literal["within", "over", "undecided"]:
        """A lower bound can show that a net is over its budget, but not that it is within it."""
        if self.amount.number > self.budget.limit:
            return "over"
        return "within" if self.amount.exact else "undecided"


def parse_budgets(limits: Mapping[str, float | str]) -> list[Budget]:
    return [_parse(key.strip().lower().replace("-", "_"), str(limit)) for key, limit in limits.items()]


def _parse(key: str, limit: str) -> Budget:
    if key not in _KEYS:
        raise GraphconvError(f"there is no total named {key} to set a budget on; there are: {', '.join(_KEYS)}")
    if key == "seconds":
        units, example = _TIME_UNITS, "20ms"
    elif "bytes" in key:
        units, example = _BYTE_UNITS, "20MiB"
    else:
        units, example = _COUNT_UNITS, "4.1G"
    match = _QUANTITY.fullmatch(limit.strip().lower())
    if not match or match[2] not in units:
        raise GraphconvError(f"cannot read the budget {key}={limit}: write a number and a unit, as in {key}={example}")
    return Budget(key, int(Decimal(re.sub("[,_]", "", match[1])) * units[match[2]]))


def check_budget(budget: Budget, measured: Measurements) -> BudgetCheck:
    ranked_by: str | None
    if budget.figure in measured.amounts:
        amount, ranked_by = measured.totals.bounded(budget.figure), budget.figure
    elif budget.key in measured.memory:
        amount, ranked_by = measured.memory[budget.key], _main_part(budget.key, measured)
    else:
        raise GraphconvError(f"the budget on {budget.key} cannot be checked, since this net takes no cache")
    largest = []
    if ranked_by and amount.number > budget.limit:
        figure = ranked_by
        rows = (row for row in measured.rows if row.figures.amount(figure))
        largest = heapq.nlargest(_MOST_LAYERS, rows, key=lambda row: row.figures.amount(figure))
    return BudgetCheck(budget, amount, largest, ranked_by)


def _main_part(key: str, measured: Measurements) -> str | None:
    """The figure of a node that adds most to a memory total: its weights, unless activations take over half."""
    half = measured.memory[key].number / 2
    if key == "inference_bytes" and measured.peak.nbytes > half:
        return "activation_bytes"
    if key == "training_bytes" and measured.totals.saved_activation_bytes > half:
        return "saved_activation_bytes"
    return {**_INFERENCE_MEMORY, **_TRAINING_MEMORY}[key]
