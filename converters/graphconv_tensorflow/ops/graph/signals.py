"""Fourier transforms, and the ops that decode sound and images."""

from functools import partial
from typing import Any

from graphconv.convert import UNKNOWN, Dim, Emitter, ShapeError, TensorType, Value, maximum
from graphconv_tensorflow.ops.common.arguments import integers, sized, with_rank
from graphconv_tensorflow.ops.graph.table import OPS


def _complex_fft(axes: int, inverse: bool, emit: Emitter, x: Value) -> Value:
    for axis, length in enumerate(sized(x.dims[-axes:], axes, "signal"), x.rank - axes):
        x = emit("fft", x, axis=axis, length=length, inverse=inverse)
    return x


def _real_fft(emit: Emitter, x: Value, lengths: Value) -> Value:
    for axis, length in enumerate(reversed(integers(lengths)), 1):
        x = emit("fft", x, axis=-axis, length=length, onesided=axis == 1)
    return x


def _inverse_real_fft(emit: Emitter, x: Value, lengths: Value) -> Value:
    for axis, length in enumerate(integers(lengths), -len(integers(lengths))):
        x = emit("fft", x, axis=axis, length=length, inverse=True, onesided=axis == -1)
    return x


for _axes, _suffix in enumerate(("", "2D", "3D"), 1):
    OPS.add(
        {f"FFT{_suffix}": partial(_complex_fft, _axes, False), f"IFFT{_suffix}": partial(_complex_fft, _axes, True)}
    )
    OPS.add({f"RFFT{_suffix}": _real_fft, f"IRFFT{_suffix}": _inverse_real_fft})


@OPS.rule("DecodeWav", runs=False)
def _decode_wav(
    emit: Emitter, content: Value, *, desired_channels: int = -1, desired_samples: int = -1
) -> tuple[Value, ...]:
    shape = tuple(size if size >= 0 else UNKNOWN for size in (desired_samples, desired_channels))
    return emit.opaque("DecodeWav", [content], [TensorType(shape, "float32"), TensorType((), "int32")])


@OPS.rule("DecodeJpeg", "DecodePng", runs=False)
def _decode_image(
    emit: Emitter, content: Value, *, channels: int = 0, dtype: str = "uint8", **_: Any
) -> tuple[Value, ...]:
    return emit.opaque("decoding an image", [content], [TensorType((UNKNOWN, UNKNOWN, channels or UNKNOWN), dtype)])


@OPS.rule("AudioSpectrogram", runs=False)
def _spectrogram(emit: Emitter, audio: Value, *, window_size: int, stride: int, **_: Any) -> tuple[Value, ...]:
    """Each window is padded to a power of two, and its transform costs the customary 5 n log2(n)."""
    if min(window_size, stride) < 1:
        raise ShapeError("a window's size and stride must be positive")
    samples, channels = with_rank(audio, 2).dims
    log_length = (window_size - 1).bit_length()
    frames: Dim = maximum((samples - window_size) // stride + 1, 0)
    result = TensorType((channels, frames, 2**log_length // 2 + 1), "float32")
    return emit.opaque("AudioSpectrogram", [audio], [result], flops=channels * frames * 5 * 2**log_length * log_length)


@OPS.rule("Mfcc", runs=False)
def _mfcc(
    emit: Emitter,
    spectrogram: Value,
    sample_rate: Value,
    *,
    filterbank_channel_count: int = 40,
    dct_coefficient_count: int = 13,
    **_: Any,
) -> tuple[Value, ...]:
    """Each bin adds to two bands, and a cosine transform of the bands' logarithms follows."""
    channels, frames, bins = with_rank(spectrogram, 3).dims
    per_frame = 4 * bins + filterbank_channel_count * (1 + 2 * dct_coefficient_count)
    result = TensorType((channels, frames, dct_coefficient_count), "float32")
    return emit.opaque("Mfcc", [spectrogram, sample_rate], [result], flops=channels * frames * per_frame)
