"""Opens `.nnp` archives and loose files of networks and weights."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from graphconv.convert import MAX_UNPACKED_BYTES, GraphconvError, check_limit, read_head
from graphconv.convert.readers import hdf5, protobuf_text
from graphconv.convert.readers.archives import Archive
from graphconv.convert.readers.content import mapped
from graphconv.convert.readers.protobuf import Message
from graphconv_nnabla.read import binary, messages, weights
from graphconv_nnabla.read.formats import TEXT_SUFFIXES, Format, format_of
from graphconv_nnabla.read.network import Project, Weights
from graphconv_nnabla.read.weights import Tensor, Tensors

_WEIGHTS_IN_TEXT = protobuf_text.WeightsField("parameter", "data", ("need_grad", "shape", "variable_name"))


class _Contents(NamedTuple):
    parsed: list[Message]
    packed: list[Callable[[], Tensors]]
    """Each lists the tensors of one archive member, which it has to unpack for that."""

    def tensors(self) -> Tensors:
        """Of two parameters with one name, the later counts."""
        found: dict[str, Tensor] = {}
        for message in self.parsed:
            found.update(weights.message_tensors(message))
        for unpack in self.packed:
            found.update(unpack())
        return found


def read_project(path: Path) -> Project:
    contents = _contents(path)
    shared = weights.deferred(contents.tensors) if contents.packed else weights.listed(contents.tensors())
    return Project(
        [messages.network(each, shared) for file in contents.parsed for each in file.children("network")],
        [messages.executor(each) for file in contents.parsed for each in file.children("executor")],
    )


def read_weights(path: Path) -> Weights:
    """The parameters of an HDF5 file, or of any file that could hold a network."""
    try:
        is_hdf5 = read_head(path).startswith(hdf5.MAGIC)
        return weights.listed(weights.hdf5_tensors(mapped(path)) if is_hdf5 else _contents(path).tensors())
    except GraphconvError as error:
        raise GraphconvError(f"the weights file {path}: {error}") from error


def _contents(path: Path) -> _Contents:
    found = format_of(path, read_head(path))
    if found is Format.ARCHIVE:
        return _archive_contents(Archive(mapped(path)))
    if found is Format.TEXT:
        return _Contents([protobuf_text.parse(mapped(path), _WEIGHTS_IN_TEXT)], [])
    if found is Format.BINARY:
        return _Contents([binary.parse(mapped(path))], [])
    raise GraphconvError("this is no file of nnabla's; it keeps weights in .h5, .protobuf or .nnp files")


def _archive_contents(archive: Archive) -> _Contents:
    """Members are chosen by extension, as nnabla chooses them. A binary one is the graph only if no text is."""
    texts = [name for name in archive.members if name.lower().endswith(TEXT_SUFFIXES)]
    binaries = [name for name in archive.members if name.lower().endswith(".protobuf")]
    with_weights = [name for name in archive.members if name.lower().endswith(".h5")]
    size = sum(archive.members[name].file_size for name in binaries + with_weights)
    check_limit(size, MAX_UNPACKED_BYTES, "the unpacked byte size of the weights")
    if texts:
        parsed = [protobuf_text.parse(archive.read_graph(*texts), _WEIGHTS_IN_TEXT)]
        with_weights += binaries
    else:
        parsed = [binary.parse(memoryview(archive.read(name))) for name in binaries]
    return _Contents(parsed, [partial(_member_tensors, archive, name) for name in with_weights])


def _member_tensors(archive: Archive, name: str) -> Tensors:
    content = archive.checked_view(name)
    if name.lower().endswith(".h5"):
        return weights.hdf5_tensors(content)
    return weights.message_tensors(binary.parse(content))
