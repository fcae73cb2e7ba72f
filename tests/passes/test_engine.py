"""What the engine promises, whatever the passes."""

import numpy as np
import pytest

from graphconv.convert import GraphBuilder
from graphconv.ir import Program, Role, Value, flatten
from graphconv.passes import Derived, canonical, derivation, describe, readable, recompute, rewrite, sources
from tests.graphs import apply, weight
from tests.passes.programs import assert_same_values, kinds, written


def test_dead_and_duplicate_steps_go():
    def write(e):
        x = e.x(3)
        e("sin", x)
        return e("sub", e("mul", e("tanh", x), 2.0), e("mul", e("tanh", x), 2.0)), e("mul", e("tanh", x), 3.0)

    program = written(write)
    result = rewrite(program, [[]]).program
    assert kinds(result) == "tanh mul sub mul"
    assert_same_values(program, result)


def test_two_random_steps_stay_two():
    def write(e):
        x = e.x(3)
        return e("sub", e("dropout", x), e("dropout", x))

    assert kinds(canonical(written(write)).program) == "dropout dropout sub"


def test_a_step_stays_if_only_its_size_is_used():
    def write(e):
        found = e("nonzero", e("greater", e.x(9), 0.0))
        return e("fill", shape=found.dims, value=2.0, dtype="float32")

    program = written(write)
    result = canonical(program).program
    assert kinds(result) == "greater nonzero fill"
    assert_same_values(program, result)


def test_regions_are_rewritten_and_read_rewritten_values():
    def write(e):
        x = e("identity", e.x(3))
        first = len(e.steps)
        gated = e("mul", x, e("sigmoid", x))
        then = Program((), e.steps[first:], (gated,))
        del e.steps[first:]
        return e("if", e.x(dtype="bool"), regions=[then, Program((), [], (x,))])

    program = written(write)
    result = readable(program).program
    assert [kinds(each) for each in (result, *result.steps[0].regions)] == ["if", "silu", ""]
    assert_same_values(program, result)


def test_a_fixed_value_decides_what_depends_on_it():
    program = written(lambda e: e("where", e("greater", e.x(), 0.0), e("tanh", e.x(3)), e("abs", e.inputs[1])))
    for number, wanted in ((1.0, "tanh"), (-1.0, "abs")):
        assert kinds(canonical(program, {program.inputs[0]: np.float32(number)}).program) == wanted


def test_a_long_chain_needs_no_deep_stack():
    def write(e):
        x, w = e.x(2), e.w(2)
        for _ in range(1500):
            x, w = e("mul", e("add", x, 1.0), 0.5), e("neg", w)
        return e("add", x, w)

    program = written(write)
    assert_same_values(program, canonical(program).program, extreme=False)


def test_a_huge_constant_stays_a_step():
    program = written(lambda e: e("reduce", e("fill", shape=(30000, 30000), value=1.0, dtype="float32"), mode="sum"))
    assert kinds(readable(program).program) == "fill reduce"


def test_no_weight_is_read():
    def refuse():
        raise AssertionError("a weight was read")

    def write(e):
        matrix = Value((3, 6), "float32", Role.PARAMETER, data=refuse)
        bias = Value((6,), "float32", Role.PARAMETER, data=refuse)
        return tuple(e.split(e("add", e("matmul", e.x(2, 3), matrix), bias), 1, (3, 3)))

    assert kinds(canonical(written(write)).program) == "linear add linear add"
    assert kinds(readable(written(write)).program) == "linear slice slice"


def test_a_derived_weight_says_how_it_came_about():
    program = written(lambda e: e.slice(e("matmul", e.x(2, 3), e.w(3, 6)), 1, 2, 4))
    stored = program.steps[0].inputs[1]
    derived = canonical(program).program.steps[0].inputs[1]
    assert isinstance(derived, Derived)
    assert derived.role is Role.PARAMETER
    assert sources(derived) == [stored]
    assert [step.kind for step in derivation(derived)] == ["transpose", "slice"]
    assert describe(derived) == "w0.T[2:4]"
    np.testing.assert_array_equal(derived.array(), stored.array().T[2:4])
    places = np.arange(18, dtype="float32").reshape(3, 6)
    np.testing.assert_array_equal(recompute(derived, {stored: places}), places.T[2:4])


def test_a_weight_that_the_file_lacks_is_still_derived():
    program = written(lambda e: e("matmul", e.x(2, 3), Value((3, 6), "float32", Role.PARAMETER)))
    derived = canonical(program).program.steps[0].inputs[1]
    assert (derived.shape, derived.data) == ((6, 3), None)


def test_a_fused_step_keeps_its_value_and_names_its_nodes():
    builder = GraphBuilder("test")
    product = apply(builder, "matmul", builder.input("x", (2, 3), "float32"), weight(builder, (), (3, 4)))
    total = apply(builder, "add", product, weight(builder, (), (4,), "bias"))
    builder.output(total)
    (step,) = readable(flatten(builder.finish())).program.steps
    assert step.outputs == (total,)
    assert step.nodes == (product.producer, total.producer)


def test_a_value_whose_transpose_has_moved_is_found_in_a_native_run():
    builder = GraphBuilder("test")
    last = apply(builder, "transpose", builder.input("x", (2, 3, 4), "float32"), perm=(0, 2, 1))
    squashed = apply(builder, "tanh", last)
    builder.output(apply(builder, "softmax", squashed, axis=2))
    result = canonical(flatten(builder.finish()))
    assert kinds(result.program) == "tanh softmax transpose"
    value, restore = result.native(result.program.steps[0].outputs[0])
    x = np.arange(24.0).reshape(2, 3, 4)
    assert value is squashed
    np.testing.assert_array_equal(restore(np.tanh(x.transpose(0, 2, 1))), np.tanh(x))


def test_a_pass_is_skipped_by_name():
    program = written(lambda e: e("relu", e.x(3)))
    assert kinds(canonical(program, skip={"relu_as_clip"}).program) == "relu"
    with pytest.raises(ValueError, match="no pass called relu_to_clip"):
        canonical(program, skip={"relu_to_clip"})


def tied(e):
    table = e.w(4, 3)
    return e("matmul", e("gather", table, e.x(2, dtype="int64")), e.transpose(table, (1, 0)))


def used_both_ways(e):
    matrix = e.w(4, 3)
    return e("matmul", e("linear", e.x(2, 3), matrix), matrix)


def reordered(e, order):
    gates = e.split(e.w(6, 3), 0, (2, 2, 2))
    return e("linear", e.x(2, 3), e("concat", *(gates[place] for place in order), axis=0))


def dequantised(e):
    return e("matmul", e.x(2, 3), e("dequantize", e.w(3, 4, dtype="int8"), e.w(4, role=Role.BUFFER)))


@pytest.mark.parametrize(
    ("write", "wanted"),
    [
        (tied, "gather linear"),
        (used_both_ways, "linear transpose linear"),
        (lambda e: reordered(e, (2, 0, 1)), "linear"),
        (lambda e: reordered(e, (2, 0, 0)), "slice slice concat linear"),
        (lambda e: e("add", e.x(2, 3), e.slice(e.w(8, 3), 0, 0, 2)), "slice add"),
        (lambda e: e("mul", e.x(3), e("exp", e.w(3))), "exp mul"),
        (lambda e: e("mul", e.x(3), e("exp", e.w(3, role=Role.BUFFER))), "mul"),
        (lambda e: e("mul", e.x(3), e.cast(e.w(3, dtype="float16"), "float32")), "mul"),
        (
            lambda e: e("add", e.x(64), e("trilu", e("fill", shape=(64, 64), value=1.0, dtype="float32"), upper=True)),
            "fill trilu add",
        ),
        (dequantised, "dequantize linear"),
    ],
)
def test_readable_stores_a_derived_weight_only_if_it_trains_alike(write, wanted):
    program = written(write)
    result = readable(program).program
    assert kinds(result) == wanted
    assert_same_values(program, result)


def test_a_channels_last_net_is_permuted_once():
    def conv(e, x, channels):
        y = e("conv", e.move_axis(x, -1, 1), e.w(channels, x.dims[-1], 3, 3))
        return e("add", e.move_axis(y, 1, -1), e.w(channels))

    def write(e):
        padding = ((0, 0), (1, 1), (1, 1), (0, 0))
        first = e("relu", conv(e, e.x(2, 6, 6, 3), 4))
        second = conv(e, e("pad", first, pads=padding), 4)
        gate = e("sigmoid", e.mean(second, 1, 2))
        both = e("concat", e("add", first, e("mul", second, gate)), first, axis=3)
        return e("matmul", e.flatten(both, 1), e.w(128, 5))

    program = written(write)
    result = readable(program).program
    assert kinds(result) == "transpose conv relu conv reduce sigmoid mul add concat reshape linear"
    assert_same_values(program, result)
