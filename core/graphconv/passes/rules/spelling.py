"""Passes that spell a step out in simpler ones, so that fused and hand-written layers meet in one spelling."""

from graphconv.ir import Step, Value, product
from graphconv.ir.dtypes import is_float
from graphconv.passes.constants import is_constant
from graphconv.passes.engine import Replacement, Rewriter, rewrites
from graphconv.passes.rules.layers import LAYERS


def _affine(rw: Rewriter, y: Value, scale: Value | None = None, bias: Value | None = None) -> Value:
    y = y if scale is None else rw("mul", y, scale)
    return y if bias is None else rw("add", y, bias)


def _affine_by_channel(rw: Rewriter, y: Value, *vectors: Value | None) -> Value:
    shape = (y.dims[1], *[1] * (y.rank - 2))
    return _affine(rw, y, *(vector and rw.reshape(vector, shape) for vector in vectors))


@rewrites(*LAYERS)
def split_bias(rw: Rewriter, step: Step, x: Value, weight: Value, bias: Value | None = None) -> Replacement:
    """A layer's bias is an addition."""
    if bias is None:
        return None
    y = rw.again(step, x, weight)
    return rw("add", y, bias) if step.kind == "linear" else _affine_by_channel(rw, y, None, bias)


@rewrites("layer_norm", "rms_norm")
def split_affine(rw: Rewriter, step: Step, x: Value, *affine: Value | None) -> Replacement:
    """A normalisation's scale and bias are a product and a sum."""
    return _affine(rw, rw.again(step, x), *affine) if affine else None


@rewrites("group_norm")
def split_group_norm(rw: Rewriter, step: Step, x: Value, *affine: Value | None) -> Replacement:
    """A group norm is a layer norm over each group."""
    groups = step.attrs["groups"]
    grouped = rw.reshape(x, (x.dims[0], groups, product(x.dims[1:]) // groups))
    y = rw("layer_norm", grouped, axes=(2,), epsilon=step.attrs["epsilon"])
    return _affine_by_channel(rw, rw.reshape(y, x.dims), *affine)


@rewrites("batch_norm")
def split_training_batch_norm(rw: Rewriter, step: Step, x: Value, *vectors: Value | None) -> Replacement:
    """While training, a batch norm is a layer norm over all axes but the channels."""
    if not step.attrs["training"]:
        return None
    y = rw("layer_norm", x, axes=(0, *range(2, x.rank)), epsilon=step.attrs["epsilon"])
    return _affine_by_channel(rw, y, *vectors[:2])


@rewrites("linear")
def computed_linear_as_matmul(rw: Rewriter, step: Step, x: Value, weight: Value, *bias: Value | None) -> Replacement:
    """A linear layer whose weight is an activation is a plain product."""
    if is_constant(weight) or rw.made_by(weight, "dequantize"):
        return None
    return _affine(rw, rw("matmul", x, rw.transpose(weight, (1, 0))), None, *bias)


@rewrites("matmul")
def vector_as_matrix(rw: Rewriter, step: Step, a: Value, b: Value) -> Replacement:
    """A vector in a product is a matrix of one row or one column."""
    if min(a.rank, b.rank) > 1:
        return None
    left = a if a.rank > 1 else rw.unsqueeze(a, [0])
    right = b if b.rank > 1 else rw.unsqueeze(b, [1])
    return rw.reshape(rw("matmul", left, right), step.outputs[0].dims)


@rewrites("einsum")
def einsum_as_matmul(rw: Rewriter, step: Step, *operands: Value) -> Replacement:
    """A product of two, in which every axis is kept or is summed over both, is a matrix product."""
    inputs, output = step.attrs["equation"].split("->")
    terms = inputs.split(",")
    if any(len(set(term)) < len(term) for term in terms):
        return None
    if len(terms) == 1 and len(output) == len(inputs):
        return rw.transpose(operands[0], [inputs.index(letter) for letter in output])
    lengths = {pair for term, x in zip(terms, operands, strict=True) for pair in zip(term, x.dims, strict=True)}
    sizes = dict(lengths)
    if len(terms) != 2 or len(sizes) < len(lengths) or not set(terms[0]) ^ set(terms[1]) <= set(output):
        return None
    left, right = terms
    batch = [letter for letter in output if letter in left and letter in right]
    rows = [letter for letter in left if letter not in right]
    columns = [letter for letter in right if letter not in left]
    summed = [letter for letter in left if letter not in output]
    if rows and columns and output.endswith("".join(columns + rows)) and not any(map(is_constant, operands)):
        # Keras 2 multiplies the keys by the queries. Swapping the two saves transposing their product.
        operands, left, right, rows, columns = operands[::-1], right, left, columns, rows

    def matrices(x: Value, term: str, first: list[str], second: list[str]) -> Value:
        x = rw.transpose(x, [term.index(letter) for letter in batch + first + second])
        merged = [product(sizes[letter] for letter in group) for group in (first, second)]
        return rw.reshape(x, [*(sizes[letter] for letter in batch), *merged])

    y = rw("matmul", matrices(operands[0], left, rows, summed), matrices(operands[1], right, summed, columns))
    letters = batch + rows + columns
    y = rw.reshape(y, [sizes[letter] for letter in letters])
    return rw.transpose(y, [letters.index(letter) for letter in output])


@rewrites("reduce")
def split_reduction(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """Norms and variances are sums and means, and every reduction keeps its axes."""
    mode, axes = step.attrs["mode"], step.attrs["axes"]

    def reduce(value: Value, mode: str) -> Value:
        return rw("reduce", value, mode=mode, axes=axes, keepdims=True)

    if not step.attrs["keepdims"] and x.rank:
        return rw.reshape(reduce(x, mode), step.outputs[0].dims)
    if not is_float(x.dtype):
        return None
    if mode == "l1":
        return reduce(rw("abs", x), "sum")
    if mode == "sum_square":
        return reduce(rw("pow", x, 2.0), "sum")
    if mode == "l2":
        return rw("sqrt", reduce(x, "sum_square"))
    if mode == "var":
        return reduce(rw("pow", rw("sub", x, reduce(x, "mean")), 2.0), "mean")
    return None
