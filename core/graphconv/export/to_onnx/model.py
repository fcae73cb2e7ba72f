"""Writes the ONNX file. The weights are streamed into it one at a time, so no copy of all of them is ever made."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

import onnx
from onnx import TensorProto, helper

from graphconv import __version__
from graphconv.convert.readers.wire import BYTES, encode_key, encode_varint
from graphconv.errors import GraphconvError
from graphconv.export.lowering import PACKED_KINDS, lower
from graphconv.export.to_onnx import elementwise, layers, tensors  # noqa: F401  (they fill the table)
from graphconv.export.to_onnx.builder import Builder, element_type
from graphconv.export.to_onnx.complex_numbers import with_real_tensors
from graphconv.export.to_onnx.naming import GraphMaker
from graphconv.export.weights import byte_size, raw_bytes
from graphconv.files import Content
from graphconv.ir import Program, Value, all_steps
from graphconv.ops import number

OLDEST_OPSET = 11
DEFAULT_OPSET = 21
"""The newest that every supported release of onnxruntime runs."""
ATTENTION_OPSET = 23
_INT8_OPSET = 20
NO_WRITER = {"opaque", "erfinv", "inverse", *PACKED_KINDS}
"""The kinds that standard ONNX cannot express."""

LARGEST_FILE = 2**31 - 1
"""What protobuf can read. Beyond it the weights go into a file of their own."""
_LARGEST_INLINE_TENSOR = 1024
_ALIGNMENT = 4096
_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9
"""The numbers of these fields in ModelProto, GraphProto and TensorProto."""


def onnx_files(
    program: Program, path: Path, title: str, names: tuple[Sequence[str], Sequence[str]], opset: int | None
) -> dict[Path, Content]:
    """The model, and the file with its weights if it needs one. `names` are those of the inputs and the outputs."""
    opset = _default_opset(program) if opset is None else opset
    newest = onnx.defs.onnx_opset_version()
    if not OLDEST_OPSET <= opset <= newest:
        raise GraphconvError(f"there is no writer for opset {opset}: choose one from {OLDEST_OPSET} to {newest}")
    program = lower(
        with_real_tensors(program), f"ONNX of opset {opset}", lambda step: Builder(opset, on_trial=True).write(step)
    )
    readers = Counter(value for step in all_steps(program) for value in step.inputs if value and value.is_weight)
    builder = Builder(opset, {value for value, count in readers.items() if count > 1})
    body = builder.body(program)
    maker = GraphMaker(builder.types)
    graph = maker.graph(body, title or "net", *names).SerializeToString()

    opsets = [helper.make_opsetid("", opset)]
    model = onnx.ModelProto(opset_import=opsets, producer_name="graphconv", producer_version=__version__)
    model.ir_version = helper.find_min_ir_version_for(opsets)
    head = model.SerializeToString()

    inline = [(_inline_header(name, value), value) for name, value in maker.stored.items()]
    if len(head) + _graph_size(graph, inline) + 16 <= LARGEST_FILE:
        return {path: partial(_write_model, head, graph, inline)}
    data_path = path.with_name(f"{path.name}.data")
    initializers, offsets = _external(maker.stored, data_path.name)
    return {path: partial(_write_model, head, graph, initializers), data_path: partial(_write_data, offsets)}


def _default_opset(program: Program) -> int:
    """From opset 21 on, onnxruntime's optimiser fails on a QuantizeLinear to int8 that lies beside a Transpose."""
    steps = [step for step in all_steps(program) if step.kind in ("quantize", "dequantize")]
    dtypes = {(step.outputs if step.kind == "quantize" else step.reads)[0].dtype for step in steps}
    return _INT8_OPSET if "int8" in dtypes and dtypes <= {"int8", "uint8", "int32"} else DEFAULT_OPSET


_Initializers = Sequence[tuple[bytes, Value | None]]
"""The first bytes of each initializer's field, and the value whose elements complete it, if any."""


def _field_start(field: int, length: int) -> bytes:
    return encode_key(field, BYTES) + encode_varint(length)


def _tensor(name: str, value: Value) -> TensorProto:
    return TensorProto(name=name, dims=list(map(number, value.dims)), data_type=element_type(value.dtype))


def _inline_header(name: str, value: Value) -> bytes:
    header = _tensor(name, value).SerializeToString() + _field_start(_RAW_DATA, byte_size(value))
    return _field_start(_INITIALIZER, len(header) + byte_size(value)) + header


def _external(stored: Mapping[str, Value], location: str) -> tuple[_Initializers, dict[Value, int]]:
    """The initializers, of which the large ones point into another file, and the offset of each of those there."""
    initializers: list[tuple[bytes, Value | None]] = []
    offsets = {}
    end = 0
    for name, value in stored.items():
        if byte_size(value) <= _LARGEST_INLINE_TENSOR:
            initializers.append((_inline_header(name, value), value))
            continue
        offsets[value] = end + -end % _ALIGNMENT
        end = offsets[value] + byte_size(value)
        tensor = _tensor(name, value)
        tensor.data_location = TensorProto.EXTERNAL
        for key, text in (("location", location), ("offset", offsets[value]), ("length", byte_size(value))):
            tensor.external_data.add(key=key, value=str(text))
        initializers.append((_field_start(_INITIALIZER, tensor.ByteSize()) + tensor.SerializeToString(), None))
    return initializers, offsets


def _graph_size(graph: bytes, initializers: _Initializers) -> int:
    return len(graph) + sum(len(header) + (byte_size(value) if value else 0) for header, value in initializers)


def _write_model(head: bytes, graph: bytes, initializers: _Initializers, file: BinaryIO) -> None:
    file.write(head + _field_start(_GRAPH, _graph_size(graph, initializers)) + graph)
    for header, value in initializers:
        file.write(header)
        if value is not None:
            file.write(raw_bytes(value))


def _write_data(offsets: Mapping[Value, int], file: BinaryIO) -> None:
    end = 0
    for value, offset in offsets.items():
        file.write(bytes(offset - end))
        end = offset + file.write(raw_bytes(value))
