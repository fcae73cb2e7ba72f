"""Finds an op's lowering: its rule, or else what the onnx package knows of it, if that is installed.

The package defines many rare ops as functions of common ones, which are then lowered. Of the rest it knows the shapes.
"""

from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

from graphconv.convert import UNKNOWN, Emitter, Lowering, TensorType, UnknownError, Value, literal, numpy_dtype
from graphconv_onnx.ops.call import OPS, Context
from graphconv_onnx.read.decoding import read_function
from graphconv_onnx.read.linking import Net, link
from graphconv_onnx.read.model import Body, Info, Model, Op
from graphconv_onnx.read.tensors import DTYPES

_DOMAINS = ("", "ai.onnx.ml", "ai.onnx.preview", "ai.onnx.preview.training")


def lowering_of(
    context: Context, op: Op, inputs: Sequence[Value | None], expected: Sequence[TensorType] = ()
) -> tuple[Lowering | None, list[TensorType]]:
    """The op's lowering, from its rule or its definition; and without a rule, the output types that onnx infers."""
    if lowering := OPS.lowering(op.key, inputs, op.attrs, native=op, context=context, expected=expected):
        return lowering, []
    if op.domain not in _DOMAINS or find_spec("onnx") is None:
        return None, []
    import onnx

    # How the package refuses an op that it does not know, or inputs and attributes that do not suit the op.
    refusals = (onnx.defs.SchemaError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError)
    try:
        schema = onnx.defs.get_schema(op.type, min(context.opsets.get(op.domain, 1), 2**31 - 1), op.domain)
        types = _infer(schema, op, inputs)
        definition = _definition(schema, op, inputs)
    except refusals:
        return None, []
    if definition is None:
        return None, types
    return partial(_lower_definition, context, definition, op, inputs), types


def _infer(schema: Any, op: Op, inputs: Sequence[Value | None]) -> list[TensorType]:
    from onnx import numpy_helper, shape_inference

    from graphconv_onnx.run import encoding

    given = {name: value for name, value in zip(op.inputs, inputs, strict=True) if value is not None}
    types = {name: encoding.type_proto(value.type) for name, value in given.items()}
    constants = {
        name: numpy_helper.from_array(value.const, name)
        for name, value in given.items()
        if value.const is not None and value.const.dtype.name == value.dtype == numpy_dtype(value.dtype)
    }
    found = shape_inference.infer_node_outputs(schema, encoding.node_proto(op), types, constants)
    return [_tensor_type(found[name].tensor_type) if name in found else TensorType() for name in op.outputs]


def _tensor_type(proto: Any) -> TensorType:
    dims = tuple(dim.dim_value if dim.HasField("dim_value") else UNKNOWN for dim in proto.shape.dim)
    return TensorType(dims if proto.HasField("shape") else None, DTYPES.get(proto.elem_type))


def _definition(schema: Any, op: Op, inputs: Sequence[Value | None]) -> Net | None:
    """A net of the op alone, with its defining function inlined."""
    from graphconv_onnx.run import encoding

    if schema.has_context_dependent_function:
        types = [TensorType() if value is None else value.type for value in inputs]
        encoded = [encoding.type_proto(each).SerializeToString() for each in types]
        message = schema.get_context_dependent_function(encoding.node_proto(op).SerializeToString(), encoded)
    elif schema.has_function:
        message = schema.function_body.SerializeToString()
    else:
        return None
    function = read_function(message)
    if not function.body.ops:
        return None
    function.defaults |= encoding.defaults(schema)
    call = Op(op.type, op.inputs, op.outputs, op.attrs)
    body = Body([call], _infos(op.inputs), _infos(op.outputs))
    return link(Model(body, 0, {}, {("", op.type, ""): function}))


def _infos(names: Sequence[str]) -> list[Info]:
    return [Info(name) for name in dict.fromkeys(names) if name]


def _lower_definition(
    context: Context, net: Net, op: Op, inputs: Sequence[Value | None], emit: Emitter
) -> list[Value | None]:
    values = dict(zip(op.inputs, inputs, strict=True))
    values.update((name, literal(tensor.array(), tensor.dtype)) for name, tensor in net.stored.items())
    for inner in net.graph.ops:
        lowering, _ = lowering_of(context, inner, [values.get(name) for name in inner.inputs])
        if lowering is None or inner.bodies:
            raise UnknownError(f"there is no rule for {op.type}")
        results = lowering(emit)
        results = [results] if isinstance(results, Value) else results
        values.update((name, value) for name, value in zip(inner.outputs, results, strict=False) if name)
    return [values.get(name) for name in op.outputs]
