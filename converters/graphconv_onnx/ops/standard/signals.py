"""Fourier transforms. ONNX keeps a complex number's two parts in the last axis, which has one entry for a real one."""

from graphconv.convert import UNKNOWN, Dim, Emitter, TensorType, Value, axis_of, replaced
from graphconv_onnx.ops.call import Call, Results, rule


def _numbers(op: Call, x: Value) -> Value:
    op.require(x.rank >= 2 and x.dims[-1] in (1, 2), "its last axis does not hold real or complex numbers")
    parts = [op.emit.select(x, -1, part) for part in range(2 if x.dims[-1] == 2 else 1)]
    return op.emit("complex", *parts) if len(parts) == 2 else parts[0]


def _parts(emit: Emitter, x: Value, dtype: str | None) -> Value:
    return emit.cast(emit.stack([emit("real", x), emit("imag", x)], -1), dtype)


@rule("DFT")
def _dft(op: Call) -> Results:
    emit, x, is_half, is_inverse = op.emit, op[0], bool(op.get("onesided")), bool(op.get("inverse"))
    signal = _numbers(op, x)
    axis = op.integer("axis", 2, -2 if op.opset >= 20 else 1)
    axis = axis_of(axis_of(axis, x.rank), signal.rank)
    gives_real = is_half and is_inverse
    length: Dim = 2 * (x.dims[axis] - 1) if gives_real else x.dims[axis]
    if op.optional(1) is not None:
        length = op.size("dft_length", 1)
    if length is UNKNOWN:
        shape = (*replaced(signal.dims, axis, UNKNOWN), 1 if gives_real else 2)
        return op.opaque(TensorType(shape, x.dtype), flops=UNKNOWN)
    result = emit("fft", signal, axis=axis, length=length, inverse=is_inverse, onesided=is_half)
    return emit.cast(emit.unsqueeze(result, [-1]), x.dtype) if gives_real else _parts(emit, result, x.dtype)


@rule("STFT")
def _stft(op: Call) -> Results:
    """[batch, samples, parts] to [batch, frames, frequencies, parts]."""
    emit, x, taper, is_half = op.emit, op.ranked(0, 2, 3), op.optional(2), bool(op.get("onesided", 1))
    signal = x if x.rank == 2 else _numbers(op, x)
    step, length = op.size("frame_step", 1), taper.size if taper else x.dims[1]
    if op.optional(3) is not None:
        length = op.size("frame_length", 3)
    if not (isinstance(step, int) and isinstance(length, int)):
        return op.opaque(TensorType((x.dims[0], UNKNOWN, UNKNOWN, 2), x.dtype), flops=UNKNOWN)
    windows = emit("unfold", emit.unsqueeze(signal, [1]), kernel=(length,), strides=step)
    frames = emit.move_axis(emit.squeeze(windows, [1]), 1, 2)
    if taper is not None:
        frames = emit("mul", frames, taper)
    return _parts(emit, emit("fft", frames, axis=2, length=length, onesided=is_half), x.dtype)
