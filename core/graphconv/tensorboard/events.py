"""An event file that is written synchronously, so that an error reaches the caller and nothing waits in a queue."""

import os
import struct
import threading
import time
from pathlib import Path
from typing import Any

import google_crc32c
from tensorboard.compat.proto.event_pb2 import Event

from graphconv.errors import GraphconvError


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
        self.path = Path(directory, f"events.out.tfevents.{time.time():.6f}.{os.urandom(4).hex()}{suffix}")
        self._lock = threading.Lock()

    def write(self, *events: Any) -> None:
        """Append all the events, or none of them."""
        try:
            with self._lock:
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
