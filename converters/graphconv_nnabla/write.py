"""Writes the parameter files that `nnabla.load_parameters` reads, without nnabla."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from graphconv.convert import Array, GraphconvError, names_a_buffer
from graphconv.convert.readers.wire import BYTES, VARINT, encode_key, encode_varint

_LARGEST_MESSAGE = 2**31 - 1
_PARAMETER = 200
_NAME, _SHAPE, _DATA, _NEED_GRAD = 1, 20, 100, 101
_DIM = 1


def write_hdf5(path: Path, arrays: Mapping[str, Array]) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        for index, (name, array) in enumerate(arrays.items()):
            dataset = file.create_dataset(name, data=np.asarray(array, np.float32))
            dataset.attrs.update(need_grad=_is_learnt(name), index=index)


def write_protobuf(path: Path, arrays: Mapping[str, Array]) -> None:
    with path.open("wb") as file:
        for name, array in arrays.items():
            parameter = (
                _field(_NAME, name.encode()),
                _field(_SHAPE, _field(_DIM, b"".join(map(encode_varint, array.shape)))),
                _field(_DATA, np.asarray(array, "<f4").tobytes()),
                encode_key(_NEED_GRAD, VARINT) + encode_varint(_is_learnt(name)),
            )
            file.write(_field(_PARAMETER, b"".join(parameter)))
            if file.tell() > _LARGEST_MESSAGE:
                raise GraphconvError("a .protobuf file holds at most 2 GiB; write the weights as .h5")


def _field(number: int, payload: bytes) -> bytes:
    return encode_key(number, BYTES) + encode_varint(len(payload)) + payload


def _is_learnt(name: str) -> bool:
    """A solver updates whatever has `need_grad`, so a batch norm's `mean` and `var` must not have it."""
    return not names_a_buffer(name)
