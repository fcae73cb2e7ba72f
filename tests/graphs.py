"""Small graphs, built by hand."""

import numpy as np

from graphconv.convert import GraphBuilder
from graphconv.ir import Role, TensorType


def weight(builder, scope, shape, label="weight", role=Role.PARAMETER):
    type = TensorType(shape, "float32")
    return builder.stored(role, label, type, lambda: np.ones(shape, "float32"), scope=scope, label=label)


def apply(builder, kind, *inputs, scope=None, name=None, op=None, **attrs):
    """One node that is one canonical step."""
    (value,) = builder.op(
        op or kind, inputs, lambda emit: emit(kind, *inputs, **attrs), attrs=attrs, scope=scope, name=name
    )
    return value


def dense(builder, x, scope, features=None):
    w = weight(builder, scope, (features or x.dims[-1], x.dims[-1]))
    return apply(builder, "linear", x, w)


def chain(length, scope=(), name=None):
    """An input, `length` ReLUs and an output."""
    builder = GraphBuilder("test")
    x = builder.input("x", (1, 4), "float32")
    for _ in range(length):
        x = apply(builder, "relu", x, scope=scope, name=name)
    builder.output(x)
    return builder.finish()
