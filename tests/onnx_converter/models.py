"""Builds small models for the tests, and runs them in onnxruntime without graphconv."""

import numpy as np

import graphconv
from graphconv.ir import Exactness
from graphconv.ops import interpret
from tests.support import require

onnx = require("onnx")
ort = require("onnxruntime")
helper = onnx.helper


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def ints(low, high, *shape, dtype="int64"):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def node(op, inputs, outputs, name=None, **attrs):
    """Names are separated by spaces, `_` is an omitted one, and `ms.` starts an op of onnxruntime's."""
    inputs, outputs = (["" if each == "_" else each for each in names.split()] for names in (inputs, outputs))
    domain, _, op = op.rpartition(".")
    return helper.make_node(
        op, inputs, outputs, name, domain={"ms": "com.microsoft", "ml": "ai.onnx.ml"}.get(domain, domain), **attrs
    )


def info(name, shape=None, dtype="float32"):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def graph(nodes, inputs=None, outputs="y", stored=None, hints=()):
    """An input is a shape, or an array that lends its shape and type."""
    inputs = [
        info(name, each.shape, each.dtype) if isinstance(each, np.ndarray) else info(name, each)
        for name, each in (inputs or {}).items()
    ]
    outputs = [onnx.ValueInfoProto(name=name) for name in outputs.split()]
    tensors = [onnx.numpy_helper.from_array(np.asarray(array), name) for name, array in (stored or {}).items()]
    return helper.make_graph(nodes, "net", inputs, outputs, tensors, value_info=hints)


def model(*args, opset=18, functions=(), **kwargs):
    opsets = [
        helper.make_opsetid(*each) for each in (("", opset), ("com.microsoft", 1), ("ai.onnx.ml", 3), ("local", 1))
    ]
    return helper.make_model(graph(*args, **kwargs), opset_imports=opsets, ir_version=10, functions=functions)


def report(net, **options):
    return graphconv.measure(graphconv.load(net, **options)).to_dict()


def names(net):
    return [each.name for each in graphconv.load(net).nodes if not each.is_constant]


def native(net, feed):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return ort.InferenceSession(net.SerializeToString(), options).run(None, feed)


def by_steps(loaded, arrays):
    values = dict(interpret(loaded, arrays))
    return [values[output][0] for output in loaded.outputs]


def is_exact(loaded):
    return all(each.exactness is Exactness.EXACT for each in loaded.nodes)
