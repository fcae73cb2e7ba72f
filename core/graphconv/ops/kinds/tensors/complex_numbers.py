"""Complex numbers and the Fourier transform. The arithmetic kinds take complex inputs too."""

import math
from typing import Any

import numpy as np

from graphconv.ir import UNKNOWN, Array, Dim, Symbol, TensorType, Value
from graphconv.ir.dtypes import complex_dtype, real_dtype
from graphconv.ops.kind import Cost, Kind, Trait, define, same_type
from graphconv.ops.kinds.tensors.elementwise import arithmetic_type, real_type
from graphconv.ops.schema import AXIS, DIM, FLAG, one_of
from graphconv.ops.shapes import replaced


def _complex_type(real: Value, imag: Value) -> TensorType:
    shape, dtype = arithmetic_type(real, imag)
    return TensorType(shape, complex_dtype(dtype))


def _complex(real: Array, imag: Array) -> Array:
    """`real + 1j * imag` would turn an infinite part into NaN."""
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), np.result_type(real, imag, np.complex64))
    result.real, result.imag = real, imag
    return result


def _fft_type(x: Value, axis: int, length: Dim, inverse: bool, onesided: bool, norm: str) -> TensorType:
    if onesided and inverse:
        return TensorType(replaced(x.dims, axis, length), real_dtype(x.dtype))
    return TensorType(replaced(x.dims, axis, length // 2 + 1 if onesided else length), complex_dtype(x.dtype))


def _fft_cost(out: Value, _x: Value, axis: int, length: Dim, **_: Any) -> Cost:
    """The customary 5 n log2(n) flops for each transform."""
    if isinstance(length, Symbol):
        return Cost(0, UNKNOWN)
    transforms = math.prod(replaced(out.dims, axis))
    return Cost(0, transforms * 5 * length * max(length - 1, 0).bit_length())


def _fft(x: Array, axis: int, length: int, inverse: bool, onesided: bool, norm: Any) -> Array:
    forward, backward = (np.fft.rfft, np.fft.irfft) if onesided else (np.fft.fft, np.fft.ifft)
    return (backward if inverse else forward)(x, length, axis, norm)


define(
    Kind(
        "complex",
        "Complex numbers from their parts.",
        inputs=["real", "imag"],
        shape=_complex_type,
        run=_complex,
        traits=Trait.ELEMENTWISE,
    ),
    Kind("real", "The real part.", inputs=["x"], shape=real_type, run=np.real, traits=Trait.ELEMENTWISE),
    Kind("imag", "The imaginary part.", inputs=["x"], shape=real_type, run=np.imag, traits=Trait.ELEMENTWISE),
    Kind("conj", "The complex conjugate.", inputs=["x"], shape=same_type, run=np.conj, traits=Trait.ELEMENTWISE),
    Kind(
        "fft",
        "The Fourier transform along one axis, of a signal that is cut or padded to `length`. With `onesided` the "
        "signal is real, and the spectrum is its first half. `norm` names the direction that divides by the length.",
        inputs=["x"],
        attributes={
            "axis": AXIS.defaulting_to(-1),
            "length": DIM,
            "inverse": FLAG.defaulting_to(False),
            "onesided": FLAG.defaulting_to(False),
            "norm": one_of("backward", "forward", "ortho").defaulting_to("backward"),
        },
        shape=_fft_type,
        cost=_fft_cost,
        run=_fft,
    ),
)
