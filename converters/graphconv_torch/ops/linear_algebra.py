"""Inverses, distances and factorisations. They are counted by the textbook, and none of it is MACs."""

from typing import Any

from graphconv.convert import Emitter, TensorType, Value, literal, minimum
from graphconv_torch.ops.reduction import vector_norm
from graphconv_torch.ops.table import OPS, counted, dims, rule

OPS.add({"inverse linalg_inv linalg_inv_ex": lambda emit, x, *, check_errors=False: emit("inverse", x)})
counted(
    "linalg_pinv linalg_det _linalg_det linalg_slogdet _linalg_slogdet logdet "
    "cholesky linalg_cholesky linalg_cholesky_ex linalg_qr linalg_svd _linalg_svd linalg_svdvals svd linalg_eig "
    "linalg_eigvals linalg_eigh _linalg_eigh linalg_eigvalsh linalg_lu linalg_lu_factor_ex linalg_matrix_exp",
    lambda _out, x, *_: 2 * x.size * minimum(*x.dims[-2:]),
)
counted(
    "linalg_solve linalg_solve_ex _linalg_solve_ex linalg_solve_triangular triangular_solve cholesky_solve "
    "linalg_lstsq",
    lambda _out, a, b, *_: 2 * (a.size + b.size) * a.dims[-1],
)
counted("pdist _pdist_forward", lambda out, x, *_: 3 * out.size * x.dims[-1])


@rule("cdist _cdist_forward _euclidean_dist")
def _distances(emit: Emitter, a: Value, b: Value, *, p: float = 2, compute_mode: Any = None) -> Value:
    differences = emit("sub", emit.unsqueeze(a, [-2]), emit.unsqueeze(b, [-3]))
    return vector_norm(emit, differences, ord=p, dim=-1)


@rule("cross")
def _cross(emit: Emitter, a: Value, b: Value, *, dim: int | None = None, result: TensorType) -> Value:
    """Without a `dim`, it takes the first axis of length 3."""
    axis = dim if dim is not None else dims(result).index(3)

    def rotated(x: Value, by: int) -> Value:
        return emit("gather", x, literal([(place + by) % 3 for place in range(3)], "int64"), axis=axis)

    return emit("sub", emit("mul", rotated(a, 1), rotated(b, 2)), emit("mul", rotated(a, 2), rotated(b, 1)))


OPS.add({"linalg_cross": lambda emit, a, b, *, dim=-1, result: _cross(emit, a, b, dim=dim, result=result)})
