"""RNN, LSTM and GRU: a stack of layers, each in one direction or in both.

The weights for the input and for the state lie side by side, as [directions, gates, hidden, in + hidden]. Those of
the first layer are one tensor, and those of all later layers another. States are [layers, directions, batch, hidden].
"""

from collections.abc import Sequence
from typing import Any

from graphconv.convert import MAX_NESTING, Emitter, Rule, UnknownError, Value, check_limit, number
from graphconv_nnabla.ops.support import choose, vector


def _biases(emit: Emitter, bias: Value | None, cell: str) -> tuple[Value | None, Value | None]:
    """A GRU's fourth row is the only bias of the state: that of the new gate, which the reset gate scales."""
    if bias is None or cell != "gru":
        return vector(emit, bias), None
    of_state = emit("pad", emit.slice(bias, 0, 3, 4), pads=[(2, 0), (0, 0)])
    return vector(emit, emit.slice(bias, 0, 0, 3)), vector(emit, of_state)


def _stack(
    emit: Emitter,
    cell: str,
    x: Value,
    states: Sequence[Value],
    weights: Sequence[Value],
    *,
    num_layers: int,
    dropout: float,
    bidirectional: bool,
    training: bool,
) -> list[Value]:
    check_limit(num_layers, MAX_NESTING, "the number of recurrent layers")
    matrix_count = min(num_layers, 2)
    if not 0 < matrix_count <= len(weights):
        raise UnknownError(f"there is no rule for {num_layers} layers with {len(weights)} weights")
    all_biases = weights[matrix_count] if len(weights) > matrix_count else None
    hidden = number(states[0].dims[-1])
    last: list[list[Value]] = [[] for _ in states]
    for layer in range(num_layers):
        x = emit("dropout", x, ratio=dropout) if layer and dropout and training else x
        both = emit.select(weights[1], 0, layer - 1) if layer else weights[0]
        sequences = []
        for direction in range(2 if bidirectional else 1):
            matrix = emit.flatten(emit.select(both, 0, direction), 0, -2)
            bias, *first = (
                each and emit.select(emit.select(each, 0, layer), 0, direction) for each in (all_biases, *states)
            )
            halves = emit.slice(matrix, 1, None, -hidden), emit.slice(matrix, 1, -hidden, None)
            sequence, *final = emit.several(
                "recurrent", x, *halves, *_biases(emit, bias, cell), *first, cell=cell, reverse=bool(direction)
            )
            sequences.append(sequence)
            for kept, state in zip(last, final, strict=False):
                kept.append(state)
        x = emit("concat", *sequences, axis=-1) if bidirectional else sequences[0]
    return [x, *(emit.reshape(emit.stack(kept, 0), like.dims) for kept, like in zip(last, states, strict=True))]


def _rnn(emit: Emitter, x: Value, h: Value, *weights: Value, nonlinearity: str, **args: Any) -> list[Value]:
    return _stack(emit, choose({"tanh": "tanh", "relu": "relu"}, nonlinearity), x, [h], weights, **args)


RULES: dict[str, Rule] = {
    "RNN": _rnn,
    "LSTM": lambda emit, x, h, c, *weights, **args: _stack(emit, "lstm", x, [h, c], weights, **args),
    "GRU": lambda emit, x, h, *weights, **args: _stack(emit, "gru", x, [h], weights, **args),
}
