"""Ops that work along axes: reductions, norms, scans, sorting and softmax."""

import math
from typing import Any

from graphconv.convert import Dim, Emitter, Results, Rule, TensorType, Value, is_complex, is_float, literal, product
from graphconv_torch.ops.elementwise import scaled, typed
from graphconv_torch.ops.layout import flat
from graphconv_torch.ops.table import OPS, counted, listed, per_operand, rule


def reduced(emit: Emitter, x: Value, mode: str, dim: Any = None, keepdim: bool = False) -> Value:
    """No axes, or an empty list of them, means all."""
    return emit("reduce", x, mode=mode, axes=None if dim is None else listed(dim) or None, keepdims=keepdim)


def _reduction(mode: str) -> Rule:
    return lambda emit, x, *, dim=None, keepdim=False, result: reduced(emit, typed(emit, x, result), mode, dim, keepdim)


def _position(mode: str) -> Rule:
    def lower(emit: Emitter, x: Value, *, dim: int | None = None, keepdim: bool = False) -> Value:
        if dim is None or not x.rank:
            found = emit("arg_reduce", flat(emit, x), mode=mode, axis=0)
            return emit.reshape(found, [1] * x.rank if keepdim else [])
        return emit("arg_reduce", x, mode=mode, axis=dim, keepdims=keepdim)

    return lower


def _extreme(mode: str) -> Rule:
    """Of all elements, of two tensors, or along an axis together with its position."""

    def lower(emit: Emitter, x: Value, *, other: Any = None, dim: int | None = None, keepdim: bool = False) -> Any:
        if other is not None:
            return emit(mode, x, other)
        value = reduced(emit, x, mode, dim, keepdim)
        return value if dim is None else (value, _position(mode)(emit, x, dim=dim, keepdim=keepdim))

    return lower


def _spread(root: bool, with_mean: bool) -> Rule:
    def lower(
        emit: Emitter,
        x: Value,
        *,
        dim: Any = None,
        unbiased: bool = True,
        keepdim: bool = False,
        correction: Any = None,
    ) -> Any:
        y = reduced(emit, x, "var", dim, keepdim)
        lost = int(unbiased) if correction is None else correction
        count = product(x.dims[axis] for axis in emit.steps[-1].attrs["axes"])
        if lost and isinstance(count, int):
            y = scaled(emit, y, count / (count - lost) if count > lost else math.nan)
        elif lost:
            size = emit.cast(literal(count), y.dtype)
            y = emit("mul", y, emit("div", size, emit("sub", size, lost)))
        y = emit("sqrt", y) if root else y
        return (y, reduced(emit, x, "mean", dim, keepdim)) if with_mean else y

    return lower


def _softmax(kind: str) -> Rule:
    return lambda emit, x, dim, *, half_to_float=False, result: emit(kind, typed(emit, x, result), axis=dim)


def _scan(mode: str) -> Rule:
    return lambda emit, x, dim, *, result: emit("scan", typed(emit, x, result), mode=mode, axis=dim) if x.rank else x


@rule("linalg_vector_norm")
def vector_norm(emit: Emitter, x: Value, *, ord: Any = 2, dim: Any = None, keepdim: bool = False) -> Value:
    if ord in (1, 2):
        return reduced(emit, emit("abs", x) if is_complex(x.dtype) else x, f"l{int(ord)}", dim, keepdim)
    if ord == 0:
        return reduced(emit, emit("not_equal", x, 0), "sum", dim, keepdim)
    if math.isinf(ord):
        return reduced(emit, emit("abs", x), "max" if ord > 0 else "min", dim, keepdim)
    return emit("pow", reduced(emit, emit("pow", emit("abs", x), ord), "sum", dim, keepdim), 1 / ord)


@rule("sort")
def _sort(emit: Emitter, x: Value, *, dim: int = -1, descending: bool = False, stable: Any = None) -> Any:
    return emit.several("top_k", x, k=x.dims[dim], axis=dim, largest=descending)


@rule("kthvalue")
def _kth_value(emit: Emitter, x: Value, k: Dim, *, dim: int = -1, keepdim: bool = False) -> list[Value]:
    picked = [emit.slice(each, dim, k - 1, k) for each in emit.several("top_k", x, k=k, axis=dim, largest=False)]
    return picked if keepdim else [emit.squeeze(each, [dim]) for each in picked]


@rule("median")
def _median(emit: Emitter, x: Value, *, dim: int | None = None, keepdim: bool = False) -> list[Value]:
    """Of two middle elements it takes the lower. A NaN anywhere makes it NaN."""
    x, axis = (flat(emit, x), 0) if dim is None else (x, dim)
    middle, place = _kth_value(emit, x, (x.dims[axis] + 1) // 2, dim=axis, keepdim=keepdim)
    if is_float(x.dtype):
        middle = emit("where", reduced(emit, emit("isnan", x), "any", axis, keepdim), math.nan, middle)
    return [middle, place]


@rule("nansum")
def _nan_sum(emit: Emitter, x: Value, *, dim: Any = None, keepdim: bool = False, result: TensorType) -> Value:
    return reduced(emit, typed(emit, emit("where", emit("isnan", x), 0, x), result), "sum", dim, keepdim)


@rule("_safe_softmax")
def _safe_softmax(emit: Emitter, x: Value, dim: int, *, result: TensorType) -> Value:
    """A row that is masked throughout gives zeros."""
    masked = reduced(emit, emit("equal", x, -math.inf), "all", dim, True)
    return emit("where", masked, 0, emit("softmax", typed(emit, x, result), axis=dim))


@rule("aminmax")
def _aminmax(emit: Emitter, x: Value, *, dim: Any = None, keepdim: bool = False) -> list[Value]:
    return [reduced(emit, x, mode, dim, keepdim) for mode in ("min", "max")]


@rule("count_nonzero")
def _count_nonzero(emit: Emitter, x: Value, *, dim: Any = None) -> Value:
    return vector_norm(emit, x, ord=0, dim=dim)


@rule("norm frobenius_norm")
def _norm(emit: Emitter, x: Value, *, p: float | None = None, dim: Any = None, keepdim: bool = False) -> Value:
    return vector_norm(emit, x, ord=2 if p is None else p, dim=dim, keepdim=keepdim)


@rule("topk")
def _top_k(emit: Emitter, x: Value, *, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Results:
    return emit.several("top_k", x, k=k, axis=dim, largest=largest)


OPS.add({mode: _reduction(mode) for mode in ("sum", "mean", "prod", "any", "all", "logsumexp")})
OPS.add(
    {
        "amax": _reduction("max"),
        "amin": _reduction("min"),
        "max": _extreme("max"),
        "min": _extreme("min"),
        "argmax": _position("max"),
        "argmin": _position("min"),
        "var": _spread(root=False, with_mean=False),
        "std": _spread(root=True, with_mean=False),
        "var_mean": _spread(root=False, with_mean=True),
        "std_mean": _spread(root=True, with_mean=True),
        "softmax _softmax special_softmax": _softmax("softmax"),
        "log_softmax _log_softmax special_log_softmax": _softmax("log_softmax"),
        "cumsum": _scan("sum"),
        "cumprod": _scan("prod"),
        "argsort": lambda emit, x, **how: _sort(emit, x, **how)[1],
    }
)
counted("nanmedian mode quantile nanquantile cummax cummin _is_all_true", per_operand(1))
counted("logcumsumexp", per_operand(4))
