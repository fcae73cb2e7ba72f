"""Makes a small program, and inputs for it, from a kind with its operands."""

from dataclasses import dataclass

import numpy as np

from graphconv.ir import Program, Role, Value, substitute, symbol
from graphconv.ops import Emitter, literal

N = symbol("n")
"""An open size. Each program runs with two values of it."""
OPEN_SIZES = (5, 8)


@dataclass
class Input:
    shape: tuple
    dtype: str = "float32"
    low: float = -2
    high: float = 2
    role: Role = Role.INPUT

    def array(self, size, random):
        shape = [substitute(dim, {N: size}) for dim in self.shape]
        if self.dtype == "bool":
            return np.asarray(random.random(shape) < 0.5)
        numbers = random.uniform(self.low, self.high, shape)
        return np.asarray(np.floor(numbers) if "int" in self.dtype else numbers).astype(self.dtype)


def x(*shape, low=-2, high=2):
    return Input(shape, "float32", low, high)


def ints(*shape, low=-9, high=9, dtype="int64"):
    return Input(shape, dtype, low, high)


def flags(*shape):
    return Input(shape, "bool")


def weight(*shape, low=-1, high=1, role=Role.PARAMETER):
    return Input(shape, "float32", low, high, role)


def statistics(size):
    return weight(size, role=Role.BUFFER), weight(size, low=0.5, high=2, role=Role.BUFFER)


@dataclass
class Case:
    kind: str
    operands: tuple
    attrs: dict
    build: object = None

    def __str__(self):
        shown = [getattr(each, "dtype", "") + str(list(each.shape)) for each in self.operands if type(each) is Input]
        return " ".join([self.kind, *shown, *(f"{name}={value}" for name, value in self.attrs.items())])

    def program(self):
        random = np.random.default_rng(0)
        values = [_value(operand, random, place) for place, operand in enumerate(self.operands)]
        emit = Emitter()
        outputs = self.build(emit, *values) if self.build else emit.several(self.kind, *values, **self.attrs)
        inputs = tuple(value for value in values if isinstance(value, Value) and value.role is Role.INPUT)
        return Program(inputs, emit.steps, tuple(outputs))

    def inputs(self):
        """A list of arrays for each size to try."""
        given = [each for each in self.operands if isinstance(each, Input) and each.role is Role.INPUT]
        is_open = any(not isinstance(dim, int) for each in given for dim in each.shape)
        random = np.random.default_rng(1)
        return [[each.array(size, random) for each in given] for size in (OPEN_SIZES if is_open else OPEN_SIZES[:1])]


def _value(operand, random, place):
    if isinstance(operand, np.ndarray):
        return literal(operand)
    if not isinstance(operand, Input):
        return operand
    if operand.role is Role.INPUT:
        return Value(operand.shape, operand.dtype, Role.INPUT, f"x{place}")
    array = operand.array(0, random)
    return Value(operand.shape, operand.dtype, operand.role, f"w{place}", data=lambda: array)


def assert_close(actual, expected):
    assert len(actual) == len(expected)
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(got, wanted, rtol=2e-4, atol=2e-5)
