"""Ops that make tensors."""

from graphconv.convert import UNKNOWN, TensorType, Value, items, literal
from graphconv_onnx.ops.call import CONTRIB, Call, Results, rule
from graphconv_onnx.ops.standard.layout import all_known
from graphconv_onnx.read.tensors import Tensor


@rule("ConstantOfShape")
def _constant_of_shape(op: Call) -> Value:
    tensor, shape = op.get("value"), op.sizes("shape", 0)
    value, dtype = 0.0, "float32"
    if tensor is not None:
        op.require(isinstance(tensor, Tensor) and tensor.size == 1, "its value is no tensor of one element")
        op.require(tensor.is_present, "its value is in a side file that is not at hand")
        value, dtype = tensor.array().item(), tensor.dtype
    if all_known(shape):
        return op.emit("fill", shape=shape, value=value, dtype=dtype)
    return op.emit("expand_to", literal(value, dtype), op[0], shape=shape)


@rule("Range", f"{CONTRIB}Range")
def _range(op: Call) -> Value:
    bounds = [op[0], op[1], op.optional(2) or literal(1, op[0].dtype)]
    op.require(all(bound.shape is None or bound.size == 1 for bound in bounds), "its bounds are no scalars")
    start, stop, step = (UNKNOWN if bound.const is None else items(bound)[0] for bound in bounds)
    if all_known((start, stop, step)):
        return op.emit("range", start=start, stop=stop, step=step, dtype=op[0].dtype)
    return op.emit("range_by", *(op.emit.reshape(bound, ()) for bound in bounds))


@rule("EyeLike")
def _eye_like(op: Call) -> Value:
    ones = op.emit("fill", shape=op.ranked(0, 2).dims, value=1, dtype=op.dtype("dtype", op[0].dtype))
    k = op.get("k", 0)
    return op.emit("trilu", op.emit("trilu", ones, upper=True, k=k), upper=False, k=k)


@rule("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
def _random(op: Call) -> Value:
    shape, dtype = (op[0].dims, op[0].dtype) if op.type.endswith("Like") else (op.need("shape"), "float32")
    if "Normal" in op.type:
        distribution, parameters = "normal", (op.get("mean", 0.0), op.get_number("scale", 1.0))
    else:
        distribution, parameters = "uniform", (op.get("low", 0.0), op.get("high", 1.0))
    dtype = op.dtype("dtype", dtype)
    return op.emit("random", shape=shape, dtype=dtype, distribution=distribution, parameters=parameters)


@rule("Bernoulli", runs=False)
def _bernoulli(op: Call) -> Results:
    return op.opaque(TensorType(op[0].shape, op.dtype("dtype", op[0].dtype)), flops=op[0].size)


@rule("Multinomial", runs=False)
def _multinomial(op: Call) -> Results:
    shape = (op.ranked(0, 2).dims[0], op.get("sample_size", 1))
    return op.opaque(TensorType(shape, op.dtype("dtype", "int32")), flops=op[0].size)
