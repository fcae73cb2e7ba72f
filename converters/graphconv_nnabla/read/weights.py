"""Finds the tensors of HDF5 and protobuf parameter files. Their elements are read only when a net runs."""

import math
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np

from graphconv.convert import MAX_TENSOR_BYTES, Array, GraphconvError, check_limit, shape_text
from graphconv.convert.readers import hdf5
from graphconv.convert.readers.protobuf import Message
from graphconv_nnabla.read import messages
from graphconv_nnabla.read.network import Fetch, Sizes, Weights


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
            raise GraphconvError(f"{name} is {shape_text(shape)} but has {array.size:,} values in the file")
        return array.reshape(shape).astype(np.float32, copy=False)

    return read


def message_tensors(file: Message) -> Tensors:
    return {
        each.text("variable_name"): Tensor(messages.dims(each, "shape"), partial(each.floats, "data"))
        for each in file.children("parameter")
    }


def hdf5_tensors(content: memoryview) -> Tensors:
    shapes = hdf5.dataset_shapes(content)
    return {name: Tensor(shape, partial(hdf5.read_dataset, content, name)) for name, shape in shapes.items()}
