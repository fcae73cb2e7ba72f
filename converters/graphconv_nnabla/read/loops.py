"""Unrolls the loops of Neural Network Console, and names each turn's variables as nnabla does."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import TypeAlias

from graphconv.convert import MAX_NESTING, GraphconvError, check_limit
from graphconv_nnabla.read.network import Executor, Function, Network, Port

_Turn: TypeAlias = dict[str, int]
"""Which turn each enclosing loop is in."""

_MOST_NAMES = 1_000_000
_MOST_LETTERS = 250 * _MOST_NAMES
_ARITY = {"RepeatStart": 2, "Delay": 2, "RepeatEnd": 1, "RecurrentInput": 1, "RecurrentOutput": 1}


def unrolled(network: Network) -> Network:
    if not network.loops:
        return network
    unroller = _Unroller(network)
    unroller.check_size()
    variables = {
        unroller.name(name, turn): variable._replace(loops=())
        for name, variable in network.variables.items()
        for turn in unroller.turns(variable.loops)
    }
    functions = [copy for function in network.functions for copy in unroller.copies(function)]
    executor = network.executor and unroller.executor(network.executor)
    return replace(network, variables=variables, functions=functions, executor=executor, loops={})


def _in_turn(name: str, loops: Sequence[str], turn: _Turn) -> str:
    """`{ID}` within a name becomes `[i]`; a name without it gets `_ID[i]`."""
    for loop in loops:
        if loop not in turn:
            raise GraphconvError(f"{name} belongs to the loop {loop}, but is read outside it")
        mark = f"{{{loop}}}"
        name = name.replace(mark, f"[{turn[loop]}]") if mark in name else f"{name}_{loop}[{turn[loop]}]"
    return name


class _Unroller:
    def __init__(self, network: Network) -> None:
        self._network = network

    def check_size(self) -> None:
        """Count before copying: a few bytes can ask for any number of turns."""
        copies = [(self._count(each.loops), [name]) for name, each in self._network.variables.items()]
        if executor := self._network.executor:
            ports = (*executor.inputs, *executor.outputs)
            copies += [(self._count(self._loops_of(port.variable)), [port.variable]) for port in ports]
        copies += [
            (self._most_copies(each), [each.name, *each.inputs, *each.outputs]) for each in self._network.functions
        ]
        check_limit(
            sum(count * len(names) for count, names in copies), _MOST_NAMES, "the number of names after unrolling loops"
        )
        suffix = sum(map(len, self._network.loops))
        letters = sum(count * sum(len(name) + suffix for name in names) for count, names in copies)
        check_limit(letters, _MOST_LETTERS, "the length of all names after unrolling loops")

    def turns(self, loops: Sequence[str]) -> Iterator[_Turn]:
        return (dict(zip(loops, at, strict=True)) for at in product(*(range(self._times(loop)) for loop in loops)))

    def name(self, name: str, turn: _Turn) -> str:
        return _in_turn(name, self._loops_of(name), turn)

    def copies(self, function: Function) -> Iterator[Function]:
        if function.type in _ARITY and (len(function.inputs), len(function.outputs)) != (_ARITY[function.type], 1):
            raise GraphconvError(f"{function.name} ({function.type}) has the wrong number of inputs or outputs")
        own = function.args.get("repeat_id") if function.type == "RecurrentInput" else None
        loops = [loop for loop in function.loops if loop != own]
        for turn in self.turns(loops):
            copy = self._control(function, turn) if function.type in _ARITY else self._copy(function, turn)
            yield copy._replace(name=_in_turn(function.name, loops, turn), loops=())

    def executor(self, executor: Executor) -> Executor:
        """It feeds or fills a variable of a loop in every turn."""
        inputs = (Port(name, port.alias) for port in executor.inputs for name in self._in_all_turns(port.variable))
        outputs = (Port(name, port.alias) for port in executor.outputs for name in self._in_all_turns(port.variable))
        fills = {copy: value for name, value in executor.fills.items() for copy in self._in_all_turns(name)}
        return Executor(executor.network, tuple(inputs), tuple(outputs), fills)

    def _in_all_turns(self, name: str) -> list[str]:
        return [self.name(name, turn) for turn in self.turns(self._loops_of(name))]

    def _loops_of(self, name: str) -> tuple[str, ...]:
        return self._network.variables[name].loops if name in self._network.variables else ()

    def _copy(self, function: Function, turn: _Turn) -> Function:
        return function._replace(
            inputs=tuple(self.name(name, turn) for name in function.inputs),
            outputs=tuple(self.name(name, turn) for name in function.outputs),
        )

    def _control(self, function: Function, turn: _Turn) -> Function:
        """A function that brackets or feeds back a loop becomes an Identity, a Split or a Stack."""
        loop, (source, *_), (result,) = function.args.get("repeat_id", ""), function.inputs, function.outputs
        times = self._times(loop)

        def at(name: str, index: int) -> str:
            return self.name(name, {**turn, loop: index})

        along = {"axis": function.args.get("axis", 0)}
        if function.type == "RecurrentInput":
            steps = tuple(at(result, index) for index in range(times))
            return Function("", "Split", (self.name(source, turn),), steps, along)
        outputs = (self.name(result, turn),)
        if function.type == "RecurrentOutput":
            return Function("", "Stack", tuple(at(source, index) for index in range(times)), outputs, along)
        if function.type == "RepeatEnd":
            return Function("", "Identity", (at(source, times - 1),), outputs, {})
        initial, fed_back = function.inputs if function.type == "RepeatStart" else reversed(function.inputs)
        source = at(fed_back, turn[loop] - 1) if turn.get(loop) else self.name(initial, turn)
        return Function("", "Identity", (source,), outputs, {})

    def _times(self, loop: str) -> int:
        if self._network.loops.get(loop, 0) < 1:
            raise GraphconvError(f"the network's repeat_info gives no number of turns for the loop {loop!r}")
        return self._network.loops[loop]

    def _count(self, loops: Sequence[str]) -> int:
        check_limit(len(loops), MAX_NESTING, "the nesting of loops")
        return math.prod(map(self._times, loops))

    def _most_copies(self, function: Function) -> int:
        """A function that splits or stacks the steps of a loop has a connection for each."""
        own = [function.args.get("repeat_id", "")] if function.type in ("RecurrentInput", "RecurrentOutput") else []
        return self._count([*function.loops, *set(own).difference(function.loops)])
