"""Random chains of rearrangements and layers, with open sizes, keep their values in both runtimes."""

import os

import pytest

from graphconv.export.to_torch.file import torch_files
from graphconv.files import write_files
from graphconv.ops import run_program
from graphconv.passes import readable
from tests.export.runtimes import TARGETS, assert_outputs, runner
from tests.passes.programs import samples
from tests.passes.test_random_programs import random_program

SEEDS = range(20 * int(os.environ.get("GRAPHCONV_ROUNDS", "2")))


def files_of(program, path):
    if path.suffix == ".py":
        return torch_files(program, path)
    from graphconv.export.to_onnx.model import onnx_files

    return onnx_files(program, path, "net", (["x"], ["y", "z"]), None)


@pytest.mark.parametrize("suffix", TARGETS)
def test_values_are_kept(suffix, tmp_path):
    for seed in SEEDS:
        program, path = random_program(seed), tmp_path / f"net{seed}{suffix}"
        ((_, inputs),) = samples(program, extreme=False)
        try:
            write_files(files_of(readable(program).program, path))
            assert_outputs(runner(path)(inputs), run_program(program, inputs))
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error
