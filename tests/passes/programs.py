"""Small programs written with an emitter, and the check that a rewrite has kept their values."""

import itertools
from typing import NamedTuple

import numpy as np

from graphconv.ir import Program, Role, Value, substitute, symbol
from graphconv.ops import Emitter, literal, run_program, verify

BATCH, LENGTH = symbol("batch"), symbol("length")
SIZES = {BATCH: 3, LENGTH: 5}
BOUNDARIES = [0, 0.5, -0.5, 1, -1, 3, -3, 6, 20, -20, 100, -100, 1e-4]


class Writer(Emitter):
    """An emitter that also makes inputs and weights."""

    def __init__(self):
        super().__init__()
        self.inputs = []
        self._seeds = itertools.count()

    def x(self, *shape, dtype="float32"):
        self.inputs.append(Value(shape, dtype, Role.INPUT, f"x{len(self.inputs)}"))
        return self.inputs[-1]

    def w(self, *shape, role=Role.PARAMETER, positive=False, dtype="float32"):
        seed = next(self._seeds)
        array = np.random.default_rng(seed).normal(size=shape) * (1 if dtype.startswith("float") else 30)
        array = np.asarray(np.abs(array) + 0.5 if positive else array).astype(dtype)
        return Value(shape, dtype, role, f"w{seed}", data=lambda: array)

    def c(self, data, dtype="float32"):
        return literal(data, dtype)

    def mean(self, x, *axes, mode="mean"):
        return self("reduce", x, mode=mode, axes=axes, keepdims=True)


def written(write, emit=None):
    """The program of `write(emitter)`, which gives its output or a tuple of them."""
    emit = emit or Writer()
    outputs = write(emit)
    program = Program(tuple(emit.inputs), emit.steps, outputs if isinstance(outputs, tuple) else (outputs,))
    verify(program)
    return program


def kinds(program):
    return " ".join(step.kind for step in program.steps)


def samples(program, extreme=True):
    """Ordinary inputs, then inputs of boundary numbers and ties, then ordinary ones with a NaN in each."""
    rng = np.random.default_rng(0)
    for flavour in ("ordinary", "boundary", "nan") if extreme else ("ordinary",):
        arrays = []
        for value in program.inputs:
            shape = [substitute(dim, SIZES) for dim in value.dims]
            if value.dtype == "bool":
                array = rng.random(shape) < (0.8 if flavour == "ordinary" else 0.3)
            elif "int" in value.dtype:
                array = rng.integers(0, 4, shape)
            else:
                array = np.array(rng.choice(BOUNDARIES, shape) if flavour == "boundary" else rng.normal(size=shape))
                if flavour == "nan" and array.size:
                    array.flat[0] = np.nan
            arrays.append(np.asarray(array).astype(value.dtype))
        yield flavour, arrays


def assert_same_values(original, rewritten, extreme=True, nan=True):
    verify(rewritten)
    assert rewritten.inputs == original.inputs
    assert [value.type for value in rewritten.outputs] == [value.type for value in original.outputs]
    for flavour, arrays in samples(original, extreme):
        if flavour == "nan" and not nan:
            continue
        for wanted, got in zip(run_program(original, arrays), run_program(rewritten, arrays), strict=True):
            size = np.abs(wanted.astype(float)).max(initial=1, where=np.isfinite(wanted))
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=2e-5 * size, err_msg=flavour)


class Case(NamedTuple):
    """A program for one pass, and the kinds of what the pass makes of it. None says that it must be left alone."""

    name: str
    write: object
    kinds: str | None
    nan: bool = True
    """Whether NaN in an input must arrive in the same outputs."""
