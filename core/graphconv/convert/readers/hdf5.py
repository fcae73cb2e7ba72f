"""Reads HDF5 files with h5py. Links are not followed, so a file cannot lead to another one.

shapes = dataset_shapes(mapped(path))
kernel = read_dataset(mapped(path), "conv/W")
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from graphconv.convert.readers.content import Stream, check_unchanged, release
from graphconv.errors import GraphconvError
from graphconv.ir import Array
from graphconv.ir.limits import MAX_TENSOR_BYTES, check_limit

MAGIC = b"\x89HDF"


@contextmanager
def opened(content: memoryview) -> Iterator[Any]:
    """The `h5py.File`, to read attributes from. What h5py raises within the block becomes a GraphconvError."""
    import h5py

    check_unchanged(content)
    try:
        with h5py.File(Stream(content), "r") as file:
            yield file
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        raise GraphconvError(f"the HDF5 file cannot be read: {error}") from error


def dataset_shapes(content: memoryview) -> dict[str, tuple[int, ...]]:
    """The shape of each dataset, by its path. No values are read."""
    import h5py

    shapes = {}

    def visit(path: str, member: Any) -> None:
        if isinstance(member, h5py.Dataset) and member.shape is not None:
            shapes[path] = member.shape

    with opened(content) as file:
        file.visititems(visit)
    return shapes


def dtype_of(dataset: Any) -> str:
    """HDF5 has no bfloat16, so Keras saves such numbers as raw bytes and names their type in an attribute."""
    is_raw = dataset.dtype.name == "void16"
    return "bfloat16" if is_raw and str(dataset.attrs.get("dtype")) == "bfloat16" else str(dataset.dtype.name)


def read_dataset(content: memoryview, path: str) -> Array:
    """The values of a dataset that `dataset_shapes` lists."""
    with opened(content) as file:
        dataset = file[path]
        if dataset.external or dataset.is_virtual:
            raise GraphconvError(f"the values of {path} lie in another file, which is not read; save them in this one")
        is_bfloat16 = dtype_of(dataset) == "bfloat16"
        if dataset.dtype.kind not in "biuf" and not is_bfloat16:
            raise GraphconvError(f"the values of {path} are not numbers")
        check_limit(dataset.size * dataset.dtype.itemsize, MAX_TENSOR_BYTES, f"the byte size of {path}")
        array = np.asarray(dataset[()])
    release(content)
    if is_bfloat16:  # it is the upper half of a float32
        return np.asarray(array.view("<u2").astype(np.uint32) << np.uint32(16)).view(np.float32)
    return array
