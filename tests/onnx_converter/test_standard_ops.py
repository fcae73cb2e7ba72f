"""Each rule against the cases that come with the ONNX specification."""

import re
import warnings
from collections import defaultdict
from functools import cache

import numpy as np
import pytest

import graphconv
from graphconv.ir import conflict
from graphconv.ops import node_cost
from graphconv_onnx.converter import OnnxConverter
from tests.onnx_converter.models import by_steps, is_spelt, onnx
from tests.support import older_than

NOT_REPRODUCED = re.compile(r"training_dropout|empty_features|log_sum_exp_empty|large_count_include_pad_is_1")
"""Random results, sums over nothing, and a divisor on which the specification and runtimes differ."""
DECIDED_BY_DATA = {"NonMaxSuppression", "RoiAlign", "Loop", "Scan", "If"}


def _array(x):
    return onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x


@cache
def cases():
    """The cases of one op on tensors, by op type."""
    from onnx.backend.test.case.node import collect_testcases

    found = defaultdict(list)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for case in collect_testcases(None):
            inputs, outputs = ([_array(x) for x in side] for side in case.data_sets[0])
            is_plain = all(isinstance(x, np.ndarray | np.generic) for x in inputs + outputs)
            if is_plain and len(case.model.graph.node) == 1 and "expanded" not in case.name:
                found[case.model.graph.node[0].op_type].append((case, inputs, outputs))
    return found


def load(case, inputs):
    """With the inputs stored, since many give sizes, and without the declared output types."""
    net = onnx.ModelProto()
    net.CopyFrom(case.model)
    for declared, array in zip(net.graph.input, inputs, strict=True):
        net.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), declared.name))
    for declared in net.graph.output:
        declared.ClearField("type")
    return graphconv.load(net)


def check(op, case, inputs, outputs):
    loaded = load(case, inputs)
    if op not in DECIDED_BY_DATA:
        assert [node_cost(node).reason for node in loaded.nodes] == [None] * len(loaded.nodes), case.name
    for node, expected in zip(loaded.outputs, outputs, strict=True):
        shape, dtype = node.outputs[0].shape, node.outputs[0].dtype
        if op not in DECIDED_BY_DATA or shape is not None:
            assert len(shape) == expected.ndim, case.name
            assert not any(map(conflict, shape, expected.shape)), case.name
            assert dtype == ("string" if expected.dtype == object else expected.dtype.name), case.name
    if re.search("downsample_scales_.*align_corners", case.name) and older_than("onnx", 1, 24):
        return  # there the expected values align the corners of a fractional output length
    if is_spelt(loaded) and not NOT_REPRODUCED.search(case.name) and op != "If":
        for found, expected in zip(by_steps(loaded, []), outputs, strict=True):
            if expected.dtype != object:
                tolerance = 2e-2 if expected.dtype.itemsize < 4 and expected.dtype.kind not in "iub" else 1e-3
                np.testing.assert_allclose(
                    found.astype(float), expected.astype(float), tolerance, tolerance / 10, err_msg=case.name
                )


def test_each_rule_agrees_with_the_specification():
    covered = [op for op in OnnxConverter().counted_ops() if cases()[op]]
    assert len(covered) > 140
    for op in covered:
        for case in cases()[op]:
            check(op, *case)


@pytest.mark.parametrize("op", ["CenterCropPad", "HannWindow", "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
def test_an_op_without_a_rule_is_counted_by_its_definition(op):
    assert op not in OnnxConverter().counted_ops()
    assert cases()[op]
    for case in cases()[op]:
        check(op, *case)


def test_an_op_without_a_definition_gets_its_shape_from_onnx():
    case, inputs, outputs = cases()["MelWeightMatrix"][0]
    result = graphconv.measure(load(case, inputs)).to_dict()
    assert result["outputs"][0]["shape"] == list(outputs[0].shape)
    assert [each["op"] for each in result["uncounted"]] == ["MelWeightMatrix"]
