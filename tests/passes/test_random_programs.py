"""Random programs, dense in what passes look for, keep their values through both pipelines."""

import os
import random

import pytest

from graphconv.passes import FOLDING, canonical, readable
from tests.passes.programs import BATCH, LENGTH, assert_same_values, written

SEEDS = range(int(os.environ.get("GRAPHCONV_PROGRAMS", "150")))


def regrouped(e, rng, x):
    dims = [dim for dim in x.dims if dim != 1] or [1]
    axis = rng.randrange(len(dims))
    choice = rng.randrange(3)
    if choice == 0 and axis:
        dims[axis - 1 : axis + 1] = [dims[axis - 1] * dims[axis]]
    elif choice == 1 and dims[axis] // 2 * 2 == dims[axis]:
        dims[axis : axis + 1] = rng.sample([2, dims[axis] // 2], 2)
    else:
        dims.insert(axis, 1)
    return e.reshape(x, dims)


def broadcasting(e, rng, x):
    shape = [dim if isinstance(dim, int) and rng.random() < 0.4 else 1 for dim in x.dims]
    return e.w(*shape[rng.randrange(x.rank + 1) :])


def sliced(e, rng, x):
    axis = rng.randrange(x.rank)
    length = x.dims[axis]
    if not isinstance(length, int):
        return x
    start = rng.randrange(length)
    return e.slice(x, axis, start, rng.randint(start + 1, length), rng.choice((1, 1, 2)))


def dense(e, rng, x):
    return e("matmul", x, e("mul", e.w(x.dims[-1], rng.choice((1, 4, 6))), 0.3)) if isinstance(x.dims[-1], int) else x


def windowed(e, rng, x):
    if x.rank < 3 or not all(isinstance(dim, int) for dim in x.dims[1:]):
        return x
    if rng.random() < 0.5:
        x = e("pad", x, pads=[(0, 0), (0, 0), *((rng.randrange(2), rng.randrange(2)) for _ in x.dims[2:])])
    kernel = [rng.randint(1, min(dim, 3)) for dim in x.dims[2:]]
    window = {"strides": rng.randint(1, 3), "pads": [rng.randint(0, size // 2) for size in kernel]}
    kind = rng.choice(("conv", "max_pool", "avg_pool"))
    if kind == "conv":
        return e("conv", x, e("mul", e.w(4, x.dims[1], *kernel), 0.3), **window)
    counting = {"count_pad": rng.random() < 0.5} if kind == "avg_pool" else {}
    return e(kind, x, kernel=kernel, ceil_mode=rng.random() < 0.5, **window, **counting)


def reduced(e, rng, x):
    axes = [rng.randrange(x.rank)]
    return e("reduce", x, mode=rng.choice(("mean", "max", "sum")), axes=axes, keepdims=x.rank < 3 or rng.random() < 0.5)


STEPS = [
    *[regrouped, lambda e, rng, x: e.transpose(x, rng.sample(range(x.rank), x.rank))] * 2,
    *[lambda e, rng, x: e.move_axis(x, *rng.sample((1, -1), 2)) if x.rank > 2 else x] * 2,
    *[lambda e, rng, x: e(rng.choice(("add", "mul")), *rng.sample([x, broadcasting(e, rng, x)], 2))] * 2,
    lambda e, rng, x: e(rng.choice(("add", "mul", "div", "max", "min")), x, rng.choice((0.5, 1.0, 3.0, 6.0))),
    lambda e, rng, x: e(rng.choice(("relu", "sigmoid", "tanh", "neg", "abs")), x),
    lambda e, rng, x: e("softmax", x, axis=rng.randrange(x.rank)),
    lambda e, rng, x: e("concat", x, e("tanh", x), axis=rng.randrange(x.rank)),
    lambda e, rng, x: e.flatten(x, 0, -2) if x.rank > 2 else x,
    *[dense, windowed, sliced] * 2,
    reduced,
]


def random_program(seed):
    rng = random.Random(seed)

    def write(e):
        shape = [rng.choice((1, 2, BATCH)), *(rng.choice((1, 2, 4, 4, 6, LENGTH)) for _ in range(rng.randint(1, 3)))]
        values = [e.x(*shape)]
        for _ in range(rng.randint(4, 12)):
            x = rng.choice(STEPS)(e, rng, values[-1])
            alike = [value for value in values if value.shape == x.shape]
            values.append(e(rng.choice(("add", "mul")), x, rng.choice(alike)) if alike and rng.random() < 0.3 else x)
        return values[-1], rng.choice(values)

    return written(write)


@pytest.mark.parametrize("pipeline", [lambda program: canonical(program, also=FOLDING), readable])
def test_values_are_kept(pipeline):
    for seed in SEEDS:
        program = random_program(seed)
        try:
            assert_same_values(program, pipeline(program).program, extreme=False)
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error
