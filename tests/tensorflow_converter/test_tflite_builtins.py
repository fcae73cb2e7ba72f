"""The builtin ops that today's converter seldom writes, in files of one op, against LiteRT."""

import numpy as np
import pytest

import graphconv
from tests.support import require
from tests.tensorflow_converter.checks import assert_agrees, run_litert, uncounted

require("ai_edge_litert")
import flatbuffers  # noqa: E402
from ai_edge_litert import schema_py_generated as schema  # noqa: E402

TANH, RELU = schema.ActivationFunctionType.TANH, schema.ActivationFunctionType.RELU
_random = np.random.default_rng(0)


def normal(*shape):
    return _random.standard_normal(shape, np.float32)


def table(name, /, **fields):
    result = getattr(schema, f"{name}T")()
    vars(result).update(fields)
    return result


def file_of(op, inputs, output_shape, options=None, **fields):
    """The first input is the net's. Any other is a stored array, the shape of a state, or None."""
    tensors, buffers = [], [table("Buffer")]
    for each in [*(x for x in inputs if x is not None), np.zeros(output_shape, np.float32)]:
        array = np.zeros(each, np.float32) if isinstance(each, tuple) else each
        kind = getattr(schema.TensorType, array.dtype.name.upper())
        tensors.append(
            table("Tensor", name=f"t{len(tensors)}", shape=array.shape, type=kind, isVariable=each is not array)
        )
        if each is array and any(each is x for x in inputs[1:]):
            tensors[-1].buffer = len(buffers)
            buffers.append(table("Buffer", data=np.frombuffer(array.tobytes(), np.uint8)))
    places, last = iter(range(len(tensors))), [len(tensors) - 1]
    operator = table("Operator", inputs=[-1 if x is None else next(places) for x in inputs], outputs=last)
    if options:
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
        operator.builtinOptions = table(options, **fields)
    number = getattr(schema.BuiltinOperator, op)
    code = table("OperatorCode", builtinCode=number, deprecatedBuiltinCode=min(number, 127))
    subgraph = table("SubGraph", tensors=tensors, inputs=[0], outputs=last, operators=[operator])
    builder = flatbuffers.Builder()
    builder.Finish(
        table("Model", version=3, operatorCodes=[code], subgraphs=[subgraph], buffers=buffers).Pack(builder), b"TFL3"
    )
    return bytes(builder.Output())


def lstm(input_gate=True, peepholes=False, width=4, norms=False, **fields):
    """A cell of four units, whose output is projected unless it has the same width."""

    def gates(*shape, present=True, count=4):
        return [normal(*shape) if present and (place or input_gate) else None for place in range(count)]

    projection = [normal(width, 4), normal(width)] if width != 4 else [None, None]
    weights = [*gates(4, 3), *gates(4, width), *gates(4, present=peepholes, count=3), *gates(4), *projection]
    inputs = [normal(5, 5, 3), *weights, (5, width), (5, 4), *gates(4, present=norms)]
    options = {"options": "UnidirectionalSequenceLSTMOptions", "fusedActivationFunction": TANH, **fields}
    return "UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, (5, 5, width), options


def rnn(**fields):
    inputs = [normal(2, 2, 3), normal(4, 3), normal(4, 4), normal(4), (2, 4)]
    return "UNIDIRECTIONAL_SEQUENCE_RNN", inputs, (2, 2, 4), {"options": "SequenceRNNOptions", **fields}


WINDOW = {"options": "Pool2DOptions", "strideH": 2, "strideW": 1, "filterHeight": 3, "filterWidth": 2}
CASES = {
    "lstm": lstm(timeMajor=True),
    "lstm with clips and a projection": lstm(width=2, cellClip=0.5, projClip=0.7),
    "lstm with peepholes": lstm(peepholes=True),
    "lstm without an input gate": lstm(input_gate=False, peepholes=True),
    "rnn": rnn(fusedActivationFunction=RELU),
    "rnn without an activation": rnn(timeMajor=True),
    "l2 pool": ("L2_POOL_2D", [normal(2, 6, 5, 3)], (2, 3, 5, 3), WINDOW),
    "embedding": ("EMBEDDING_LOOKUP", [np.int32([2, 0, 2]), normal(3, 4)], (3, 4), {}),
    "reshape": ("RESHAPE", [normal(2, 6)], (4, 3), {"options": "ReshapeOptions", "newShape": [-1, 3]}),
    "softmax": ("SOFTMAX", [normal(2, 6)], (2, 6), {"options": "SoftmaxOptions", "beta": 0.5}),
    "prelu": ("PRELU", [normal(1, 2, 3, 4), normal(1, 1, 4)], (1, 2, 3, 4), {}),
    "unit relu": ("RELU_0_TO_1", [normal(2, 6)], (2, 6), {}),
    "zeros": ("ZEROS_LIKE", [normal(2, 6)], (2, 6), {}),
    "squeeze": ("SQUEEZE", [normal(1, 6, 1)], (1, 6), {"options": "SqueezeOptions", "squeezeDims": [-1]}),
    "new axis": ("EXPAND_DIMS", [normal(2, 6), np.int32([1])], (2, 1, 6), {}),
    "update": ("DYNAMIC_UPDATE_SLICE", [normal(4, 5), normal(2, 2), np.int32([3, 1])], (4, 5), {}),
    "fake quantisation": (
        "FAKE_QUANT",
        [normal(4, 5)],
        (4, 5),
        {"options": "FakeQuantOptions", "min": -1.1, "max": 2.0, "numBits": 4},
    ),
}


def written(case, folder):
    op, inputs, output_shape, fields = case
    (folder / "op.tflite").write_bytes(file_of(op, inputs, output_shape, **fields))
    return folder / "op.tflite", inputs[:1]


@pytest.mark.parametrize("name", CASES)
def test_an_op_gives_what_litert_gives(name, tmp_path):
    path, inputs = written(CASES[name], tmp_path)
    assert_agrees(graphconv.load(path), inputs, run_litert(path, inputs))


def test_an_op_without_a_rule_is_uncounted_and_runs_in_litert(tmp_path):
    path, inputs = written(lstm(norms=True), tmp_path)
    graph = graphconv.load(path)
    assert uncounted(graph) == ["UNIDIRECTIONAL_SEQUENCE_LSTM"]
    np.testing.assert_allclose(graphconv.run(graph, inputs)[graph.outputs[0].name], run_litert(path, inputs), atol=1e-6)
