"""Every case that comes with the ONNX specification, for its shapes and for its values in NumPy."""

import re
import warnings
from functools import cache

import numpy as np
import pytest

import graphconv
from graphconv.ir import Exactness, conflict, flatten, is_static
from graphconv.ir.programs import all_steps
from graphconv.ops import Trait, has_trait, node_cost
from tests.onnx_converter.models import by_steps, onnx
from tests.support import older_than

SIZED_BY_DATA = {
    *("NonZero", "Unique", "Compress", "NonMaxSuppression", "Loop", "If", "SequenceMap"),
    *("StringNormalizer", "StringSplit", "ImageDecoder"),
}
COSTED_BY_DATA = {"RoiAlign", "TreeEnsemble"}
WITHOUT_A_RULE = {
    *("Adagrad", "Adam", "Momentum", "Gradient", "MelWeightMatrix", "FlexAttention", "LinearAttention"),
    *("Pack", "Unpack", "DequantizePacked"),
    *("RegexFullMatch", "StringConcat", "TfIdfVectorizer"),
}
MENDED_IN_ONNX_1_24 = re.compile(r"downsample_scales_.*align_corners|qlinearmatmul_.D_int8")
"""Earlier releases expect other values for these."""
NARROW_TYPE = re.compile(r"(?i)bfloat16|float8|e4m3|e5m2|int4|float4")
"""Before onnx 1.19, the cases hold the bits of such values in arrays of other types."""
SHARES = 8


def as_array(x):
    return onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x


@cache
def all_cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases(None)


@cache
def cases():
    """Each case whose inputs and outputs are tensors, with those."""
    found = []
    for case in all_cases():
        if NARROW_TYPE.search(case.name) and older_than("onnx", 1, 19):
            continue
        inputs, outputs = ([as_array(x) for x in side] for side in case.data_sets[0])
        if all(isinstance(x, np.ndarray | np.generic) for x in inputs + outputs):
            found.append((case, inputs, outputs))
    return found


def load(case, stored):
    """With the given inputs stored in the file, and without the declared types of the outputs."""
    net = onnx.ModelProto()
    net.CopyFrom(case.model)
    for declared, array in zip(net.graph.input, stored, strict=False):
        net.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), declared.name))
    for declared in net.graph.output:
        declared.ClearField("type")
    return graphconv.load(net)


def gives_values(loaded):
    """Whether the steps claim to give the net's values, and the same ones each time."""
    program = flatten(loaded)
    return not any(has_trait(step, Trait.OPAQUE | Trait.RANDOM) for step in all_steps(program))


def is_side_output(value):
    return value.producer.steps and all(value not in step.outputs for step in value.producer.steps)


def check_types(case, loaded, outputs, needs_numbers):
    for node, expected in zip(loaded.outputs, outputs, strict=True):
        shape, dtype = node.outputs[0].type
        assert is_static(shape) or not needs_numbers, case.name
        if shape is not None:
            assert len(shape) == expected.ndim, case.name
            assert not any(map(conflict, shape, expected.shape)), case.name
            assert dtype == ("string" if expected.dtype.kind in "OU" else expected.dtype.name), case.name


def check_values(case, loaded, inputs, outputs):
    if not gives_values(loaded) or (MENDED_IN_ONNX_1_24.search(case.name) and older_than("onnx", 1, 24)):
        return
    loaded.nodes = [node for node in loaded.nodes if node not in loaded.outputs or not is_side_output(node.inputs[0])]
    pairs = [(node, array) for node, array in zip(loaded.outputs, outputs, strict=True) if node in loaded.nodes]
    loaded.outputs = [node for node, _ in pairs]
    arrays = [x if x.dtype.kind in "biufcO" else x.astype(np.float32) for x in map(np.asarray, inputs)]
    for found, (_, expected) in zip(by_steps(loaded, arrays), pairs, strict=True):
        assert found.shape == expected.shape, case.name
        if expected.dtype.kind in "OU":
            assert found.tolist() == expected.tolist(), case.name
        else:
            tolerance = 2e-2 if expected.dtype.itemsize < 4 and expected.dtype.kind not in "iub" else 1e-3
            found, expected = found.astype(float), expected.astype(float)
            np.testing.assert_allclose(found, expected, tolerance, tolerance / 10, err_msg=case.name)


def check(case, inputs, outputs):
    """With its inputs stored, a case's sizes are known. With them live, the data decides many."""
    ops = {node.op_type for node in case.model.graph.node}
    loaded = load(case, inputs)
    is_batched_scan = any(node.op_type == "Scan" and "" in node.input for node in case.model.graph.node)
    is_covered = ops.isdisjoint(SIZED_BY_DATA) and not is_batched_scan
    check_types(case, loaded, outputs, needs_numbers=is_covered)
    if is_covered and ops.isdisjoint(COSTED_BY_DATA | WITHOUT_A_RULE):
        assert not any(node_cost(node).reason for node in loaded.nodes), case.name
    check_values(case, loaded, [], outputs)
    if "expanded" not in case.name and any(np.asarray(x).dtype.kind == "i" or np.size(x) <= 4 for x in inputs):
        loaded = load(case, [])
        check_types(case, loaded, outputs, needs_numbers=False)
        check_values(case, loaded, inputs, outputs)


@pytest.mark.parametrize("share", range(SHARES))
def test_shapes_and_values_agree_with_the_specification(share):
    assert len(cases()) > 1000
    for case in cases()[share::SHARES]:
        check(*case)


def test_the_cases_on_sequences_and_optional_values_are_drawn():
    on_tensors = {case.name for case, _, _ in cases()}
    for case in all_cases():
        if case.name not in on_tensors:
            drawn = {node.op for node in graphconv.load(case.model).nodes}
            assert drawn >= {node.op_type for node in case.model.graph.node}, case.name


def test_most_cases_are_exact():
    """The test above passes over the values of the others."""
    single = [(case, inputs) for case, inputs, _ in cases()[::5] if "expanded" not in case.name]
    exact = [all(node.exactness is Exactness.EXACT for node in load(*each).nodes) for each in single]
    assert sum(exact) > 0.8 * len(exact)


def test_an_op_without_a_definition_gets_its_shape_from_onnx():
    case, inputs, outputs = next(each for each in cases() if each[0].name == "test_melweightmatrix")
    result = graphconv.measure(load(case, inputs)).to_dict()
    assert result["outputs"][0]["shape"] == list(outputs[0].shape)
    assert [each["op"] for each in result["uncounted"]] == ["MelWeightMatrix"]
