"""Operators that MegEngine 1.13 cannot be made to dump from Python, held against NumPy."""

import numpy as np
import pytest

from graphconv.ops import Emitter, evaluate, literal
from graphconv_megengine.ops import lower_operator

RANDOM = np.random.default_rng(0)
A, B = RANDOM.standard_normal((2, 2, 3, 4, 5), np.float32)
WINDOW = {f"{name}_{axis}": size for name, size in (("pad", 0), ("stride", 1), ("dilate", 1)) for axis in "hw"}
CONVOLUTION = {**WINDOW, "format": "NCHW", "sparse": "DENSE", "mode": "CROSS_CORRELATION"}
PATCHES = np.lib.stride_tricks.sliding_window_view(A, (2, 2), (2, 3))


@pytest.mark.parametrize(
    ("operator", "inputs", "settings", "wanted"),
    [
        ("Cross", [A, B], {"axisa": 1, "axisb": 1, "axisc": -1}, np.cross(A, B, axisa=1, axisb=1)),
        ("Where", [A > 0, A, B], {}, np.where(A > 0, A, B)),
        ("NonZero", [A > 1], {}, np.array(np.nonzero(A > 1))),
        ("Flip", [A], {"vertical": True, "horizontal": False}, A[:, ::-1]),
        ("Rotate", [A], {"clockwise": True}, np.rot90(A, -1, (1, 2))),
        ("Rotate", [A], {"clockwise": False}, np.rot90(A, 1, (1, 2))),
        ("CvtColor", [A[..., :4]], {"mode": "RGBA2BGR"}, A[..., 2::-1]),
        (
            "Reduce",
            [A, np.int32([3, 1, 5])],
            {"mode": "SUM", "axis": 0, "data_type": "DEFAULT"},
            A.sum((0, 2))[:, None],
        ),
        (
            "ConvolutionBackwardFilter",
            [A, B[:, :2, :3, :4], np.zeros((2, 3, 2, 2), np.float32)],
            CONVOLUTION,
            np.einsum("nihwkl,nohw->oikl", PATCHES, B[:, :2, :3, :4]),
        ),
    ],
)
def test_an_operator_computes_what_numpy_does(operator, inputs, settings, wanted):
    emit = Emitter()
    (result,) = lower_operator(emit, operator, list(map(literal, inputs)), settings)
    arrays = {}
    for step in emit.steps:
        operands = [value and arrays.get(value, value.const) for value in step.inputs]
        arrays.update(zip(step.outputs, evaluate(step, operands), strict=True))
    np.testing.assert_allclose(arrays[result], wanted, atol=1e-5)
