"""Turns a pool of ops into a net: each op goes into the body that needs it, after the ops that it reads from.

A reader adds the ops of all bodies to one pool, and leaves `Body.ops` empty. Ops that no output needs are dropped.
"""

from collections import ChainMap
from collections.abc import Iterable, MutableMapping, Sequence

from graphconv.convert import (
    MAX_NESTING,
    MAX_NODES,
    GraphconvError,
    check_limit,
    in_data_flow_order,
    is_integer,
    known,
    product,
)
from graphconv_tensorflow.read.model import Body, Net, Op

WHILE = frozenset({"While", "StatelessWhile", "WHILE"})
IF = frozenset({"If", "StatelessIf", "IF"})
_MOST_NUMBERS = 64


class Pool:
    def __init__(self, net: Net) -> None:
        self.net = net
        self.ops: list[Op] = []
        self.producers: dict[str, Op] = {}
        self._aliases: dict[str, str] = {}

    def add(self, op: Op) -> Op:
        check_limit(len(self.ops), MAX_NODES, "the number of ops")
        self.ops.append(op)
        self.producers.update(dict.fromkeys(op.outputs, op))
        return op

    def alias(self, key: str, original: str) -> None:
        """Say that `key` is only another name for a tensor."""
        check_limit(len(self._aliases), 4 * MAX_NODES, "the number of tensors")
        if self.resolve(original) == key:
            raise GraphconvError(f"the graph has a cycle through {key}")
        self._aliases[key] = original

    def resolve(self, key: str) -> str:
        passed = []
        while key in self._aliases:
            passed.append(key)
            key = self._aliases[key]
        self._aliases.update(dict.fromkeys(passed, key))
        return key

    def producer(self, key: str, *types: str) -> Op | None:
        """The op that makes a tensor, if it has one of `types`."""
        op = self.producers.get(self.resolve(key))
        return op if op and op.type in types else None

    def source(self, op: Op | None, *types: str) -> Op | None:
        """The op that makes the first input of `op`, if it has one of `types`."""
        return self.producer(op.inputs[0], *types) if op and op.inputs else None

    def numbers(self, key: str) -> list[int]:
        """The elements of a stored tensor of a few whole numbers, such as a shape. Empty for any other tensor."""
        tensor = self.net.stored.get(self.resolve(key))
        if not tensor or not tensor.data or not is_integer(tensor.type.dtype):
            return []
        is_small = (known(product(tensor.type.shape or ())) or 0) <= _MOST_NUMBERS
        return list(tensor.data().ravel().tolist()) if is_small else []

    def behind(self, keys: Iterable[str], given: Iterable[str] = ()) -> set[Op]:
        """The ops that `keys` depend on. The search stops at the tensors that are `given`."""
        found: set[Op] = set()
        waiting = list(keys)
        while waiting:
            key = self.resolve(waiting.pop())
            op = self.producers.get(key)
            if op is not None and op not in found and key not in given:
                found.add(op)
                waiting += op.reads
        return found

    def schedule(self) -> Net:
        for op in self.ops:
            if op.type in WHILE and op.bodies:
                self._drop_unchanged_state(op)
        for op in self.ops:
            op.inputs, op.captures = self._resolved(op.inputs), self._resolved(op.captures)
        net = self.net
        net.outputs = [(name, self.resolve(key)) for name, key in net.outputs]
        self._drop_unread_results()
        places = {op: place for place, op in enumerate(self.ops)}
        main = net.main
        self._fill(main, ChainMap(dict.fromkeys(net.stored)), places)
        net.ops = main.ops
        return net

    def _resolved(self, keys: Sequence[str]) -> list[str]:
        return [self.resolve(key) for key in keys]

    def _drop_unchanged_state(self, loop: Op) -> None:
        """Let the bodies read from outside what the loop only hands on, so that a weight stays a weight in them."""
        condition, body = loop.bodies
        count = len(loop.inputs)
        sizes = (len(condition.inputs), len(body.inputs), len(body.outputs), len(loop.outputs))
        if sizes != (count,) * 4 or len(condition.outputs) != 1:
            raise GraphconvError(f"the loop {loop.name} does not fit its condition or its body")
        changing = [i for i in range(count) if self.resolve(body.outputs[i]) != self.resolve(body.inputs[i])]
        for place in sorted(set(range(count)).difference(changing)):
            loop.captures.append(loop.inputs[place])
            for key in {condition.inputs[place], body.inputs[place], loop.outputs[place]}:
                self.alias(key, loop.inputs[place])
        loop.inputs, loop.outputs, condition.inputs, body.inputs, body.outputs = (
            [keys[place] for place in changing]
            for keys in (loop.inputs, loop.outputs, condition.inputs, body.inputs, body.outputs)
        )

    def _drop_unread_results(self) -> None:
        """A branch may also give what only a gradient would read."""
        read = {key for _, key in self.net.outputs}
        for op in self.ops:
            read.update(op.reads, *(self._resolved(body.outputs) for body in op.bodies))
        for op in self.ops:
            if op.type in IF and all(len(body.outputs) == len(op.outputs) for body in op.bodies):
                kept = [place for place, key in enumerate(op.outputs) if key in read]
                for outputs in (op.outputs, *(body.outputs for body in op.bodies)):
                    outputs[:] = [outputs[place] for place in kept]

    def _fill(self, body: Body, outer: ChainMap[str, None], places: MutableMapping[Op, int]) -> None:
        check_limit(len(outer.maps), MAX_NESTING, "the depth of a loop or branch")
        body.outputs = self._resolved(body.outputs)
        visible = outer.new_child(dict.fromkeys(body.inputs))
        needed = sorted(self.behind(body.outputs, visible), key=places.__getitem__)
        body.ops = in_data_flow_order(needed, lambda op: op.reads, lambda op: op.outputs, visible, lambda op: op.name)
        for op in body.ops:
            for inner in op.bodies:
                self._fill(inner, visible, places)
            visible.update(dict.fromkeys(op.outputs))
        for key in body.outputs:
            if key not in visible:
                raise GraphconvError(f"nothing in the graph makes its output {key}")
