"""Reads the zip archives that PyTorch writes, without PyTorch and without running any of their code."""

import io
import mmap
import pickle
import struct
import zipfile
import zlib
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import numpy as np

from graphconv.errors import GraphconvError
from graphconv.ir import Array, Value
from graphconv.ir.dtypes import numpy_dtype
from graphconv.ir.limits import MAX_GRAPH_BYTES, MAX_UNPACKED_BYTES, check_limit, check_tensor

DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    pickle.UnpicklingError,
    EOFError,
    OSError,
    LookupError,
    ValueError,
    TypeError,
    AttributeError,
    ArithmeticError,
    RuntimeError,
)
"""What the standard library and our own readers raise on bytes that are not as PyTorch writes them."""

_LOCAL_HEADER = struct.Struct("<26xHH")
"""Ends in the lengths of the name and the extra field that lie between it and a member's data."""
_STORAGE_DTYPES = {
    **{f"{name}Storage": f"int{bits}" for name, bits in (("Char", 8), ("Short", 16), ("Int", 32), ("Long", 64))},
    **{f"{name}Storage": f"float{bits}" for name, bits in (("Half", 16), ("Float", 32), ("Double", 64))},
    "ByteStorage": "uint8",
    "BoolStorage": "bool",
    "BFloat16Storage": "bfloat16",
    "ComplexFloatStorage": "complex64",
    "ComplexDoubleStorage": "complex128",
}


class PickledCodeError(GraphconvError):
    """A pickle names something that is no plain tensor or container."""


@contextmanager
def reading(what: str) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        cause = f"{type(error).__name__}: {error}"[:200]
        raise GraphconvError(f"{what} is damaged or cut short ({cause}); save or download it again") from error


class _Mapped(mmap.mmap):
    def seekable(self) -> Literal[True]:
        return True


class Archive:
    """A zip file's members, by their names below its one folder."""

    def __init__(self, source: Path | IO[bytes]) -> None:
        self._file = zipfile.ZipFile(source.absolute() if isinstance(source, Path) else source)
        members = self._file.infolist()
        nested = all("/" in member.filename for member in members)
        self.members = {each.filename.partition("/")[2] if nested else each.filename: each for each in members}

    def read(self, name: str, limit: int = MAX_GRAPH_BYTES) -> bytes:
        check_limit(self.members[name].file_size, limit, f"the unpacked size of {name}")
        return self._file.read(self.members[name])

    def nested(self, name: str) -> "Archive":
        """A member that `torch.save` wrote. Where it is not compressed, finding its own members reads no weights."""
        member = self.members[name]
        if member.compress_type != zipfile.ZIP_STORED or not self._file.filename:
            return Archive(io.BytesIO(self.read(name, MAX_UNPACKED_BYTES)))
        with Path(self._file.filename).open("rb") as file:
            file.seek(member.header_offset)
            start = member.header_offset + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size)))
            up_to_its_end: Any = _Mapped(file.fileno(), start + member.file_size, access=mmap.ACCESS_READ)
        return Archive(up_to_its_end)

    def unpickle(self, name: str = "data") -> Any:
        """Containers of numbers and tensors, each tensor as a RawTensor."""
        return _TensorUnpickler(self, name).load()


class RawTensor(NamedTuple):
    archive: Archive
    member: str
    dtype: str | None
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def array(self) -> Array:
        check_tensor(Value(self.shape, self.dtype))
        held = np.dtype("uint16" if self.dtype == "bfloat16" else numpy_dtype(self.dtype))
        if held.name != self.dtype and self.dtype != "bfloat16":
            raise GraphconvError(f"the values of a {self.dtype} tensor cannot be read")
        with reading(self.member):
            data = self.archive.read(self.member, MAX_UNPACKED_BYTES)
            strides = [stride * held.itemsize for stride in self.strides]
            array: Array = np.ndarray(self.shape, held, data, self.offset * held.itemsize, strides)
        return (array.astype(np.uint32) << 16).view(np.float32) if self.dtype == "bfloat16" else array


def _first(thing: Any, *_: Any) -> Any:
    return thing


def _tensor(storage: Sequence[Any], offset: int, shape: Sequence[int], strides: Sequence[int], *_: Any) -> RawTensor:
    archive, member, dtype = storage
    return RawTensor(archive, member, dtype, offset, tuple(shape), tuple(strides))


_MAKERS: dict[str, Callable[..., Any]] = {
    "collections.OrderedDict": OrderedDict,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": _first,
    "torch._utils._rebuild_parameter_with_state": _first,
    **{f"torch.jit._pickle.{name}": _first for name in ("restore_type_tag", "build_tensorlist", "build_intlist")},
}


class _TensorUnpickler(pickle._Unpickler):
    """The unpickler in Python, since the one in C allocates as large a memo as a file asks for."""

    def __init__(self, archive: Archive, name: str) -> None:
        super().__init__(io.BytesIO(archive.read(f"{name}.pkl")))
        self._archive, self._folder = archive, name

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _STORAGE_DTYPES:
            return _STORAGE_DTYPES[name]
        if f"{module}.{name}" not in _MAKERS:
            raise PickledCodeError(f"it holds a pickled {module}.{name}, and loading that could run code; pass --trust")
        return partial(_MAKERS[f"{module}.{name}"])  # an object of its own, since a pickle may set attributes on it

    def persistent_load(self, pid: Any) -> tuple[Archive, str, str]:
        _, dtype, key, *_ = pid
        return self._archive, f"{self._folder}/{key}", dtype


def raw_tensors(tree: Any) -> list[RawTensor]:
    """In the order in which PyTorch flattens containers."""
    found, pending, seen = [], [tree], set()
    while pending:
        thing = pending.pop()
        if isinstance(thing, RawTensor):
            found.append(thing)
        elif isinstance(thing, dict | list | tuple) and id(thing) not in seen:
            seen.add(id(thing))
            pending += reversed(thing.values() if isinstance(thing, dict) else thing)
    return found
