"""Reads a made-up format: `layers WIDTH`, then one `NAME OP [WIDTH]` per line."""

from functools import partial

from graphconv.convert import Converter, GraphBuilder
from graphconv.ir import Role, TensorType

MEANINGS = {
    "dense": lambda emit, inputs: emit("linear", *inputs),
    "relu": lambda emit, inputs: emit("relu", *inputs),
}


class LayersConverter(Converter):
    def recognises(self, path, head):
        return head.startswith(b"layers ")

    def read(self, path, options):
        (_, width), *layers = map(str.split, path.read_text("utf-8").splitlines())
        (given,) = options.bind(["x"])
        builder = GraphBuilder("layers")
        x = builder.input("x", given.shape if given else (1, int(width)), "float32")
        for name, op, *width in layers:
            inputs = [x]
            if op == "dense":
                weight = TensorType((int(width[0]), x.dims[-1]), "float32")
                inputs.append(builder.stored(Role.PARAMETER, "weight", weight, None, scope=(name,)))
            meaning = partial(MEANINGS[op], inputs=inputs) if op in MEANINGS else None
            (x,) = builder.op(op, inputs, meaning, scope=(name,))
        builder.output(x)
        return builder.finish()
