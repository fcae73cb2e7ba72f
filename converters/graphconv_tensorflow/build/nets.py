"""Builds the graph of a whole TensorFlow graph or TFLite file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from graphconv.convert import Graph, GraphBuilder, InputBinding, LoadOptions, Node, ShapeError, TensorType, Value
from graphconv_tensorflow.build.dataflow import Walk
from graphconv_tensorflow.build.roles import StoredRoles
from graphconv_tensorflow.build.weights import Weights
from graphconv_tensorflow.read.model import Net, Op


def build_net(net: Net, options: LoadOptions) -> tuple[Graph, dict[Node, Op]]:
    """The graph, and the op behind each of its nodes."""
    builder = GraphBuilder("tensorflow")
    binding = InputBinding([(name, net.types.get(key, TensorType())) for key, name in net.inputs.items()], options)
    inputs = add_inputs(builder, binding)
    walk = Walk(builder, net, Weights(builder), binding.resolve, StoredRoles(net))
    with advice_on_shapes(options):
        results = walk.run(net.main, inputs)
    for (name, _), value in zip(net.outputs, results, strict=True):
        builder.output(value, name)
    for note in net.notes:
        builder.note(note)
    return builder.finish(), walk.ops


def add_inputs(builder: GraphBuilder, binding: InputBinding) -> Sequence[Value]:
    inputs = builder.inputs(binding)
    for value in inputs:
        if value.shape is None:
            builder.note(f"The file does not give the shape of the input {value.name}; --shape does.")
    return inputs


@contextmanager
def advice_on_shapes(options: LoadOptions) -> Iterator[None]:
    try:
        yield
    except ShapeError as error:
        advice = (
            "check --shape against the net, channels last"
            if options.inputs
            else "if the net is sound, give its --shape"
        )
        raise ShapeError(f"{error}; {advice}") from error
