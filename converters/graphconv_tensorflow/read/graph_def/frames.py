"""Rebuilds `While` and `If` from the ops with which TF1 writes them, and into which freezing turns them.

In a loop, each state passes Enter, Merge and Switch. From there it either leaves by Exit, or goes through the body
and NextIteration back to its Merge. In a branch, each outer tensor comes in by one port of a Switch, and a Merge
takes the result of whichever side ran.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from graphconv.convert import GraphconvError, Scope
from graphconv_tensorflow.read.model import Body, Op
from graphconv_tensorflow.read.scheduling import Pool

_ENTER, _SWITCH, _MERGE = ("Enter", "RefEnter"), ("Switch", "RefSwitch"), ("Merge", "RefMerge")
_NEXT, _EXIT = ("NextIteration", "RefNextIteration"), ("Exit", "RefExit")


def _port(op: Op, port: int) -> str:
    return f"{op.outputs[0].rpartition(':')[0]}:{port}"


def _refusal(op: Op) -> GraphconvError:
    return GraphconvError(f"{op.name} ({op.type}) is part of no loop or branch that graphconv can follow")


def rebuild_loops(pool: Pool) -> None:
    frames: defaultdict[str, list[tuple[Op, Op, Op]]] = defaultdict(list)
    fixed: defaultdict[str, list[Op]] = defaultdict(list)
    switches: dict[Op, Op] = {}
    for op in list(pool.ops):
        if op.type in _MERGE and (enter := _read_from(pool, op, _ENTER)) and (back := _read_from(pool, op, _NEXT)):
            frames[str(enter.attrs.get("frame_name"))].append((enter, op, back))
        elif op.type in _ENTER and op.attrs.get("is_constant") and op.inputs:
            fixed[str(op.attrs.get("frame_name"))].append(op)
        elif op.type in _SWITCH and len(op.inputs) == 2 and pool.producer(op.inputs[1], "LoopCond"):
            switches[pool.producer(op.inputs[0], *_MERGE) or op] = op
    for name, states in frames.items():
        _add_loop(pool, states, switches, fixed[name])
    for op in pool.ops:
        if op.type in (*_EXIT, "LoopCond") and op.inputs:
            pool.alias(op.outputs[0], op.inputs[0])


def _read_from(pool: Pool, op: Op, types: Sequence[str]) -> Op | None:
    return next((source for key in op.inputs if (source := pool.producer(key, *types)) and source.inputs), None)


def _add_loop(pool: Pool, states: Sequence[tuple[Op, Op, Op]], switches: Mapping[Op, Op], fixed: Sequence[Op]) -> None:
    merges = [merge for _, merge, _ in states]
    first_switch = next((switches[merge] for merge in merges if merge in switches), None)
    if first_switch is None:
        raise _refusal(merges[0])
    state = [merge.outputs[0] for merge in merges]
    results = [_port(switches[merge], 0) if merge in switches else _port(merge, 2) for merge in merges]
    condition = Body(state, [first_switch.inputs[1]])
    body = Body(list(state), [back.inputs[0] for _, _, back in states])
    *scope, label = pool.producers[first_switch.inputs[1]].scope or ("while",)
    first = [enter.inputs[0] for enter, _, _ in states]
    captures = [enter.inputs[0] for enter in fixed]
    pool.add(Op("While", first, results, {}, tuple(scope), label, (condition, body), captures))
    for enter in fixed:
        pool.alias(enter.outputs[0], enter.inputs[0])
    for merge in merges:
        merge.type, merge.inputs = "LoopState", []
        if merge in switches:
            pool.alias(_port(switches[merge], 1), merge.outputs[0])


class _Side(NamedTuple):
    """What lies behind one input of a Merge."""

    condition: str
    is_then: bool
    switches: list[Op]


class Branches:
    """Turns Merge ops into `If` ops. Loops must have been rebuilt before."""

    def __init__(self, pool: Pool, after: Mapping[Op, Sequence[str]]) -> None:
        self._pool, self._after = pool, after
        self._done: set[Op] = set()
        self._branches: dict[tuple[str, Scope | None], Op] = {}
        """The `If` ops so far. The Merge ops of one share its condition and its scope."""

    def rebuild(self) -> None:
        pool = self._pool
        waiting = [op for op in reversed(pool.ops) if op.type in _MERGE and len(op.inputs) == 2]
        while waiting:
            merge = waiting[-1]
            sides = [] if merge in self._done else [self._side(key) for key in merge.inputs]
            inner = next((side for side in sides if isinstance(side, Op)), None)
            if inner is None:
                waiting.pop()
                self._add_result(merge, sides)
            elif len(inner.inputs) != 2 or len(waiting) > 2 * len(pool.ops):
                raise _refusal(inner)
            else:  # a branch within this one comes first
                waiting.append(inner)
        for op in pool.ops:
            if op.type in _SWITCH and len(op.inputs) == 2 and not pool.producer(_port(op, 0), "While"):
                pool.alias(_port(op, 0), op.inputs[0])
                pool.alias(_port(op, 1), op.inputs[0])

    def _add_result(self, merge: Op, sides: Sequence[object]) -> None:
        if merge in self._done:
            return
        self._done.add(merge)
        first, second = sides
        if not (isinstance(first, _Side) and isinstance(second, _Side)) or first.is_then == second.is_then:
            raise _refusal(merge)
        place = (first.condition, merge.scope)
        if place not in self._branches:
            *scope, label = merge.scope or ("cond",)
            bodies = (Body([], []), Body([], []))
            self._branches[place] = self._pool.add(Op("If", [first.condition], [], {}, tuple(scope), label, bodies))
        branch = self._branches[place]
        for body, key in zip(branch.bodies, merge.inputs if first.is_then else merge.inputs[::-1], strict=True):
            body.outputs.append(key)
        branch.outputs.append(merge.outputs[0])
        branch.captures += [switch.inputs[0] for switch in first.switches + second.switches]
        self._pool.producers[merge.outputs[0]] = branch

    def _side(self, result: str) -> _Side | Op | None:
        """The Switch ops through which a result is reached, or else a Merge on the way that is no `If` yet."""
        ports: dict[Op, str] = {}
        seen: set[Op] = set()
        waiting = [result]
        while waiting:
            key = self._pool.resolve(waiting.pop())
            op = self._pool.producers.get(key)
            if op is None or op in seen:
                continue
            seen.add(op)
            if op.type in _MERGE:
                return op
            if op.type in _SWITCH and len(op.inputs) == 2:
                ports[op] = key
            else:
                waiting += [*self._after.get(op, ()), *op.reads]
        if not ports:
            return None
        switch, key = next(iter(ports.items()))
        return _Side(self._original(switch.inputs[1]), key.endswith(":1"), list(ports))

    def _original(self, key: str) -> str:
        """A condition, without the Identity ops that give it a name in each branch."""
        seen = set()
        while (same := self._pool.producer(key, "Identity")) and same.inputs and same not in seen:
            seen.add(same)
            key = same.inputs[0]
        return self._pool.resolve(key)
