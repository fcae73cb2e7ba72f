"""Reads a pickle as plain data. Nothing that it names is imported or called, and long byte strings are not read.

    >>> unpickle(memoryview(pickle.dumps(Fraction(1, 3)))).maker
    Global(module='fractions', name='Fraction')

Numbers, strings, lists, tuples and dicts come back as they are, and sets as lists or tuples. Any other object comes
back as a `Record` of how the pickle would make it. `numpy_pickles` turns the records of NumPy arrays into arrays.
"""

import pickletools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from graphconv.convert.readers.content import damaged
from graphconv.errors import GraphconvError

_LONGEST_COPIED = 256
_LINE = re.compile(rb"[^\n]*\n?")


@dataclass(frozen=True, slots=True)
class Global:
    """A class or function that the pickle names."""

    module: str
    name: str

    def __str__(self) -> str:
        return f"{self.module}.{self.name}"


@dataclass(eq=False, slots=True, repr=False)
class Record:
    """An object that the pickle would make. `record["name"]` is one of its attributes."""

    maker: Global
    """What the pickle would call, with `args`."""
    args: tuple[Any, ...]
    state: Any = None
    """What it would then pass to `__setstate__`."""
    entries: dict[Any, Any] = field(default_factory=dict)
    """The items that it would set, as for an OrderedDict."""

    def __getitem__(self, attribute: str) -> Any:
        return self.attributes[attribute]

    @property
    def kind(self) -> str:
        """The name of its class, or of the function that makes it."""
        return self.maker.name

    @property
    def attributes(self) -> dict[str, Any]:
        """Its instance attributes. A class with `__slots__` stores them as the second of a pair."""
        state = self.state[1] if isinstance(self.state, tuple) and len(self.state) == 2 else self.state
        return state if isinstance(state, dict) else {}


def unpickle(
    content: memoryview,
    resolve: Callable[[Global], Any] | None = None,
    persistent: Callable[[Any], Any] | None = None,
) -> Any:
    """The object in the pickle at the start of `content`. A long byte string is a slice of `content`.

    `resolve` may put a value or a function of yours in place of a Global, and the pickle may then call that function
    with any arguments. It returns the Global to leave it inert, or raises a GraphconvError to refuse the pickle.
    `persistent` gives the object for a persistent id, by which PyTorch refers to a tensor's storage.
    """
    machine = _Machine(resolve, persistent)
    stream: Any = _Stream(content)
    try:
        for opcode, argument, _ in pickletools.genops(stream):
            if opcode.name not in _OPCODES:
                raise GraphconvError(f"this pickle uses the opcode {opcode.name}, which graphconv does not read")
            _OPCODES[opcode.name](machine, argument)
        return machine.stack.pop()
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        raise damaged(f"as a pickle: {str(error)[:80]}") from error


class _Stream:
    """As much of a file as `pickletools` needs. Its long reads copy nothing."""

    def __init__(self, content: memoryview) -> None:
        self._content = content
        self._position = 0

    def read(self, size: int) -> bytes | memoryview:
        part = self._content[self._position : self._position + size]
        self._position += len(part)
        return part if size > _LONGEST_COPIED else bytes(part)

    def readline(self) -> bytes:
        line = _LINE.match(self._content, self._position)
        return bytes(self.read(line.end() - self._position)) if line else b""


class _Machine:
    """The stack machine for which a pickle is the program."""

    def __init__(self, resolve: Callable[[Global], Any] | None, persistent: Callable[[Any], Any] | None) -> None:
        self.stack: list[Any] = []
        self.memo: dict[int, Any] = {}
        self._below_marks: list[list[Any]] = []
        self._resolve, self._persistent = resolve, persistent

    def push(self, value: Any) -> None:
        self.stack.append(value)

    def mark(self, _: None) -> None:
        self._below_marks.append(self.stack)
        self.stack = []

    def take(self, count: int | None) -> list[Any]:
        """Remove the top `count` values, or for None all since the last mark."""
        if count is None:
            taken, self.stack = self.stack, self._below_marks.pop()
            return taken
        return [self.stack.pop() for _ in range(count)][::-1]

    def remember(self, key: int | None) -> None:
        self.memo[len(self.memo) if key is None else key] = self.stack[-1]

    def push_global(self, module: Any, name: Any) -> None:
        if not isinstance(module, str) or not isinstance(name, str):
            raise TypeError("a class has no name")
        self.push(self._resolve(Global(module, name)) if self._resolve else Global(module, name))

    def push_persistent(self, _: None) -> None:
        key = self.stack.pop()
        self.push(self._persistent(key) if self._persistent else Record(Global("pickle", "persistent_id"), (key,)))

    def call(self, maker: Any, args: Any, *_: Any) -> None:
        """Plain data is not callable, so a maker that is can only have come from `resolve`."""
        if not isinstance(args, tuple):
            raise TypeError("a call has no arguments")
        if callable(maker):
            self.push(maker(*args))
        else:
            self.push(Record(maker if isinstance(maker, Global) else Global("", ""), args))

    def extend(self, values: list[Any]) -> None:
        if isinstance(self.stack[-1], list):
            self.stack[-1].extend(values)

    def update(self, values: list[Any]) -> None:
        """Hashing a deeply nested tuple would overflow the C stack, so a tuple becomes a key as a Record."""
        target = self.stack[-1].entries if isinstance(self.stack[-1], Record) else self.stack[-1]
        for key, value in zip(values[::2], values[1::2], strict=True):
            target[Record(Global("builtins", "tuple"), key) if isinstance(key, tuple) else key] = value

    def push_dict(self, _: None) -> None:
        values = self.take(None)
        self.push({})
        self.update(values)

    def set_state(self, _: None) -> None:
        state = self.stack.pop()
        if isinstance(self.stack[-1], Record):
            self.stack[-1].state = state


def _pushing(make: Callable[[], Any]) -> Callable[[_Machine, Any], None]:
    return lambda machine, _: machine.push(make())


def _tuple_of(count: int | None) -> Callable[[_Machine, Any], None]:
    return lambda machine, _: machine.push(tuple(machine.take(count)))


_LITERALS = """INT BININT BININT1 BININT2 LONG LONG1 LONG4 FLOAT BINFLOAT STRING BINSTRING SHORT_BINSTRING UNICODE
    SHORT_BINUNICODE BINUNICODE BINUNICODE8 SHORT_BINBYTES BINBYTES BINBYTES8 BYTEARRAY8"""
_OPCODES: dict[str, Callable[[_Machine, Any], Any]] = {
    **dict.fromkeys(_LITERALS.split(), _Machine.push),
    **dict.fromkeys(("PROTO", "FRAME", "STOP", "READONLY_BUFFER"), lambda machine, _: None),
    **dict.fromkeys(("GET", "BINGET", "LONG_BINGET"), lambda machine, key: machine.push(machine.memo[key])),
    **dict.fromkeys(("PUT", "BINPUT", "LONG_BINPUT", "MEMOIZE"), _Machine.remember),
    **dict.fromkeys(("REDUCE", "NEWOBJ"), lambda machine, _: machine.call(*machine.take(2))),
    **dict.fromkeys(("APPENDS", "ADDITEMS"), lambda machine, _: machine.extend(machine.take(None))),
    **dict.fromkeys(("EMPTY_LIST", "EMPTY_SET"), _pushing(list)),
    **dict.fromkeys(("TUPLE", "FROZENSET"), _tuple_of(None)),
    **{name: _tuple_of(count) for count, name in enumerate(("EMPTY_TUPLE", "TUPLE1", "TUPLE2", "TUPLE3"))},
    "NONE": _pushing(lambda: None),
    "NEWTRUE": _pushing(lambda: True),
    "NEWFALSE": _pushing(lambda: False),
    "EMPTY_DICT": _pushing(dict),
    "LIST": lambda machine, _: machine.push(machine.take(None)),
    "DICT": _Machine.push_dict,
    "MARK": _Machine.mark,
    "BUILD": _Machine.set_state,
    "BINPERSID": _Machine.push_persistent,
    "POP": lambda machine, _: machine.take(1),
    "POP_MARK": lambda machine, _: machine.take(None),
    "APPEND": lambda machine, _: machine.extend(machine.take(1)),
    "SETITEM": lambda machine, _: machine.update(machine.take(2)),
    "SETITEMS": lambda machine, _: machine.update(machine.take(None)),
    "GLOBAL": lambda machine, text: machine.push_global(*text.split(" ", 1)),
    "STACK_GLOBAL": lambda machine, _: machine.push_global(*machine.take(2)),
    "NEWOBJ_EX": lambda machine, _: machine.call(*machine.take(3)),
}
