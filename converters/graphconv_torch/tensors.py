"""Between PyTorch's tensors and graphconv's types and arrays."""

from functools import cache, partial
from typing import Any

import numpy as np
import torch

from graphconv.errors import GraphconvError
from graphconv.ir import Array, Role
from graphconv.ir.dtypes import bits, numpy_dtype
from graphconv_torch.program import Quantization, Slot, Stored, TorchName

_QUANTISED = {"quint8": "uint8", "qint8": "int8", "qint32": "int32", "quint4x2": "uint4", "quint2x4": "uint2"}


def torch_name(thing: object) -> TorchName:
    return TorchName(str(thing).removeprefix("torch."))


@cache
def dtype_name(dtype: torch.dtype) -> str:
    name = str(dtype).removeprefix("torch.")
    return _QUANTISED.get(name, name)


def torch_dtype(name: str | None) -> torch.dtype:
    dtype = getattr(torch, name or "float32", None)
    if not isinstance(dtype, torch.dtype):
        raise GraphconvError(f"PyTorch has no dtype {name}")
    return dtype


def slot_of(tensor: torch.Tensor) -> Slot:
    slot = Slot(None if tensor.is_nested else tuple(tensor.shape), dtype_name(tensor.dtype))
    if tensor.is_quantized:
        slot.quantization = _quantization(tensor)
    return slot


def _quantization(tensor: torch.Tensor) -> Quantization:
    if tensor.qscheme() == torch.per_tensor_affine:
        return Quantization(np.asarray(tensor.q_scale(), np.float32), np.asarray(tensor.q_zero_point()))
    shape = (-1, *[1] * (tensor.ndim - 1 - tensor.q_per_channel_axis()))
    scales, zero_points = tensor.q_per_channel_scales().float(), tensor.q_per_channel_zero_points()
    return Quantization(to_array(scales).reshape(shape), to_array(zero_points).reshape(shape))


def stored(role: Role, name: str, tensor: torch.Tensor) -> Stored:
    """Refers to the tensor, and copies nothing."""
    return Stored(role, name, None if tensor.is_meta else partial(to_array, tensor))


def to_array(tensor: torch.Tensor) -> Array:
    """Shares the tensor's memory where NumPy can."""
    if tensor.is_meta:
        raise GraphconvError("tensors on the meta device have no values; build the model on the CPU to run it")
    if tensor.is_nested:
        tensor = tensor.to_padded_tensor(0.0)
    elif tensor.is_quantized:
        tensor = tensor.int_repr()
    elif tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    name = dtype_name(tensor.dtype)
    if bits(name) and numpy_dtype(name) != name:
        tensor = tensor.to(torch_dtype(numpy_dtype(name)))
    return tensor.numpy(force=True)


def to_tensor(array: Array, dtype: str | None, device: Any = "cpu") -> torch.Tensor:
    """A copy, so that a net that writes to its input leaves the array alone."""
    return torch.from_numpy(np.array(array, numpy_dtype(dtype), order="C")).to(
        device, torch_dtype(dtype) if dtype else None
    )


def plain(argument: Any) -> Any:
    """An argument that is no tensor, as a Program holds it."""
    if isinstance(argument, torch.dtype | torch.layout | torch.memory_format):
        return torch_name(argument)
    return argument if isinstance(argument, int | float | complex | str | None) else str(argument)


def first_line(error: BaseException) -> str:
    """PyTorch's messages go on for pages."""
    return next((line.strip() for line in str(error).splitlines() if line.strip()), type(error).__name__)[:400]
