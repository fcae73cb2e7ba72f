"""Adds a net's stored tensors to its graph, in the form in which they are counted and computed with."""

import math
from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np

from graphconv.convert import Array, GraphBuilder, Role, TensorType, Value
from graphconv_onnx.build.roles import StoredRoles
from graphconv_onnx.build.scopes import Scopes
from graphconv_onnx.ops import Context
from graphconv_onnx.ops.attributes import is_list_of
from graphconv_onnx.ops.call import CONTRIB
from graphconv_onnx.read import nchwc
from graphconv_onnx.read.linking import Net
from graphconv_onnx.read.model import Op
from graphconv_onnx.read.tensors import Tensor, unpack
from graphconv_onnx.run.session import local_block_size

# op: (its inputs that hold several elements per byte, the attribute that says how many bits each has)
_PACKED_INPUTS = {
    f"{CONTRIB}MatMulNBits": ((1,), "bits"),
    f"{CONTRIB}MatMulBnb4": ((1,), "bits"),
    f"{CONTRIB}GatherBlockQuantized": ((0,), "bits"),
    f"{CONTRIB}QMoE": ((2, 5, 8), "expert_weight_bits"),
}
_DEFAULT_BITS = 4

_LEARNT_ATTRIBUTES = (
    *("coefficients", "intercepts", "support_vectors", "rho", "nodes_splits", "leaf_weights"),
    *("nodes_values", "target_weights", "class_weights", "base_values"),
)
_ATTRIBUTE_ROLES = {
    **{f"{name}{form}": Role.PARAMETER for name in _LEARNT_ATTRIBUTES for form in ("", "_as_tensor")},
    **dict.fromkeys(("offset", "scale"), Role.BUFFER),
}
"""The attributes in which the ops of ai.onnx.ml keep what was fitted to the data."""


class StoredTensors:
    """What is the same in every graph that is built of one net: its tensors' roles, scopes and forms."""

    def __init__(self, net: Net) -> None:
        self._net = net
        self._roles = StoredRoles(net)
        self.scopes = Scopes(net, self._roles)
        self._readers: defaultdict[str, list[tuple[Op, int]]] = defaultdict(list)
        self.block = nchwc.proven_block(net)
        """The NCHWc block size of the processor that wrote the file, where that is known."""
        if any(op.key in _PACKED_INPUTS or op.domain == nchwc.DOMAIN for op in net.ops):
            for op in net.ops:
                for port, name in enumerate(op.inputs):
                    self._readers[name].append((op, port))

    def add_to(self, builder: GraphBuilder, context: Context) -> dict[str, Value]:
        context.block_size = self.block or context.block_size
        values = {}
        missing: dict[str, None] = {}
        for name, stored in self._net.stored.items():
            tensor = self._plain(name, stored) if name in self._readers else stored
            scope, label = self.scopes.of_stored(name)
            data = tensor.array if stored.is_present else None
            tensor_type = TensorType(tensor.dims, tensor.dtype)
            values[name] = builder.stored(self._roles.of(name), name, tensor_type, data, scope=scope, label=label)
            if tensor.dtype != stored.dtype:
                context.unpacked[values[name]] = 8 // (self._bits(name) or 8)
            if tensor.location is not None and data is None:
                missing[tensor.location] = None
        if missing:
            more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
            builder.note(
                f"The weights' side file {next(iter(missing))}{more} is not at hand, so the net cannot be run."
            )
        for op in self._net.ops:
            if op.domain == "ai.onnx.ml":
                context.attribute_weights[op] = _add_attribute_weights(builder, op)
        return values

    def _plain(self, name: str, tensor: Tensor) -> Tensor:
        """The tensor with one element for each weight, in the usual order."""
        readers = self._readers[name]
        if len(tensor.dims) == 4 and all(op.domain == nchwc.DOMAIN and port == 1 for op, port in readers):
            return replace(tensor, computed=partial(self._unblocked, tensor))
        width = self._bits(name)
        if width is None or tensor.dtype != "uint8" or not tensor.dims:
            return tensor
        dims = (*tensor.dims[:-1], tensor.dims[-1] * 8 // width)
        matrices = {(op.attrs.get("N"), op.attrs.get("K")) if op.type == "MatMulNBits" else None for op, _ in readers}
        if len(matrices) == 1 and (matrix := matrices.pop()) and _fills(dims, matrix):
            dims = matrix  # type: ignore[assignment]
        return replace(tensor, dims=dims, dtype=f"uint{width}", computed=partial(_unpacked, tensor, width, dims))

    def _bits(self, name: str, through_reshapes: bool = True) -> int | None:
        """How many bits each element of a value has, if all its readers take it as packed."""
        widths = set()
        for op, port in self._readers.get(name, ()):
            ports, attribute = _PACKED_INPUTS.get(op.key, ((), ""))
            if op.key == "Reshape" and port == 0 and op.outputs and through_reshapes:
                widths.add(self._bits(op.outputs[0], through_reshapes=False))
            else:
                widths.add(op.attrs.get(attribute, _DEFAULT_BITS) if port in ports else None)
        return widths.pop() if widths in ({2}, {4}, {8}) else None

    def _unblocked(self, weight: Tensor) -> Array:
        return nchwc.plain_weight(weight.array(), self.block or local_block_size())


def _fills(dims: tuple[int, ...], matrix: tuple[object, object]) -> bool:
    """Whether `dims` hold a matrix of this shape, with each row padded to whole blocks."""
    rows, columns = matrix
    if not (isinstance(rows, int) and isinstance(columns, int)) or min(rows, columns) < 1:
        return False
    return math.prod(dims) % rows == 0 and math.prod(dims) >= rows * columns


def _unpacked(tensor: Tensor, width: int, dims: tuple[int, ...]) -> Array:
    packed = tensor.array().tobytes()
    elements = unpack(packed, f"uint{width}", len(packed) * 8 // width)
    return elements.reshape(*dims[:-1], -1)[..., : dims[-1]]


def _add_attribute_weights(builder: GraphBuilder, op: Op) -> dict[str, Value]:
    weights = {}
    for name, held in op.attrs.items():
        if name not in _ATTRIBUTE_ROLES:
            continue
        if is_list_of(float, held) and held:
            held = Tensor(name, (len(held),), "float32", computed=partial(np.array, held, np.float32))
        if isinstance(held, Tensor) and held.is_present:
            full_name = f"{op.name or op.type}.{name}"
            tensor_type = TensorType(held.dims, held.dtype)
            role = _ATTRIBUTE_ROLES[name]
            weights[name] = builder.stored(role, full_name, tensor_type, held.array, scope=op.scope, label=name)
    return weights
