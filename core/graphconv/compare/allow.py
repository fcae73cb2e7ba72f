"""Which differences the user has accepted. A pattern excuses one finding at a time, and only one that it names."""

import fnmatch
import re
from collections.abc import Sequence
from contextlib import suppress

from graphconv.compare.check.evidence import Cause, Finding
from graphconv.compare.view.ops import Nodes, Op, Region
from graphconv.ir import Graph


class Allowance:
    def __init__(self, patterns: Sequence[str], graphs: Sequence[Graph]) -> None:
        """A pattern that names layers allows what lies in them. Any other is a kind, or words of the message."""
        self._places: dict[str, re.Pattern[str]] = {}
        self._words: dict[str, re.Pattern[str]] = {}
        self.unused = dict.fromkeys(patterns)
        for pattern in patterns:
            spellings = [re.escape(pattern), *(fnmatch.translate(x)[:-2] for x in (pattern, pattern.replace(".", "/")))]
            with suppress(re.error):
                spellings.append(re.compile(f"(?:{pattern})").pattern)
            either = "|".join(spellings)
            places = (re.compile(f"{start}(?:{either})(?:/|$)") for start in ("^", "(?:^|/)"))
            names = [node.name for graph in graphs for node in graph.nodes]
            if place := next((place for place in places if any(map(place.search, names))), None):
                self._places[pattern] = place
            else:
                self._words[pattern] = re.compile(f"(?<![^\\W_])(?:{either})(?![^\\W_])", re.IGNORECASE)

    def __bool__(self) -> bool:
        return bool(self._places or self._words)

    def allows(self, finding: Finding, kind: str, message: str) -> bool:
        names = [node.name for node in (*finding.a, *finding.b)]
        regions: Sequence[Region] = finding.facts.get("regions", ())
        by_words = [x for x, words in self._words.items() if x == kind or any(map(words.search, (message, *names)))]
        by_name = [pattern for pattern, place in self._places.items() if any(map(place.search, names))]
        # Layers that are paired with nothing have not been held against each other, whatever the message says.
        hides_layers = bool(regions) and all(any(op.is_weighted for op in each.ops) for each in regions)
        if by_words and not hides_layers:
            used = by_words
        else:
            used = by_name if by_name and self._names_all(finding, regions) else []
        for pattern in used:
            self.unused.pop(pattern, None)
        return bool(used)

    def _names_all(self, finding: Finding, regions: Sequence[Region]) -> bool:
        """A finding that spans several ops needs all of one net's named. The other's may be their counterparts."""
        if finding.cause is Cause.MASK or not any(each.ops for each in regions):
            return True
        for own, other in (regions, regions[::-1]):
            strangers = [op for op in other.ops if op.is_weighted and not self._names(op.all_nodes)]
            if own.ops and all(map(self._names_op, own.ops)) and len(strangers) <= sum(x.is_weighted for x in own.ops):
                return True
        return False

    def _names_op(self, op: Op) -> bool:
        return self._names(op.nodes) or op.kind in ("mask", "output")

    def _names(self, nodes: Nodes) -> bool:
        return any(place.search(node.name) for place in self._places.values() for node in nodes)
