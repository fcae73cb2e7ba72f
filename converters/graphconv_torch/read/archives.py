"""Reads the zip archives that PyTorch writes, without PyTorch and without running any of their code."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from graphconv.convert import Array, GraphconvError, Value, check_tensor, numpy_dtype
from graphconv.convert.readers import archives
from graphconv.convert.readers.content import damaged
from graphconv.convert.readers.pickles import Global, Record, unpickle

MALFORMED = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, StopIteration, RecursionError)
"""What reading a document raises if it lacks a field, or has one of the wrong type."""

_STORAGE_DTYPES = {
    **{f"{name}Storage": f"int{bits}" for name, bits in (("Char", 8), ("Short", 16), ("Int", 32), ("Long", 64))},
    **{f"{name}Storage": f"float{bits}" for name, bits in (("Half", 16), ("Float", 32), ("Double", 64))},
    "ByteStorage": "uint8",
    "BoolStorage": "bool",
    "BFloat16Storage": "bfloat16",
    "ComplexFloatStorage": "complex64",
    "ComplexDoubleStorage": "complex128",
}


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Turns the errors of a malformed document into one message."""
    try:
        yield
    except MALFORMED as error:
        raise damaged(f"{what} is not as PyTorch writes it: {type(error).__name__}: {error}"[:200]) from error


class Archive:
    """A zip file's members, by their names below its one folder."""

    def __init__(self, content: memoryview) -> None:
        self._zip = archives.Archive(content)
        has_folder = all("/" in name for name in self._zip.members)
        self._names = {name.partition("/")[2] if has_folder else name: name for name in self._zip.members}
        self.sizes = {short: self._zip.members[name].file_size for short, name in self._names.items()}
        """The unpacked size of each member."""

    def read(self, name: str) -> bytes:
        return self._zip.read(self._names.get(name, name))

    def read_graph(self, name: str) -> bytes:
        return self._zip.read_graph(self._names.get(name, name))

    def nested(self, name: str) -> "Archive":
        """A member that `torch.save` wrote. Where it is not compressed, finding its own members reads no weights."""
        return Archive(self._zip.view(self._names.get(name, name)))

    def unpickle(self, name: str = "data") -> Any:
        """Each plain tensor comes as a RawTensor, each subclass as a dict of its attributes, the rest as Records."""

        def storage(key: Sequence[Any]) -> tuple[Archive, str, Any]:
            return self, f"{name}/{key[2]}", key[1]

        return unpickle(memoryview(self.read_graph(f"{name}.pkl")), _resolve, storage)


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
            data = self.archive.read(self.member)
            strides = [stride * held.itemsize for stride in self.strides]
            array: Array = np.ndarray(self.shape, held, data, self.offset * held.itemsize, strides)
        return (array.astype(np.uint32) << 16).view(np.float32) if self.dtype == "bfloat16" else array


def _first(thing: Any, *_: Any) -> Any:
    return thing


def _tensor(storage: Sequence[Any], offset: int, shape: Sequence[int], strides: Sequence[int], *rest: Any) -> RawTensor:
    """The newer dtypes have no storage class, and come as a later argument."""
    archive, member, dtype = storage
    if not isinstance(dtype, str):
        dtype = next((each.name for each in rest if isinstance(each, Global)), None)
    return RawTensor(archive, member, dtype, offset, tuple(shape), tuple(strides))


def _subclass(rebuild: Any, _class: Any, args: Sequence[Any], attributes: Any) -> Any:
    return _tensor(*args) if rebuild is _tensor else attributes


_MAKERS: dict[str, Callable[..., Any]] = {
    **{f"torch._utils._rebuild_tensor_v{version}": _tensor for version in (2, 3)},
    "torch._utils._rebuild_parameter": _first,
    "torch._utils._rebuild_parameter_with_state": _first,
    "torch._tensor._rebuild_from_type_v2": _subclass,
    **{f"torch.jit._pickle.{name}": _first for name in ("restore_type_tag", "build_tensorlist", "build_intlist")},
}


def _resolve(name: Global) -> Any:
    if name.module == "torch" and name.name in _STORAGE_DTYPES:
        return _STORAGE_DTYPES[name.name]
    return _MAKERS.get(str(name), name)


def raw_tensors(tree: Any) -> dict[str, RawTensor]:
    """The tensors in some containers, by their dotted paths, in the order in which PyTorch flattens those."""
    found: dict[str, RawTensor] = {}
    pending, seen = [("", tree)], set()
    while pending:
        path, thing = pending.pop()
        if isinstance(thing, Record):  # an OrderedDict has entries, and nothing else is opened
            thing = thing.entries
        if isinstance(thing, RawTensor):
            found[path] = thing
        elif isinstance(thing, dict | list | tuple) and id(thing) not in seen:
            seen.add(id(thing))
            members = list(thing.items() if isinstance(thing, dict) else enumerate(thing))
            pending += [(f"{path}.{key}".lstrip("."), member) for key, member in reversed(members)]
    return found
