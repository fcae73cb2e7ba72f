"""The Keras layers that become several nodes: the recurrent ones, `Bidirectional` and `TimeDistributed`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from graphconv.convert import Emitter, GraphBuilder, Scope, TensorType, UnknownError, Value
from graphconv_tensorflow.build.layers import LayerCall
from graphconv_tensorflow.build.recurrence import add_recurrence
from graphconv_tensorflow.ops.common.arguments import choice, unchecked_settings
from graphconv_tensorflow.ops.common.recurrence import Recurrence, State
from graphconv_tensorflow.ops.keras.activations import function_name
from graphconv_tensorflow.ops.keras.recurrent import CELLS, CellSpec
from graphconv_tensorflow.read.keras.model import Layer, leaves

_RECURRENT = ("RNN", *(kind for kind in CELLS if not kind.endswith("Cell")))
_MERGES: dict[str, Callable[[Emitter, Value, Value], Value]] = {
    "concat": lambda emit, a, b: emit("concat", a, b, axis=-1),
    "sum": lambda emit, a, b: emit("add", a, b),
    "mul": lambda emit, a, b: emit("mul", a, b),
    "ave": lambda emit, a, b: emit("div", emit("add", a, b), 2),
}
_STATEFUL = "A stateful layer is counted and run as at its first call, from a state of zeros."


class Walk(Protocol):
    builder: GraphBuilder
    version: int

    def layer(self, call: LayerCall) -> Sequence[Value]: ...
    def weights(self, layer: Layer, scope: Scope, inputs: Sequence[Value]) -> dict[str, Value]: ...
    def masks_of(self, call: LayerCall) -> list[Value | None]: ...


def _cells(layer: Layer) -> list[Layer]:
    """The cells of a recurrent layer, first one first. A stock layer is its own cell."""
    return [each for each in layer.family() if not each.children]


def applies(layer: Layer) -> bool:
    if layer.is_custom or layer.is_op or layer.kind not in WRAPPERS:
        return False
    if layer.kind == "TimeDistributed":
        return bool(layer.children)
    if layer.kind == "Bidirectional":
        sides = layer.children.values()
        return bool(sides) and all(each.kind in _RECURRENT and applies(each) for each in sides)
    return all(cell.kind in CELLS and not cell.is_custom and not cell.has_odd_weights for cell in _cells(layer))


def is_covered(layer: Layer) -> bool:
    """Whether rules give the values of a layer to which this module applies."""
    settings = [cell.config.get(name) for cell in _cells(layer) for name in ("activation", "recurrent_activation")]
    return layer.kind == "TimeDistributed" or all(map(function_name, settings))


def within(layers: Iterable[Layer], scope: Scope) -> Iterator[tuple[Scope, Layer]]:
    """The layers of one scope and all within them, each with its own scope."""
    for layer in layers:
        yield (*scope, layer.name), layer
        yield from within(layer.children.values(), (*scope, layer.name))


def _given_state(call: LayerCall) -> list[Value]:
    return [*call.inputs[1:], *leaves(call.kwargs.get("initial_state"), Value)]


def _mask(walk: Walk, call: LayerCall) -> Value | None:
    """Keras 3 does not pass the mask of a sequence to a layer that gets a first state too, unless the call names it."""
    return (call.given_masks() if walk.version >= 3 and _given_state(call) else walk.masks_of(call))[0]


def _recurrent(walk: Walk, call: LayerCall, reversed_again: bool = False) -> Sequence[Value]:
    """Each of several stacked cells becomes a layer. Going backwards reverses the outputs, and so does a wrapper."""
    layer, cells = call.layer, _cells(call.layer)
    if layer.config.get("stateful"):
        walk.builder.note(_STATEFUL)
    x, mask, given = call.inputs[0], _mask(walk, call), _given_state(call)
    states: list[Value] = []
    for cell in cells:
        scope = call.path if len(cells) == 1 else (*call.path, cell.name)
        count = 2 if "LSTM" in cell.kind else 1
        initial, given = given[:count], given[count:]
        options = {**layer.config, "in_input_order": bool(layer.config.get("go_backwards")) == reversed_again}
        if cell is not cells[-1]:
            options |= {"return_sequences": True, "in_input_order": True, "unroll": False}
        weights = walk.weights(cell, scope, [x])
        describe = partial(_describe, call, cell, weights, walk.version, options, x, initial, mask)
        walk.builder.scope_class(scope, layer.kind)
        types = [TensorType()] * (1 + count if layer.config.get("return_state") else 1)
        x, *state = add_recurrence(
            walk.builder,
            layer.kind,
            [x, *initial, mask, *weights.values()],
            describe,
            scope=scope,
            label=layer.kind.lower(),
            outputs=types,
            attrs=replace(call, layer=replace(layer, config={**cell.config, **layer.config})).attributes(),
        )
        states += state
    return [x, *states]


@unchecked_settings()
def _describe(
    call: LayerCall,
    cell: Layer,
    weights: dict[str, Value],
    version: int,
    options: dict[str, Any],
    x: Value,
    initial: Sequence[Value],
    mask: Value | None,
) -> Recurrence:
    time_axis, reverse = 0 if options.get("time_major") else 1, bool(options.get("go_backwards"))
    if x.rank < 3:
        raise UnknownError("its input is no batch of sequences")
    if call.training and (cell.config.get("dropout") or cell.config.get("recurrent_dropout")):
        raise UnknownError("it is called with training=True, and then draws random numbers")

    def prepare(emit: Emitter, x: Value) -> Value:
        return emit.move_axis(call.as_computed(emit, x), time_axis, 0)

    zero_where_masked = bool(options.get("zero_output_for_mask"))
    ends_in_its_state = mask is None or not (initial or zero_where_masked)
    # An unrolled layer that goes backwards sets its outputs to zero by the mask that it has not reversed.
    zeroes_mirrored = zero_where_masked and reverse and options.get("unroll") and options.get("return_sequences")

    def finish(emit: Emitter, outputs: Value, state: State) -> list[Value]:
        if not options.get("return_sequences"):
            return [state[0] if ends_in_its_state else emit.select(outputs, 0, 0 if reverse else -1), *state]
        if mask and zeroes_mirrored:
            mirrored = emit.flip(emit.move_axis(emit.cast(mask, "bool"), 1, 0), [0])
            outputs = emit("where", emit.unsqueeze(mirrored, range(mirrored.rank, outputs.rank)), outputs, 0.0)
        outputs = outputs if options["in_input_order"] else emit.flip(outputs, [0])
        return [emit.move_axis(outputs, 0, time_axis), *state]

    steps = prepare(Emitter(), x)
    described = CELLS[cell.kind](CellSpec(cell.config, weights, version, Value(steps.dims[1:], steps.dtype)))
    if ends_in_its_state and not options.get("return_sequences"):
        zero_where_masked = True  # nothing reads those outputs, and zeros are what the other frameworks give
    return Recurrence(described, x, prepare, finish, initial, reverse, mask, zero_where_masked and not zeroes_mirrored)


def _bidirectional(walk: Walk, call: LayerCall) -> Sequence[Value]:
    given, mask = _given_state(call), _mask(walk, call)
    halves = (given[: len(given) // 2], given[len(given) // 2 :])
    sides = []
    for place, (inner, initial) in enumerate(zip(call.layer.children.values(), halves, strict=True)):
        config = {**inner.config, "zero_output_for_mask": inner.config.get("return_sequences")}
        kwargs = {"initial_state": initial, "mask": mask}
        side = LayerCall(replace(inner, config=config), call.inputs[:1], kwargs, call.path, call.training)
        sides.append(_recurrent(walk, side, reversed_again=place == 1))
    (forward, *forward_state), (backward, *backward_state) = sides
    walk.builder.scope_class(call.path, call.layer.kind)
    mode = call.layer.config.get("merge_mode", "concat")
    if mode is None:
        return [forward, backward, *forward_state, *backward_state]

    def merge(emit: Emitter) -> Value:
        return choice(_MERGES, mode, "merge mode")(emit, forward, backward)

    merged = walk.builder.op(
        "Bidirectional", [forward, backward], merge, attrs=call.attributes(), scope=call.path, label="merge"
    )
    return [*merged, *forward_state, *backward_state]


def _time_distributed(walk: Walk, call: LayerCall) -> Sequence[Value]:
    """The steps join the batch. A dense layer needs no such help."""
    (inner,) = call.layer.children.values()
    walk.builder.scope_class(call.path, call.layer.kind)
    if inner.kind == "Dense" and not inner.is_custom:
        return walk.layer(LayerCall(inner, call.args, {}, call.path, call.training))
    x = call.inputs[0]
    add = partial(walk.builder.op, "Reshape", scope=call.path)
    merged = add([x], lambda emit: emit.flatten(x, 0, 1), label="merge_steps")
    y = walk.layer(LayerCall(inner, list(merged), {}, call.path, call.training))[0]
    return add([y], lambda emit: emit.unflatten(y, 0, x.dims[:2]), label="split_steps")


WRAPPERS: dict[str, Callable[[Walk, LayerCall], Sequence[Value]]] = {
    **dict.fromkeys(_RECURRENT, _recurrent),
    "Bidirectional": _bidirectional,
    "TimeDistributed": _time_distributed,
}
