"""An event file that is written synchronously, so that an error reaches the caller and nothing waits in a queue."""

import os
import re
import struct
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import google_crc32c
from tensorboard.compat.proto.event_pb2 import Event

from graphconv.errors import GraphconvError
from graphconv.files import cleaning_up_before_termination, local_path

_OUR_FILE = re.compile(r"events\.out\.tfevents\.\d+\.\d{6}\.[0-9a-f]{8}")
# A record is its length with a checksum, then an Event, then the Event's checksum.
_HEADER_BYTES, _CHECKSUM_BYTES = 12, 4
_START_BYTES = 64
_STAMP = re.compile(rb"\x09.{8}(\x10[\x80-\xff]*[\x00-\x7f])?(?=.)", re.DOTALL)
"""An Event's wall time and step, which precede its content."""
_LENGTH_DELIMITED = 2
_UNUSED_FIELD = 15
"""A field number that Event does not have, so that every reader skips what it holds."""


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _record(event: Any) -> bytes:
    data: bytes = event.SerializeToString()
    length = struct.pack("<Q", len(data))
    return length + _checksum(length) + data + _checksum(data)


class EventFile:
    """One file of a run. It is made by the first write, and holds no handle between writes."""

    def __init__(self, directory: str | os.PathLike[str], suffix: str = "") -> None:
        # TensorBoard reads a run's files in the order of their names; the random part keeps two writers apart.
        self.path = local_path(directory) / (f"events.out.tfevents.{time.time():.6f}.{os.urandom(4).hex()}{suffix}")
        self._lock = threading.Lock()

    def write(self, *events: Any) -> None:
        """Append all the events, or none of them."""
        try:
            with self._lock, cleaning_up_before_termination():
                self._append(b"".join(map(_record, events)))
        except OSError as error:
            raise GraphconvError(f"cannot write to {self.path.parent}: {error.strerror or error}") from error

    def _append(self, records: bytes) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        before = self.path.stat().st_size if self.path.exists() else 0
        try:
            with self.path.open("ab") as file:
                if not before:
                    file.write(_record(Event(wall_time=time.time(), file_version="brain.Event:2")))
                file.write(records)
        except BaseException:
            if before:
                os.truncate(self.path, before)
            else:
                self.path.unlink(missing_ok=True)
            raise


class Record(NamedTuple):
    """Where an event lies in one of our files."""

    path: Path
    offset: int
    length: int
    field: int
    """The number of the field of Event that holds its content."""
    field_offset: int
    start: bytes
    """The first bytes of its content."""


def records(directory: Path) -> Iterator[Record]:
    """The whole records of the files that graphconv wrote into a run. Only their first bytes are read."""
    for path in sorted(directory.glob("events.out.tfevents.*")):
        if _OUR_FILE.match(path.name) and not path.is_symlink() and os.access(path, os.R_OK | os.W_OK):
            yield from _records_of(path)


def _records_of(path: Path) -> Iterator[Record]:
    size = path.stat().st_size
    offset = 0
    with path.open("rb") as file:
        while len(header := file.read(_HEADER_BYTES)) == _HEADER_BYTES and header[8:] == _checksum(header[:8]):
            (length,) = struct.unpack("<Q", header[:8])
            end = offset + _HEADER_BYTES + length + _CHECKSUM_BYTES
            if end > size:
                return
            start = file.read(min(length, _START_BYTES))
            if stamp := _STAMP.match(start):
                content = start[stamp.end() :]
                yield Record(path, offset + _HEADER_BYTES, length, content[0] >> 3, stamp.end(), content)
            offset = file.seek(end)


def withdraw(record: Record) -> None:
    """Turn an event into one that no reader shows.

    It keeps its length, so that a writer or a TensorBoard that has the file open stays in step.
    """
    with record.path.open("r+b", buffering=0) as file:
        file.seek(record.offset)
        data = bytearray(file.read(record.length))
        data[record.field_offset] = _UNUSED_FIELD << 3 | _LENGTH_DELIMITED
        file.seek(record.offset)
        file.write(data + _checksum(bytes(data)))
