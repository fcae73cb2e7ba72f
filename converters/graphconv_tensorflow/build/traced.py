"""Adds a live Keras layer that no rule covers, as the TensorFlow ops that a call of it makes."""

from collections.abc import Sequence
from typing import Any

from graphconv.convert import GraphBuilder, GraphconvError, Scope, TensorType, Value
from graphconv_tensorflow.build.dataflow import Walk
from graphconv_tensorflow.build.layers import LayerCall
from graphconv_tensorflow.build.roles import StoredRoles
from graphconv_tensorflow.build.weights import Weights
from graphconv_tensorflow.read import live
from graphconv_tensorflow.read.keras.model import with_leaves
from graphconv_tensorflow.read.model import Body, Op


def add_traced(builder: GraphBuilder, weights: Weights, call: LayerCall) -> Sequence[Value]:
    inputs = list(dict.fromkeys(call.tensors))

    def function(*tensors: Any) -> Any:
        args, kwargs = with_leaves([call.args, call.kwargs], Value, dict(zip(inputs, tensors, strict=True)).get)
        if call.training:
            kwargs["training"] = True
        return call.layer.live(*args, **kwargs)

    try:
        net = live.trace(function, [str(place) for place in range(len(inputs))], [value.type for value in inputs])
    except GraphconvError as error:
        raise GraphconvError(f"the layer {'/'.join(call.path)} has no rule, and {error}") from error
    _move_into(net.ops, call.path)
    builder.scope_class(call.path, call.layer.kind)
    walk = Walk(builder, net, weights, lambda declared: TensorType(None, declared.dtype), StoredRoles(net))
    return walk.run(Body(list(net.inputs), [key for _, key in net.outputs], net.ops), inputs)


def _move_into(ops: Sequence[Op], path: Scope) -> None:
    """The trace's outermost scope is named after the layer."""
    for op in ops:
        scope = op.scope or ()
        op.scope = (*path, *(scope[1:] if scope and scope[0].startswith(path[-1]) else scope))
        for body in op.bodies:
            _move_into(body.ops, path)
