"""Tells nnabla's files by their content."""

import re
from enum import Enum, auto
from pathlib import Path

from graphconv.convert import GraphconvError
from graphconv.convert.readers import wire
from graphconv.convert.readers.archives import Archive
from graphconv.convert.readers.content import mapped

TEXT_SUFFIXES = (".nntxt", ".prototxt")

_BLOCKS = "global_config|training_config|network|parameter|dataset|optimizer|monitor|executor"
_TEXT_START = re.compile(rf"(?:\s|#.*\n|version\s*:.*\n)*(?:{_BLOCKS})\s*:?\s*[{{<\[]")
_PREAMBLE_FIELDS = (1, 2, 10)
_CONTENT_KEYS = (b"\xa2\x06", b"\xc2\x0c")
"""How a network or a parameter begins in a binary file: as field 100 or 200."""


class Format(Enum):
    ARCHIVE = auto()
    TEXT = auto()
    BINARY = auto()


def format_of(path: Path, head: bytes) -> Format | None:
    if head.startswith(b"PK\x03\x04"):
        return Format.ARCHIVE if _is_archive(path, head) else None
    if _TEXT_START.match(head.decode("utf-8-sig", "replace")):
        return Format.TEXT
    return Format.BINARY if _is_binary(head) else None


def _is_archive(path: Path, head: bytes) -> bool:
    """One that is cut short has no directory, but still begins with nnabla's first member."""
    if head.startswith(b"nnp_version.txt", 30):
        return True
    try:
        return any(name.lower().endswith((*TEXT_SUFFIXES, ".protobuf")) for name in Archive(mapped(path)).members)
    except GraphconvError:
        return False


def _is_binary(head: bytes) -> bool:
    at = 0
    try:
        fields = wire.fields(head, 0, len(head))
        while not head.startswith(_CONTENT_KEYS, at):
            number, wire_type, _, at = next(fields)
            if number not in _PREAMBLE_FIELDS or wire_type != wire.BYTES:
                return False
    except (GraphconvError, StopIteration):
        return False
    return True
