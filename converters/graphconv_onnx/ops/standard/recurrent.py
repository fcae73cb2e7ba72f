"""LSTM, GRU and RNN."""

from graphconv.convert import Emitter, Value, items
from graphconv_onnx.ops.call import Call, Results, rule

_GATES = {"LSTM": (0, 2, 3, 1), "GRU": (1, 0, 2), "RNN": (0,)}
"""Where ONNX keeps each of the kind's gates: it has i, o, f, c and z, r, h."""
_ACTIVATIONS = {"LSTM": ("sigmoid", "tanh", "tanh"), "GRU": ("sigmoid", "tanh"), "RNN": ("tanh",)}
_RUNS_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


def _in_gate_order(emit: Emitter, x: Value, order: tuple[int, ...]) -> Value:
    if len(order) == 1:
        return x
    gates = emit.split(x, 0, [x.dims[0] // len(order)] * len(order))
    return emit("concat", *(gates[gate] for gate in order), axis=0)


def _cell(op: Call, family: str, direction: int) -> str:
    usual = _ACTIVATIONS[family]
    first = direction * len(usual)
    names = tuple(name.lower() for name in op.get("activations", ())[first : first + len(usual)]) or usual
    if family == "RNN" and names == ("relu",):
        return "relu"
    if names != usual:
        op.cost_only(f"the activations {', '.join(names)}")
    if family == "GRU":
        return "gru" if op.get("linear_before_reset") else "gru_reset_first"
    return "lstm" if family == "LSTM" else "tanh"


def _biases(op: Call, family: str, direction: int) -> list[Value | None]:
    """The bias for the input, and that for the state."""
    if op.optional(3) is None:
        return [None, None]
    both = op.emit.select(op.ranked(3, 2), 0, direction)
    halves = op.emit.split(both, 0, [both.dims[0] // 2] * 2)
    return [_in_gate_order(op.emit, half, _GATES[family]) for half in halves]


def recurrent(op: Call, family: str, w: Value, r: Value) -> Results:
    """The weights have one entry per direction. With `layout`, the batch comes first in all else."""
    emit, x, is_batch_first = op.emit, op.ranked(0, 3), bool(op.get("layout"))
    op.require(w.rank == r.rank == 3, "its weights have the wrong rank")
    op.allow(input_forget=0, output_sequence=1, activation_alpha=(), activation_beta=())
    if is_batch_first:
        x = emit.move_axis(x, 0, 1)
    lengths = op.optional(4) and op.ranked(4, 1)
    if lengths is not None and lengths.const is not None and set(items(lengths)) == {x.dims[0]}:
        lengths = None
    if op.optional(7) is not None:
        op.cost_only("peepholes")
    direction_axis = 1 if is_batch_first else 0
    runs = []
    for direction, reverse in enumerate(_RUNS_BACKWARDS[op.choice("direction", *_RUNS_BACKWARDS)]):
        weights = [_in_gate_order(emit, emit.select(each, 0, direction), _GATES[family]) for each in (w, r)]
        states = [state and emit.select(state, direction_axis, direction) for state in map(op.optional, (5, 6))]
        operands = (x, *weights, *_biases(op, family, direction), *states, None, lengths)
        runs.append(emit.several("recurrent", *operands, cell=_cell(op, family, direction), reverse=reverse))
    results = []
    for port, parts in enumerate(zip(*runs, strict=True)):
        stacked = emit.stack(parts, -3) if op.wants(port) else None
        results.append(emit.move_axis(stacked, -2, 0) if stacked and is_batch_first else stacked)
    return results


@rule("LSTM", "GRU", "RNN")
def _recurrent(op: Call) -> Results:
    return recurrent(op, op.type, op[1], op[2])
