"""TFLite's fused recurrent ops. Their states start from zero, as they do at a net's first call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from graphconv.convert import Emitter, UnknownError, Value, number
from graphconv_tensorflow.ops.common.arguments import choice, with_rank
from graphconv_tensorflow.ops.common.recurrence import Cell, Fused, Recurrence, State
from graphconv_tensorflow.ops.common.slicing import split_evenly
from graphconv_tensorflow.ops.tflite.lowering import ACTIVATIONS, Port, dequantised, quantised

# The places of an LSTM's inputs. The gates are in the order i, f, g, o.
_INPUT_WEIGHTS, _RECURRENT_WEIGHTS, _BIASES = range(1, 5), range(5, 9), range(12, 16)
_PROJECTION, _PROJECTION_BIAS = 16, 17
_PEEPHOLES, _NORMS = range(9, 12), range(20, 24)


@dataclass
class Call:
    inputs: Sequence[Value | None]
    ins: Sequence[Port]
    outs: Sequence[Port]
    attrs: dict[str, Any]

    def has(self, place: int) -> bool:
        return place < len(self.inputs) and self.inputs[place] is not None

    def stored(self, place: int) -> Value:
        if (value := self.inputs[place] if self.has(place) else None) is None:
            raise UnknownError("its rule does not cover a cell that lacks a gate")
        return value

    def real(self, emit: Emitter, place: int) -> Value:
        return dequantised(emit, self.stored(place), self.ins[place].quantisation)

    def joined(self, emit: Emitter, places: range) -> Value:
        return emit("concat", *(self.real(emit, place) for place in places if self.has(place)), axis=0)

    def activation(self) -> Callable[..., Any]:
        return choice(ACTIVATIONS, self.attrs.get("fused_activation_function"), "activation")

    def over_time(self, cell: Cell) -> Recurrence:
        time_axis = 0 if self.attrs.get("time_major") else 1

        def prepare(emit: Emitter, _x: Value) -> Value:
            return emit.move_axis(with_rank(self.real(emit, 0), 3), time_axis, 0)

        def finish(emit: Emitter, outputs: Value, _state: State) -> list[Value]:
            return [quantised(emit, emit.move_axis(outputs, 0, time_axis), port) for port in self.outs[:1]]

        return Recurrence(cell, self.stored(0), prepare, finish)


def _clipped(emit: Emitter, x: Value, bound: float) -> Value:
    return emit("clip", x, min=-bound, max=bound) if bound > 0 else x


def _lstm(call: Call) -> Recurrence:
    """A cell may lack its input gate, which is then one minus the forget gate. Peepholes let a gate see the cell."""
    if any(map(call.has, _NORMS)) or call.attrs.get("diagonal_recurrent_tensors"):
        raise UnknownError("its rule does not cover layer normalisation or diagonal weights")
    has_input_gate = call.has(_INPUT_WEIGHTS[0])
    units, width = map(number, with_rank(call.stored(_RECURRENT_WEIGHTS[1]), 2).dims)
    activation, bound = call.activation(), call.attrs.get("cell_clip", 0)
    steps = with_rank(call.stored(0), 3).dims[0 if call.attrs.get("time_major") else 1]
    is_tanh = activation is ACTIVATIONS["TANH"]
    if is_tanh and isinstance(steps, int) and steps <= bound:  # each step adds less than 1 to the cell state
        bound = 0

    def weights(emit: Emitter) -> list[Value]:
        return [call.joined(emit, places) for places in (_INPUT_WEIGHTS, _RECURRENT_WEIGHTS, _BIASES)]

    def gate(emit: Emitter, x: Value, c: Value, peephole: int) -> Value:
        return emit("sigmoid", emit("add", x, emit("mul", c, call.real(emit, peephole))) if call.has(peephole) else x)

    def step(emit: Emitter, x: Value, state: State) -> State:
        (h, c), (w, r, bias) = state, weights(emit)
        gates = emit("add", emit("linear", x, w, bias), emit("linear", h, r))
        *i, f, g, o = split_evenly(emit, gates, -1, 4 if has_input_gate else 3)
        kept = gate(emit, f, c, _PEEPHOLES[1])
        added = gate(emit, i[0], c, _PEEPHOLES[0]) if has_input_gate else emit("sub", 1, kept)
        c = _clipped(emit, emit("add", emit("mul", kept, c), emit("mul", added, activation(emit, g))), bound)
        h = emit("mul", gate(emit, o, c, _PEEPHOLES[2]), activation(emit, c))
        if call.has(_PROJECTION):
            bias_after = call.real(emit, _PROJECTION_BIAS) if call.has(_PROJECTION_BIAS) else None
            h = _clipped(
                emit, emit("linear", h, call.real(emit, _PROJECTION), bias_after), call.attrs.get("proj_clip", 0)
            )
        for port in call.outs[:1]:  # an integer LSTM also reads its last output as integers
            h = dequantised(emit, quantised(emit, h, port), port.quantisation)
        return [h, c]

    has_extras = bound > 0 or any(map(call.has, (*_PEEPHOLES, _PROJECTION))) or call.ins[0].quantisation
    is_plain = is_tanh and has_input_gate and not has_extras
    return call.over_time(Cell("LSTMCell", [(width,), (units,)], step, Fused("lstm", weights) if is_plain else None))


def _rnn(call: Call) -> Recurrence:
    activation = call.activation()

    def weights(emit: Emitter) -> list[Value]:
        return [call.real(emit, place) for place in (1, 2, 3)]

    def step(emit: Emitter, x: Value, state: State) -> State:
        w, r, bias = weights(emit)
        return [activation(emit, emit("add", emit("linear", x, w, bias), emit("linear", state[0], r)))]

    fused = {"TANH": "tanh", "RELU": "relu"}.get(call.attrs["fused_activation_function"])
    units = with_rank(call.stored(2), 2).dims[:1]
    return call.over_time(Cell("RNNCell", [units], step, Fused(fused, weights) if fused else None))


RECURRENT: dict[str, Callable[[Call], Recurrence]] = {
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
    "UNIDIRECTIONAL_SEQUENCE_RNN": _rnn,
}
