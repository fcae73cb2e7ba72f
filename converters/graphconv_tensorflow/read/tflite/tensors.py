"""The tensors of a TFLite file: their types, their quantisation and their stored values."""

import math
import re
from functools import partial
from typing import Any

import numpy as np

from graphconv.convert import (
    UNKNOWN,
    Array,
    Origin,
    Role,
    TensorType,
    Value,
    bits,
    check_tensor,
    is_integer,
    numpy_dtype,
)
from graphconv.convert.readers.content import damaged, elements
from graphconv_tensorflow.read.model import Quantisation, Tensor
from graphconv_tensorflow.read.tflite.schema import decoding, dtype_name, numbers, schema

_LITERAL_NAME = re.compile(r"(Const|zeros|ones)[_\d]*$")


def name_of(table: Any) -> str:
    return str((table.Name() or b"").decode("utf-8", "replace"))


def declared_type(tensor: Any, is_input: bool) -> TensorType:
    """`shape` has 1 where `shape_signature` leaves a size open. A result with no shape at all may have any rank."""
    shape = numbers(tensor.ShapeSignatureAsNumpy()) or numbers(tensor.ShapeAsNumpy())
    dtype = dtype_name(tensor.Type())
    if dtype == "variant":  # a list of tensors
        return TensorType()
    if not (shape or is_input or tensor.HasRank()):
        return TensorType(None, dtype)
    return TensorType(tuple(dim if dim >= 0 else UNKNOWN for dim in shape), dtype)


def quantisation_of(tensor: Any) -> Quantisation | None:
    parameters = tensor.Quantization()
    if parameters is None or not is_integer(dtype_name(tensor.Type())):
        return None
    if parameters.DetailsType():
        return Quantisation((), ())
    scales = numbers(parameters.ScaleAsNumpy())
    if not any(scales):
        return None
    return Quantisation(tuple(scales), tuple(numbers(parameters.ZeroPointAsNumpy())), parameters.QuantizedDimension())


def stored_tensor(tensor: Any, model: Any, content: memoryview) -> Tensor | None:
    """None for a tensor that an op computes. The state of a recurrent op is stored, as the zero that it starts from."""
    name, dtype = name_of(tensor), dtype_name(tensor.Type())
    shape = tuple(numbers(tensor.ShapeAsNumpy()))
    raw = _buffer(model, tensor.Buffer(), content)
    if not (raw or tensor.IsVariable()):
        return None
    if min(shape, default=0) < 0:
        raise damaged(f"the tensor {name} has a negative size")
    stored = Tensor(
        name, TensorType(shape, dtype), None, Origin.UNNAMED if _LITERAL_NAME.search(name) else Origin.NAMED
    )
    if tensor.IsVariable():
        stored.data, stored.role = partial(_zeros, shape, dtype), Role.CONSTANT
    elif tensor.Sparsity() is not None:
        stored.data, stored.stored_bytes = partial(_densified, raw, shape, dtype, tensor.Sparsity()), len(raw)
    elif width := bits(dtype):
        if len(raw) * 8 < math.prod(shape) * width:
            raise damaged(f"the tensor {name} has too few values for its shape")
        stored.data = partial(_dense, raw, shape, dtype)
    return stored


def empty_tensor(tensor: Any) -> Tensor | None:
    """A constant with no elements, which needs no buffer. The shape of a scalar is one."""
    shape, dtype = tuple(numbers(tensor.ShapeAsNumpy())), dtype_name(tensor.Type())
    if min(shape, default=1) != 0:
        return None
    return Tensor(name_of(tensor), TensorType(shape, dtype), partial(_zeros, shape, dtype), role=Role.CONSTANT)


def _buffer(model: Any, index: int, content: memoryview) -> memoryview:
    if index >= model.BuffersLength():
        if index:
            raise damaged("a tensor has no buffer")
        return content[:0]
    buffer = model.Buffers(index)
    if buffer.Offset() > 1:  # a file of more than 2 GB keeps its weights after the FlatBuffer
        return content[buffer.Offset() : buffer.Offset() + buffer.Size()]
    if not buffer.DataLength():
        return content[:0]
    # The slice must be one of `content`, through which the kit notices a file that has changed.
    start = buffer.DataAsNumpy().ctypes.data - np.frombuffer(content, np.uint8).ctypes.data
    return content[start : start + buffer.DataLength()]


def _zeros(shape: tuple[int, ...], dtype: str) -> Array:
    check_tensor(Value(shape, dtype))
    return np.zeros(shape, numpy_dtype(dtype))


def _flat(raw: memoryview, dtype: str) -> Array:
    width = bits(dtype) or 8
    if dtype == numpy_dtype(dtype):
        return elements(raw, dtype)
    if width >= 8:
        import ml_dtypes

        return np.array(elements(raw, f"<u{width // 8}").view(getattr(ml_dtypes, dtype)), np.float32)
    # Narrow integers fill each byte from its lowest bits. Shifting one up and down again gives it its sign.
    packed = elements(raw, str(numpy_dtype(dtype)))
    return np.stack([(packed << shift) >> (8 - width) for shift in range(8 - width, -1, -width)], -1).ravel()


def _dense(raw: memoryview, shape: tuple[int, ...], dtype: str) -> Array:
    size = math.prod(shape)
    return _flat(raw[: (size * (bits(dtype) or 8) + 7) // 8], dtype)[:size].reshape(shape)


def _densified(raw: memoryview, shape: tuple[int, ...], dtype: str, sparsity: Any) -> Array:
    """The values lie in the order of a walk over levels: first the axes, and then the axes within a block.

    A dense level holds every position. A sparse one lists the positions under each entry of the level before.
    """
    dense = _zeros(shape, dtype)
    with decoding():
        layout = schema().SparsityParametersT.InitFromObj(sparsity)
        positions: list[Array] = []
        count = 1
        for level in layout.dimMetadata:
            if level.format == schema().DimensionType.DENSE:
                check_tensor(Value((count, level.denseSize), "int64"))
                repeats, own = np.full(count, level.denseSize), np.tile(np.arange(level.denseSize), count)
            elif level.arraySegments is None or level.arrayIndices is None:
                raise damaged("a sparse tensor lacks its indices")
            else:
                repeats, own = np.diff(level.arraySegments.values.astype(np.int64)), level.arrayIndices.values
            if repeats.sum() != len(own):
                raise damaged("the indices of a sparse tensor do not fit each other")
            positions, count = [*(np.repeat(each, repeats) for each in positions), own.astype(np.int64)], len(own)
        order = numbers(layout.traversalOrder)
        index = [positions[order.index(axis)] for axis in range(len(shape))]
        for block, axis in enumerate(numbers(layout.blockMap), len(shape)):
            level = order.index(block)
            index[axis] = index[axis] * layout.dimMetadata[level].denseSize + positions[level]
        dense[tuple(index)] = _flat(raw, dtype)[:count]
    return dense
