"""LSTM, GRU and RNN."""

from graphconv.ir import Value
from graphconv.ops import Emitter, items
from graphconv_onnx.ops.call import Call, Results, rule

_GATES = {"LSTM": (0, 2, 3, 1), "GRU": (1, 0, 2), "RNN": (0,)}
"""Where ONNX keeps each of the kind's gates: it has i, o, f, c and z, r, h."""
_ACTIVATIONS = {"LSTM": ("sigmoid", "tanh", "tanh"), "GRU": ("sigmoid", "tanh")}


def _regated(emit: Emitter, x: Value, order: tuple[int, ...]) -> Value:
    if len(order) == 1:
        return x
    gates = emit.split(x, 0, [x.dims[0] // len(order)] * len(order))
    return emit("concat", *(gates[gate] for gate in order), axis=0)


def _cell(op: Call, family: str, direction: int) -> str:
    usual = _ACTIVATIONS.get(family, ("tanh",))
    names = tuple(name.lower() for name in op.get("activations", ()))[direction * len(usual) :][: len(usual)] or usual
    if family == "RNN" and names == ("relu",):
        return "relu"
    if names != usual:
        op.approximate(f"the activations {', '.join(names)}")
    if family == "GRU":
        return "gru" if op.get("linear_before_reset") else "gru_reset_first"
    return "lstm" if family == "LSTM" else "tanh"


def recurrent(op: Call, family: str, w: Value, r: Value) -> Results:
    """The weights have one entry per direction. With `layout`, the batch comes first in all else."""
    emit, order, is_batch_first = op.emit, _GATES[family], bool(op.get("layout"))
    x = emit.move_axis(op[0], 0, 1) if is_batch_first else op[0]
    bias, lengths = op.optional(3), op.optional(4)
    op.allow(input_forget=0, output_sequence=1, activation_alpha=(), activation_beta=())
    if lengths is not None and (lengths.const is None or set(items(lengths)) != {x.dims[0]}):
        op.approximate("a length per sequence")
    if op.optional(7) is not None:
        op.approximate("peepholes")
    runs = []
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[op.get("direction", "forward")]
    for direction, reverse in enumerate(backwards):
        weights = [_regated(emit, emit.select(each, 0, direction), order) for each in (w, r)]
        halves = emit.split(emit.select(bias, 0, direction), 0, [bias.dims[1] // 2] * 2) if bias else []
        biases = [_regated(emit, half, order) for half in halves] or (None, None)
        states = [each and emit.select(each, int(is_batch_first), direction) for each in map(op.optional, (5, 6))]
        cell = _cell(op, family, direction)
        runs.append(emit.several("recurrent", x, *weights, *biases, *states, cell=cell, reverse=reverse))
    results = []
    for port, parts in enumerate(zip(*runs, strict=True)):
        stacked = emit.stack(parts, -3) if op.wants(port) else None
        results.append(emit.move_axis(stacked, -2, 0) if stacked and is_batch_first else stacked)
    return results


@rule("LSTM", "GRU", "RNN")
def _recurrent(op: Call) -> Results:
    return recurrent(op, op.type, op[1], op[2])
