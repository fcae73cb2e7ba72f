"""Each pass alone: it rewrites what it should, leaves near misses alone, and keeps the values."""

import importlib
import pkgutil

import pytest

from graphconv.passes import Pass, canonical, readable, rewrite, rules
from graphconv.passes.rules.cleanup import fold_constants
from tests.passes import cases_of_arithmetic, cases_of_layers, cases_of_layout, cases_of_sequences, cases_of_tidying
from tests.passes.programs import assert_same_values, kinds, written

TOPICS = cases_of_layout, cases_of_arithmetic, cases_of_layers, cases_of_tidying, cases_of_sequences
CASES = [case for topic in TOPICS for case in topic.CASES]
PASSES = {
    each.name: each
    for module in pkgutil.iter_modules(rules.__path__, f"{rules.__name__}.")
    for each in vars(importlib.import_module(module.name)).values()
    if isinstance(each, Pass)
}


def spelling(program):
    return [(step.kind, step.inputs, step.attrs) for step in program.steps]


def test_every_pass_has_a_case_that_it_rewrites():
    assert {case.name for case in CASES if case.kinds is not None} == set(PASSES)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_pass_alone(case):
    program, each = written(case.write), PASSES[case.name]
    calls = []

    def watched(*arguments):
        calls.append(each.apply(*arguments))
        return calls[-1]

    # The pattern of an integer layer holds arithmetic on weights, which must not be folded first.
    helpers = [] if case.name in ("integer_layer_as_float", "fold_constants") else [fold_constants]
    result = rewrite(program, [[Pass(each.name, each.kinds, watched, each.exact), *helpers]])
    if case.kinds is None:
        assert kinds(result.program) == kinds(rewrite(program, [helpers]).program)
        assert [step.attrs for step in result.program.steps] == [step.attrs for step in program.steps]
    else:
        assert kinds(result.program) == case.kinds
        assert any(answer is not None for answer in calls)
        assert bool(result.inexact) != each.exact
    assert_same_values(program, result.program, extreme=each.exact or case.kinds is None, nan=case.nan)


@pytest.mark.parametrize("pipeline", [canonical, readable])
def test_the_pipelines_keep_the_values_of_every_case(pipeline):
    for case in CASES:
        program = written(case.write)
        before = spelling(program)
        result = pipeline(program)
        assert result.inexact == []
        assert spelling(program) == before
        assert_same_values(program, result.program, nan=case.nan)
