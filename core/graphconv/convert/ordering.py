"""Puts a file's ops into data-flow order, and names what makes that impossible."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import TypeVar

from graphconv.errors import GraphconvError

_Op = TypeVar("_Op")


def in_data_flow_order(
    ops: Sequence[_Op],
    reads: Callable[[_Op], Iterable[Hashable]],
    writes: Callable[[_Op], Iterable[Hashable]],
    given: Collection[Hashable],
    name: Callable[[_Op], str],
) -> list[_Op]:
    """`ops` with each after those that it reads from, and otherwise as they came. `given` values need no writer."""
    writer = {value: index for index in reversed(range(len(ops))) for value in writes(ops[index])}
    done: dict[int, None] = {}
    for start in range(len(ops)):
        path = {} if start in done else {start: iter(reads(ops[start]))}
        while path:
            index = next(reversed(path))
            waiting = next((v for v in path[index] if v not in given and writer.get(v) not in done), None)
            if waiting is None:
                done[path.popitem()[0]] = None
            elif waiting not in writer:
                raise GraphconvError(f"{name(ops[index])} reads {waiting!r}, which nothing in the graph makes")
            elif writer[waiting] in path:
                loop = list(path)[list(path).index(writer[waiting]) :]
                raise GraphconvError(f"the graph has a cycle through {', '.join(name(ops[i]) for i in loop[:6])}")
            else:
                path[writer[waiting]] = iter(reads(ops[writer[waiting]]))
    return [ops[index] for index in done]
