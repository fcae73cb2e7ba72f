"""Feeds the layers of a Keras model to the graph builder. Each call is a node, and a nested model is a scope."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from graphconv.convert import (
    UNKNOWN,
    Emitter,
    Graph,
    GraphBuilder,
    GraphconvError,
    InputBinding,
    LoadOptions,
    Results,
    Role,
    Scope,
    TensorType,
    UnknownError,
    Value,
    in_data_flow_order,
    is_float,
    names_a_buffer,
)
from graphconv_tensorflow.build import wrappers
from graphconv_tensorflow.build.layers import LayerCall
from graphconv_tensorflow.build.masks import Masks
from graphconv_tensorflow.build.nets import add_inputs, advice_on_shapes
from graphconv_tensorflow.build.weights import Weights
from graphconv_tensorflow.read.keras.blanks import fill_with_blanks
from graphconv_tensorflow.read.keras.config import input_type
from graphconv_tensorflow.read.keras.files import KerasModel
from graphconv_tensorflow.read.keras.model import Layer, Ref, leaves, with_leaves

_MOST_OUTPUTS = 1024
_NO_WEIGHTS = "The file lacks the weights, so the net is counted but cannot run; --weights names their file."


def build_keras(keras: KerasModel, options: LoadOptions) -> Graph:
    model = keras.model
    if not model.is_model:
        raise GraphconvError(
            f"the model is of the class {model.kind}, whose layers are wired in Python code that the file lacks; "
            "load it in Python and pass it to graphconv.trace, or export it as a SavedModel"
        )
    layers = {layer.name: layer for layer in model.children.values()}
    if absent := [ref.layer for ref in model.inputs if ref.layer not in layers]:
        raise GraphconvError(f"the model lacks its input layer {absent[0]}")
    binding = InputBinding(
        [(ref.layer, input_type(layers[ref.layer])) for ref in model.inputs], options, all_batched=True
    )
    builder = GraphBuilder("tensorflow")
    if not keras.has_weights:
        builder.note(_NO_WEIGHTS)
    walk = ModelWalk(builder, keras, binding)
    with advice_on_shapes(options):
        results = walk.model(LayerCall(model, [list(add_inputs(builder, binding))], {}, ()), ())
    for (name, _), value in zip(model.outputs, results, strict=True):
        builder.output(value, name)
    return builder.finish(mode="eval")


class ModelWalk:
    def __init__(self, builder: GraphBuilder, keras: KerasModel, binding: InputBinding) -> None:
        self.builder, self.version = builder, keras.release.major
        self.masks = Masks(builder, keras.release)
        self._has_weights = keras.has_weights
        self._binding = binding
        self._weights = Weights(builder)

    def model(self, call: LayerCall, scope: Scope) -> list[Value]:
        model = call.layer
        if len(call.inputs) != len(model.inputs):
            raise GraphconvError(
                f"the model {model.name} takes {len(model.inputs)} inputs, but gets {len(call.inputs)}"
            )
        values = {(ref.layer, ref.call): [value] for ref, value in zip(model.inputs, call.inputs, strict=True)}

        def value(ref: Ref) -> Value:
            if not 0 <= ref.port < len(values.get((ref.layer, ref.call), ())):
                raise GraphconvError(f"the model {model.name} reads an output of {ref.layer} that is not there")
            return values[ref.layer, ref.call][ref.port]

        calls = _needed_calls(model)
        reads = {(layer, number): leaves(layer.calls[number], Ref) for layer, number in calls}
        ports: dict[tuple[str, int], int] = {}
        for ref in leaves([list(reads.values()), model.outputs], Ref):
            ports[ref.layer, ref.call] = max(ports.get((ref.layer, ref.call), 1), min(ref.port + 1, _MOST_OUTPUTS))
        for layer, number in in_data_flow_order(
            calls,
            lambda each: [(ref.layer, ref.call) for ref in reads[each]],
            lambda each: [(each[0].name, each[1])],
            set(values),
            lambda each: each[0].name,
        ):
            args, kwargs = with_leaves(layer.calls[number], Ref, value)
            refs = [Ref(layer.name, number, port) for port in range(ports.get((layer.name, number), 1))]
            training = kwargs["training"] if isinstance(kwargs.get("training"), bool) else call.training
            inner = LayerCall(
                layer, args, kwargs, scope, training, [model.types.get(ref, TensorType()) for ref in refs]
            )
            values[layer.name, number] = list(self.layer(inner))
        called = {layer for layer, _ in calls}
        for path, layer in wrappers.within([each for each in model.children.values() if each not in called], scope):
            self.weights(layer, path)
        return [value(ref) for _, ref in model.outputs]

    def layer(self, call: LayerCall) -> Sequence[Value]:
        layer = call.layer
        if wrappers.applies(layer) and not call.inputs:
            raise GraphconvError(f"the layer {layer.name} lacks its input")
        if layer.is_model and layer.children:
            self.builder.scope_class(call.path, layer.kind)
            return self.model(call, call.path)
        if layer.live is not None and all(x.shape is not None for x in call.tensors) and not self._is_covered(call):
            from graphconv_tensorflow.build.traced import add_traced  # it imports TensorBoard's protos

            return add_traced(self.builder, self._weights, self.masks, call)
        results = wrappers.WRAPPERS[layer.kind](self, call) if wrappers.applies(layer) else self._plain(call)
        self.masks.follow(call, results)
        return results

    def weights(self, layer: Layer, scope: Scope, inputs: Sequence[Value] = ()) -> dict[str, Value]:
        """The weights of a layer, by their names in it. `scope` is the layer's own."""
        if not self._has_weights and not layer.weights:
            fill_with_blanks(layer, [x.shape for x in inputs])
        values = {}
        for name, tensor in layer.weights.items():
            is_learnt = is_float(tensor.type.dtype) and not names_a_buffer(name)
            role = tensor.role or (Role.PARAMETER if is_learnt else Role.BUFFER)
            values[name] = self._weights.add(tensor, role, "/".join((*scope, name)), scope, name.replace("/", "_"))
        return values

    def masks_of(self, call: LayerCall) -> list[Value | None]:
        given = call.given_masks()
        return [mask or self.masks.of(value) for mask, value in zip(given, call.inputs, strict=True)]

    def _is_covered(self, call: LayerCall) -> bool:
        """Whether rules give the values of a live layer. It is traced if they do not."""
        layer = call.layer
        if wrappers.applies(layer):
            return wrappers.is_covered(layer)
        weights = {name: Value(*tensor.type) for name, tensor in layer.weights.items()}
        lowering, emit = call.lowering(weights, call.given_masks(), self.version), Emitter()
        try:
            return bool(lowering and lowering(emit)) and emit.inexact is None
        except UnknownError:
            return False

    def _plain(self, call: LayerCall) -> Sequence[Value]:
        """A layer with weights is a scope that holds them and its node."""
        layer, path = call.layer, call.path
        weights = self.weights(layer, path, call.inputs)
        for inner_path, inner in wrappers.within(layer.children.values(), path):
            weights |= {"/".join((*inner_path, name)): value for name, value in self.weights(inner, inner_path).items()}
        masks = self.masks_of(call) if self.masks.are_read_by(layer) else [None] * len(call.inputs)
        lowering = call.lowering(weights, masks, self.version) or partial(_has_no_rule, call)
        if weights:
            self.builder.scope_class(path, layer.kind)
        place = {"scope": path, "label": layer.kind.lower()} if weights else {"scope": path[:-1], "name": path[-1]}
        inputs = [mask for mask in dict.fromkeys(masks) if mask not in call.tensors]
        node: dict[str, Any] = {"attrs": call.attributes(), **place}
        return self.builder.op(
            call.op, [*call.tensors, *inputs, *weights.values()], lowering, outputs=self.declared(call), **node
        )

    def declared(self, call: LayerCall) -> list[TensorType]:
        """The types that the configuration gives the outputs. An open first size is taken to be the batch."""
        first = call.tensors[0] if call.tensors else Value(None, None)
        types = []
        for declared in call.declared or [TensorType()]:
            declared = call.promised_type if declared.shape is None and len(call.declared) < 2 else declared
            shape, dtype = self._binding.resolve(declared)
            if shape and first.shape and (declared.shape or (0,))[0] is UNKNOWN:
                shape = (first.shape[0], *shape[1:])
            types.append(TensorType(shape, dtype or (call.dtype if shape else None)))
        return types


def _needed_calls(model: Layer) -> list[tuple[Layer, int]]:
    """The calls that lead to an output. Others only compute a loss, a metric or a mask that nothing reads."""
    calls = {(layer.name, number): layer for layer in model.children.values() for number in range(len(layer.calls))}
    needed: set[tuple[str, int]] = set()
    waiting = [ref for _, ref in model.outputs]
    while waiting:
        ref = waiting.pop()
        if (key := (ref.layer, ref.call)) in calls and key not in needed:
            needed.add(key)
            waiting += leaves(calls[key].calls[ref.call], Ref)
    return [(layer, key[1]) for key, layer in calls.items() if key in needed]


def _has_no_rule(call: LayerCall, _emit: Emitter) -> Results:
    layer = call.layer
    if layer.kind == "Lambda" or layer.is_custom:
        raise UnknownError(f"the layer {layer.kind} is Python code, which runs only with --trust")
    raise UnknownError(f"there is no rule for {call.op}")
