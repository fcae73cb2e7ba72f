import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from graphconv.passes.layout import KEPT, chain, factorise, transposition


@st.composite
def rearrangements(draw):
    """A shape of 72 elements, and an order for its axes."""
    factors = draw(st.permutations([2, 2, 2, 3, 3, 1]))
    cuts = sorted(draw(st.sets(st.integers(1, 5))))
    shape = tuple(math.prod(factors[start:stop]) for start, stop in zip([0, *cuts], [*cuts, 6], strict=True))
    return shape, tuple(draw(st.permutations(range(len(shape)))))


def by_numpy(x, *steps):
    for shape, perm in steps:
        x = x.reshape(shape).transpose(perm)
    return x.ravel()


@given(rearrangements())
def test_a_layout_does_what_numpy_does_and_its_inverse_undoes_it(step):
    x, layout = np.arange(72), transposition(*step)
    np.testing.assert_array_equal(layout.apply(x, (72,)), by_numpy(x, step))
    np.testing.assert_array_equal(layout.inverse.apply(by_numpy(x, step), (72,)), x)
    assert chain(layout, layout.inverse) == KEPT


@given(rearrangements(), rearrangements())
def test_two_layouts_are_one_or_none(first, second):
    x, both = np.arange(72), chain(transposition(*first), transposition(*second))
    assert both is None or np.array_equal(both.apply(x, (72,)), by_numpy(x, first, second))


@given(rearrangements(), rearrangements())
def test_equal_orders_are_equal_layouts(first, second):
    alike = np.array_equal(by_numpy(np.arange(72), first), by_numpy(np.arange(72), second))
    assert (transposition(*first) == transposition(*second)) == alike


def test_heads_are_pieces_of_the_features():
    split_heads = transposition((2, 5, 3, 4), (0, 2, 1, 3))
    batch, heads, length, size = factorise(split_heads, (2, 5, 12), (2, 3, 5, 4))
    assert (batch, heads, length, size) == (((0, 1, 2),), ((2, 4, 3),), ((1, 1, 5),), ((2, 1, 4),))
    assert factorise(KEPT, (6, 4), (4, 6)) is None
