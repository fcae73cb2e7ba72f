"""Matrix products and attention."""

import math
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphconv.errors import ShapeError
from graphconv.ir import Array, Dim, TensorType, Value, product
from graphconv.ir.dtypes import promote
from graphconv.ops.kind import Cost, Kind, Trait, bias_flops, define
from graphconv.ops.kinds.tensors.reduction import SOFTMAX_FLOPS
from graphconv.ops.schema import (
    FLAG,
    NUMBER,
    TEXT,
)
from graphconv.ops.shapes import broadcast, number, require_equal
from graphconv.ops.special import softmax


def _matmul_type(a: Value, b: Value) -> TensorType:
    if not a.rank or not b.rank:
        raise ShapeError("a matrix product cannot take a scalar")
    require_equal(a.dims[-1], b.dims[-min(b.rank, 2)], "the inner sizes of a matrix product differ")
    rows, columns = a.dims[-2:-1], b.dims[-1:] if b.rank > 1 else ()
    return TensorType(broadcast([a.dims[:-2], b.dims[:-2]]) + rows + columns, promote(a.dtype, b.dtype))


def _matmul_cost(out: Value, a: Value, b: Value) -> Cost:
    inner = a.dims[-1]
    return Cost(out.size * (inner if isinstance(inner, int) else b.dims[-min(b.rank, 2)]))


def _matmul(a: Array, b: Array) -> Any:
    if a.ndim > 2 and b.ndim == 2:  # one large product instead of a stack of small ones
        return (a.reshape(math.prod(a.shape[:-1]), a.shape[-1]) @ b).reshape(*a.shape[:-1], b.shape[1])
    return a @ b


def _linear_type(x: Value, weight: Value, bias: Value | None = None) -> TensorType:
    if not x.rank:
        raise ShapeError("a linear layer cannot take a scalar")
    require_equal(weight.rank, 2, "the rank of a linear layer's weight is wrong")
    require_equal(x.dims[-1], weight.dims[1], "the input's features do not fit the weight")
    return TensorType((*x.dims[:-1], weight.dims[0]), promote(x.dtype, weight.dtype))


def _linear_cost(out: Value, x: Value, weight: Value, bias: Value | None = None) -> Cost:
    return Cost(out.size * weight.dims[1], bias_flops(out, bias))


def _linear(x: Array, weight: Array, bias: Array | None = None) -> Any:
    result = _matmul(x, weight.T)
    return result if bias is None else result + bias


def _normalise_einsum(*operands: Value, equation: str) -> dict[str, Any]:
    """Write out the ellipsis and the output."""
    left, arrow, output = "".join(equation.split()).partition("->")
    terms = left.split(",")
    require_equal(len(terms), len(operands), f"the operands do not fit the equation {equation}")
    spans = [x.rank - len(term) + 3 if "..." in term else 0 for term, x in zip(terms, operands, strict=True)]
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)[: max(spans)]
    if not arrow:
        output = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    terms = [term.replace("...", spare[len(spare) - span :]) for term, span in zip(terms, spans, strict=True)]
    return {"equation": f"{','.join(terms)}->{output.replace('...', spare)}"}


def _einsum_sizes(operands: Sequence[Value], equation: str) -> tuple[list[str], str, dict[str, Dim]]:
    left, output = equation.split("->")
    sizes: dict[str, Dim] = {}
    for term, x in zip(left.split(","), operands, strict=True):
        require_equal(len(term), x.rank, f"a rank does not fit the equation {equation}")
        for letter, dim in zip(term, x.dims, strict=True):
            (sizes[letter],) = broadcast([(sizes.get(letter, 1),), (dim,)])
    return left.split(","), output, sizes


def _einsum_type(*operands: Value, equation: str) -> TensorType:
    _, output, sizes = _einsum_sizes(operands, equation)
    return TensorType(tuple(sizes[letter] for letter in output), promote(*(x.dtype for x in operands)))


def _einsum_cost(_out: Value, *operands: Value, equation: str) -> Cost:
    """Operands are contracted in pairs, left to right. A pair with no axis to sum over is elementwise."""
    terms, output, sizes = _einsum_sizes(operands, equation)
    macs: Dim = 0
    other: Dim = 0
    held: set[str] = set()
    for position, term in enumerate(terms):
        needed = set(output).union(*terms[position + 1 :])
        axes = set(term) & (needed | held)
        if axes != set(term):  # an axis of this operand alone is summed first
            other += product(sizes[letter] for letter in set(term))
        work = product(sizes[letter] for letter in held | axes)
        if (held & axes) - needed:
            macs += work
        elif position:
            other += work
        held = (held | axes) & needed
    return Cost(macs, other)


def _normalise_attention(q: Value, *_: Value | None, scale: float | None, causal: bool) -> dict[str, Any]:
    return {"scale": 1 / math.sqrt(number(q.dims[-1])) if scale is None else scale, "causal": bool(causal)}


def _attention_type(q: Value, k: Value, v: Value, mask: Value | None = None, **_: Any) -> TensorType:
    if min(q.rank, k.rank, v.rank) < 2:
        raise ShapeError("queries, keys and values must each have a length and a size")
    require_equal(q.dims[-1], k.dims[-1], "queries and keys differ in size")
    require_equal(k.dims[-2], v.dims[-2], "keys and values differ in length")
    batch = broadcast([q.dims[:-3], k.dims[:-3]])
    heads = k.dims[-3:-2] if q.dims[-3:-2] in ((), (1,)) and k.rank > 2 else q.dims[-3:-2]
    return TensorType((*batch, *heads, q.dims[-2], v.dims[-1]), q.dtype)


def _attention_cost(out: Value, q: Value, k: Value, v: Value, mask: Value | None = None, **_: Any) -> Cost:
    scores = product(out.dims[:-1]) * k.dims[-2]
    scale_and_mask_flops = 1 if mask is None else 2
    return Cost(scores * (q.dims[-1] + v.dims[-1]), scores * (scale_and_mask_flops + SOFTMAX_FLOPS))


def _attention(q: Array, k: Array, v: Array, mask: Array | None = None, *, scale: float, causal: bool) -> Any:
    if q.ndim > 2 and k.ndim > 2 and 1 < k.shape[-3] < q.shape[-3]:
        k, v = (np.repeat(x, q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    scores = (q * scale) @ k.swapaxes(-1, -2)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if causal:
        scores = np.where(np.tri(scores.shape[-2], scores.shape[-1], dtype=np.bool_), scores, -np.inf)
    return np.where(np.isneginf(scores).all(-1, keepdims=True), 0, softmax(scores, -1)) @ v


define(
    Kind(
        "matmul",
        "NumPy's matrix product: leading axes broadcast, and a vector loses its axis.",
        inputs=["a", "b"],
        shape=_matmul_type,
        cost=_matmul_cost,
        run=_matmul,
        traits=Trait.PRODUCT,
    ),
    Kind(
        "linear",
        "`x @ weight.T + bias`. The weight is [out, in], and the bias [out].",
        inputs=["x", "weight", "bias?"],
        shape=_linear_type,
        cost=_linear_cost,
        run=_linear,
        traits=Trait.PRODUCT,
    ),
    Kind(
        "einsum",
        "A sum of products in Einstein's notation.",
        inputs=["*operands"],
        attributes={"equation": TEXT},
        normalise=_normalise_einsum,
        shape=_einsum_type,
        cost=_einsum_cost,
        run=lambda *operands, equation: np.einsum(equation, *operands, optimize=True),
        traits=Trait.PRODUCT,
    ),
    Kind(
        "attention",
        "`softmax(scale * q @ k.T + mask) @ v`, where all are [..., heads, length, size]. Keys and values may have "
        "fewer heads, each shared by several queries. A boolean mask keeps what is true, and any other is added. "
        "The causal mask starts at the top left. A row that is wholly masked gives zeros. "
        "The scale is `1 / sqrt(size)` by default.",
        inputs=["q", "k", "v", "mask?"],
        attributes={"scale": NUMBER.defaulting_to(None), "causal": FLAG.defaulting_to(False)},
        normalise=_normalise_attention,
        shape=_attention_type,
        cost=_attention_cost,
        run=_attention,
        traits=Trait.PRODUCT,
    ),
)
