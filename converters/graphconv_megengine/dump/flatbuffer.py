"""Reads FlatBuffers tables by slot number, checking every offset."""

from __future__ import annotations

import struct
from typing import Any

from graphconv_megengine.content import damaged

_SHARING = 64
"""Offsets may point at one vector many times. Decoding more than this many times the buffer's size is refused."""


class Buffer:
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
        """Where each field lies in its table. No table of a dump has more than 32."""
        if at not in self._vtables:
            slots = min(max(self.unpack("<H", at)[0] // 2 - 2, 0), 32)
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
    """An absent field reads as its default, or as empty."""

    __slots__ = ("_at", "_buffer", "_fields")

    def __init__(self, buffer: Buffer, at: int) -> None:
        self._buffer, self._at = buffer, at
        self._fields = buffer.vtable(at - buffer.unpack("<i", at)[0])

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
        at = self._target(slot)
        return self._buffer.vector(at, item_size) if at else memoryview(b"")

    def numbers(self, slot: int, code: str = "I") -> tuple[int, ...]:
        """A vector of 32-bit integers."""
        raw = self.raw(slot, 4)
        return struct.unpack(f"<{len(raw) // 4}{code}", raw)

    def structs(self, slot: int, layout: str) -> tuple[tuple[Any, ...], ...]:
        return tuple(struct.iter_unpack(layout, self.raw(slot, struct.calcsize(layout))))

    def length(self, slot: int) -> int:
        return len(self.raw(slot, 4)) // 4

    def tables(self, slot: int) -> list[Table]:
        return [Table(self._buffer, at) for at in self._targets(slot)]

    def texts(self, slot: int) -> list[str]:
        return [self._buffer.text(at) for at in self._targets(slot)]

    def _place(self, slot: int) -> int:
        offset = self._fields[slot] if slot < len(self._fields) else 0
        return offset and self._at + offset

    def _target(self, slot: int) -> int:
        at = self._place(slot)
        return at and self._buffer.follow(at)

    def _targets(self, slot: int) -> list[int]:
        start = self._target(slot)
        return [start + 4 * index + offset for index, offset in enumerate(self.numbers(slot), 1)] if start else []
