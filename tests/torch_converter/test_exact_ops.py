"""Holds the NumPy value of every exact op against PyTorch's. An exact op without a sample fails the last test."""

import importlib
import importlib.util
import operator
from contextlib import nullcontext
from functools import cache

import numpy as np
import pytest

import graphconv
from graphconv.ir import Exactness
from graphconv_torch.converter import TorchConverter
from graphconv_torch.ops import rule_name
from tests.torch_converter.checks import Fn, assert_close, flat, step_outputs, torch
from tests.torch_converter.op_samples import NEWER, QUANTISED, RANDOM, RUN, parse

F = torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning", "ignore::FutureWarning")
EXACT = RUN + [text for op, text in NEWER.items() if hasattr(torch.ops.aten, op)]
if importlib.util.find_spec("executorch"):
    importlib.import_module("executorch.exir.passes.dim_order_ops_registry")
    EXACT += [f"ops.dim_order_ops.{op}_dim_order{end}" for op, end in [("_to", "_copy(x3)"), ("_clone", "(x3)")]]
    EXACT += ["x3 + ops.dim_order_ops._empty_dim_order([3], dim_order=[0]).zero_()"]


def convolve(op, x, a):
    window = a["stride"], a["padding"]
    if op.endswith("transpose"):
        return F.conv_transpose2d(x, a["weight"], a.get("bias"), *window, a["output_padding"], a["groups"])
    return F.conv2d(x, a["weight"], a.get("bias"), *window, a["dilation"], a["groups"])


def attend(op, query, a):
    options = {"is_causal": a.get("is_causal", False), "scale": a.get("scale")}
    return F.scaled_dot_product_attention(query, a["key"], a["value"], a.get("attn_bias"), **options)


def normalise(op, x, a):
    return F.batch_norm(x, a["running_mean"], a["running_var"], a["weight"], a["bias"], a["training"], eps=a["epsilon"])


def recur(op, x, a):
    layer, state = (torch.lstm, [a["hx"], a["cx"]]) if a["mode"] == 2 else (torch.gru, a["hx"])
    return layer(x, state, a["weight"], a["weight_stride0"] == 4, 1, 0, False, False, False)


STAND_INS = {
    "cudnn_convolution cudnn_convolution_transpose miopen_convolution miopen_convolution_transpose "
    "miopen_depthwise_convolution _mps_convolution convolution_overrideable": convolve,
    "_scaled_dot_product_flash_attention _scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention "
    "_scaled_dot_product_fused_attention_overrideable": attend,
    "cudnn_batch_norm miopen_batch_norm": normalise,
    "_cudnn_rnn miopen_rnn": recur,
    "pin_memory _pin_memory wait_tensor": lambda op, x, a: x,
}
"""The kernels that a CPU lacks, each as the public function that it serves."""


class EveryKernel(importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode):
    """Lies below a trace. It stands in for missing kernels, and copies where an op would hand its argument back."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        schema, op = func._schema, func.overloadpacket.__name__
        if stand_in := next((each for ops, each in STAND_INS.items() if op in ops.split()), None):
            named = dict(zip((each.name for each in schema.arguments), args, strict=False), **kwargs)
            result = stand_in(op, args[0], named)
            spare = [torch.zeros(0) if str(each.type) == "Tensor" else 0 for each in schema.returns[1:]]
            result = (*flat(result), *spare)[: len(schema.returns)] if spare else result
        else:
            result = func(*args, **kwargs)
        hands_back = args and result is args[0] and not op.endswith("_") and result.ndim
        return result.clone() if hands_back and op != "lift_fresh" else result


@pytest.fixture(autouse=True, scope="module")
def _reliable_quantised_kernels():
    """oneDNN's transposed convolution gives wrong values for these small shapes."""
    backend, usual = torch.backends.quantized, torch.backends.quantized.engine
    backend.engine = "fbgemm" if "fbgemm" in backend.supported_engines else usual
    yield
    backend.engine = usual


def as_values(tensor):
    return tensor.dequantize() if tensor.is_quantized else tensor.resolve_conj().resolve_neg()


@cache
def traced(text):
    """The graph of a sample, its inputs, and PyTorch's results."""
    function, inputs = parse(f"({text},)")

    def values(*tensors):
        return [as_values(each) for each in flat(function(*tensors))]

    with EveryKernel():
        graph = graphconv.trace(values, *inputs)
    needs_stand_in = any(op in text for ops in STAND_INS for op in ops.split())
    with EveryKernel() if needs_stand_in else nullcontext(), torch.inference_mode(needs_stand_in):
        return graph, inputs, values(*inputs)


def inexact(graph):
    return {node.op: node.inexact for node in graph.nodes if node.exactness is not Exactness.EXACT}


@pytest.mark.parametrize("text", EXACT)
def test_steps_give_pytorchs_values(text):
    graph, inputs, wanted = traced(text)
    assert inexact(graph) == {}
    assert_close(step_outputs(graph, inputs), wanted)
    assert graphconv.to_node_defs(graph)


@pytest.mark.parametrize("text", QUANTISED)
def test_quantised_steps_are_within_one_level(text):
    graph, inputs, (wanted,) = traced(text)
    assert inexact(graph) == {}
    errors = np.abs(step_outputs(graph, inputs)[0] - wanted.numpy())
    assert errors.max() < 0.26
    assert np.median(errors) < 0.01


@pytest.mark.parametrize("text", RANDOM)
def test_random_steps_draw_from_the_same_distribution(text):
    graph, inputs, (wanted,) = traced(text)
    (drawn,) = step_outputs(graph, inputs)
    assert_close([np.array([drawn.mean(), drawn.std()])], [torch.stack([wanted.mean(), wanted.std()])], 0.1)


@cache
def exported_arithmetic():
    """Numbers that an exported program works out from its data."""

    def forward(x, ids):
        a, b = ids[0].item(), x[x > 0].shape[0]
        arithmetic = [a + b, a - b, a * b, -a, a**2, a / 4, a // 2, a % 3]
        tests = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
        x = x.clone() + torch.tensor([1.0, 2, 3])
        return [x * number for number in arithmetic] + [x * torch.scalar_tensor(test(a, b)) for test in tests]

    inputs = torch.tensor([1.0, -2, 3]), torch.tensor([7, 1])
    program = torch.export.export(Fn(forward), inputs, strict=False)
    decomposed = program.run_decompositions()
    # No call reaches this op through the dispatcher, but a graph can hold it.
    program.graph.find_nodes(op="call_function", target=torch.ops.aten.clone.default)[
        0
    ].target = torch.ops.aten.requires_grad_.default
    return [graphconv.load(each) for each in (program, decomposed)], inputs, forward(*inputs)


def test_arithmetic_on_numbers():
    graphs, inputs, wanted = exported_arithmetic()
    for graph in graphs:
        assert inexact(graph) == {}
        assert_close(step_outputs(graph, inputs), wanted)


def test_every_exact_op_has_a_sample():
    graphs = [*(traced(text)[0] for text in (*EXACT, *QUANTISED, *RANDOM)), *exported_arithmetic()[0]]
    sampled = {rule_name(node.op) for graph in graphs for node in graph.nodes}

    def needs_a_sample(op):
        namespace, _, name = op.rpartition(".")
        is_approximate = op.endswith("_dynamic") or op in ("quantized_lstm", "quantized_gru")
        is_installed = namespace == "operator" or hasattr(getattr(torch.ops, namespace or "aten"), name)
        return is_installed and not is_approximate

    running = [op for op, runs in TorchConverter().counted_ops().items() if runs]
    assert [op for op in running if op not in sampled and needs_a_sample(op)] == []
