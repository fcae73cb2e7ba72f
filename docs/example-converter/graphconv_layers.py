"""Reads a made-up format: `layers WIDTH`, then one `NAME OP [ATTRIBUTE=NUMBER ...]` per line."""

from graphconv.convert import (
    Converter,
    GraphBuilder,
    GraphconvError,
    InputBinding,
    OpTable,
    Role,
    TensorType,
    symbol,
)

OPS = OpTable()


@OPS.rule("dense")
def _dense(emit, x, weight, *, attrs):
    attrs.ignore("width")  # the weight's shape says the same
    return emit("linear", x, weight)


@OPS.rule("relu")
def _relu(emit, x, *, slope=0):
    return emit("leaky_relu", x, alpha=slope) if slope else emit("relu", x)


def parse(text):
    """The input's width, and each layer's name, op and attributes."""
    (_, width), *lines = map(str.split, text.strip().splitlines())
    layers = []
    for name, op, *settings in lines:
        pairs = (setting.split("=") for setting in settings)
        layers.append((name, op, {key: float(number) for key, number in pairs}))
    return int(width), layers


class LayersConverter(Converter):
    def recognises(self, path, head):
        return head.startswith(b"layers ")

    def counted_ops(self):
        return OPS.coverage()

    def read(self, path, options):
        options.refuse("weights", "network", "train", "class_args", why="a layers file holds one net and no weights")
        try:
            width, layers = parse(path.read_text("utf-8"))
        except ValueError as error:
            raise GraphconvError(f"a line is not in the form NAME OP [ATTRIBUTE=NUMBER ...]: {error}") from error
        builder = GraphBuilder("layers")
        (x,) = builder.inputs(InputBinding([("x", TensorType((symbol("batch"), width), "float32"))], options))
        for name, op, attrs in layers:
            inputs = [x]
            if "width" in attrs:
                weight = TensorType((int(attrs["width"]), x.dims[-1]), "float32")
                inputs.append(
                    builder.stored(Role.PARAMETER, f"{name}.weight", weight, None, scope=(name,), label="weight")
                )
            (x,) = builder.op(op, inputs, OPS.lowering(op, inputs, attrs), attrs=attrs, scope=(name,))
        builder.output(x)
        return builder.finish()
