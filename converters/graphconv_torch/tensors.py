"""Between PyTorch's tensors and graphconv's types and arrays."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from graphconv.convert import Array, GraphconvError, Role, bits, numpy_dtype
from graphconv_torch.program import Quantization, Slot, Stored, TorchName

_QUANTISED = {"quint8": "uint8", "qint8": "int8", "qint32": "int32", "quint4x2": "uint4", "quint2x4": "uint2"}
_SHAREABLE = (torch.float16, torch.float32, torch.float64, torch.int8, torch.uint8)
_MOST_COPIED = 2**16
_SPARSE_PARTS = {
    torch.sparse_coo: ("_values", "_indices"),
    **dict.fromkeys((torch.sparse_csr, torch.sparse_bsr), ("values", "crow_indices", "col_indices")),
    **dict.fromkeys((torch.sparse_csc, torch.sparse_bsc), ("values", "ccol_indices", "row_indices")),
}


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
    elif tensor.layout in _SPARSE_PARTS:
        slot.entries = _sparse_parts(tensor)[0].numel()
    return slot


def _sparse_parts(tensor: torch.Tensor) -> list[torch.Tensor]:
    return [getattr(tensor, name)() for name in _SPARSE_PARTS[tensor.layout]]


def has_plain_memory(tensor: Any) -> bool:
    """Whether its elements lie in one storage, at the places that its strides give."""
    return tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_quantized or _dispatches(tensor))


def has_values(tensor: torch.Tensor) -> bool:
    """False for meta and fake tensors, and for subclasses that keep their values out of sight."""
    return not tensor.is_meta and not _dispatches(tensor)


def _dispatches(tensor: torch.Tensor) -> bool:
    return type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def parts_of(tensor: Any) -> dict[str, torch.Tensor]:
    """The tensors inside a wrapper subclass, such as DTensor, by their attributes. Empty for any other tensor."""
    if not _dispatches(tensor) or hasattr(tensor, "fake_mode"):
        return {}
    names = tensor.__tensor_flatten__()[0] if hasattr(tensor, "__tensor_flatten__") else _attribute_names(tensor)
    return {name: part for name in names if isinstance(part := getattr(tensor, name, None), torch.Tensor)}


def _attribute_names(tensor: torch.Tensor) -> list[str]:
    return [*getattr(type(tensor), "__slots__", ()), *vars(tensor)]


def leaf_parts(tensor: torch.Tensor) -> dict[str, torch.Tensor]:
    """Like `parts_of`, but a part that is a wrapper itself is opened too, and its parts go by dotted paths."""
    leaves: dict[str, torch.Tensor] = {}
    for name, part in parts_of(tensor).items():
        inner = {f"{name}.{key}": leaf for key, leaf in leaf_parts(part).items()}
        leaves |= inner or {name: part}
    return leaves


def stored_bytes(tensor: torch.Tensor) -> int | None:
    """The memory of a tensor that consists of several. None where the shape and the dtype tell."""
    parts = _sparse_parts(tensor) if tensor.layout in _SPARSE_PARTS else list(leaf_parts(tensor).values())
    return sum(part.numel() * part.element_size() for part in parts) if len(parts) > 1 else None


def flat_tensors(things: Sequence[Any]) -> list[torch.Tensor]:
    """The tensors among an op's arguments or results, those in lists too."""
    found = []
    for thing in things:
        if isinstance(thing, torch.Tensor):
            found.append(thing)
        elif isinstance(thing, list | tuple):
            found += flat_tensors(thing)
    return found


def _quantization(tensor: torch.Tensor) -> Quantization:
    if tensor.qscheme() == torch.per_tensor_affine:
        return Quantization(np.asarray(tensor.q_scale(), np.float32), np.asarray(tensor.q_zero_point()))
    shape = (-1, *[1] * (tensor.ndim - 1 - tensor.q_per_channel_axis()))
    scales, zero_points = tensor.q_per_channel_scales().float(), tensor.q_per_channel_zero_points()
    return Quantization(to_array(scales).reshape(shape), to_array(zero_points).reshape(shape))


def stored(role: Role, name: str, tensor: torch.Tensor) -> Stored:
    """Refers to the tensor, and copies nothing."""
    data = partial(weight_array, tensor) if has_values(tensor) else None
    return Stored(role, name, data, trainable=tensor.requires_grad, nbytes=stored_bytes(tensor))


def weight_array(tensor: torch.Tensor) -> Array:
    """A large weight shares its memory with the array."""
    is_plain = has_plain_memory(tensor) and tensor.is_cpu and tensor.dtype in _SHAREABLE
    return np.from_dlpack(tensor.detach()) if is_plain and tensor.numel() > _MOST_COPIED else to_array(tensor)


def to_array(tensor: torch.Tensor) -> Array:
    """A copy, since PyTorch can never resize memory that it has once shared through `numpy()`."""
    if tensor.is_meta:
        raise GraphconvError("tensors on the meta device have no values; build the model on the CPU to run it")
    if tensor.is_nested:
        tensor = tensor.to_padded_tensor(0.0)
    elif _dispatches(tensor):
        raise GraphconvError(f"the values of a {type(tensor).__name__} cannot be read")
    elif tensor.is_quantized and dtype_name(tensor.dtype) in ("uint4", "uint2"):  # whose `int_repr` stays packed
        scale, zero_point = _quantization(tensor)
        return np.rint(to_array(tensor.dequantize()) / scale + zero_point).astype(np.uint8)
    elif tensor.is_quantized:
        tensor = tensor.int_repr()
    elif tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    name = dtype_name(tensor.dtype)
    if bits(name) and numpy_dtype(name) != name:
        tensor = tensor.to(torch_dtype(numpy_dtype(name)))
    return tensor.detach().to("cpu", copy=True).numpy(force=True)


def to_tensor(array: Array, dtype: str | None, device: Any = "cpu") -> torch.Tensor:
    """A copy, so that a net that writes to its input leaves the array alone."""
    return torch.from_numpy(np.array(array, numpy_dtype(dtype), order="C")).to(
        device, torch_dtype(dtype) if dtype else None
    )


def to_tensor_like(array: Array, model: torch.Tensor) -> torch.Tensor:
    """The array as a tensor of the same class, layout, dtype and device as `model`."""
    if model.is_nested:
        rows = to_tensor(array, dtype_name(model.dtype), model.device)
        parts = [row[tuple(map(slice, part.shape))] for row, part in zip(rows, model.unbind(), strict=True)]
        return torch.nested.nested_tensor(parts)
    if not model.is_floating_point() and has_values(model) and np.array_equal(array, to_array(model)):
        return model  # jagged tensors only combine if their offsets are one object
    tensor = to_tensor(array, dtype_name(model.dtype), model.device)
    if model.is_quantized:
        return torch._make_per_tensor_quantized_tensor(tensor, model.q_scale(), model.q_zero_point())
    if model.is_mkldnn:
        return tensor.to_mkldnn()
    if model.layout in _SPARSE_PARTS:
        blocks = model.values().shape[-2:] if model.layout in (torch.sparse_bsr, torch.sparse_bsc) else None
        return tensor.to_sparse(layout=model.layout, blocksize=blocks)
    if type(model) not in (torch.Tensor, torch.nn.Parameter) and has_values(model):
        tensor = tensor.as_subclass(type(model))
        vars(tensor).update(vars(model))
    return tensor.requires_grad_(model.requires_grad)


def plain(argument: Any) -> Any:
    """An argument that is no tensor, as a Program holds it."""
    if isinstance(argument, torch.dtype | torch.layout | torch.memory_format):
        return torch_name(argument)
    if isinstance(argument, torch.Generator):
        return None
    return argument if isinstance(argument, int | float | complex | str | None) else str(argument)


def first_line(error: BaseException) -> str:
    """PyTorch's messages go on for pages."""
    return next((line.strip() for line in str(error).splitlines() if line.strip()), type(error).__name__)[:400]
