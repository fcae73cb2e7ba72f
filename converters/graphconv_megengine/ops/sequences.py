"""Recurrent layers and attention. Their weights come as one tensor, which the rules cut apart."""

from collections.abc import Mapping, Sequence

from graphconv.convert import MAX_NESTING, Dim, Emitter, Rule, UnknownError, Value, check_limit, product
from graphconv_megengine.ops.elementwise import elemwise
from graphconv_megengine.ops.support import choose, require, vector

WITHOUT_DROPOUT = "it drops values at random while training, and runs without that here"
UNUSUAL_ATTENTION = "there is no rule for attention with extra keys, a residual link or a cuDNN mask"


class _Packed:
    """Hands out the parts of a packed weight in turn."""

    def __init__(self, emit: Emitter, weights: Value) -> None:
        self._emit, self._flat = emit, emit.reshape(weights, [-1])
        self._used: Dim = 0

    def take(self, *shape: Dim) -> Value:
        start, self._used = self._used, self._used + product(shape)
        return self._emit.reshape(self._emit.slice(self._flat, 0, start, self._used), shape)


def rnn_cell(
    emit: Emitter, x: Value, w: Value, w_bias: Value, h: Value, r: Value, r_bias: Value, *, nonlineMode: str
) -> Value:
    total = emit("add", emit("linear", x, w, vector(emit, w_bias)), emit("linear", h, r, vector(emit, r_bias)))
    return elemwise(emit, total, mode=nonlineMode)


def lstm_cell(
    emit: Emitter, x: Value, w: Value, w_bias: Value, h: Value, r: Value, r_bias: Value, c: Value
) -> Sequence[Value]:
    biases = vector(emit, w_bias), vector(emit, r_bias)
    return emit.several("recurrent", emit.unsqueeze(x, [0]), w, r, *biases, h, c, cell="lstm")[1:]


def recurrent(
    emit: Emitter,
    x: Value,
    *operands: Value,
    num_layers: int,
    hidden_size: int,
    bidirectional: bool,
    bias: bool,
    dropout: float,
    fwd_mode: str,
    proj_size: int = 0,
    nonlineMode: str = "",
) -> list[Value]:
    """The operands are the first h, an LSTM's first c, and the weights. The results are all h, and the last states."""
    *states, weights = operands
    if proj_size:
        raise UnknownError("there is no rule for an LSTM with a projection")
    if dropout and fwd_mode == "TRAINING" and num_layers > 1:
        emit.approximate(WITHOUT_DROPOUT)
    check_limit(num_layers, MAX_NESTING, "the number of recurrent layers")
    cell = "lstm" if len(states) == 2 else choose({"TANH": "tanh", "RELU": "relu"}, nonlineMode)
    gates = hidden_size * (4 if cell == "lstm" else 1)
    packed = _Packed(emit, weights)
    last: list[Sequence[Value]] = []
    directions = (False, True) if bidirectional else (False,)
    for _ in range(num_layers):
        outputs = []
        for reverse in directions:
            matrices = packed.take(gates, x.dims[2]), packed.take(gates, hidden_size)
            biases = (packed.take(gates), packed.take(gates)) if bias else (None, None)
            first = [emit.select(state, 0, len(last)) for state in states]
            output, *final = emit.several("recurrent", x, *matrices, *biases, *first, cell=cell, reverse=reverse)
            outputs.append(output)
            last.append(final[: len(states)])
        x = emit("concat", *outputs, axis=2) if bidirectional else outputs[0]
    return [x, *(emit.stack(each, 0) for each in zip(*last, strict=True))]


def attend(
    emit: Emitter,
    inputs: Sequence[Value],
    weights: Value,
    masks: Sequence[Value],
    heads: int,
    scale: float,
    proj_size: Mapping[str, int],
    bias: Mapping[str, bool],
) -> tuple[Value, Value]:
    """The result, and each key's share. The four matrices come first, each [in, out], and then the biases.

    `proj_size` and `bias` are by the letters q, k, v and o. A size of 0 means that there is no projection.
    """
    q, k, v = inputs
    widths = {"q": q.dims[2], "k": k.dims[2], "v": v.dims[2], "o": proj_size["v"] or v.dims[2] * heads}
    packed = _Packed(emit, weights)
    matrices = {name: packed.take(widths[name], proj_size[name]) for name in "qkvo" if proj_size[name]}
    biases = {name: packed.take(proj_size[name]) for name in matrices if bias[name]}

    def project(name: str, x: Value) -> Value:
        return emit("linear", x, emit.move_axis(matrices[name], 0, 1), biases.get(name)) if name in matrices else x

    def split(name: str, x: Value) -> Value:
        if name in matrices:
            return emit.move_axis(emit.unflatten(project(name, x), 2, [heads, -1]), 2, 1)
        return emit("expand", emit.unsqueeze(x, [1]), shape=(heads, 1, 1))

    scores = emit("mul", emit("matmul", split("q", q), emit.move_axis(split("k", k), 2, 3)), scale)
    for mask in masks:
        scores = emit("add", scores, emit.reshape(mask, scores.dims) if mask.rank == 3 else mask)
    shares = emit("softmax", scores, axis=-1)
    mixed = emit.flatten(emit.move_axis(emit("matmul", shares, split("v", v)), 1, 2), 2)
    return project("o", mixed), shares


def _attention(
    emit: Emitter,
    q: Value,
    k: Value,
    v: Value,
    weights: Value,
    *masks: Value,
    num_heads: int,
    sm_scaler: float,
    proj_sizes: Mapping[str, int],
    biases: Mapping[str, bool],
    input_order: int,
    attn_mask_type: str,
    add_zero_attn: bool,
    reslink: bool,
    training: bool,
    attn_prob: float,
    out_prob: float,
) -> Sequence[Value]:
    if add_zero_attn or reslink or len(masks) > 1 or attn_mask_type == "CUDNN_STYLE_MASK":
        raise UnknownError(UNUSUAL_ATTENTION)
    require(input_order, 0)
    if training and (attn_prob or out_prob):
        emit.approximate(WITHOUT_DROPOUT)
    y, shares = attend(emit, (q, k, v), weights, masks, num_heads, sm_scaler, proj_sizes, biases)
    return y, emit.flatten(shares, 0, 1)


RULES: dict[str, Rule] = {
    "RNNCellForward": rnn_cell,
    "LSTMCellForward": lstm_cell,
    "RNNForward": recurrent,
    "LSTMForward": recurrent,
    "MultiHeadAttn": _attention,
}
