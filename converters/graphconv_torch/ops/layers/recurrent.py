"""Recurrent layers and cells."""

from collections.abc import Sequence
from typing import Any

from graphconv.convert import Emitter, Results, Rule, TensorType, Value, literal
from graphconv_torch.ops.table import OPS, counted, dims, listed, per_operand, rule


def _layers(cell: str) -> Rule:
    def lower(
        emit: Emitter,
        x: Value,
        *,
        hx: Any,
        params: Sequence[Value],
        batch_sizes: Value | None = None,
        batch_first: bool = False,
        **how: Any,
    ) -> Sequence[Value]:
        if batch_sizes is not None:
            return _stack(emit, cell, x, listed(hx), params, batch_sizes=batch_sizes, **how)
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
    batch_sizes: Value | None = None,
    **_: Any,
) -> list[Value]:
    """`params` holds, for each layer and direction, two weights, two optional biases and an optional projection."""
    directions = 1 + bidirectional
    each = len(params) // (num_layers * directions)
    kind, packing = ("packed_recurrent", [batch_sizes]) if batch_sizes else ("recurrent", [])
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
                kind, x, *packing, w, r, w_bias, r_bias, h, c, *projection, cell=cell, reverse=bool(at % directions)
            )
            sequences.append(y)
            last_states.append(last[: len(first_states)])
        x = emit("concat", *sequences, axis=-1) if bidirectional else sequences[0]
    return [x, *(emit.stack(states, 0) for states in zip(*last_states, strict=True))]


def _cell(cell: str) -> Rule:
    def lower(emit: Emitter, x: Value, hx: Any, w_ih: Any, w_hh: Any, **biases: Value | None) -> Sequence[Value]:
        packed = isinstance(w_ih, list)  # then each comes with the bias that the kernel uses
        (w, w_bias), (r, r_bias) = (w_ih, w_hh) if packed else ((w_ih, biases.get("b_ih")), (w_hh, biases.get("b_hh")))
        return emit.several("recurrent", emit.unsqueeze(x, [0]), w, r, w_bias, r_bias, *listed(hx), cell=cell)[1:]

    return lower


for _op, _kind in {"lstm": "lstm", "gru": "gru", "rnn_tanh": "tanh", "rnn_relu": "relu"}.items():
    OPS.add({_op: _layers(_kind), f"{_op}_cell": _cell(_kind)})


@rule("_pack_padded_sequence")
def _pack(emit: Emitter, x: Value, lengths: Value, batch_first: bool, *, results: Sequence[TensorType]) -> Results:
    rows, longest = (dims(result)[0] for result in results)
    return emit.several("pack", emit.move_axis(x, 0, int(batch_first)), lengths, rows=rows, longest=longest)


@rule("_pad_packed_sequence")
def _unpack(
    emit: Emitter,
    rows: Value,
    batch_sizes: Value,
    batch_first: bool,
    padding: float,
    total_length: int,
    *,
    results: Sequence[TensorType],
) -> Results:
    steps, batch = dims(results[0])[int(batch_first)], dims(results[1])[0]
    x, lengths = emit.several(
        "unpack", rows, batch_sizes, steps=steps, batch=batch, to_longest=total_length <= 0, padding=padding
    )
    return [emit.move_axis(x, 0, int(batch_first)), lengths]


@rule("pad_sequence")
def _pad_sequence(
    emit: Emitter,
    sequences: Sequence[Value],
    *,
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
    result: TensorType,
) -> Value:
    padded = []
    for x in sequences:
        lacking = dims(result)[int(batch_first)] - x.dims[0]
        ends = (lacking, 0) if padding_side == "left" else (0, lacking)
        padded.append(emit("pad", x, pads=[ends, *[(0, 0)] * (x.rank - 1)], value=padding_value))
    return emit.stack(padded, 0 if batch_first else 1)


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
    **how: Any,
) -> Results:
    """`weight_stride0` is the number of weights of one layer in one direction."""
    cell = ("relu", "tanh", "lstm", "gru")[mode]
    sizes = literal(batch_sizes, "int64") if batch_sizes else None
    states = [hx, cx] if cell == "lstm" else [hx]
    return _layers(cell)(emit, x, hx=states, params=weight, batch_sizes=sizes, has_biases=weight_stride0 > 3, **how)


counted("_thnn_fused_lstm_cell _thnn_fused_gru_cell", per_operand(3))
