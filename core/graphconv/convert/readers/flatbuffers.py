"""Reads FlatBuffers tables by slot number, checking every offset.

A field's slot is its position in the table's schema, counted from 0. A union takes two slots: its tag, then its table.
Numbers are described by the codes of `struct`, such as "i" for int32, "B" for a byte and "f" for float32.

    model = Buffer(mapped(path)).root()
    version = model.scalar(0, "I")
    names = [tensor.text(3) for tensor in model.tables(1)]
"""

from __future__ import annotations

import struct
from typing import Any

from graphconv.convert.readers.content import damaged

_MOST_SLOTS = 64
_SHARING = 64
"""Offsets may point at one vector many times. Decoding more than this many times the buffer's size is refused."""


class Buffer:
    """The bytes of one FlatBuffer. Start at `root`: the other methods serve its tables."""

    __slots__ = ("_budget", "_vtables", "data")

    def __init__(self, data: memoryview) -> None:
        self.data = data
        self._budget = _SHARING * len(data)
        self._vtables: dict[int, tuple[int, ...]] = {}

    def root(self) -> Table:
        return Table(self, self.follow(0))

    def unpack(self, layout: str, at: int) -> tuple[Any, ...]:
        try:
            if at >= 0:
                return struct.unpack_from(layout, self.data, at)
        except struct.error:
            pass
        raise damaged("an offset points outside it")

    def follow(self, at: int) -> int:
        return at + int(self.unpack("<I", at)[0])

    def vtable(self, at: int) -> tuple[int, ...]:
        """Where each field lies in its table, or 0 if it is absent."""
        if at not in self._vtables:
            slots = min(max(self.unpack("<H", at)[0] // 2 - 2, 0), _MOST_SLOTS)
            self._vtables[at] = self.unpack(f"<{slots}H", at + 4)
        return self._vtables[at]

    def vector(self, at: int, item_size: int) -> memoryview:
        size = self.unpack("<I", at)[0] * item_size
        self._budget -= size
        if at + 4 + size > len(self.data) or self._budget < 0:
            raise damaged("a list is longer than the file")
        return self.data[at + 4 : at + 4 + size]

    def text(self, at: int) -> str:
        return str(self.vector(at, 1), "utf-8", "replace")


class Table:
    """One table, whose fields are decoded when asked for. An absent field reads as its default, or as empty."""

    __slots__ = ("_at", "_buffer", "_fields")

    def __init__(self, buffer: Buffer, at: int) -> None:
        self._buffer, self._at = buffer, at
        self._fields = buffer.vtable(at - buffer.unpack("<i", at)[0])

    def slots(self) -> list[int]:
        """The slots of the fields that are present. Writers leave out a field that has its default value."""
        return [slot for slot, offset in enumerate(self._fields) if offset]

    def scalar(self, slot: int, code: str, default: Any = 0) -> Any:
        at = self._place(slot)
        return self._buffer.unpack(f"<{code}", at)[0] if at else default

    def table(self, slot: int) -> Table | None:
        at = self._target(slot)
        return Table(self._buffer, at) if at else None

    def text(self, slot: int) -> str:
        at = self._target(slot)
        return self._buffer.text(at) if at else ""

    def raw(self, slot: int, item_size: int = 1) -> memoryview:
        """The bytes of a vector whose items have `item_size` bytes each. They are not read."""
        at = self._target(slot)
        return self._buffer.vector(at, item_size) if at else memoryview(b"")

    def numbers(self, slot: int, code: str = "I") -> tuple[Any, ...]:
        """A vector of numbers."""
        size = struct.calcsize(f"<{code}")
        raw = self.raw(slot, size)
        return struct.unpack(f"<{len(raw) // size}{code}", raw)

    def structs(self, slot: int, layout: str) -> tuple[tuple[Any, ...], ...]:
        """A vector of structs. `layout` includes the padding, as in "<?3xi"."""
        return tuple(struct.iter_unpack(layout, self.raw(slot, struct.calcsize(layout))))

    def length(self, slot: int) -> int:
        """The length of a vector of tables or strings, to check before decoding them."""
        return len(self.raw(slot, 4)) // 4

    def tables(self, slot: int) -> list[Table]:
        return [Table(self._buffer, at) for at in self._targets(slot)]

    def texts(self, slot: int) -> list[str]:
        return [self._buffer.text(at) for at in self._targets(slot)]

    def _place(self, slot: int) -> int:
        offset = self._fields[slot] if slot < len(self._fields) else 0
        return self._at + offset if offset else 0

    def _target(self, slot: int) -> int:
        at = self._place(slot)
        return self._buffer.follow(at) if at else 0

    def _targets(self, slot: int) -> list[int]:
        start = self._target(slot)
        return [start + 4 * index + offset for index, offset in enumerate(self.numbers(slot), 1)] if start else []
