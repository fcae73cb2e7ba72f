"""Recurrent layers and cells."""

from collections.abc import Sequence
from typing import Any

from graphconv.convert import Emitter, Results, Rule, TensorType, Value, literal, steps_cost
from graphconv_torch.ops.table import OPS, counted, listed, operands, per_operand, rule


def _layers(cell: str) -> Rule:
    def lower(
        emit: Emitter,
        x: Value,
        *,
        hx: Any,
        params: Sequence[Value],
        batch_sizes: Value | None = None,
        batch_first: bool = False,
        results: Sequence[TensorType],
        **how: Any,
    ) -> Sequence[Value]:
        if batch_sizes is not None:  # a packed batch costs what one sequence of all its rows does
            sketch = Emitter()
            _stack(sketch, cell, sketch.unsqueeze(x, [1]), [], params, **how)
            macs, flops = steps_cost(sketch.steps)
            inputs = list(operands([x, batch_sizes, hx, params]))
            return emit.opaque(f"packed {cell}", inputs, results, macs=macs, flops=flops)
        y, *states = _stack(emit, cell, emit.move_axis(x, 0, int(batch_first)), listed(hx), params, **how)
        return [emit.move_axis(y, 0, int(batch_first)), *states]

    return lower


def _stack(
    emit: Emitter,
    cell: str,
    x: Value,
    first_states: Sequence[Value],
    params: Sequence[Value],
    *,
    has_biases: bool,
    num_layers: int,
    bidirectional: bool,
    dropout: float,
    train: bool,
    **_: Any,
) -> list[Value]:
    """`params` holds, for each layer and direction, two weights, two optional biases and an optional projection."""
    directions = 1 + bidirectional
    each = len(params) // (num_layers * directions)
    last_states = []
    for layer in range(num_layers):
        if layer and train and dropout:
            x = emit("dropout", x, ratio=dropout)
        sequences = []
        for at in range(layer * directions, (layer + 1) * directions):
            w, r, *rest = params[at * each : (at + 1) * each]
            w_bias, r_bias, *projection = rest if has_biases else (None, None, *rest)
            h, c, *_unused = (*(emit.select(state, 0, at) for state in first_states), None, None)
            y, *last = emit.several(
                "recurrent", x, w, r, w_bias, r_bias, h, c, *projection, cell=cell, reverse=bool(at % directions)
            )
            sequences.append(y)
            last_states.append(last[: len(first_states)])
        x = emit("concat", *sequences, axis=2) if bidirectional else sequences[0]
    return [x, *(emit.stack(states, 0) for states in zip(*last_states, strict=True))]


def _cell(cell: str) -> Rule:
    def lower(emit: Emitter, x: Value, hx: Any, w_ih: Any, w_hh: Any, **biases: Value | None) -> Sequence[Value]:
        packed = isinstance(w_ih, list)  # then each comes with the bias that the kernel uses
        (w, w_bias), (r, r_bias) = (w_ih, w_hh) if packed else ((w_ih, biases.get("b_ih")), (w_hh, biases.get("b_hh")))
        return emit.several("recurrent", emit.unsqueeze(x, [0]), w, r, w_bias, r_bias, *listed(hx), cell=cell)[1:]

    return lower


for _op, _kind in {"lstm": "lstm", "gru": "gru", "rnn_tanh": "tanh", "rnn_relu": "relu"}.items():
    OPS.add({_op: _layers(_kind), f"{_op}_cell": _cell(_kind)})
counted("_pack_padded_sequence _pad_packed_sequence pad_sequence")


@rule("mkldnn_rnn_layer")
def _mkldnn_lstm(
    emit: Emitter, x: Value, w: Value, r: Value, w_bias: Value, r_bias: Value, h: Value, c: Value, **how: Any
) -> Sequence[Value]:
    """One layer in one direction, and always steps first."""
    biases = (w_bias, r_bias) if how["has_biases"] else (None, None)
    states = (emit.reshape(state, state.dims[-2:]) for state in (h, c))
    y, *last = emit.several("recurrent", x, w, r, *biases, *states, cell="lstm", reverse=how["reverse"])
    return [y, *(emit.reshape(state, h.dims) for state in last)]


@rule("_cudnn_rnn miopen_rnn")
def _gpu_layers(
    emit: Emitter,
    x: Value,
    *,
    weight: Sequence[Value],
    weight_stride0: int,
    hx: Value,
    mode: int,
    batch_sizes: Sequence[int],
    cx: Value | None = None,
    results: Sequence[TensorType],
    **how: Any,
) -> Results:
    """`weight_stride0` is the number of weights of one layer in one direction."""
    cell = ("relu", "tanh", "lstm", "gru")[mode]
    sizes = literal(batch_sizes, "int64") if batch_sizes else None
    states = [hx, cx] if cell == "lstm" else [hx]
    return _layers(cell)(
        emit, x, hx=states, params=weight, batch_sizes=sizes, results=results, has_biases=weight_stride0 > 3, **how
    )


counted("_thnn_fused_lstm_cell _thnn_fused_gru_cell", per_operand(3))
