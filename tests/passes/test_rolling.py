"""A loop over a recurrent cell becomes one layer with the same values, and a loop that is no layer stays."""

import pytest

from graphconv.passes import canonical
from tests.passes.programs import BATCH, assert_same_values, kinds, written

STEPS = 4


def loop(e, cell="lstm", *, x=None, masked=False, first=False, order=range(STEPS), fault=None):
    """Gives every h, and then the last states."""
    gates, count = (4, 2) if cell == "lstm" else (3, 1)
    x, weights = x or e.x(BATCH, STEPS, 3), (e.w(3 * gates, 3), e.w(3 * gates, 3), e.w(3 * gates), None)
    masks = e.x(STEPS, 2, 1, dtype="bool") if masked else None
    state, outputs = [e.x(x.dims[0], 3) if first else None for _ in range(count)], []
    for time in order:
        step = e.select(x, 1, time)
        if fault == "feeds back" and outputs:
            step = e("add", step, outputs[-1])
        if fault == "forgets c" and time == 2:
            state[1] = None
        new = e.several("recurrent", e.unsqueeze(step, [0]), *weights, *state, cell=cell)[1 : 1 + count]
        if masks:
            mask = e.select(masks, 0, time)
            old = [None] * count if fault == "resets" else state
            new = [e("where", mask, after, before or e.c(0)) for after, before in zip(new, old, strict=True)]
        state = list(new)
        outputs.append(state[1] if fault == "gives every c" else state[0])
    return e.stack(outputs, 1), *state


LOOPS = {
    "an LSTM": (loop, 1),
    "a GRU with a first state": (lambda e: loop(e, "gru", first=True), 1),
    "backwards": (lambda e: loop(e, order=range(STEPS)[::-1]), 1),
    "in no order": (lambda e: loop(e, order=(2, 0, 3, 1)), 1),
    "two layers": (lambda e: loop(e, "gru", x=loop(e)[0]), 2),
    "masked": (lambda e: loop(e, x=e.x(2, STEPS, 3), masked=True), 1),
    "masked, without its c": (lambda e: loop(e, x=e.x(2, STEPS, 3), masked=True)[0], 1),
    "masked, with a first state": (lambda e: loop(e, x=e.x(2, STEPS, 3), masked=True, first=True), 1),
    "a mask that resets the state": (lambda e: loop(e, x=e.x(2, STEPS, 3), masked=True, fault="resets"), STEPS),
    "a decoder": (lambda e: loop(e, fault="feeds back"), STEPS),
    "a decoder after a layer": (lambda e: loop(e, x=loop(e)[0], fault="feeds back"), 1 + STEPS),
    "forgets its c once": (lambda e: loop(e, fault="forgets c"), 2),
    "gives every c": (lambda e: loop(e, fault="gives every c"), STEPS),
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_over_a_cell(name):
    write, layers = LOOPS[name]
    program = written(write)
    result = canonical(program).program
    assert kinds(result).count("recurrent") == layers
    assert_same_values(program, result)


def test_nothing_is_left_of_the_slicing_and_stacking():
    assert kinds(canonical(written(loop)).program) == "transpose recurrent transpose"
