"""Operators that are counted but not run. Most have no one right value: they are random, or not unique."""

from collections.abc import Sequence

from graphconv.convert import Emitter, Rule, TensorType, Value, number, product
from graphconv_megengine.ops.sampling import position_sensitive
from graphconv_megengine.ops.support import counted, scalar


def svd(emit: Emitter, x: Value, *, full_matrices: bool = False, compute_uv: bool = True) -> Sequence[Value]:
    """The flops are Golub and Van Loan's estimate for a thin decomposition."""
    *batch, rows, columns = x.dims
    short, long = sorted(map(number, (rows, columns)))
    shapes = [(rows, rows if full_matrices else short), (short,), (columns if full_matrices else short, columns)]
    if not compute_uv:
        shapes = [(short,)]
    types = [TensorType((*batch, *shape), x.dtype) for shape in shapes]
    return emit.opaque("SVD", [x], types, flops=product(batch) * (14 * long * short**2 + 8 * short**3))


def _drawn_like_input(name: str) -> Rule:
    return lambda emit, x, *rest: counted(emit, name, [x, *rest], x.dims)


def _shuffle(emit: Emitter, x: Value) -> Sequence[Value]:
    return emit.opaque("ShuffleRNG", [x], [TensorType(x.shape, x.dtype), TensorType(x.dims[:1], "int32")])


def _blur(emit: Emitter, x: Value, *, kernel: Sequence[int]) -> Value:
    return counted(emit, "GaussianBlur", [x], x.dims, flops=2 * sum(kernel))


RULES: dict[str, Rule] = {
    **{name: _drawn_like_input(name) for name in ("GammaRNG", "BetaRNG", "PoissonRNG", "ExponentialRNG")},
    "PermutationRNG": lambda emit, n, *, dtype: counted(emit, "PermutationRNG", [n], [scalar(n)], dtype=dtype),
    "MultinomialRNG": lambda emit, x, *, num_samples: counted(
        emit, "MultinomialRNG", [x], [*x.dims[:-1], num_samples], dtype="int32"
    ),
    "ShuffleRNG": _shuffle,
    "SVD": svd,
    "GaussianBlur": _blur,
    "DeformablePSROIPoolingForward": position_sensitive,
}
