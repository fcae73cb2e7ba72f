"""Small nets with real weights, built without any framework."""

import numpy as np

from graphconv.convert import GraphBuilder
from graphconv.ir import Role, TensorType
from tests.graphs import apply


class Net:
    """`Net(x=(1, 4))` has the input `net.x`; `net("relu", x)` adds an op, and `net.giving(y)` is the graph."""

    def __init__(self, **inputs):
        self.builder = GraphBuilder("test")
        for name, shape in inputs.items():
            setattr(self, name, self.builder.input(name, shape, "float32"))

    def __call__(self, kind, *inputs, scope=(), **attrs):
        return apply(self.builder, kind, *(self._value(x, scope) for x in inputs), scope=scope, **attrs)

    def _value(self, x, scope):
        if isinstance(x, np.ndarray):
            return self.builder.stored(
                Role.PARAMETER,
                "/".join((*scope, "w")),
                TensorType(x.shape, x.dtype.name),
                x.copy,
                scope=scope,
                label="w",
            )
        if isinstance(x, float):
            return self.builder.stored(Role.CONSTANT, "", TensorType((), "float32"), lambda: np.array(x, "float32"))
        return x

    def dense(self, x, name, weight=None):
        """Its weight follows from its name."""
        return self("linear", x, numbers(name, x.dims[-1], x.dims[-1]) if weight is None else weight, scope=(name,))

    def giving(self, *outputs, **named):
        for name, value in {**{f"output{i}": x for i, x in enumerate(outputs)}, **named}.items():
            self.builder.output(value, name)
        return self.builder.finish()


def numbers(seed, *shape):
    return np.random.default_rng(list(seed.encode())).normal(0, 0.5, shape).astype("float32")


def mlp(names=("fc1", "fc2", "fc3"), activations=(), **weights):
    """A ReLU after each layer, or the kind that `activations` gives for it."""
    net = Net(x=(2, 8))
    x = net.x
    for name in names:
        x = net(dict(activations).get(name, "relu"), net.dense(x, name, weights.get(name)))
    return net.giving(x)


def messages(result):
    return [each.message for each in result.differences] + [each.reason for each in result.undecided]
