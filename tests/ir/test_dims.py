import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphconv.ir import (
    UNKNOWN,
    Symbol,
    Value,
    at_least,
    is_unknown,
    maximum,
    minimum,
    product,
    shape_text,
    substitute,
    symbol,
    unknown,
)
from graphconv.ir.symbols import outermost_operation

N, S = symbol("n"), symbol("s")
OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv, "%": operator.mod}
ON_NUMBERS = {**OPERATIONS, "min": min, "max": max}
ON_SYMBOLS = {**OPERATIONS, "min": minimum, "max": maximum}

TREES = st.recursive(
    st.sampled_from(["n", "s"]) | st.integers(-4, 9),
    lambda inner: st.tuples(st.sampled_from(list(ON_NUMBERS)), inner, inner),
    max_leaves=7,
)


def computed(tree, leaves, operations):
    if isinstance(tree, tuple):
        return operations[tree[0]](*(computed(branch, leaves, operations) for branch in tree[1:]))
    return leaves.get(tree, tree)


def recomputed(dim, sizes):
    if not isinstance(dim, Symbol):
        return dim
    operation = outermost_operation(dim)
    return ON_NUMBERS[operation[0]](*(recomputed(x, sizes) for x in operation[1:])) if operation else sizes[dim]


@settings(max_examples=500)
@given(TREES, st.integers(1, 40), st.integers(1, 40))
def test_an_expression_computes_what_python_does(tree, n, s):
    try:
        expected = computed(tree, {"n": n, "s": s}, ON_NUMBERS)
    except ZeroDivisionError:
        return
    dim = computed(tree, {"n": N, "s": S}, ON_SYMBOLS)
    assert substitute(dim, {N: n, S: s}) == expected
    assert recomputed(dim, {N: n, S: s}) == expected
    assert eval(str(dim), {"n": n, "s": s}) == expected
    assert expected >= 0 or not at_least(dim, 0)


def test_equal_expressions_are_equal():
    assert product((N, S, 384)) // product((S, N, 32)) == 12
    assert (6 * N * S) // (2 * S) == 3 * N
    assert (64 * N * (S + 1)) // (N * S + N) == 64
    assert 2 * (N + 1) == N + N + 2
    assert ((N + 1) // 2 + 1) // 2 == (N + 3) // 4
    assert maximum(S, minimum(S, 512)) == S
    assert (N + 0, N - N, N * 0) == (N, 0, 0)


def test_an_unknown_size_equals_itself_alone():
    count = unknown()
    assert count != unknown()
    assert (count * 4) // count == 4
    assert is_unknown(count + N)


@pytest.mark.parametrize("result", [UNKNOWN * 2, UNKNOWN // UNKNOWN, UNKNOWN - UNKNOWN, minimum(UNKNOWN, 3), N // 0])
def test_what_a_rule_cannot_tell_stays_untold(result):
    assert result is UNKNOWN
    assert result != UNKNOWN


def test_an_expression_cannot_grow_without_end():
    dim = N + S
    for _ in range(50):
        dim = dim * dim
    assert dim is UNKNOWN


@pytest.mark.parametrize(
    ("shape", "text"), [((1, 2 * N, UNKNOWN), "1x2*nx?"), ((N + 1, 3), "(n+1)x3"), ((), "scalar"), (None, "?")]
)
def test_shape_text(shape, text):
    assert shape_text(shape) == text


@pytest.mark.parametrize(("dtype", "nbytes"), [("float32", 60), ("bfloat16", 30), ("int4", 8)])
def test_bytes_follow_the_true_dtype(dtype, nbytes):
    assert Value((3, 5), dtype).nbytes == nbytes


def test_strings_have_no_known_size():
    assert Value((3, 5), "string").nbytes is UNKNOWN
