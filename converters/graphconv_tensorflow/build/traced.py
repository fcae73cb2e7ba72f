"""Adds a live Keras layer that no rule covers, as the TensorFlow ops that a call of it makes."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

from graphconv.convert import GraphBuilder, GraphconvError, Scope, Value
from graphconv_tensorflow.build.dataflow import Walk
from graphconv_tensorflow.build.layers import LayerCall
from graphconv_tensorflow.build.masks import Masks
from graphconv_tensorflow.build.roles import StoredRoles
from graphconv_tensorflow.build.weights import Weights
from graphconv_tensorflow.read import live
from graphconv_tensorflow.read.keras.model import with_leaves
from graphconv_tensorflow.read.model import Op

_MASK = "_keras_mask"
"""The attribute of a tensor in which Keras keeps its mask."""


def add_traced(builder: GraphBuilder, weights: Weights, masks: Masks, call: LayerCall) -> Sequence[Value]:
    """The masks of the layer's inputs go into the trace, and those of its outputs come out of it."""
    given_masks = {value: mask for value in call.tensors if (mask := masks.of(value))}
    inputs = list(dict.fromkeys([*call.tensors, *given_masks.values()]))
    has_mask: list[bool] = []

    def function(*tensors: Any) -> Any:
        by_value = dict(zip(inputs, tensors, strict=True))
        for value, mask in given_masks.items():
            setattr(by_value[value], _MASK, by_value[mask])
        args, kwargs = with_leaves([call.args, call.kwargs], Value, by_value.get)
        mode = {} if call.layer.is_op else {"training": call.training}
        outputs = live.tensorflow().nest.flatten(call.layer.live(*args, **{**kwargs, **mode}))
        output_masks = [getattr(y, _MASK, None) for y in outputs]
        has_mask[:] = [mask is not None for mask in output_masks]
        return [*outputs, *(mask for mask in output_masks if mask is not None)]

    try:
        net = live.trace(function, [str(place) for place in range(len(inputs))], [value.type for value in inputs])
    except GraphconvError as error:
        raise GraphconvError(f"the layer {'/'.join(call.path)} has no rule, and {error}") from error
    _move_into(net.ops, call.path)
    builder.scope_class(call.path, call.layer.kind)
    walk = Walk(builder, net, weights, lambda declared: declared, StoredRoles(net))
    results = walk.run(net.main, inputs)
    outputs, output_masks = results[: len(has_mask)], results[len(has_mask) :]
    for value, mask in zip(compress(outputs, has_mask), output_masks, strict=True):
        masks.attach(value, mask)
    return outputs


def _move_into(ops: Sequence[Op], path: Scope) -> None:
    """The trace's outermost scope is named after the layer."""
    for op in ops:
        scope = op.scope or ()
        op.scope = (*path, *(scope[1:] if scope and scope[0].startswith(path[-1]) else scope))
        for body in op.bodies:
            _move_into(body.ops, path)
