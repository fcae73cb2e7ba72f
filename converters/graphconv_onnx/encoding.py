"""From ops and tensors back to the onnx package's messages, for its inference and for onnxruntime."""

from collections.abc import Iterable
from typing import Any

from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, TypeProto, ValueInfoProto, helper, numpy_helper

from graphconv.errors import GraphconvError
from graphconv.ir import TensorType, known
from graphconv.ir.dtypes import numpy_dtype
from graphconv_onnx.model import Body, Encoded, Info, Op
from graphconv_onnx.tensors import DTYPES, Tensor

_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}


def type_proto(tensor_type: TensorType) -> TypeProto:
    shape, dtype = tensor_type
    if dtype not in _NUMBERS:
        return TypeProto()
    return helper.make_tensor_type_proto(_NUMBERS[dtype], None if shape is None else [known(dim) for dim in shape])


def value_info(info: Info) -> ValueInfoProto:
    if info.encoded is None and info.type.dtype is None:
        return ValueInfoProto(name=info.name)
    return ValueInfoProto(
        name=info.name, type=TypeProto.FromString(info.encoded) if info.encoded else type_proto(info.type)
    )


def tensor_header(name: str, tensor: Tensor) -> TensorProto:
    return TensorProto(name=name, dims=tensor.dims, data_type=_NUMBERS.get(tensor.dtype or "", 0))


def tensor_proto(name: str, tensor: Tensor) -> TensorProto:
    if not tensor.is_present:
        where = (
            f"put {tensor.location} beside the model's file, and load that" if tensor.location else "export it again"
        )
        raise GraphconvError(f"the model lacks the values of {name}: {where}")
    if tensor.message:
        proto = TensorProto.FromString(tensor.message())
        proto.ClearField("data_location")  # onnxruntime must never open a path that the file names
        proto.ClearField("external_data")
    elif tensor.external:
        proto = tensor_header(name, tensor)
        proto.raw_data = tensor.external()
    else:
        proto = numpy_helper.from_array(tensor.array())
    proto.name = name
    return proto


def node_proto(op: Op) -> NodeProto:
    """Names are left out: they need not be unique for us, but must be for onnxruntime."""
    node = NodeProto(op_type=op.type, domain=op.domain, input=op.inputs, output=op.outputs)
    node.attribute.extend(_attribute(name, value) for name, value in op.attrs.items())
    return node


def widening(name: str, dtype: str | None) -> Op | None:
    """The cast that a value needs to be fetched, if NumPy lacks its type."""
    holder = numpy_dtype(dtype)
    return Op("Cast", [name], [f"{name}:{holder}"], {"to": _NUMBERS[holder]}) if holder and holder != dtype else None


def graph_proto(ops: Iterable[Op], inputs: Iterable[Info], outputs: Iterable[Info]) -> GraphProto:
    nodes = [node_proto(op) for op in ops]
    return GraphProto(name="graph", node=nodes, input=map(value_info, inputs), output=map(value_info, outputs))


def _attribute(name: str, value: Any) -> AttributeProto:
    if isinstance(value, Encoded):
        return helper.make_attribute(name, AttributeProto.FromString(value.message).tp)
    if isinstance(value, Tensor):
        value = tensor_proto(name, value)
    elif isinstance(value, Body):
        value = _subgraph(value)
    return helper.make_attribute(name, value, attr_type=AttributeProto.INTS if value == () else None)


def _subgraph(body: Body) -> GraphProto:
    """Each output goes through an Identity, because a subgraph may not return an outer value or a stored one."""
    copies = [Op("Identity", [info.name], [f"{info.name}:{id(body)}:{port}"]) for port, info in enumerate(body.outputs)]
    inputs = [
        info._replace(type=TensorType(() if info.type.shape == () else None, info.type.dtype)) for info in body.inputs
    ]
    return graph_proto([*body.ops, *copies], inputs, [Info(op.outputs[0]) for op in copies])


def defaults(schema: Any) -> dict[str, Any]:
    """The default of each attribute of a standard op that has one."""
    protos = {name: attribute.default_value for name, attribute in schema.attributes.items()}
    values = {name: helper.get_attribute_value(proto) for name, proto in protos.items() if proto.type}
    return {
        name: v.decode() if isinstance(v, bytes) else tuple(v) if isinstance(v, list) else v
        for name, v in values.items()
    }
