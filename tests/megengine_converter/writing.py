"""Writes small dumps field by field, for files that MegEngine would never write."""

import struct


class Writer:
    """A FlatBuffer is written back to front, so a thing's place is its distance from the end."""

    def __init__(self):
        self.parts, self.size = [], 0

    def put(self, data):
        self.parts.append(data)
        self.size += len(data)
        return self.size

    def vector(self, code, items):
        return self.put(struct.pack(f"<I{len(items)}{code}", len(items), *items))

    def offsets(self, places):
        start = self.size + 4 * len(places)
        return self.vector("I", [start - 4 * index - place for index, place in enumerate(places)])

    def table(self, fields):
        """By slot: a place, or a (format, number) pair. Each field gets eight bytes."""
        start = self.size + 4 + 8 * len(fields)
        cells = [
            struct.pack(*(field if isinstance(field, tuple) else ("<I", start - 4 - 8 * index - field))).ljust(8, b"\0")
            for index, field in enumerate(fields.values())
        ]
        slots = [4 + 8 * list(fields).index(slot) if slot in fields else 0 for slot in range(max(fields) + 1)]
        vtable = struct.pack(f"<{2 + len(slots)}H", 4 + 2 * len(slots), 0, *slots)
        self.put(vtable + struct.pack("<i", len(vtable)) + b"".join(cells))
        return start


def dump(operators, outputs=None, shape=(1, 4)):
    """A dump in the second format. Var 0 is the input, and each (type, name, inputs) makes the next var."""
    writer = Writer()

    def text(string):
        return writer.vector("B", string.encode())

    tensor = writer.table({0: text("x"), 1: writer.vector("I", shape)})
    tables = [writer.table({0: text("Host2DeviceCopy"), 8: writer.vector("I", [0]), 11: writer.offsets([tensor])})]
    defaults = writer.table({0: ("<I", 0)})
    for var, (kind, name, inputs) in enumerate(operators, 1):
        links = {7: writer.vector("I", inputs), 8: writer.vector("I", [var])}
        tables.append(writer.table({0: text(kind), 2: text(name), 3: ("B", 17), 4: defaults, **links}))
    results = [writer.table({0: ("<I", var)}) for var in outputs or [len(operators)]]
    root = writer.table({2: writer.offsets(tables), 4: writer.offsets(results)})
    size = writer.put(struct.pack("<I4s", writer.size + 8 - root, b"mgv2"))
    return struct.pack("<I", size) + b"".join(reversed(writer.parts))
