"""No pass erases a mistake: the program of each case, with one step changed at random, keeps its own values."""

import math
import os
import random

import pytest

from graphconv.errors import GraphconvError
from graphconv.ir import Value
from graphconv.ops import run_program
from graphconv.ops.schema import StepError
from graphconv.passes import FOLDING, canonical, readable, scalar
from tests.passes.programs import Writer, assert_same_values, samples, written
from tests.passes.test_each_pass import CASES

ROUNDS = int(os.environ.get("GRAPHCONV_ROUNDS", "2"))
CONFUSABLE = [
    ("add", "sub", "mul", "div", "max", "min"),
    ("greater", "greater_equal", "less", "less_equal", "equal", "not_equal"),
    ("sqrt", "rsqrt", "reciprocal"),  # Apart, since after a `neg` they would show the sign of a zero, which may change.
    ("abs", "neg", "relu", "exp", "expm1", "sigmoid", "tanh", "erf", "log", "log1p"),
    ("softmax", "log_softmax"),
    ("layer_norm", "rms_norm"),
    ("max_pool", "avg_pool"),
]


def other_setting(rng, name, setting):
    if isinstance(setting, bool):
        return not setting
    if isinstance(setting, int | float):
        return rng.choice((setting + 1, setting - 1, -setting))
    if isinstance(setting, tuple) and name == "perm":
        return tuple(rng.sample(setting, len(setting)))
    if isinstance(setting, tuple) and setting:
        place = rng.randrange(len(setting))
        return (*setting[:place], other_setting(rng, name, setting[place]), *setting[place + 1 :])
    return rng.choice(("mean", "sum", "max", "min")) if name == "mode" else setting


class Blunderer(Writer):
    """A writer that makes one mistake, in the step at `place`."""

    def __init__(self, rng, place):
        super().__init__()
        self.rng, self.place = rng, place

    def several(self, kind, /, *operands, **attrs):
        if len(self.steps) != self.place:
            return super().several(kind, *operands, **attrs)
        rng, operands = self.rng, list(operands)
        slot, choice = rng.randrange(len(operands) or 1), rng.randrange(4)
        number = operands and (scalar(operands[slot]) if isinstance(operands[slot], Value) else operands[slot])
        if choice == 0 and attrs:
            name = rng.choice(sorted(attrs))
            attrs[name] = other_setting(rng, name, attrs[name])
        elif choice == 1 and isinstance(number, float) and math.isfinite(number):
            operands[slot] = rng.choice((-number, number + 1, number * 1.01, 0.0))
        elif choice == 2 and operands:
            operands[slot] = rng.choice([*self.inputs, *(step.outputs[0] for step in self.steps)] or operands)
        elif choice == 3 and len(operands) > 1:
            operands[-2:] = operands[-1], operands[-2]
        else:
            kind = rng.choice(next((group for group in CONFUSABLE if kind in group), [kind]))
        return super().several(kind, *operands, **attrs)


def near_misses(case, rng):
    for place in list(range(len(written(case.write).steps))) * ROUNDS:
        try:
            program = written(case.write, Blunderer(rng, place))
            for _, arrays in samples(program):
                run_program(program, arrays)
        except (GraphconvError, StepError, TypeError, AttributeError, IndexError, ValueError):
            continue  # The mistake has left no program that runs.
        if all(value.dtype != "float16" for value in program.inputs):
            yield program


@pytest.mark.parametrize("pipeline", [lambda program: canonical(program, also=FOLDING), readable])
def test_a_mistake_survives_the_passes(pipeline):
    tried = 0
    for number, case in enumerate(CASES):
        for program in near_misses(case, random.Random(number)):
            tried += 1
            try:
                assert_same_values(program, pipeline(program).program, nan=case.nan)
            except Exception as error:
                raise AssertionError(f"near {case.name}: {program.steps}") from error
    assert tried > 2 * len(CASES)
