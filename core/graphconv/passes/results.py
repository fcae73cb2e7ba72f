"""What a run of passes gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from graphconv.ir import Array, Node, Program, Step, Value
from graphconv.passes.layout import inverse


class Applied(NamedTuple):
    """One use of an inexact pass."""

    name: str
    nodes: tuple[Node, ...]


@dataclass
class Rewritten:
    """A program after passes, and what a reader needs to relate it to the graph that it came from."""

    program: Program
    inexact: list[Applied] = field(default_factory=list)
    """Each use of an inexact pass. If there is none, the program computes what the original does."""
    seen_as: dict[Value, tuple[Value, Step | None]] = field(default_factory=dict, repr=False)
    """For a value, another that holds the same elements, with the reshape or transpose that leads to it."""

    def native(self, value: Value) -> tuple[Value, Callable[[Array], Array]] | None:
        """A node's output that holds the elements of `value`, and a function that lays its array out as `value`."""
        views: list[Step] = []
        visited = set()
        while value.producer is None:
            if value not in self.seen_as or value in visited:
                return None
            visited.add(value)
            value, view = self.seen_as[value]
            if view is not None:
                views.append(view)

        def restore(array: Array) -> Array:
            for step in reversed(views):
                if step.kind == "transpose":
                    array = array.transpose(inverse(step.attrs["perm"]))
                else:
                    array = array.reshape([dim if isinstance(dim, int) else -1 for dim in step.reads[0].dims])
            return array

        return value, restore
