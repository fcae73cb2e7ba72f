"""Losses, Fourier transforms and matrix factorisations. They are counted by the textbook, and none of it is MACs."""

import math
from typing import Any

from graphconv.convert import Dim, Emitter, TensorType, Value, number, product
from graphconv_torch.ops.table import counted, dims, listed, per_operand, per_result, rule

_TRANSFORMS = [
    f"fft_{kind}{axes}" for kind in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft") for axes in ("", "2", "n")
]


def _fft_flops(elements: Dim, length: Dim) -> Dim:
    return elements * 5 * math.ceil(math.log2(max(number(length), 1)))


def _transform(op: str) -> None:
    usual = {"2": [-2, -1], "n": None}.get(op[-1], [-1])

    @rule(op, runs=False)
    def spelling(emit: Emitter, x: Value, /, dim: Any = usual, *, result: TensorType, **_: Any) -> Value:
        full = [max(number(a), number(b)) for a, b in zip(x.dims, dims(result), strict=True)]
        length = product(full if dim is None else (full[axis] for axis in listed(dim)))
        return emit.opaque(op, [x], [result], flops=_fft_flops(product(full), length))[0]


for _op in (*_TRANSFORMS, "_fft_r2c", "_fft_c2c", "_fft_c2r"):
    _transform(_op)


@rule("stft istft", runs=False)
def _short_time(emit: Emitter, x: Value, /, n_fft: int, window: Any = None, *, result: TensorType, **_: Any) -> Value:
    spectrum = x if x.rank > len(dims(result)) else Value(*result)
    shape = spectrum.dims if "complex" in str(spectrum.dtype) else spectrum.dims[:-1]
    samples = product(shape[:-2]) * shape[-1] * n_fft
    inputs = [x, window] if window else [x]
    return emit.opaque("stft", inputs, [result], flops=samples + _fft_flops(samples, n_fft))[0]


counted("view_as_real view_as_complex real imag complex conj _conj conj_physical")
counted("polar angle", per_result(1))
counted("nll_loss nll_loss_nd nll_loss2d nll_loss_forward nll_loss2d_forward", lambda _out, _x, target, *_: target.size)
counted("mse_loss l1_loss smooth_l1_loss huber_loss", per_operand(3))
counted("cross_entropy_loss binary_cross_entropy binary_cross_entropy_with_logits kl_div", per_operand(6))
counted("ctc_loss _ctc_loss multi_margin_loss multilabel_margin_loss_forward soft_margin_loss", per_operand(6))
counted(
    "inverse linalg_inv linalg_inv_ex linalg_pinv linalg_det _linalg_det linalg_slogdet _linalg_slogdet logdet "
    "cholesky linalg_cholesky linalg_cholesky_ex linalg_qr linalg_svd _linalg_svd linalg_svdvals svd linalg_eig "
    "linalg_eigvals linalg_eigh _linalg_eigh linalg_eigvalsh linalg_lu linalg_lu_factor_ex linalg_matrix_exp",
    lambda _out, x, *_: 2 * x.size * min(map(number, x.dims[-2:])),
)
counted(
    "linalg_solve linalg_solve_ex _linalg_solve_ex linalg_solve_triangular triangular_solve cholesky_solve "
    "linalg_lstsq",
    lambda _out, a, b, *_: 2 * (a.size + b.size) * a.dims[-1],
)
counted("linalg_cross cross", per_result(3))
