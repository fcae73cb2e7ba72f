"""Each ONNX writer against onnxruntime, at an old, the default and the newest opset that it runs."""

import io
from pathlib import Path

import pytest

from graphconv.export.decompositions import DECOMPOSITIONS
from graphconv.export.lowering import PACKED_KINDS, RefusedError
from graphconv.export.table import UnwritableError
from graphconv.ops import KINDS, run_program
from tests.export.programs import assert_close
from tests.export.runtimes import onnx_session
from tests.export.steps import CASES
from tests.support import older_than, require

onnx = require("onnx")
onnxruntime = require("onnxruntime")

from graphconv.export.to_onnx.builder import WRITERS  # noqa: E402
from graphconv.export.to_onnx.complex_numbers import KINDS_AS_PARTS  # noqa: E402
from graphconv.export.to_onnx.model import DEFAULT_OPSET, NO_WRITER, OLDEST_OPSET, onnx_files  # noqa: E402

NEWEST = DEFAULT_OPSET if older_than("onnxruntime", 1, 24) else 23


def written(program, opset):
    names = [f"in{i}" for i in range(len(program.inputs))], [f"out{i}" for i in range(len(program.outputs))]
    (write,) = onnx_files(program, Path("net.onnx"), "net", names, opset).values()
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def miscounted_by_old_runtimes(case):
    """From opset 19 on, their AveragePool can leave a pad at the far end uncounted if the pads are not all equal."""
    has_far_pad = case.kind == "sum_pool" and case.attrs.get("ceil_mode")
    return has_far_pad or (case.kind == "avg_pool" and case.attrs["kernel"] == (3, 1, 1))


def test_every_kind_has_a_writer_or_is_listed_as_having_none():
    assert KINDS.keys() - WRITERS.keys() - DECOMPOSITIONS.keys() - KINDS_AS_PARTS == NO_WRITER
    assert WRITERS.keys() | DECOMPOSITIONS.keys() <= KINDS.keys()


def test_every_kind_has_a_case():
    assert KINDS.keys() - {case.kind for case in CASES} == {"opaque", *PACKED_KINDS}


@pytest.mark.parametrize("case", [case for case in CASES if case.kind not in NO_WRITER], ids=str)
def test_a_step_gives_its_values_in_onnxruntime(case):
    program = case.program()
    opsets = (OLDEST_OPSET, 17, DEFAULT_OPSET, NEWEST)
    if older_than("onnxruntime", 1, 24) and miscounted_by_old_runtimes(case):
        opsets = opsets[:2]
    for opset in opsets:
        try:
            content = written(program, opset)
        except (RefusedError, UnwritableError):
            if opset >= DEFAULT_OPSET:
                raise
            continue
        onnx.checker.check_model(content, full_check=True)
        try:
            session = onnx_session(content)
        except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented:
            if opset == DEFAULT_OPSET:
                raise
            continue
        for arrays in case.inputs():
            feeds = {f"in{i}": array for i, array in enumerate(arrays)}
            assert_close(session.run(None, feeds), run_program(program, arrays))
