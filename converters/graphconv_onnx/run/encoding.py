"""From ops and tensors back to the onnx package's messages, for its inference and for onnxruntime."""

import zlib
from collections.abc import Iterable
from typing import Any

from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, TypeProto, ValueInfoProto, helper, numpy_helper

from graphconv.convert import GraphconvError, TensorType, known
from graphconv_onnx.read.model import Body, EmptyList, Encoded, Info, Op
from graphconv_onnx.read.tensors import DTYPES, Tensor
from graphconv_onnx.run.naming import node_name, output_copies

_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}
_RANDOM_OPS = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial", "Bernoulli")
_SEEDS = 2**24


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
    if op.key == "ai.onnx.ml.ZipMap":  # the graph shows the scores without their labels
        op = Op("Identity", op.inputs, op.outputs)
    node = NodeProto(op_type=op.type, domain=op.domain, input=op.inputs, output=op.outputs, name=node_name(op))
    node.attribute.extend(_attribute(name, value) for name, value in op.attrs.items())
    node.attribute.extend(helper.make_attribute(name, _subgraph(body)) for name, body in op.bodies.items())
    if op.key in _RANDOM_OPS and "seed" not in op.attrs:  # so that two runs agree, also in the sizes that noise decides
        node.attribute.append(helper.make_attribute("seed", float(zlib.crc32(node.name.encode()) % _SEEDS)))
    return node


def cast(source: str, target: str, dtype: str) -> Op:
    return Op("Cast", [source], [target], {"to": _NUMBERS[dtype]})


def graph_proto(ops: Iterable[Op], inputs: Iterable[Info], outputs: Iterable[Info]) -> GraphProto:
    nodes = [node_proto(op) for op in ops]
    return GraphProto(name="graph", node=nodes, input=map(value_info, inputs), output=map(value_info, outputs))


def _attribute(name: str, value: Any) -> AttributeProto:
    if isinstance(value, EmptyList):
        return helper.make_attribute(name, [], attr_type=value.attribute_type)
    if isinstance(value, Encoded):
        proto = AttributeProto.FromString(value.message)
        proto.name = name
        # No op of onnxruntime's takes a list of these, and a tensor in one could name a path for it to open.
        for held in ("tensors", "sparse_tensors", "graphs"):
            proto.ClearField(held)
        return proto
    return helper.make_attribute(name, tensor_proto(name, value) if isinstance(value, Tensor) else value)


def _subgraph(body: Body) -> GraphProto:
    """Only a scalar input keeps its shape, since the others' may not hold for the net's present inputs."""
    copies = output_copies(body)
    inputs = []
    for info in body.inputs:
        shape = () if info.type.shape == () else None
        inputs.append(info._replace(type=TensorType(shape, info.type.dtype)))
    return graph_proto([*body.ops, *copies], inputs, [Info(op.outputs[0]) for op in copies])


def defaults(schema: Any) -> dict[str, Any]:
    """The default of each attribute of a standard op that has one."""
    values = {}
    for name, attribute in schema.attributes.items():
        if attribute.default_value.type:
            value = helper.get_attribute_value(attribute.default_value)
            if isinstance(value, bytes):
                value = value.decode()
            values[name] = tuple(value) if isinstance(value, list) else value
    return values
