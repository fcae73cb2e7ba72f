"""Recurrent layers and attention. Their weights come as one tensor, which the rules cut apart."""

from collections.abc import Sequence
from typing import Any

from graphconv.errors import UnknownError
from graphconv.ir import Dim, Value, product
from graphconv.ir.limits import MAX_NESTING, check_limit
from graphconv.ops import Emitter
from graphconv_megengine.ops.elementwise import elemwise
from graphconv_megengine.ops.support import Rule, choose, vector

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
    emit: Emitter, x: Value, w: Value, w_bias: Value, h: Value, r: Value, r_bias: Value, nonlineMode: str
) -> Value:
    total = emit("add", emit("linear", x, w, vector(emit, w_bias)), emit("linear", h, r, vector(emit, r_bias)))
    return elemwise(emit, total, mode=nonlineMode)


def lstm_cell(
    emit: Emitter, x: Value, w: Value, w_bias: Value, h: Value, r: Value, r_bias: Value, c: Value
) -> Sequence[Value]:
    biases = vector(emit, w_bias), vector(emit, r_bias)
    return emit.several("recurrent", emit.unsqueeze(x, [0]), w, r, *biases, h, c, cell="lstm")[1:]


def recurrent(
    emit: Emitter, x: Value, *operands: Value, num_layers: int, hidden_size: int, **params: Any
) -> list[Value]:
    """The operands are the first h, an LSTM's first c, and the weights. The results are all h, and the last states."""
    *states, weights = operands
    if params.get("proj_size"):
        raise UnknownError("there is no rule for an LSTM with a projection")
    check_limit(num_layers, MAX_NESTING, "the number of recurrent layers")
    cell = "lstm" if len(states) == 2 else choose({"TANH": "tanh", "RELU": "relu"}, params["nonlineMode"])
    gates = hidden_size * (4 if cell == "lstm" else 1)
    packed = _Packed(emit, weights)
    last: list[Sequence[Value]] = []
    for _ in range(num_layers):
        outputs = []
        for reverse in (False, True)[: 1 + params["bidirectional"]]:
            matrices = packed.take(gates, x.dims[2]), packed.take(gates, hidden_size)
            biases = [packed.take(gates) if params["bias"] else None for _ in range(2)]
            first = [emit.select(state, 0, len(last)) for state in states]
            output, *final = emit.several("recurrent", x, *matrices, *biases, *first, cell=cell, reverse=reverse)
            outputs.append(output)
            last.append(final[: len(states)])
        x = emit("concat", *outputs, axis=2) if len(outputs) > 1 else outputs[0]
    return [x, *(emit.stack(each, 0) for each in zip(*last, strict=True))]


def attend(
    emit: Emitter, q: Value, k: Value, v: Value, weights: Value, masks: Sequence[Value], **params: Any
) -> tuple[Value, Value]:
    """The result, and each key's share. The four matrices come first, each [in, out], and then the biases."""
    heads = params["num_heads"]
    sizes = {name: params[f"{name}proj_size"] for name in "qkvo"}
    widths = {"q": q.dims[2], "k": k.dims[2], "v": v.dims[2], "o": sizes["v"] or v.dims[2] * heads}
    packed = _Packed(emit, weights)
    matrices = {name: packed.take(widths[name], size) for name, size in sizes.items() if size}
    biases = {name: packed.take(sizes[name]) for name in matrices if params[f"{name}bias"]}

    def project(name: str, x: Value) -> Value:
        return emit("linear", x, emit.move_axis(matrices[name], 0, 1), biases.get(name)) if sizes[name] else x

    def split(name: str, x: Value) -> Value:
        if sizes[name]:
            return emit.move_axis(emit.unflatten(project(name, x), 2, [heads, -1]), 2, 1)
        return emit("expand", emit.unsqueeze(x, [1]), shape=(heads, 1, 1))

    scores = emit("mul", emit("matmul", split("q", q), emit.move_axis(split("k", k), 2, 3)), params["sm_scaler"])
    for mask in masks:
        scores = emit("add", scores, emit.reshape(mask, scores.dims) if mask.rank == 3 else mask)
    shares = emit("softmax", scores, axis=-1)
    mixed = emit.flatten(emit.move_axis(emit("matmul", shares, split("v", v)), 1, 2), 2)
    return project("o", mixed), shares


def _attention(
    emit: Emitter, q: Value, k: Value, v: Value, weights: Value, *masks: Value, **params: Any
) -> Sequence[Value]:
    if params["add_zero_attn"] or params["reslink"] or masks[1:] or params["attn_mask_type"] == "CUDNN_STYLE_MASK":
        raise UnknownError(UNUSUAL_ATTENTION)
    y, shares = attend(emit, q, k, v, weights, masks, **params)
    return y, emit.flatten(shares, 0, 1)


RULES: dict[str, Rule] = {
    "RNNCellForward": rnn_cell,
    "LSTMCellForward": lstm_cell,
    "RNNForward": recurrent,
    "LSTMForward": recurrent,
    "MultiHeadAttn": _attention,
}
