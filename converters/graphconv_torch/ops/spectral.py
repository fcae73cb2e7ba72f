"""Complex numbers, Fourier transforms and their windows."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphconv.convert import Array, Dim, Emitter, Rule, TensorType, Value, is_complex, is_float, literal, number
from graphconv_torch.ops.layout import padded, window_indices
from graphconv_torch.ops.table import OPS, dims, listed, rule

_OPPOSITE_NORM = {"backward": "forward", "forward": "backward", "ortho": "ortho"}
_FORWARD_NORMS = ("backward", "ortho", "forward")
"""By the code of the `_fft` kernels, which divide by 1, by the root of the length, or by the length."""


def _as_pairs(emit: Emitter, x: Value) -> Value:
    return emit.stack([emit("real", x), emit("imag", x)], -1)


def _from_pairs(emit: Emitter, x: Value) -> Value:
    return emit("complex", emit.select(x, -1, 0), emit.select(x, -1, 1))


def conjugate(emit: Emitter, x: Value) -> Value:
    return emit("conj", x) if is_complex(x.dtype) else x


def _angle(emit: Emitter, x: Value) -> Value:
    if is_complex(x.dtype):
        return emit("atan2", emit("imag", x), emit("real", x))
    return emit("where", emit("less", x, 0), math.pi, emit("mul", x, 0))


OPS.add(
    {
        "view_as_real": _as_pairs,
        "view_as_complex": _from_pairs,
        "real": lambda emit, x: emit("real", x) if is_complex(x.dtype) else x,
        "imag": lambda emit, x: emit("imag", x),
        "complex": lambda emit, real, imag: emit("complex", real, imag),
        "conj _conj conj_physical _conj_physical": conjugate,
        "angle": _angle,
        "polar": lambda emit, size, angle: emit(
            "complex", emit("mul", size, emit("cos", angle)), emit("mul", size, emit("sin", angle))
        ),
    }
)


def _transform(
    emit: Emitter, x: Value, axes: Sequence[int], lengths: Sequence[Dim], form: str, norm: str | None
) -> Value:
    """`form` is the name of a one-dimensional transform. It applies to the last axis, and a complex one to the rest."""
    norm = norm or "backward"
    x = x if is_float(x.dtype) or is_complex(x.dtype) else emit.cast(x, "float32")
    *others, (axis, length) = zip(axes, lengths, strict=True)
    last = {"axis": axis, "length": length, "onesided": form not in ("fft", "ifft")}
    if form == "rfft":
        x = emit("fft", x, norm=norm, **last)
    elif form == "ihfft":
        x = emit("conj", emit("fft", x, norm=_OPPOSITE_NORM[norm], **last))
    for other_axis, other_length in others:
        x = emit("fft", x, axis=other_axis, length=other_length, inverse=form.startswith("i"), norm=norm)
    if form == "hfft":
        return emit("fft", conjugate(emit, x), inverse=True, norm=_OPPOSITE_NORM[norm], **last)
    return x if form in ("rfft", "ihfft") else emit("fft", x, inverse=form != "fft", norm=norm, **last)


def _public_transform(form: str, usual_axes: Sequence[int] | None) -> Rule:
    def lower(
        emit: Emitter, x: Value, *, n: Any = None, s: Any = None, dim: Any = None, norm: Any = None, result: TensorType
    ) -> Value:
        sizes = s if n is None else [n]
        axes = listed(dim) if dim is not None else usual_axes or range(-len(sizes or x.dims), 0)
        lengths = [dims(result)[axis] for axis in axes]
        if form in ("rfft", "ihfft"):  # the result has only half of the last axis
            lengths[-1] = sizes[-1] if sizes and sizes[-1] != -1 else x.dims[axes[-1]]
        return _transform(emit, x, axes, lengths, form, norm)

    return lower


for _form in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    for _suffix, _axes in {"": [-1], "2": [-2, -1], "n": None}.items():
        OPS.add({f"fft_{_form}{_suffix}": _public_transform(_form, _axes)})


@rule("_fft_r2c _fft_c2c")
def _kernel(
    emit: Emitter, x: Value, *, dim: Sequence[int], normalization: int, onesided: bool = False, forward: bool = True
) -> Value:
    norm, lengths = _FORWARD_NORMS[normalization], [x.dims[axis] for axis in dim]
    if forward:
        return _transform(emit, x, dim, lengths, "rfft" if onesided else "fft", norm)
    return _transform(emit, x, dim, lengths, "ifft", _OPPOSITE_NORM[norm])


@rule("_fft_c2r")
def _kernel_to_real(emit: Emitter, x: Value, *, dim: Sequence[int], normalization: int, last_dim_size: Dim) -> Value:
    lengths = [*(x.dims[axis] for axis in dim[:-1]), last_dim_size]
    return _transform(emit, x, dim, lengths, "irfft", _OPPOSITE_NORM[_FORWARD_NORMS[normalization]])


def _frame_window(emit: Emitter, window: Value | None, length: int | None, n_fft: int) -> Value:
    """The window in the middle of a frame."""
    window = window or literal(np.ones(length or n_fft), "float32")
    spare = n_fft - number(window.dims[0])
    return padded(emit, window, [spare // 2, spare - spare // 2]) if spare else window


@rule("stft")
def _stft(
    emit: Emitter,
    x: Value,
    n_fft: int,
    *,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Value | None = None,
    center: bool = False,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    result: TensorType,
) -> Value:
    x = padded(emit, x, [n_fft // 2] * 2, mode=pad_mode) if center else x
    bins, count = dims(result)[x.rank - 1 : x.rank + 1]
    frames = emit("gather", x, window_indices(emit, count, hop_length or n_fft // 4, n_fft), axis=-1)
    frames = emit("mul", frames, _frame_window(emit, window, win_length, n_fft))
    spectra = emit("fft", frames, length=n_fft, onesided=bins != n_fft, norm="ortho" if normalized else "backward")
    spectra = emit.move_axis(spectra, -1, -2)
    return spectra if is_complex(result.dtype) else _as_pairs(emit, spectra)


@rule("istft")
def _istft(
    emit: Emitter,
    spectra: Value,
    n_fft: int,
    *,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Value | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: Dim | None = None,
    return_complex: bool = False,
    result: TensorType,
) -> Value:
    """The frames are added up where they overlap, and divided by the same sum of the squared window."""
    hop, count = hop_length or n_fft // 4, spectra.dims[-1]
    window = _frame_window(emit, window, win_length, n_fft)
    spectra = emit.move_axis(spectra, -1, -2)
    if not return_complex:
        spectra = emit.slice(spectra, -1, 0, n_fft // 2 + 1)
    norm = "ortho" if normalized else "backward"
    frames = emit("fft", spectra, length=n_fft, inverse=True, onesided=not return_complex, norm=norm)
    places, total = window_indices(emit, count, hop, n_fft), n_fft + hop * (count - 1)

    def overlap_add(rows: Value) -> Value:
        zeros = emit("fill", shape=(*rows.dims[:-2], total), value=0, dtype=rows.dtype)
        return emit("index_put", zeros, rows, *[None] * (rows.rank - 2), places, reduction="add")

    envelope = overlap_add(emit("expand", emit("mul", window, window), shape=(count, n_fft)))
    signal = emit("div", overlap_add(emit("mul", frames, window)), envelope)
    start = n_fft // 2 if center else 0
    return padded(emit, signal, [-start, dims(result)[-1] + start - total])


def _window(shape: Callable[..., Array]) -> Rule:
    """`shape` gives the window's values at some places, which run from 0 to 1."""

    def lower(emit: Emitter, length: Dim, *, periodic: bool = True, result: TensorType, **parameters: float) -> Value:
        count = number(length)
        places = np.arange(count) / max(count if periodic else count - 1, 1)
        return literal(shape(places, **parameters) if count > 1 else np.ones(count), result.dtype)

    return lower


def _cosines(at: Array, alpha: float = 0.54, beta: float = 0.46) -> Array:
    return np.asarray(alpha - beta * np.cos(2 * np.pi * at))


OPS.add(
    {
        "hann_window": _window(lambda at: _cosines(at, 0.5, 0.5)),
        "hamming_window": _window(_cosines),
        "blackman_window": _window(lambda at: _cosines(at, 0.42, 0.5) + 0.08 * np.cos(4 * np.pi * at)),
        "bartlett_window": _window(lambda at: 1 - np.abs(2 * at - 1)),
        "kaiser_window": _window(lambda at, beta=12.0: np.i0(beta * np.sqrt(1 - (2 * at - 1) ** 2)) / np.i0(beta)),
    }
)
