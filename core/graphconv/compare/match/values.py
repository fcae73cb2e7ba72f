"""Pairs ops by what they gave in a run, which works however the ops before them are spelled."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping

from graphconv.compare.numeric.runs import Summary
from graphconv.compare.view.ops import Net, Op
from graphconv.ir.dtypes import is_float

_CLOSE = 1e-4
_FEWEST_ELEMENTS = 4
_MOST_CANDIDATES = 8


def pairs_by_values(a: Net, b: Net, summaries: Mapping[Op, Summary]) -> Iterator[tuple[Op, Op]]:
    """The ops whose results are like those of one op of the other net, and of no other op in either."""
    ours, theirs = (_Shelf(net, summaries) for net in (a, b))
    for op in ours.ops:
        found = theirs.like(summaries[op])
        if len(found) == 1 and len(ours.like(summaries[found[0]])) == 1 and "input" not in (op.kind, found[0].kind):
            yield op, found[0]


class _Shelf:
    """The ops of one net, sorted so that those with like results are found without trying all."""

    def __init__(self, net: Net, summaries: Mapping[Op, Summary]) -> None:
        measured = (op for op in net.ops if op in summaries and op.kind != "output" and is_float(op.dtype))
        telling = (op for op in measured if summaries[op].size >= _FEWEST_ELEMENTS and summaries[op].deviation > 0)
        self.ops = sorted(telling, key=lambda op: summaries[op].deviation)
        self._summaries = [summaries[op] for op in self.ops]
        self._deviations = [summary.deviation for summary in self._summaries]

    def like(self, summary: Summary) -> list[Op]:
        low = bisect_left(self._deviations, summary.deviation * (1 - _CLOSE))
        high = bisect_right(self._deviations, summary.deviation * (1 + _CLOSE))
        if high - low > _MOST_CANDIDATES:
            return []
        return [self.ops[place] for place in range(low, high) if summary.is_like(self._summaries[place], _CLOSE)]
