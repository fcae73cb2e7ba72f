"""Opens `.nnp` archives and loose files. No member is ever written to disk, so its name can lead nowhere."""

import mmap
import zipfile
import zlib
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from graphconv.errors import GraphconvError
from graphconv.ir.limits import MAX_GRAPH_BYTES, MAX_UNPACKED_BYTES, check_limit
from graphconv.sniffing import read_head
from graphconv_nnabla.files import binary, messages, text, weights
from graphconv_nnabla.files.formats import TEXT_SUFFIXES, ZIP_ERRORS, Format, format_of
from graphconv_nnabla.files.text import Message
from graphconv_nnabla.files.weights import Tensors
from graphconv_nnabla.network import Project, Weights

_MOST_PACKED = 250
_ALWAYS_UNPACKED = 2**24
"""A network's text deflates about 20 times. Past this size, one that deflates `_MOST_PACKED` times is a bomb."""


class _Contents(NamedTuple):
    parsed: list[Message]
    packed: list[Callable[[], Tensors]]
    """Each lists the tensors of one archive member, which it has to unpack for that."""

    def tensors(self) -> Tensors:
        """Of two parameters with one name, the later counts."""
        found = [*map(weights.message_tensors, self.parsed), *(unpack() for unpack in self.packed)]
        return dict(ChainMap(*map(dict, reversed(found))))


def read_project(path: Path) -> Project:
    contents = _contents(path)
    shared = weights.deferred(contents.tensors) if contents.packed else weights.listed(contents.tensors())
    return Project(
        [messages.network(each, shared) for file in contents.parsed for each in messages.blocks(file, "network")],
        [messages.executor(each) for file in contents.parsed for each in messages.blocks(file, "executor")],
    )


def read_weights(path: Path) -> Weights:
    """The parameters of an HDF5 file, or of any file that could hold a network."""
    try:
        is_hdf5 = read_head(path).startswith(weights.HDF5_MAGIC)
        return weights.listed(weights.hdf5_tensors(path.resolve()) if is_hdf5 else _contents(path).tensors())
    except GraphconvError as error:
        raise GraphconvError(f"the weights file {path}: {error}") from error


def _contents(path: Path) -> _Contents:
    found = format_of(path, read_head(path))
    if found is Format.ARCHIVE:
        return _archive_contents(path.resolve())
    if found is Format.TEXT:
        check_limit(path.stat().st_size, MAX_GRAPH_BYTES, "the byte size of the network's text")
        return _Contents([text.parse(path.read_bytes())], [])
    if found is Format.BINARY:
        with path.open("rb") as file:
            return _Contents([binary.parse(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))], [])
    raise GraphconvError("this is no file of nnabla's; it keeps weights in .h5, .protobuf or .nnp files")


def _archive_contents(path: Path) -> _Contents:
    """Members are chosen by extension, as nnabla chooses them. A binary one is the graph only if no text is."""
    with _archive(path) as archive:
        members = [each for each in archive.infolist() if not each.filename.startswith("__MACOSX/")]
        texts, binaries, hdf5 = (
            [each for each in members if each.filename.lower().endswith(suffix)]
            for suffix in (TEXT_SUFFIXES, ".protobuf", ".h5")
        )
        packed = sum(each.compress_size for each in texts)
        limit = min(max(_MOST_PACKED * min(packed, path.stat().st_size), _ALWAYS_UNPACKED), MAX_GRAPH_BYTES)
        check_limit(sum(each.file_size for each in texts), limit, "the unpacked byte size of the network's text")
        check_limit(
            sum(each.file_size for each in binaries + hdf5), MAX_UNPACKED_BYTES, "the unpacked byte size of the weights"
        )
        contents = [_unpacked(archive, each) for each in texts or binaries]
    parsed = [(text if texts else binary).parse(content) for content in contents]
    return _Contents(parsed, [partial(_member_tensors, path, each) for each in hdf5 + (binaries if texts else [])])


def _member_tensors(path: Path, member: zipfile.ZipInfo) -> Tensors:
    with _archive(path) as archive:
        content = _unpacked(archive, member)
    if member.filename.lower().endswith(".h5"):
        return weights.hdf5_tensors(content)
    return weights.message_tensors(binary.parse(content))


def _unpacked(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Asking for the declared size stops a deflated member that holds more, and no other method can be stopped."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise GraphconvError(f"{member.filename} is neither stored nor deflated; zip the files again with deflate")
    with archive.open(member) as stream:
        return stream.read(member.file_size)


@contextmanager
def _archive(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (*ZIP_ERRORS, OSError, zlib.error) as error:
        raise GraphconvError(
            f"the .nnp archive is cut short or corrupt ({error}); save or download it again"
        ) from error
