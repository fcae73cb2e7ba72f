"""Finds the stored weights that make a constant of B hold given numbers.

Between a stored weight and the op that reads it, B may transpose, slice, join, add and scale. Each element of the
result is then `gain * stored[place] + offset`. Three evaluations show the gain, the offset and the place.
"""

from dataclasses import dataclass

import numpy as np

from graphconv.compare.view.constants import Constant
from graphconv.export.values import is_stored
from graphconv.ir import Array, Value
from graphconv.ir.dtypes import cast, is_integer, limits_of, numpy_dtype
from graphconv.ops import evaluate, number
from graphconv.passes import derivation, sources

_MOVING_KINDS = ("identity", "cast", "reshape", "transpose", "slice", "concat", "gather", "expand")
_ADDITIVE_KINDS = (*_MOVING_KINDS, "add", "sub", "neg")


@dataclass
class _Partial:
    """A stored weight that several ops each read a part of."""

    elements: Array
    is_set: Array


class Solver:
    """Collects B's weights by name. What is set once stays, so a tied weight keeps its first value."""

    def __init__(self) -> None:
        self._whole: dict[str, Array] = {}
        self._partial: dict[str, _Partial] = {}

    def weights(self) -> dict[str, Array]:
        """Those of which every element is set."""
        return self._whole

    def copy(self, source: Constant, target: Constant) -> bool:
        """Where both nets compute the constant in one way from several weights, each keeps its own value."""
        ours, theirs = sources(source.value), sources(target.value)
        are_alike = [each.type for each in ours] == [each.type for each in theirs]
        if len(theirs) > 1 and are_alike:
            arrays = {each: own.array() for each, own in zip(theirs, ours, strict=True)}
            if _are_close(_evaluated(target, arrays), source.read()):
                for value, array in arrays.items():
                    self._whole.setdefault(value.name, array)
                return True
        return self.put(source.read(), target)

    def put(self, wanted: Array, target: Constant) -> bool:
        """Whether the constant's weights can give `wanted`. If so, they are set."""
        stored = sources(target.value)
        wanted = _fitted(np.asarray(wanted), target.shape)
        if not stored or wanted.shape != target.shape:
            return False
        if stored == [target.value] and target.layout is not None and target.is_as_stored:
            self._keep(target.value, target.layout.inverse.apply(wanted, _sizes(target.value)))
            return True
        # Of a product, such as a quantised weight and its scale, one factor is solved for. The largest is tried first.
        is_additive = all(step.kind in _ADDITIVE_KINDS for step in derivation(target.value))
        choices = [stored] if is_additive else [[value] for value in stored]
        with np.errstate(all="ignore"):
            is_solved = any(self._solve(wanted.astype(np.float64), target, stored, unknowns) for unknowns in choices)
            return is_solved or (len(stored) == 2 and self._solve_normalised(wanted, target, *stored))

    def _solve_normalised(self, wanted: Array, target: Constant, direction: Value, length: Value) -> bool:
        """`weight_norm` scales one weight to the length that another gives. The first can hold `wanted` itself."""
        if direction.name in self._whole or direction.shape != target.value.shape:
            return False
        self._keep(direction, _unarranged(wanted, target, _sizes(direction)))
        is_solved = self._solve(wanted.astype(np.float64), target, [direction, length], [length])
        if not is_solved:
            del self._whole[direction.name]
        return is_solved

    def _solve(self, wanted: Array, target: Constant, stored: list[Value], unknowns: list[Value]) -> bool:
        states = {value: self._state(value) for value in unknowns}
        arrays = {value: self._known(value) for value in stored if value not in states}
        arrays |= {value: state.elements for value, state in states.items()}
        found = {}
        for value, state in states.items():
            found[value] = self._solve_one(wanted, target, value, state, arrays)
            arrays[value] = found[value].elements
        if not _are_close(_evaluated(target, arrays), wanted):
            return False
        for value in stored:
            if value not in found or found[value].is_set.all():
                self._keep(value, arrays[value])
            else:
                self._partial[value.name] = found[value]
        return True

    @staticmethod
    def _solve_one(
        wanted: Array, target: Constant, value: Value, state: _Partial, arrays: dict[Value, Array]
    ) -> _Partial:
        shape = state.elements.shape

        def result(elements: Array) -> Array:
            return _evaluated(target, {**arrays, value: elements}).ravel()

        offset = result(np.zeros(shape))
        if not target.is_as_stored and np.isinf(offset).all():  # B divides by it
            return _Partial(_unarranged(1 / wanted, target, shape), np.ones(shape, bool))
        gain = result(np.ones(shape)) - offset
        is_read = np.isfinite(gain) & (gain != 0)
        numbered = result(np.arange(state.elements.size, dtype=np.float64).reshape(shape))
        places = np.rint((numbered - offset)[is_read] / gain[is_read]).astype(np.intp).clip(0, state.elements.size - 1)
        elements, is_set = state.elements.copy().ravel(), state.is_set.copy().ravel()
        elements[places] = np.where(is_set[places], elements[places], ((wanted.ravel() - offset) / gain)[is_read])
        is_set[places] = True
        return _Partial(elements.reshape(shape), is_set.reshape(shape))

    def _known(self, value: Value) -> Array:
        return self._whole[value.name] if value.name in self._whole else _own_or_ones(value)

    def _state(self, value: Value) -> _Partial:
        shape = _sizes(value)
        if value.name in self._whole:
            return _Partial(self._whole[value.name].astype(np.float64), np.ones(shape, bool))
        return self._partial.get(value.name) or _Partial(np.zeros(shape), np.zeros(shape, bool))

    def _keep(self, value: Value, array: Array) -> None:
        if is_integer(value.dtype) and array.dtype.kind == "f":
            array = np.rint(array).clip(*limits_of(np.dtype(numpy_dtype(value.dtype))))
        self._whole.setdefault(value.name, np.array(cast(array, value.dtype), order="C"))
        self._partial.pop(value.name, None)


def _sizes(value: Value) -> tuple[int, ...]:
    return tuple(map(number, value.dims))


def _own_or_ones(value: Value) -> Array:
    has_elements = is_stored(value) and (value.data is not None or value.const is not None)
    return value.array() if has_elements else np.ones(_sizes(value))


def _fitted(wanted: Array, shape: tuple[int, ...]) -> Array:
    """`wanted` in the constant's shape, if it fits or broadcasts."""
    try:
        return np.broadcast_to(wanted, shape)
    except ValueError:
        return wanted.reshape(shape) if wanted.size == np.prod(shape) else wanted


def _unarranged(array: Array, target: Constant, shape: tuple[int, ...]) -> Array:
    fits = target.layout is not None and array.size == np.prod(shape)
    return target.layout.inverse.apply(array, shape) if target.layout and fits else np.ones(shape)


def _evaluated(target: Constant, stored: dict[Value, Array]) -> Array:
    """The constant as its op sees it, if the stored weights held these arrays. No cast rounds them."""
    arrays = dict(stored)
    for step in derivation(target.value):
        inputs = [None if each is None else arrays[each] if each in arrays else each.array() for each in step.inputs]
        if step.kind == "dequantize":
            inputs = [None if each is None else each.astype(np.float64) for each in inputs]
        results = inputs[:1] if step.kind == "cast" else evaluate(step, inputs)
        arrays.update(zip(step.outputs, results, strict=True))  # type: ignore[arg-type]
    array = arrays[target.value]
    for change in target.changes:
        array = change(array)
    return array.reshape(target.shape)


def _are_close(a: Array, b: Array) -> bool:
    return bool(np.allclose(a, b, rtol=1e-5, atol=1e-8, equal_nan=True))
