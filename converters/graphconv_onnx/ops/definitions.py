"""Finds what an op means: by its rule, or else by asking the onnx package, if that is installed.

It defines many rare ops as functions of common ones, which are then counted. Of the rest it knows the shapes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any, TypeAlias

from graphconv.errors import UnknownError
from graphconv.ir import UNKNOWN, TensorType, Value, most_specific
from graphconv.ir.dtypes import numpy_dtype
from graphconv.ops import Emitter, literal
from graphconv_onnx.ops import RULES, Context, spell
from graphconv_onnx.read.decoding import read_function
from graphconv_onnx.read.linking import Net, link
from graphconv_onnx.read.model import Body, Info, Model, Op
from graphconv_onnx.read.tensors import DTYPES

Spelling: TypeAlias = Callable[[Emitter], Sequence[Value | None]]


def merged(first: TensorType, second: TensorType) -> TensorType:
    """What two accounts of one type say together; where they differ, the first holds."""
    shape = second.shape if first.shape is None else first.shape
    if first.shape and second.shape and len(first.shape) == len(second.shape):
        shape = tuple(map(most_specific, first.shape, second.shape))
    return TensorType(shape, first.dtype or second.dtype)


def meaning_of(context: Context, op: Op, inputs: Sequence[Value | None]) -> tuple[Spelling | None, list[TensorType]]:
    """The op's meaning, from its rule or its definition; and without a rule, the output types that onnx infers."""
    if rule := RULES.get(op.key):
        return partial(spell, context, rule, op, inputs), []
    if op.domain not in ("", "ai.onnx.ml") or find_spec("onnx") is None:
        return None, []
    import onnx

    try:
        schema = onnx.defs.get_schema(op.type, context.opsets.get(op.domain, 1), op.domain)
        types = _infer(schema, op, inputs)
        definition = _definition(schema, op, inputs)
    except Exception:  # an op that it does not know, or inputs that do not suit the op; its errors share no base
        return None, []
    return (partial(_spell_definition, context, definition, op, inputs) if definition else None), types


def _infer(schema: Any, op: Op, inputs: Sequence[Value | None]) -> list[TensorType]:
    from onnx import numpy_helper, shape_inference

    from graphconv_onnx.run import encoding

    given = {name: value for name, value in zip(op.inputs, inputs, strict=True) if value is not None}
    types = {name: encoding.type_proto(TensorType(value.shape, value.dtype)) for name, value in given.items()}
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
        types = [TensorType() if value is None else TensorType(value.shape, value.dtype) for value in inputs]
        encoded = [encoding.type_proto(each).SerializeToString() for each in types]
        message = schema.get_context_dependent_function(encoding.node_proto(op).SerializeToString(), encoded)
    elif schema.has_function:
        message = schema.function_body.SerializeToString()
    else:
        return None
    function = read_function(message)
    function.defaults |= encoding.defaults(schema)
    given, made = ([Info(name) for name in dict.fromkeys(names) if name] for names in (op.inputs, op.outputs))
    call = Op(op.type, op.inputs, op.outputs, op.attrs)
    return link(Model(Body([call], given, made), 0, {}, {("", op.type, ""): function})) if function.body.ops else None


def _spell_definition(
    context: Context, net: Net, op: Op, inputs: Sequence[Value | None], emit: Emitter
) -> list[Value | None]:
    values = dict(zip(op.inputs, inputs, strict=True))
    values.update((name, literal(tensor.array(), tensor.dtype)) for name, tensor in net.stored.items())
    for inner in net.graph.ops:
        read = [values.get(name) for name in inner.inputs]
        meaning, _ = meaning_of(context, inner, read)
        if meaning is None:
            raise UnknownError(f"there is no rule for {op.type}")
        results = meaning(emit)
        values.update((name, value) for name, value in zip(inner.outputs, results, strict=False) if name)
    return [values.get(name) for name in op.outputs]
