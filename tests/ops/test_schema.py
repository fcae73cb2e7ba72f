"""A wrong step is refused with its cause: when it is emitted, and when a whole program is verified."""

import inspect
from dataclasses import replace

import pytest

from graphconv.ir import Attributes, Program, Role, Value
from graphconv.ops import KINDS, Emitter, StepError, verify


def an_input(*shape, dtype="float32"):
    return Value(shape, dtype, Role.INPUT)


@pytest.mark.parametrize(
    ("kind", "inputs", "attrs", "cause"),
    [
        ("layer_norm", 1, {"axes": [-1], "eps": 1e-3}, "layer_norm has no attribute eps; it has: axes, epsilon"),
        ("layer_norm", 1, {}, "lacks its attribute axes"),
        ("gelu", 1, {"approximate": "Tanh"}, "must be 'none' or 'tanh', not 'Tanh'"),
        ("reduce", 1, {"mode": "avg"}, "the mode of reduce must be"),
        ("softmax", 1, {"axis": 1.0}, "must be an axis"),
        ("relu", 3, {}, r"relu takes the inputs \(x\), but got 3"),
        ("linear", 1, {}, "lacks its input weight"),
        ("concat", 0, {"axis": 0}, "lacks its input"),
        ("if", 1, {}, "takes 2 regions"),
        ("Relu", 1, {}, "there is no kind named Relu"),
    ],
)
def test_a_wrong_step_is_refused(kind, inputs, attrs, cause):
    with pytest.raises(StepError, match=cause):
        Emitter()(kind, *[an_input(2, 3)] * inputs, **attrs)


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_each_rule_takes_what_the_schema_says(kind):
    inputs = [None] * len(kind.inputs)
    attrs = dict.fromkeys(kind.attributes)
    regions = {"regions": None} if kind.regions else {}
    calls = [
        (kind.shape, inputs, attrs | regions),
        (kind.run, inputs, attrs | regions),
        (kind.cost, [None, *inputs], attrs),
        (kind.normalise, inputs, attrs | kind.shorthands),
    ]
    for rule, args, keywords in calls:
        if inspect.isfunction(rule and inspect.unwrap(rule)):  # NumPy's own functions may have no signature
            inspect.signature(rule).bind(*args, **keywords)
    assert kind.summary


def test_two_spellings_of_a_step_have_equal_attributes_that_cannot_change():
    emit, x = Emitter(), an_input(1, 2, 7, 7)
    emit("max_pool", x, kernel=2, strides=2, ceil_mode=True)
    emit("max_pool", x, kernel=[2, 2], strides=[2], pads=[[0, 0], [0, 0]], overhang=1)
    emit("max_pool", x, **emit.steps[0].attrs)
    assert len({step.attrs for step in emit.steps}) == 1
    with pytest.raises(TypeError, match="cannot change"):
        emit.steps[0].attrs["kernel"] = 3


def _read_before_made(program):
    program.steps.reverse()


def _made_twice(program):
    program.steps.append(program.steps[-1])


def _wrong_shape(program):
    program.outputs[0].shape = (2, 4)


def _wrong_dtype(program):
    program.outputs[0].dtype = "int64"


def _stray_attribute(program):
    program.steps[0] = replace(program.steps[0], attrs=Attributes(alpha=1))


def _lost_step(program):
    program.steps.pop()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (_read_before_made, "no earlier step makes"),
        (_made_twice, "made twice"),
        (_wrong_shape, "it gives 2x3 float32"),
        (_wrong_dtype, "it gives 2x3 float32"),
        (_stray_attribute, "has no attribute alpha"),
        (_lost_step, "the program's output"),
    ],
)
def test_the_verifier_finds_a_damaged_program(damage, cause):
    emit, x = Emitter(), an_input(2, 3)
    y = emit("tanh", emit("relu", x))
    program = Program((x,), emit.steps, (y,))
    verify(program)
    damage(program)
    with pytest.raises(StepError, match=cause):
        verify(program)
