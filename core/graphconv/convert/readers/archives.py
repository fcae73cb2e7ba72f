"""Reads zip archives within size limits. No member is ever written to disk, so its name can lead nowhere.

archive = Archive(mapped(path))
config = json.loads(archive.read_graph("config.json"))
weights = archive.view("model.weights.h5")
"""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from graphconv.convert.readers.content import Stream, check_unchanged, damaged, release
from graphconv.errors import GraphconvError
from graphconv.ir.limits import MAX_GRAPH_BYTES, MAX_UNPACKED_BYTES, check_limit

MAGIC = b"PK\x03\x04"

_LOCAL_HEADER = struct.Struct("<26xHH")
"""It ends in the lengths of the name and of the extra field, which lie between it and a member's data."""
_ENCRYPTED = 0x1
_CHUNK_BYTES = 2**22
_LARGEST_RATIO = 250
_SMALL_BYTES = 2**24
"""A graph's text deflates about 20 times. Past this size, one that deflates `_LARGEST_RATIO` times is a zip bomb."""


class Archive:
    """The files of a zip archive. `members` has them by name, without folders and without what macOS adds."""

    def __init__(self, content: memoryview) -> None:
        self._content = content
        with _explained():
            self._file = zipfile.ZipFile(Stream(content))
        self.members = {
            member.filename: member
            for member in self._file.infolist()
            if not member.filename.endswith("/") and not member.filename.startswith("__MACOSX/")
        }

    def read(self, name: str, limit: int = MAX_UNPACKED_BYTES) -> bytes:
        """The content of a member, checked against its CRC. One of more than `limit` bytes is not unpacked."""
        member = self._readable(name)
        check_limit(member.file_size, limit, f"the unpacked byte size of {name}")
        with _explained(), self._file.open(member) as stream:
            return stream.read(member.file_size)  # the declared size stops a member that unpacks to more

    def read_graph(self, *names: str) -> bytes:
        """The content of the members that describe a graph, joined by line breaks. They have a tighter limit."""
        members = [self._readable(name) for name in names]
        packed = min(sum(member.compress_size for member in members), len(self._content))
        limit = min(max(_LARGEST_RATIO * packed, _SMALL_BYTES), MAX_GRAPH_BYTES)
        check_limit(sum(member.file_size for member in members), limit, "the unpacked byte size of the graph")
        return b"\n".join(self.read(name) for name in names)

    def is_stored(self, name: str) -> bool:
        """Whether a member is uncompressed, so that `view` reads none of it."""
        return self._readable(name).compress_type == zipfile.ZIP_STORED

    def view(self, name: str) -> memoryview:
        """The content of a member. If it is stored, this is a slice of the archive, and its CRC is not checked."""
        if not self.is_stored(name):
            return memoryview(self.read(name))
        check_unchanged(self._content)
        member = self.members[name]
        with _explained():
            lengths = _LOCAL_HEADER.unpack_from(self._content, member.header_offset)
        start = member.header_offset + _LOCAL_HEADER.size + sum(lengths)
        if start + member.file_size > len(self._content):
            raise damaged(f"{name} is longer than the archive")
        return self._content[start : start + member.file_size]

    def checked_view(self, name: str) -> memoryview:
        """The same, after a pass over a stored member that checks its CRC and keeps none of it."""
        if self.is_stored(name):
            with _explained(), self._file.open(self.members[name]) as stream:
                while stream.read(_CHUNK_BYTES):
                    release(self._content)
        return self.view(name)

    def _readable(self, name: str) -> zipfile.ZipInfo:
        if name not in self.members:
            raise GraphconvError(f"the archive has no member {name}")
        member = self.members[name]
        if member.flag_bits & _ENCRYPTED:
            raise GraphconvError(f"{name} is encrypted; zip the files again without a password")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # no other can be stopped midway
            raise GraphconvError(f"{name} is neither stored nor deflated; zip the files again with deflate")
        return member


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except NotImplementedError as error:
        raise GraphconvError(f"the archive uses what Python's zipfile cannot read ({error}); zip it again") from error
    except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, ValueError, OverflowError) as error:
        raise damaged(f"as a zip archive: {error}") from error
