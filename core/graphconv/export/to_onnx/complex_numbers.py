"""ONNX has no arithmetic on complex numbers, so each complex tensor becomes two real ones before the lowering."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from graphconv.export.decompositions.tensors import padded_along
from graphconv.export.values import is_stored, stored_name
from graphconv.ir import Attributes, Program, Step, Value
from graphconv.ir.dtypes import is_complex, real_dtype
from graphconv.ops import Emitter, Trait, has_trait, literal

_Parts: TypeAlias = tuple[Value, Value]
_LINEAR_KINDS = ("add", "sub", "neg", "concat", "reduce", "set_slice")
_PRODUCT_KINDS = ("mul", "matmul", "einsum")

KINDS_AS_PARTS = {"complex", "real", "imag", "conj", "fft"}


def with_real_tensors(program: Program) -> Program:
    """A step on complex numbers that has no rule here is kept, and the lowering then names its node."""
    parts: dict[Value, _Parts] = {}
    steps = []
    for step in program.steps:
        emit = Emitter()
        is_involved = step.kind in KINDS_AS_PARTS or any(is_complex(x.dtype) for x in (*step.reads, *step.outputs))
        result = _Splitter(emit, parts).result(step) if is_involved and len(step.outputs) == 1 else None
        if result is None:
            steps.append(step)
            continue
        if isinstance(result, Value):
            emit.steps.append(Step("identity", (emit.cast(result, step.outputs[0].dtype),), step.outputs, Attributes()))
        else:
            parts[step.outputs[0]] = result
            emit.steps.append(Step("complex", result, step.outputs, Attributes()))  # dead, unless a kept step reads it
        steps += [replace(each, nodes=step.nodes) for each in emit.steps]
    return replace(program, steps=steps)


class _Splitter:
    """Computes one step on real and imaginary parts."""

    def __init__(self, emit: Emitter, parts: dict[Value, _Parts]) -> None:
        self._emit = emit
        self._parts = parts

    def result(self, step: Step) -> Value | _Parts | None:
        if any(is_complex(x.dtype) and x not in self._parts and not is_stored(x) for x in step.reads):
            return None
        emit = self._emit
        rules: dict[str, Callable[..., Value | _Parts]] = {
            "complex": lambda a, b: self._broadcast(a[0], b[0], step.outputs[0]),
            "real": lambda x: x[0],
            "imag": lambda x: x[1],
            "conj": lambda x: (x[0], emit("neg", x[1])) if is_complex(step.outputs[0].dtype) else x[0],
            "abs": lambda x: emit("sqrt", self._squared_magnitude(x)),
            "cast": self._cast,
            "exp": self._exp,
            "div": self._divide,
            "fft": self._fft,
        }
        if step.kind in rules:
            return rules[step.kind](*map(self._split, step.reads), **step.attrs)
        if step.kind in _PRODUCT_KINDS and len(step.inputs) == 2:
            return self._multiply(step.kind, *map(self._split, step.reads), **step.attrs)
        return self._on_each_part(step)

    def _split(self, x: Value) -> _Parts:
        if x in self._parts:
            return self._parts[x]
        dtype = real_dtype(x.dtype)
        if not is_complex(x.dtype):
            return x, self._emit("fill", shape=x.dims, value=0, dtype=dtype)
        name = stored_name(x)
        real = Value(x.shape, dtype, x.role, name and f"{name}.real", data=lambda: x.array().real)
        return real, Value(x.shape, dtype, x.role, name and f"{name}.imag", data=lambda: x.array().imag)

    def _broadcast(self, real: Value, imag: Value, output: Value) -> _Parts:
        real, imag = (
            x if x.shape == output.shape else self._emit("expand", x, shape=output.dims) for x in (real, imag)
        )
        return real, imag

    def _on_each_part(self, step: Step) -> _Parts | None:
        if step.kind in _LINEAR_KINDS and step.attrs.get("mode", "sum") in ("sum", "mean"):
            data, others = step.reads, []
        elif has_trait(step, Trait.MOVES_DATA) and not step.attrs.get("value"):
            data, others = step.reads[:1], list(step.inputs[1:])
        else:
            return None
        halves = zip(*map(self._split, data), strict=True)
        real, imag = (self._emit(step.kind, *half, *others, **step.attrs) for half in halves)
        return real, imag

    def _multiply(self, kind: str, x: _Parts, y: _Parts, **attrs: Any) -> _Parts:
        def product(a: Value, b: Value) -> Value:
            return self._emit(kind, a, b, **attrs)

        real = self._emit("sub", product(x[0], y[0]), product(x[1], y[1]))
        return real, self._emit("add", product(x[0], y[1]), product(x[1], y[0]))

    def _cast(self, x: _Parts, to: str) -> Value | _Parts:
        dtype = real_dtype(to)
        return (self._emit.cast(x[0], dtype), self._emit.cast(x[1], dtype)) if is_complex(to) else x[0]

    def _exp(self, x: _Parts) -> _Parts:
        magnitude = self._emit("exp", x[0])
        real, imag = (self._emit("mul", magnitude, self._emit(kind, x[1])) for kind in ("cos", "sin"))
        return real, imag

    def _squared_magnitude(self, x: _Parts) -> Value:
        return self._emit("add", *(self._emit("mul", part, part) for part in x))

    def _divide(self, x: _Parts, y: _Parts) -> _Parts:
        divisor = self._squared_magnitude(y)
        real, imag = self._multiply("mul", x, (y[0], self._emit("neg", y[1])))
        return self._emit("div", real, divisor), self._emit("div", imag, divisor)

    def _fft(self, x: _Parts, axis: int, length: Any, inverse: bool, onesided: bool, norm: str) -> Value | _Parts:
        """The `fft` step that this leaves is two-sided, and holds the parts in a last axis, as DFT does."""
        emit = self._emit
        signal = _cut_or_padded(emit, emit.stack(x, -1), axis, length // 2 + 1 if inverse and onesided else length)
        if inverse and onesided:
            mirrored = emit.flip(emit.slice(signal, axis, 1, (length + 1) // 2), [axis])
            signal = emit("concat", signal, emit("mul", mirrored, literal(np.array([1, -1]), x[0].dtype)), axis=axis)
        spectrum = Value(signal.shape, signal.dtype)
        attrs = Attributes(axis=axis, length=length, inverse=inverse, onesided=False, norm="backward")
        emit.steps.append(Step("fft", (signal,), (spectrum,), attrs))
        if norm != "backward":
            power = (1 if inverse else -1) * (0.5 if norm == "ortho" else 1)
            factor = math.pow(length, power) if isinstance(length, int) else emit("pow", literal(length), float(power))
            spectrum = emit("mul", spectrum, factor)
        if onesided and not inverse:
            spectrum = emit.slice(spectrum, axis, 0, length // 2 + 1)
        real, imag = emit.select(spectrum, -1, 0), emit.select(spectrum, -1, 1)
        return real if inverse and onesided else (real, imag)


def _cut_or_padded(emit: Emitter, x: Value, axis: int, length: Any) -> Value:
    if x.dims[axis] == length:
        return x
    return padded_along(emit, x, axis, (0, length - x.dims[axis]))
