"""The steps' NumPy values against onnxruntime's, for every op whose rule claims to be exact."""

import contextlib
import copy
import dataclasses

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import graphconv
from graphconv_onnx.converter import OnnxConverter
from tests.onnx_converter import test_node_suite as suite
from tests.onnx_converter.cases import (
    BYTES,
    EXACT,
    IMAGE,
    IN,
    INEXACT,
    KERNEL,
    LINES,
    ROWS,
    SIGNED,
    TOKENS,
    case,
    grouped_attention,
    lstm_weights,
    n_bits,
)
from tests.onnx_converter.models import by_steps, floats, helper, info, is_exact, native, onnx, ort, report
from tests.support import older_than

TESTED_ELSEWHERE = {
    "test_control_flow": "If Loop Scan SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert "
    "SequenceLength SplitToSequence ConcatFromSequence Optional OptionalGetElement OptionalHasElement",
    "test_open_sizes": "com.microsoft.Range",
    "test_other_domains": "ai.onnx.ml.ZipMap",
}
NEWEST_RUNTIME_OPSET = 28
RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
APPROXIMATE = {"com.microsoft.DynamicQuantizeLSTM"}
WITHOUT_A_CPU_KERNEL = {
    f"com.microsoft.{name}"
    for name in ("NhwcConv", "NhwcFusedConv", "GroupNorm", "BiasAdd", "BiasSplitGelu", "GemmFastGelu")
}


def op_type(value):
    return value.graph.node[0].op_type if hasattr(value, "graph") else ""


def native_or_skip(net, x):
    """Older releases lack some of the ops and attributes."""
    try:
        return native(net, {"in0": x})
    except Exception:
        if older_than("onnxruntime", 1, 32):
            pytest.skip("this release of onnxruntime cannot run the case")
        raise


def check_types(net, x):
    expected = native_or_skip(net, x)
    result = report(net)
    assert result["uncounted"] == []
    assert [(each["shape"], each["dtype"]) for each in result["outputs"]] == [
        (list(y.shape), y.dtype) for y in expected
    ]
    return expected


def check_values(net, x):
    for found, expected in zip(by_steps(graphconv.load(net), [x]), check_types(net, x), strict=True):
        steps = 1 if expected.dtype == np.uint8 else 1e-4  # a quantised result may round the other way
        np.testing.assert_allclose(found.astype(float), expected, rtol=1e-4, atol=steps)


@pytest.mark.parametrize(("net", "x"), EXACT, ids=op_type)
def test_steps_give_onnxruntimes_values(net, x):
    check_values(net, x)


@pytest.mark.parametrize(("net", "x"), INEXACT, ids=op_type)
def test_what_the_kinds_cannot_express_is_counted_but_not_trusted(net, x):
    check_types(net, x)
    assert not is_exact(graphconv.load(net))


def key_of(net):
    return f"{net.graph.node[0].domain}.{net.graph.node[0].op_type}".lstrip(".")


def agrees_with_onnxruntime(suite_case, inputs):
    """None if onnxruntime cannot run the specification's case, or the steps do not claim its values."""
    suite_case = dataclasses.replace(suite_case, model=copy.deepcopy(suite_case.model))
    for entry in suite_case.model.opset_import:
        entry.version = min(entry.version, NEWEST_RUNTIME_OPSET)
    loaded = suite.load(suite_case, [])
    if not suite.gives_values(loaded) or any(suite.is_side_output(node.inputs[0]) for node in loaded.outputs):
        loaded = suite.load(suite_case, inputs)
        if not suite.gives_values(loaded) or any(suite.is_side_output(node.inputs[0]) for node in loaded.outputs):
            return None
    arrays = [np.asarray(x) for x in inputs[: len(loaded.inputs)]]
    try:
        expected = graphconv.run(loaded, arrays)
    except graphconv.GraphconvError:
        return None
    pairs = zip(by_steps(loaded, arrays), loaded.outputs, strict=True)
    return all(np.allclose(found, expected[node.name][0], 1e-3, 1e-3, equal_nan=True) for found, node in pairs)


@pytest.mark.skipif(
    older_than("onnx", 1, 24) or older_than("onnxruntime", 1, 32), reason="older releases lack some ops"
)
def test_every_exact_op_has_a_case():
    """An op without a case above is held against onnxruntime on one of the specification's cases."""
    untested = {op for op, runs in OnnxConverter().counted_ops().items() if runs}
    untested -= {key_of(net) for net, _ in EXACT} | RANDOM | APPROXIMATE | WITHOUT_A_CPU_KERNEL
    untested -= {op for ops in TESTED_ELSEWHERE.values() for op in ops.split()}
    # test_other_domains has nets that hold each op of these.
    untested = {
        op for op in untested if not op.startswith(("com.microsoft.nchwc.", "qonnx.", "finn.", "onnx.brevitas."))
    }
    specified = set()
    for suite_case, inputs, _ in suite.cases():
        op = key_of(suite_case.model)
        if op in untested and len(suite_case.model.graph.node) == 1:
            specified.add(op)
            agrees = agrees_with_onnxruntime(suite_case, inputs)
            assert agrees is not False, suite_case.name
            if agrees:
                untested.remove(op)
    # What is left is too new for onnxruntime, and test_node_suite holds it against the specification.
    assert untested <= specified
    assert not untested & {each.op_name for each in ort.capi._pybind_state.get_all_opkernel_def()}


def test_fused_ops_without_a_cpu_kernel_agree_with_their_formulas():
    def steps(*arrays):
        net, x = case(*arrays)
        return by_steps(graphconv.load(net), [x])[0]

    def gelu(x, approximate):
        return native(case("Gelu", x, approximate=approximate, version=20)[0], {"in0": x})[0]

    bias, weight = floats(8), floats(8, 8)
    np.testing.assert_allclose(steps("ms.BiasAdd", TOKENS, bias, -TOKENS), TOKENS * 0 + bias, atol=1e-5)
    values, gates = np.split(TOKENS + bias, 2, -1)
    np.testing.assert_allclose(steps("ms.BiasSplitGelu", TOKENS, bias), values * gelu(gates.copy(), "none"), atol=1e-5)
    expected = gelu(TOKENS @ weight + bias, "tanh")
    np.testing.assert_allclose(steps("ms.GemmFastGelu", TOKENS, weight, bias), expected, atol=1e-5)


def test_channels_last_ops_agree_with_their_standard_forms():
    """onnxruntime has no CPU kernels for these."""
    scale, shift = floats(4), floats(4, seed=1)
    pairs = [
        (("ms.NhwcConv", KERNEL.transpose(0, 2, 3, 1)), {}, case("Conv", IMAGE, KERNEL)),
        (("ms.NhwcFusedConv", KERNEL), {}, case("Conv", IMAGE, KERNEL)),
        (
            ("ms.GroupNorm", scale, shift),
            {"groups": 2, "activation": 0},
            case("GroupNormalization", IMAGE, scale, shift, num_groups=2, version=21),
        ),
    ]
    for (op, *weights), attrs, (standard, _) in pairs:
        net, x = case(op, IMAGE.transpose(0, 2, 3, 1), *weights, **attrs)
        expected = native(standard, {"in0": IMAGE})[0].transpose(0, 2, 3, 1)
        np.testing.assert_allclose(by_steps(graphconv.load(net), [x])[0], expected, atol=1e-4)


def test_an_attribute_that_no_rule_knows_is_not_ignored():
    net, _ = case("Conv", IMAGE, KERNEL, flipped=1)
    assert report(net)["totals"]["macs"] == 2 * 6 * 5 * 4 * 4 * 9
    assert not is_exact(graphconv.load(net))


@given(
    op=st.sampled_from(["Conv", "ConvTranspose", "MaxPool", "AveragePool"]),
    kernel=st.lists(st.integers(1, 3), min_size=2, max_size=2),
    strides=st.lists(st.integers(1, 3), min_size=2, max_size=2),
    padding=st.sampled_from(["SAME_UPPER", "SAME_LOWER", "VALID"])
    | st.lists(st.integers(0, 2), min_size=4, max_size=4),
    flags=st.lists(st.booleans(), min_size=2, max_size=2),
    version=st.sampled_from([12, 19]),
)
def test_windows(op, kernel, strides, padding, flags, version):
    is_auto = isinstance(padding, str)
    assume(all(s <= k for s, k in zip(strides, kernel, strict=True)) if is_auto else max(padding) < min(kernel))
    attrs = {"kernel_shape": kernel, "strides": strides, "auto_pad" if is_auto else "pads": padding}
    if "Conv" in op:
        check_values(*case(op, IMAGE, floats(4, 2, *kernel), floats(4), group=2, **attrs))
    else:
        # Older releases leave automatic padding out of an average, whatever the attribute says.
        assume(not (op == "AveragePool" and is_auto and flags[1] and older_than("onnxruntime", 1, 32)))
        attrs |= {"count_include_pad": flags[1]} if op == "AveragePool" else {}
        check_values(*case(op, IMAGE, ceil_mode=flags[0] and not is_auto, version=version, **attrs))


@pytest.mark.parametrize(
    ("built", "macs", "params"),
    [
        (n_bits(4, 40), 3 * 40 * 6, 40 * 6),
        (case("ms.Attention", TOKENS, floats(8, 24), floats(24), num_heads=2), 10 * 8 * 24 + 2 * 2 * 25 * 8, 9 * 24),
        (case("ms.QGemm", BYTES[0, 0], *IN, SIGNED, abs(floats(9)), np.zeros(9, "int8")), 7 * 6 * 9, 6 * 9),
        (case("LSTM", TOKENS, *lstm_weights(4, 2), direction="bidirectional"), 10 * 2 * 12 * 11, 2 * 12 * 13),
        (grouped_attention(1, 8, [6, 3], 6), 2 * 4 * 6 * 16 * 2, 2 * 2 * 32),
        (case("ml.LinearRegressor", ROWS, targets=3, **LINES), 5 * 4 * 3, 12 + 3),
        (case("ms.MoE", ROWS, floats(5, 3), floats(3, 6, 4), None, floats(3, 4, 6), k=2), 5 * 2 * 48, 3 * 48 + 15),
    ],
)
def test_counts_by_hand(built, macs, params):
    totals = report(built[0])["totals"]
    assert (totals["macs"], totals["params"]) == (macs, params)


def test_a_malformed_op_is_no_fault_of_a_rule():
    """Each attribute of each case is given odd values, and each input another rank. A FaultWarning fails the test."""
    for net, _ in EXACT + INEXACT:
        for mutant in mutants(net):
            with contextlib.suppress(graphconv.GraphconvError):
                report(mutant)


def mutants(net):
    for index, attribute in enumerate(net.graph.node[0].attribute):
        for value in (0, -1, "odd", [0], [-1, 3, 9]):
            mutant = copy.deepcopy(net)
            mutant.graph.node[0].attribute[index].CopyFrom(helper.make_attribute(attribute.name, value))
            yield mutant
    for shape in ((), (3,)):
        mutant = copy.deepcopy(net)
        mutant.graph.input[0].CopyFrom(info("in0", shape))
        yield mutant
        for index, tensor in enumerate(net.graph.initializer):
            mutant = copy.deepcopy(net)
            array = np.ones(shape, helper.tensor_dtype_to_np_dtype(tensor.data_type))
            mutant.graph.initializer[index].CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))
            yield mutant
