"""Decodes the messages that describe values: their types, and stored tensors."""

import mmap
from functools import partial
from typing import Any

from graphconv.convert import (
    MAX_RANK,
    UNKNOWN,
    Dim,
    GraphconvError,
    Shape,
    TensorType,
    check_limit,
    symbol,
)
from graphconv.convert.readers.wire import BYTES, VARINT, fields, packed_ints, signed
from graphconv_onnx.read.model import Info
from graphconv_onnx.read.storage import File, SideFiles
from graphconv_onnx.read.tensors import DATA_FIELDS, DTYPES, Tensor

KEPT_BYTES = 512
"""A tensor message up to this size is kept, which saves opening the file for each shape constant."""


def checked_dims(name: str, dims: Any) -> tuple[int, ...]:
    check_limit(len(dims), MAX_RANK, f"the rank of {name}")
    if min(dims, default=0) < 0:
        raise GraphconvError(f"the tensor {name} has the shape {list(dims)}; export the model again")
    return tuple(dims)


class ValueDecoder:
    """Each method reads one kind of message from `data[at:end]`. Without a `file`, the data is in memory."""

    def __init__(self, data: bytes | mmap.mmap, side_files: SideFiles, file: File | None) -> None:
        self._data = data
        self._side_files = side_files
        self._file = file
        self._types: dict[bytes, TensorType | None] = {}  # most values of a net have one of a few types

    def _parts(self, at: int, end: int) -> list[tuple[int, int, int]]:
        """The strings and messages of a small message."""
        return [(n, start, stop) for n, wire_type, start, stop in fields(self._data, at, end) if wire_type == BYTES]

    def _text(self, at: int, end: int) -> str:
        return self._data[at:end].decode(errors="backslashreplace")

    def _ints(self, wire_type: int, value: int, end: int) -> list[int]:
        return [signed(value)] if wire_type == VARINT else packed_ints(self._data, value, end)

    def _entry(self, at: int, end: int) -> tuple[str, str]:
        texts = {number: self._text(start, stop) for number, start, stop in self._parts(at, end)}
        return texts.get(1, ""), texts.get(2, "")

    def _info(self, at: int, end: int) -> Info:
        name, encoded = "", b""
        for number, start, stop in self._parts(at, end):
            if number == 1:
                name = self._text(start, stop)
            elif number == 2:
                encoded = self._data[start:stop]
                if encoded not in self._types:
                    self._types[encoded] = self._type(start, stop)
        found = self._types.get(encoded)
        return Info(name, encoded=encoded or None) if found is None else Info(name, found)

    def _type(self, at: int, end: int) -> TensorType | None:
        """None for the type of a sequence, a map or an optional value."""
        for kind, start, stop in self._parts(at, end):
            if kind != 1:
                continue
            shape, dtype = None, None
            for number, wire_type, value, last in fields(self._data, start, stop):
                if (number, wire_type) == (1, VARINT):
                    dtype = DTYPES.get(value)
                elif (number, wire_type) == (2, BYTES):
                    shape = self._shape(value, last)
            return TensorType(shape, dtype)
        return None

    def _shape(self, at: int, end: int) -> Shape:
        dims: list[Dim] = []
        for _, start, stop in self._parts(at, end):
            dims.append(UNKNOWN)
            for number, wire_type, value, last in fields(self._data, start, stop):
                if (number, wire_type) == (1, VARINT) and signed(value) >= 0:
                    dims[-1] = value
                elif (number, wire_type) == (2, BYTES) and (name := self._text(value, last)) not in ("?", "-1", "None"):
                    dims[-1] = symbol(name)
        return tuple(dims)

    def _tensor(self, at: int, end: int) -> Tensor:
        tensor = Tensor("", (), None)
        dims: list[int] = []
        entries: dict[str, str] = {}
        has_data = is_external = False
        for number, wire_type, value, stop in fields(self._data, at, end):
            if number in DATA_FIELDS:
                has_data = True
            elif number == 1:
                dims += self._ints(wire_type, value, stop)
            elif (number, wire_type) == (2, VARINT):
                tensor.dtype = DTYPES.get(value)
            elif (number, wire_type) == (8, BYTES):
                tensor.name = self._text(value, stop)
            elif (number, wire_type) == (13, BYTES):
                key, text = self._entry(value, stop)
                entries[key] = text
            elif (number, wire_type) == (14, VARINT):
                is_external = value == 1
        tensor.dims = checked_dims(tensor.name, dims)
        if is_external:
            tensor.location = entries.get("location", "")
            tensor.external = self._side_files.locate(entries, tensor.nbytes)
        elif has_data and self._file and end - at > KEPT_BYTES:
            tensor.message = partial(self._file.read, at, end)
        elif has_data or not tensor.size:
            tensor.message = partial(bytes, self._data[at:end])
        return tensor

    def _sparse(self, at: int, end: int) -> Tensor:
        parts = {number: self._tensor(start, stop) for number, start, stop in self._parts(at, end) if number in (1, 2)}
        if len(parts) < 2:
            raise GraphconvError("a sparse tensor lacks its values or its indices; export the model again")
        dims = [dim for number, *rest in fields(self._data, at, end) if number == 3 for dim in self._ints(*rest)]
        return Tensor(parts[1].name, checked_dims(parts[1].name, dims), parts[1].dtype, sparse=(parts[1], parts[2]))
