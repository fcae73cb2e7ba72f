"""The cells of Keras's recurrent layers. An LSTM's gates are i, f, g and o, and a GRU's are z, r and n."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from graphconv.convert import Emitter, NativeAttributes, Shape, UnknownError, Value
from graphconv_tensorflow.ops.common import windows
from graphconv_tensorflow.ops.common.arguments import with_rank
from graphconv_tensorflow.ops.common.recurrence import Activation, Cell, Fused, State
from graphconv_tensorflow.ops.common.slicing import split_evenly
from graphconv_tensorflow.ops.keras.activations import activate, function_name
from graphconv_tensorflow.ops.keras.table import Weights
from graphconv_tensorflow.ops.keras.windows import window_of


@dataclass
class CellSpec:
    config: Mapping[str, Any]
    weights: Weights
    version: int
    step_input: Value
    """A stand-in for the input of one step, which only tells its type."""

    def weight(self, emit: Emitter, name: str) -> Value:
        return emit.cast(self.weights[name], self.step_input.dtype)

    def bias(self, emit: Emitter) -> Value | None:
        return self.weight(emit, "bias") if "bias" in self.weights else None

    def matrices(self, emit: Emitter) -> list[Value]:
        """The input's and the state's kernels, as [gates * units, in]."""
        return [
            emit.transpose(with_rank(self.weight(emit, name), 2), (1, 0)) for name in ("kernel", "recurrent_kernel")
        ]

    def function(self, setting: str) -> Activation:
        return partial(activate, activation=self.config.get(setting), version=self.version)

    @property
    def units(self) -> Shape:
        return with_rank(self.weights["recurrent_kernel"], 2).dims[:1]

    @property
    def is_standard(self) -> bool:
        names = [function_name(self.config.get(each)) for each in ("activation", "recurrent_activation")]
        return names == ["tanh", "sigmoid"]


def _both_products(spec: CellSpec, emit: Emitter, x: Value, h: Value) -> Value:
    w, r = spec.matrices(emit)
    return emit("add", emit("linear", x, w, spec.bias(emit)), emit("linear", h, r))


def _simple(spec: CellSpec) -> Cell:
    def step(emit: Emitter, x: Value, state: State) -> State:
        return [spec.function("activation")(emit, _both_products(spec, emit, x, state[0]))]

    name = function_name(spec.config.get("activation"))
    fused = Fused(name, lambda emit: [*spec.matrices(emit), spec.bias(emit)]) if name in ("tanh", "relu") else None
    return Cell("SimpleRNNCell", [spec.units], step, fused)


def _after_gates(spec: CellSpec, emit: Emitter, gates: Value, c: Value) -> State:
    gate, activation = spec.function("recurrent_activation"), spec.function("activation")
    i, f, g, o = split_evenly(emit, gates, -1, 4)
    c = emit("add", emit("mul", gate(emit, f), c), emit("mul", gate(emit, i), activation(emit, g)))
    return [emit("mul", gate(emit, o), activation(emit, c)), c]


def _lstm(spec: CellSpec) -> Cell:
    def step(emit: Emitter, x: Value, state: State) -> State:
        return _after_gates(spec, emit, _both_products(spec, emit, x, state[0]), state[1])

    fused = Fused("lstm", lambda emit: [*spec.matrices(emit), spec.bias(emit)]) if spec.is_standard else None
    return Cell("LSTMCell", [spec.units] * 2, step, fused)


def _gru(spec: CellSpec) -> Cell:
    """With `reset_after` the reset gate scales the state's product, and without it the state itself."""
    resets_after = bool(spec.config.get("reset_after", False))
    gate, activation = spec.function("recurrent_activation"), spec.function("activation")

    def biases(emit: Emitter) -> list[Value | None]:
        bias = spec.bias(emit)
        if bias is None or not resets_after:
            return [bias and with_rank(bias, 1), None]
        return [emit.select(with_rank(bias, 2), 0, row) for row in (0, 1)]

    def in_kinds_order(emit: Emitter) -> list[Value | None]:
        def reordered(weight: Value) -> Value:
            z, r, n = split_evenly(emit, weight, 0, 3)
            return emit("concat", r, z, n, axis=0)

        return [weight and reordered(weight) for weight in (*spec.matrices(emit), *biases(emit))]

    def step(emit: Emitter, x: Value, state: State) -> State:
        (h,), (w, r), (input_bias, state_bias) = state, spec.matrices(emit), biases(emit)
        xz, xr, xn = split_evenly(emit, emit("linear", x, w, input_bias), -1, 3)
        if resets_after:
            hz, hr, hn = split_evenly(emit, emit("linear", h, r, state_bias), -1, 3)
            hn = emit("mul", gate(emit, emit("add", xr, hr)), hn)
        else:
            rz, rr, rn = split_evenly(emit, r, 0, 3)
            hz, reset = emit("linear", h, rz), gate(emit, emit("add", xr, emit("linear", h, rr)))
            hn = emit("linear", emit("mul", reset, h), rn)
        keep, new = gate(emit, emit("add", xz, hz)), activation(emit, emit("add", xn, hn))
        return [emit("add", emit("mul", keep, h), emit("mul", emit("sub", 1, keep), new))]

    fused = Fused("gru" if resets_after else "gru_reset_first", in_kinds_order) if spec.is_standard else None
    return Cell("GRUCell", [spec.units], step, fused)


def _cudnn(cell: str, spec: CellSpec) -> Cell:
    """These have two biases, and keep each gate's kernels in cuDNN's order of elements."""
    gate_order = (0, 1, 2, 3) if cell == "lstm" else (1, 0, 2)

    def joined(emit: Emitter, weight: Value, rearrange: Callable[[Value], Value]) -> Value:
        gates = split_evenly(emit, weight, -1, len(gate_order))
        return emit("concat", *(rearrange(gates[place]) for place in gate_order), axis=0)

    def weights(emit: Emitter) -> list[Value]:
        kernel, *others = (spec.weight(emit, name) for name in ("kernel", "recurrent_kernel", "bias"))
        w = joined(emit, kernel, lambda gate: emit.reshape(gate, gate.dims[::-1]))
        return [
            w,
            *(joined(emit, each, lambda gate: gate) for each in (others[0], *split_evenly(emit, others[1], 0, 2))),
        ]

    def step(_emit: Emitter, _x: Value, _state: State) -> State:
        raise UnknownError("cuDNN's layers take no mask")

    return Cell(cell, [spec.units] * (2 if cell == "lstm" else 1), step, Fused(cell, weights))


def _conv_lstm(spec: CellSpec) -> Cell:
    window = window_of(NativeAttributes(spec.config), spec.weights["kernel"])
    if not window.channels_last:
        raise UnknownError("its rule covers only channels-last data")

    def from_input(emit: Emitter, x: Value) -> Value:
        return windows.convolve(
            emit, x, windows.conv_weight(emit, spec.weight(emit, "kernel")), spec.bias(emit), window
        )

    def step(emit: Emitter, x: Value, state: State) -> State:
        weight = windows.conv_weight(emit, spec.weight(emit, "recurrent_kernel"))
        from_state = windows.convolve(emit, state[0], weight, None, windows.Window(pads="same_upper"))
        return _after_gates(spec, emit, emit("add", from_input(emit, x), from_state), state[1])

    *sizes, gates = from_input(Emitter(), spec.step_input).dims[1:]
    return Cell("ConvLSTMCell", [(*sizes, gates // 4)] * 2, step)


CELLS: dict[str, Callable[[CellSpec], Cell]] = {
    **dict.fromkeys(("SimpleRNN", "SimpleRNNCell"), _simple),
    **dict.fromkeys(("LSTM", "LSTMCell"), _lstm),
    **dict.fromkeys(("GRU", "GRUCell"), _gru),
    "CuDNNLSTM": partial(_cudnn, "lstm"),
    "CuDNNGRU": partial(_cudnn, "gru"),
    **dict.fromkeys(("ConvLSTM1D", "ConvLSTM2D", "ConvLSTM3D"), _conv_lstm),
}
