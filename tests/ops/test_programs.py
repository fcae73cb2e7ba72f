"""Programs run with open sizes, with regions, and in the precision of their dtypes."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphconv
from graphconv.convert import GraphBuilder
from graphconv.ir import UNKNOWN, Index, Program, Role, TensorType, Value, flatten, sizes_read, substitute, symbol
from graphconv.ops import Emitter, Interpreter, items, literal, node_cost, run_program
from tests.graphs import apply

N = symbol("n")


def program_of(build, shape, dtype="float32"):
    emit, x = Emitter(), Value(shape, dtype, Role.INPUT)
    y = build(emit, x)
    return Program((x,), emit.steps, (y,))


BOUNDS = st.none() | st.integers(-9, 9) | st.sampled_from([2**63 - 1, -(2**63), N - 1, N // 2, -N, N + 2])


@settings(max_examples=400)
@given(BOUNDS, BOUNDS, st.sampled_from([1, 2, 3, -1, -2]), st.integers(1, 8))
def test_a_slice_of_an_open_axis_is_pythons(start, stop, step, size):
    """The interpreter holds each result against its declared shape."""
    program = program_of(lambda emit, x: emit.slice(x, 0, start, stop, step), (N,))
    x = np.arange(size, dtype="float32")
    bounds = [bound and substitute(bound, {N: size}) for bound in (start, stop)]
    assert run_program(program, [x])[0].tolist() == x[slice(*bounds, step)].tolist()


@given(st.integers(1, 4), st.integers(1, 4), st.integers(1, 12))
def test_same_padding_of_an_open_axis_rounds_the_length_up(kernel, stride, size):
    def pool(emit, x):
        return emit("sum_pool", x, kernel=kernel, strides=stride, pads="same_upper")

    program = program_of(pool, (1, 1, N))
    assert run_program(program, [np.ones((1, 1, size), "float32")])[0].shape == (1, 1, math.ceil(size / stride))


def test_a_size_that_the_data_decides_reaches_later_attributes():
    def positives_twice(emit, x):
        kept = emit("compress", x, emit("greater", x, 0))
        (count,) = items(emit("shape", kept))
        return emit("fill", shape=(2, count), value=count + 1, dtype="int64")

    program = program_of(positives_twice, (4,))
    assert run_program(program, [np.array([1, -1, 2, 3], "float32")])[0].tolist() == [[4, 4, 4]] * 2
    assert sizes_read(program.steps[-1]) == {program.outputs[0].shape[1]}
    assert program.outputs[0].role is Role.ACTIVATION


def test_two_inputs_that_share_a_dimension_must_agree():
    x, y = Value((N,), "float32", Role.INPUT, "x"), Value((N + 1,), "float32", Role.INPUT, "y")
    with pytest.raises(graphconv.GraphconvError, match=r"y is 2, but the graph has it as \(n\+1\), which is 3"):
        run_program(Program((x, y), [], (x,)), [np.ones(2), np.ones(2)])


def collatz_graph():
    """while x != 1: x = 3 * x + 1 if x % 2 else x // 2, collecting each x."""
    builder = GraphBuilder("test")
    start, three = builder.input("x", (), "int64"), builder.input("three", (), "int64")
    going = apply(builder, "not_equal", start, apply(builder, "sign", start))
    with builder.region([TensorType((), "int64"), going.type, start.type], repeats=UNKNOWN) as body:
        x = body.inputs[2]
        (odd,) = builder.op("IsOdd", [x], lambda emit: emit.cast(emit("mod", x, 2), "bool"))
        with builder.region(repeats=UNKNOWN) as then:
            tripled = builder.op("Triple", [x, three], lambda emit: emit("add", emit("mul", x, three), 1))
        with builder.region(repeats=UNKNOWN) as otherwise:
            halved = builder.op("Halve", [x], lambda emit: emit("floor_div", x, 2))
        branches = [then.program(tripled), otherwise.program(halved)]
        (y,) = builder.op("If", [odd, *tripled, *halved], lambda emit: emit("if", odd, regions=branches))
        (again,) = builder.op("IsNotOne", [y], lambda emit: emit("not_equal", y, 1))
    regions = [body.program([again, y, y])]
    _, path = builder.op("Loop", [y], lambda emit: emit.several("loop", None, going, start, regions=regions))
    builder.output(path)
    return builder.finish()


@pytest.mark.parametrize(("start", "path"), [(3, [10, 5, 16, 8, 4, 2, 1]), (1, [])])
def test_a_loop_with_a_branch_runs(start, path):
    assert graphconv.run(collatz_graph(), [start, 3])["output"][0].tolist() == path


def test_a_step_reads_what_its_regions_capture():
    graph = collatz_graph()
    program = flatten(graph)
    assert [step.kind for step in Index(program).users(program.inputs[1])] == ["loop"]
    nested = [node for node in graph.nodes if node.nested]
    assert [node.op for node in nested] == ["IsOdd", "Triple", "Halve", "If", "IsNotOne"]
    assert node_cost(nested[0]).reason == "how often it runs depends on the data"


@pytest.mark.parametrize(
    ("dtype", "given", "expected"),
    [
        ("bfloat16", [1 + 2**-8, 1 + 3 * 2**-8], [1, 1 + 2**-6]),  # 7 bits of fraction, and ties go to even
        ("float8_e4m3fn", [1.07, 17.1], [1.125, 18]),
        ("float16", [1 + 2**-11, 7e4], [1, math.inf]),
    ],
)
def test_a_cast_loses_what_the_dtype_cannot_hold(dtype, given, expected):
    program = program_of(lambda emit, x: emit.cast(emit.cast(x, dtype), "float32"), (2,))
    for interpreter in (Interpreter(), Interpreter(wide=True)):
        assert interpreter.run(program, [np.array(given, "float32")])[0].tolist() == expected


def test_a_wide_run_does_not_round_between_steps():
    program = program_of(lambda emit, x: emit("sub", emit("add", x, 1.0), 1.0), ())
    x = np.array(2**-30, "float32")
    assert (run_program(program, [x])[0], Interpreter(wide=True).run(program, [x])[0]) == (0, 2**-30)


@pytest.mark.parametrize("length", [5, 8])
def test_the_fourier_transform_and_its_inverse(length):
    x = np.random.default_rng(0).standard_normal(length).astype("float32")
    frequencies = np.arange(length // 2 + 1)
    spectrum = np.exp(-2j * np.pi * np.outer(frequencies, np.arange(length)) / length) @ x

    def forward(emit, x):
        return emit("fft", x, length=length, onesided=True)

    def there_and_back(emit, x):
        z = forward(emit, x)
        return emit(
            "fft", emit("complex", emit("real", z), emit("imag", z)), length=length, onesided=True, inverse=True
        )

    np.testing.assert_allclose(run_program(program_of(forward, x.shape), [x])[0], spectrum, atol=1e-5)
    np.testing.assert_allclose(run_program(program_of(there_and_back, x.shape), [x])[0], x, atol=1e-5)


def test_a_constant_may_hold_an_open_dimension():
    program = program_of(lambda emit, x: emit("div", x, emit.cast(literal(2 * N), "float32")), (N,))
    assert run_program(program, [np.ones(4, "float32")])[0].tolist() == [0.125] * 4
