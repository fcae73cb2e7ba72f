"""Each PyTorch writer against PyTorch."""

import io
import subprocess
import sys
from pathlib import Path

import pytest

from graphconv.export.decompositions import DECOMPOSITIONS
from graphconv.export.to_torch.file import torch_files
from graphconv.export.to_torch.writers import NO_WRITER, WRITERS
from graphconv.ops import KINDS, run_program
from tests.export.programs import assert_close
from tests.export.steps import CASES

WRITABLE = [case for case in CASES if case.kind not in NO_WRITER]


def written(program):
    source, write_weights = torch_files(program, Path("net.py")).values()
    weights = io.BytesIO()
    write_weights(weights)
    return source, weights.getvalue()


def test_every_kind_has_a_writer_or_is_listed_as_having_none():
    assert KINDS.keys() - WRITERS.keys() - DECOMPOSITIONS.keys() == NO_WRITER
    assert all(kind in KINDS or kind.startswith("torch.") for kind in WRITERS)


@pytest.mark.needs("torch", "safetensors")
@pytest.mark.parametrize("case", WRITABLE, ids=str)
def test_a_step_gives_its_values_in_pytorch(case):
    import safetensors.torch
    import torch

    program = case.program()
    source, weights = written(program)
    print(source)
    namespace = {}
    exec(source, namespace)
    net = namespace["Net"]().eval()
    net.load_state_dict(safetensors.torch.load(weights))
    for arrays in case.inputs():
        with torch.no_grad():
            outputs = net(*map(torch.tensor, arrays))
        outputs = outputs if len(program.outputs) > 1 else [outputs]
        assert_close([output.numpy() for output in outputs], run_program(program, arrays))


@pytest.mark.needs("ruff")
def test_the_source_of_every_step_passes_ruff(tmp_path):
    for number, case in enumerate(WRITABLE):
        (tmp_path / f"{case.kind}_{number}.py").write_text(written(case.program())[0])
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select", "B,C4,E,F,I,RUF,SIM,UP,W"]
    result = subprocess.run([*command, tmp_path], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
