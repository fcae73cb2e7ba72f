"""Matrix products in all their forms."""

import string
from collections.abc import Sequence
from typing import Any

from graphconv.convert import Emitter, Value, axis_of
from graphconv_torch.ops.elementwise import scaled
from graphconv_torch.ops.spectral import conjugate
from graphconv_torch.ops.table import OPS, counted, rule


def _plus(emit: Emitter, offset: Value, product: Value, beta: float, alpha: float) -> Any:
    product = scaled(emit, product, alpha)
    return emit("add", product, scaled(emit, offset, beta)) if beta else product


def _outer(emit: Emitter, a: Value, b: Value) -> Value:
    return emit("mul", emit.unsqueeze(a, [1]), b)


@rule("linear mkldnn_linear")
def linear(emit: Emitter, x: Value, *, weight: Value, bias: Value | None = None) -> Value:
    if weight.rank == 2 and (bias is None or bias.shape == weight.dims[:1]):
        return emit("linear", x, weight, bias)
    y = emit("linear" if weight.rank == 2 else "matmul", x, weight)
    return y if bias is None else emit("add", y, bias)


@rule("addmm _sparse_addmm")
def _addmm(emit: Emitter, bias: Value, x: Value, weight: Value, *, beta: float = 1, alpha: float = 1) -> Any:
    if beta == alpha == 1 and bias.shape == weight.dims[1:]:
        return emit("linear", x, emit.transpose(weight, (1, 0)), bias)
    return _plus(emit, bias, emit("matmul", x, weight), beta, alpha)


@rule("tensordot")
def _tensordot(emit: Emitter, a: Value, b: Value, dims_a: Sequence[int], dims_b: Sequence[int]) -> Value:
    left, right = string.ascii_lowercase[: a.rank], list(string.ascii_uppercase[: b.rank])
    for i, j in zip(dims_a, dims_b, strict=True):
        right[j] = left[i]
    kept = [letter for letter in (*left, *right) if (letter in left) != (letter in right)]
    return emit("einsum", a, b, equation=f"{left},{''.join(right)}->{''.join(kept)}")


@rule("bilinear")
def _bilinear(emit: Emitter, a: Value, b: Value, weight: Value, *, bias: Value | None = None) -> Value:
    y = emit("einsum", a, weight, b, equation="...i,oij,...j->...o")
    return y if bias is None else emit("add", y, bias)


@rule("_trilinear")
def _trilinear(emit: Emitter, a: Value, b: Value, c: Value, *, sumdim: Sequence[int], **gaps: Any) -> Value:
    """Each operand lacks the axes that its `expand` argument lists."""
    letters = string.ascii_lowercase[: a.rank + len(gaps["expand1"])]

    def without(axes: Sequence[int]) -> str:
        dropped = {axis_of(axis, len(letters)) for axis in axes}
        return "".join(letter for axis, letter in enumerate(letters) if axis not in dropped)

    terms = ",".join(without(gaps[f"expand{i}"]) for i in (1, 2, 3))
    return emit("einsum", a, b, c, equation=f"{terms}->{without(sumdim)}")


OPS.add(
    {
        "matmul linalg_matmul mm bmm mv dot _sparse_mm": lambda emit, a, b: emit("matmul", a, b),
        "vdot": lambda emit, a, b: emit("matmul", conjugate(emit, a), b),
        "_int_mm": lambda emit, a, b: emit("matmul", emit.cast(a, "int32"), emit.cast(b, "int32")),
        "baddbmm addmv": lambda emit, x, a, b, *, beta=1, alpha=1: _plus(emit, x, emit("matmul", a, b), beta, alpha),
        "addbmm": lambda emit, x, a, b, *, beta=1, alpha=1: _plus(
            emit, x, emit("einsum", a, b, equation="bij,bjk->ik"), beta, alpha
        ),
        "addr": lambda emit, x, a, b, *, beta=1, alpha=1: _plus(emit, x, _outer(emit, a, b), beta, alpha),
        "outer ger": _outer,
        "einsum": lambda emit, equation, tensors, *, path=None: emit("einsum", *tensors, equation=equation),
    }
)
counted(
    "_scaled_mm _scaled_mm_v2 _weight_int4pack_mm_with_scales_and_zeros "
    "_weight_int8pack_mm _weight_int4pack_mm _weight_int4pack_mm_for_cpu",
    macs=lambda out, x, *_: out.size * x.dims[-1],
)
