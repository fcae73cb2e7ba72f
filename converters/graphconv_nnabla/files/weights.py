"""Finds the tensors of HDF5 and protobuf parameter files. Their elements are read only when a net runs."""

import io
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from graphconv.errors import GraphconvError
from graphconv.ir import Array, shape_text
from graphconv.ir.limits import MAX_TENSOR_BYTES, check_limit
from graphconv_nnabla.files import messages
from graphconv_nnabla.files.text import Message
from graphconv_nnabla.network import Fetch, Sizes, Weights

HDF5_MAGIC = b"\x89HDF"


class Tensor(NamedTuple):
    shape: Sizes
    read: Fetch


Tensors: TypeAlias = Mapping[str, Tensor]


def listed(tensors: Tensors) -> Weights:
    """Weights whose names and shapes are at hand, so that a misfit shows before anything runs."""
    return lambda name, shape: _fitting(tensors[name], name, shape) if name in tensors else None


def deferred(list_tensors: Callable[[], Tensors]) -> Weights:
    """Weights that would have to be unpacked even to be listed."""
    tensors = cache(list_tensors)

    def read(name: str, shape: Sizes) -> Array:
        if name not in tensors():
            raise GraphconvError(f"the file has no values for {name}: supply the weights with --weights")
        return _fitting(tensors()[name], name, shape)()

    return lambda name, shape: partial(read, name, shape)


def _fitting(tensor: Tensor, name: str, shape: Sizes) -> Fetch:
    if [dim for dim in tensor.shape if dim != 1] != [dim for dim in shape if dim != 1]:
        raise GraphconvError(
            f"the weights hold {name} as {shape_text(tensor.shape)}, but the network needs {shape_text(shape)}; "
            "check that they belong to this model"
        )

    def read() -> Array:
        check_limit(4 * math.prod(shape), MAX_TENSOR_BYTES, f"the byte size of {name}")
        array = tensor.read()
        if array.size != math.prod(shape):
            raise GraphconvError(f"{name} is {shape_text(shape)} but has {array.size:,} values; the file is corrupt")
        return array.reshape(shape)

    return read


def message_tensors(file: Message) -> Tensors:
    return {
        messages.text(each, "variable_name"): Tensor(messages.dims(each, "shape"), partial(_joined, each))
        for each in messages.blocks(file, "parameter")
    }


def _joined(parameter: Message) -> Array:
    runs = [run() for run in parameter.get("data", ()) if callable(run)]
    return runs[0] if len(runs) == 1 else np.concatenate([np.empty(0, np.float32), *runs])


def hdf5_tensors(source: Path | bytes) -> Tensors:
    """Links are not followed, so a file cannot lead to another one."""
    import h5py

    shapes: dict[str, Sizes] = {}

    def visit(name: str, member: Any) -> None:
        if isinstance(member, h5py.Dataset) and member.shape is not None:
            shapes[name] = member.shape

    with _hdf5(source) as file:
        file.visititems(visit)
    return {name: Tensor(shape, partial(_dataset, source, name)) for name, shape in shapes.items()}


def _dataset(source: Path | bytes, name: str) -> Array:
    with _hdf5(source) as file:
        dataset = file[name]
        if dataset.external or dataset.is_virtual:
            raise GraphconvError(f"the values of {name} lie in another file, which is not read; save them in this one")
        if dataset.dtype.kind not in "biuf":
            raise GraphconvError(f"the values of {name} are not numbers")
        return np.asarray(dataset[()], np.float32)


@contextmanager
def _hdf5(source: Path | bytes) -> Iterator[Any]:
    import h5py

    try:
        with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as stream, h5py.File(stream) as file:
            yield file
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        raise GraphconvError(f"the HDF5 weights cannot be read ({error}); save or download them again") from error
