"""Reads a pickle as plain data. Nothing that it names is imported or called, and large bytes are not read."""

import pickletools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from graphconv.errors import GraphconvError

_COPIED_UP_TO = 256


@dataclass(frozen=True, slots=True)
class Global:
    """A class or function that the pickle names."""

    module: str
    name: str


@dataclass(eq=False, slots=True, repr=False)
class Record:
    """An object that the pickle would make: what it would call, and what it would then put into the result."""

    maker: Global
    args: tuple[Any, ...]
    state: Any = None
    entries: dict[Any, Any] = field(default_factory=dict)

    def __getitem__(self, attribute: str) -> Any:
        return self.attributes[attribute]

    @property
    def kind(self) -> str:
        return self.maker.name

    @property
    def attributes(self) -> dict[str, Any]:
        """Those in slots are stored second in a pair."""
        state = self.state[1] if isinstance(self.state, tuple) and len(self.state) == 2 else self.state
        return state if isinstance(state, dict) else {}


class _Stream:
    """A file over mapped bytes, whose long reads are views."""

    def __init__(self, content: memoryview) -> None:
        self._content, self._at = content, 0

    def read(self, size: int) -> bytes | memoryview:
        part = self._content[self._at : self._at + size]
        self._at += len(part)
        return part if size > _COPIED_UP_TO else bytes(part)

    def readline(self) -> bytes:
        line, newline, _ = bytes(self._content[self._at : self._at + _COPIED_UP_TO]).partition(b"\n")
        self._at += len(line) + 1
        return line + newline


class _Machine:
    def __init__(self) -> None:
        self.stack: list[Any] = []
        self.memo: dict[int, Any] = {}
        self._outer: list[list[Any]] = []

    def push(self, value: Any) -> None:
        self.stack.append(value)

    def mark(self, _: None) -> None:
        self._outer.append(self.stack)
        self.stack = []

    def take(self, count: int | None) -> list[Any]:
        """The top `count` values, or all since the last mark."""
        if count is None:
            taken, self.stack = self.stack, self._outer.pop()
            return taken
        return [self.stack.pop() for _ in range(count)][::-1]

    def call(self, maker: Any, args: Any, *_: Any) -> None:
        if not isinstance(args, tuple):
            raise TypeError("a call has no arguments")
        self.push(Record(maker if isinstance(maker, Global) else Global("", ""), args))

    def extend(self, values: list[Any]) -> None:
        if isinstance(self.stack[-1], list):
            self.stack[-1].extend(values)

    def update(self, values: list[Any]) -> None:
        """Hashing a deeply nested tuple would overflow the C stack, so tuples become keys by identity."""
        target = self.stack[-1].entries if isinstance(self.stack[-1], Record) else self.stack[-1]
        for key, value in zip(values[::2], values[1::2], strict=True):
            target[Record(Global("builtins", "tuple"), key) if isinstance(key, tuple) else key] = value

    def build(self, _: None) -> None:
        state = self.stack.pop()
        self.stack[-1].state = state


def _constant(make: Callable[[], Any]) -> Callable[[_Machine, Any], None]:
    return lambda machine, _: machine.push(make())


def _tuple(count: int | None) -> Callable[[_Machine, Any], None]:
    return lambda machine, _: machine.push(tuple(machine.take(count)))


def _global(machine: _Machine, module: Any, name: Any) -> None:
    if not isinstance(module, str) or not isinstance(name, str):
        raise TypeError("a class has no name")
    machine.push(Global(module, name))


_LITERALS = """BININT BININT1 BININT2 LONG1 BINFLOAT SHORT_BINUNICODE BINUNICODE BINUNICODE8 SHORT_BINBYTES BINBYTES
    BINBYTES8 BYTEARRAY8"""
_OPCODES: dict[str, Callable[[_Machine, Any], Any]] = {
    **dict.fromkeys(_LITERALS.split(), _Machine.push),
    **dict.fromkeys(("PROTO", "FRAME", "STOP", "READONLY_BUFFER"), lambda machine, _: None),
    **dict.fromkeys(("BINGET", "LONG_BINGET"), lambda machine, key: machine.push(machine.memo[key])),
    **dict.fromkeys(("BINPUT", "LONG_BINPUT"), lambda machine, key: machine.memo.update({key: machine.stack[-1]})),
    **dict.fromkeys(("REDUCE", "NEWOBJ"), lambda machine, _: machine.call(*machine.take(2))),
    **dict.fromkeys(("APPENDS", "ADDITEMS"), lambda machine, _: machine.extend(machine.take(None))),
    **dict.fromkeys(("EMPTY_LIST", "EMPTY_SET"), _constant(list)),
    **dict.fromkeys(("TUPLE", "FROZENSET"), _tuple(None)),
    **{name: _tuple(count) for count, name in enumerate(("EMPTY_TUPLE", "TUPLE1", "TUPLE2", "TUPLE3"))},
    "NONE": _constant(lambda: None),
    "NEWTRUE": _constant(lambda: True),
    "NEWFALSE": _constant(lambda: False),
    "EMPTY_DICT": _constant(dict),
    "MARK": _Machine.mark,
    "BUILD": _Machine.build,
    "POP": lambda machine, _: machine.take(1),
    "POP_MARK": lambda machine, _: machine.take(None),
    "MEMOIZE": lambda machine, _: machine.memo.update({len(machine.memo): machine.stack[-1]}),
    "APPEND": lambda machine, _: machine.extend(machine.take(1)),
    "SETITEM": lambda machine, _: machine.update(machine.take(2)),
    "SETITEMS": lambda machine, _: machine.update(machine.take(None)),
    "GLOBAL": lambda machine, text: _global(machine, *text.partition(" ")[::2]),
    "STACK_GLOBAL": lambda machine, _: _global(machine, *machine.take(2)),
    "NEWOBJ_EX": lambda machine, _: machine.call(*machine.take(3)),
}


def unpickle(content: memoryview) -> Any:
    """A damaged pickle raises ValueError, TypeError, LookupError or AttributeError."""
    machine = _Machine()
    stream: Any = _Stream(content)
    for opcode, argument, _ in pickletools.genops(stream):
        if opcode.name not in _OPCODES:
            raise GraphconvError(f"this pickle uses {opcode.name}, which no saved traced module does")
        _OPCODES[opcode.name](machine, argument)
    return machine.stack.pop()
