"""From protobuf bytes to a Model, without the onnx package and without touching the weights.

Each method reads one kind of message from `data[at:end]`. A field is matched by its number and its wire type together,
so one of the wrong type is skipped like an unknown one.
"""

import mmap
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from graphconv.convert import (
    MAX_NESTING,
    MAX_NODES,
    GraphconvError,
    check_limit,
)
from graphconv.convert.readers.wire import BYTES, FIXED32, VARINT, fields, signed
from graphconv_onnx.read.model import Body, EmptyList, Encoded, Function, Info, Model, Op, Reference
from graphconv_onnx.read.storage import File, SideFiles
from graphconv_onnx.read.tensors import DTYPES, Tensor
from graphconv_onnx.read.values import KEPT_BYTES, ValueDecoder, checked_dims

_MAPPED_BYTES = 2**24
"""How much of the file may stay mapped behind the reader."""
_MODULES_KEY = b"\n\x1apkg.torch.onnx.name_scopes"
_CLASSES_KEY = b"\n\x1epkg.torch.onnx.class_hierarchy"
_SIGNATURE_KEY = "pkg.torch.export.ExportedProgram.graph_signature"
_ABSENT: dict[int, Any] = {1: 0.0, 2: 0, 3: ""}
"""By attribute type, the values that a writer may leave out."""
_LIST_TYPES = (6, 7, 8)
"""The attribute types of lists of floats, of integers and of strings."""
_FIRST_IR_WITH_OPSETS = 3
_GRAPH_START = b"\x0a"


def read_file(path: Path) -> Model:
    with path.open("rb") as handle, mmap.mmap(handle.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data[:1] == _GRAPH_START:
            raise GraphconvError(
                "this is an ONNX graph with no model around it, so it names no operator set; "
                "wrap it with onnx.helper.make_model and save that"
            )
        return _Decoder(data, SideFiles(path), File(path)).model()


def read_proto(proto: Any) -> Model:
    """Read a live model. Its initializers are not copied, so it may be larger than protobuf can serialise."""
    light = type(proto)(ir_version=proto.ir_version, opset_import=proto.opset_import, functions=proto.functions)
    for name in ("node", "input", "output", "value_info", "sparse_initializer", "metadata_props"):
        if entries := getattr(proto.graph, name, None):
            getattr(light.graph, name).extend(entries)
    model = _Decoder(light.SerializeToString(), SideFiles(None)).model()
    for stored in proto.graph.initializer:
        tensor = Tensor(stored.name, checked_dims(stored.name, stored.dims), DTYPES.get(stored.data_type))
        if stored.data_location:
            tensor.location = next((entry.value for entry in stored.external_data if entry.key == "location"), "")
        else:
            tensor.message = stored.SerializeToString
        model.graph.tensors.append(tensor)
    return model


def read_function(message: bytes) -> Function:
    return _Decoder(message, SideFiles(None)).function(0, len(message), {})[1]


@lru_cache(maxsize=1024)
def _float(octets: bytes) -> float:
    """The shortest decimal that gives this float32: 1e-05, as its author wrote it."""
    return float(str(np.frombuffer(octets, "<f4")[0]))


def _absent_value(attribute_type: int) -> Any:
    if attribute_type not in _LIST_TYPES:
        return _ABSENT.get(attribute_type)
    empty = EmptyList()
    empty.attribute_type = attribute_type
    return empty


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


class _Decoder(ValueDecoder):
    def __init__(self, data: bytes | mmap.mmap, side_files: SideFiles, file: File | None = None) -> None:
        super().__init__(data, side_files, file)
        self._depth = 0
        self._nodes = 0
        self._released = 0
        self._attributes: dict[bytes, tuple[str, Any]] = {}  # the same few recur throughout a net

    def model(self) -> Model:
        model = Model(Body(), 0, {}, {})
        implied: dict[str, int] = {}
        for number, wire_type, value, end in fields(self._data, 0, len(self._data)):
            if (number, wire_type) == (1, VARINT):
                model.ir_version = value
            elif (number, wire_type) == (7, BYTES):
                self._graph(value, end, model.graph)
            elif (number, wire_type) == (8, BYTES):
                self._opset(value, end, model.opsets)
            elif (number, wire_type) == (25, BYTES):
                key, function = self.function(value, end, implied)
                model.functions[key] = function
        if not (model.graph.ops or model.graph.outputs):
            raise GraphconvError("this ONNX model holds no graph; export it again")
        if not model.opsets and model.ir_version > _FIRST_IR_WITH_OPSETS:
            raise GraphconvError(
                "this ONNX model names no operator set, so the meaning of its ops is open; "
                "add the one that it was written for, with model.opset_import.add(version=N)"
            )
        if not model.opsets:
            model.notes.append("The file dates from before ONNX had operator sets, so its ops are read as opset 1.")
        model.opsets = {"": 1, **implied, **model.opsets}
        model.side_files = tuple(self._side_files.paths)
        return model

    def function(self, at: int, end: int, opsets: dict[str, int]) -> tuple[tuple[str, str, str], Function]:
        function = Function(Body(), {})
        texts: dict[int, str] = {}
        for number, start, stop in self._parts(at, end):
            if number == 7:
                function.body.ops.append(self._op(start, stop))
            elif number in (4, 5):
                (function.body.inputs if number == 4 else function.body.outputs).append(Info(self._text(start, stop)))
            elif number == 11:
                self._attribute(start, stop, function.defaults)
            elif number == 9:
                self._opset(start, stop, opsets)
            elif number in (1, 10, 13):
                texts[number] = self._text(start, stop)
        return (_domain(texts.get(10, "")), texts.get(1, ""), texts.get(13, "")), function

    def _opset(self, at: int, end: int, opsets: dict[str, int]) -> None:
        versions = [value for number, _, value, _ in fields(self._data, at, end) if number == 2]
        opsets[_domain(self._entry(at, end)[0])] = versions[-1] if versions else 1

    def _graph(self, at: int, end: int, body: Body | None = None) -> Body:
        body = body or Body()
        self._depth += 1
        check_limit(self._depth, MAX_NESTING, "the nesting of subgraphs")
        infos = {11: body.inputs, 12: body.outputs, 13: body.hints}
        bare_names = {3: body.inputs, 4: body.outputs}  # the first files gave no types
        for number, wire_type, start, stop in fields(self._data, at, end):
            if wire_type != BYTES:
                continue
            if number == 1:
                body.ops.append(self._op(start, stop))
            elif number in infos:
                infos[number].append(self._info(start, stop))
            elif number == 5:
                body.tensors.append(self._tensor(start, stop))
            elif number == 15:
                body.tensors.append(self._sparse(start, stop))
            elif number in bare_names:
                bare_names[number].append(Info(self._text(start, stop)))
            elif number == 16 and (entry := self._entry(start, stop))[0] == _SIGNATURE_KEY:
                body.signature = entry[1]
            self._release(stop)
        self._depth -= 1
        return body

    def _release(self, reached: int) -> None:
        """The system maps far more than each header that is read, which would make memory grow with the weights."""
        if reached - self._released > _MAPPED_BYTES and isinstance(self._data, mmap.mmap):
            self._released = reached
            if hasattr(mmap, "MADV_DONTNEED"):
                self._data.madvise(mmap.MADV_DONTNEED)

    def _op(self, at: int, end: int) -> Op:
        self._nodes += 1
        check_limit(self._nodes, MAX_NODES, "the number of nodes")
        op = Op()
        for number, wire_type, start, stop in fields(self._data, at, end):
            if wire_type != BYTES:
                continue
            if number == 1:
                op.inputs.append(self._text(start, stop))
            elif number == 2:
                op.outputs.append(self._text(start, stop))
            elif number == 3:
                op.name = self._text(start, stop)
            elif number == 4:
                op.type = self._text(start, stop)
            elif number == 5:
                self._attribute(start, stop, op.attrs)
            else:
                self._rare_field(op, number, start, stop)
        if not op.type:
            raise GraphconvError(f"the node near byte {at:,} has no op type; export or download the model again")
        return op

    def _rare_field(self, op: Op, number: int, at: int, end: int) -> None:
        if number == 7:
            op.domain = _domain(self._text(at, end))
        elif number == 8:
            op.overload = self._text(at, end)
        elif number == 9 and self._data[at : at + len(_MODULES_KEY)] == _MODULES_KEY:
            op.modules = self._entry(at, end)[1]
        elif number == 9 and self._data[at : at + len(_CLASSES_KEY)] == _CLASSES_KEY:
            op.classes = self._entry(at, end)[1]

    def _attribute(self, at: int, end: int, attrs: dict[str, Any]) -> None:
        message = self._data[at:end] if end - at <= KEPT_BYTES else b""
        name, value = self._attributes.get(message) or self._new_attribute(at, end)
        if message and not isinstance(value, Body):
            self._attributes[message] = name, value
        attrs[name] = value

    def _new_attribute(self, at: int, end: int) -> tuple[str, Any]:
        name, kind = "", 0
        single: Any = None
        several: list[Any] = []
        for number, wire_type, value, stop in fields(self._data, at, end):
            if number == 8:
                several += self._ints(wire_type, value, stop)
            elif (number, wire_type) == (3, VARINT):
                single = signed(value)
            elif wire_type == VARINT:
                kind = value if number == 20 else kind
            elif number == 1:
                name = self._text(value, stop)
            elif (number, wire_type) == (2, FIXED32):
                single = _float(self._data[value:stop])
            elif number == 7:
                several += [_float(self._data[i : i + 4]) for i in range(value, stop - 3, 4)]
            elif number == 9:
                several.append(self._text(value, stop))
            elif number == 21 and value < stop:
                single = Reference(self._text(value, stop))
            elif number in _SINGLE:
                single = _SINGLE[number](self, value, stop)
        if single is None:
            single = tuple(several) or _absent_value(kind)
        return name, Encoded(self._data[at:end]) if single is None else single


_SINGLE: dict[int, Callable[[_Decoder, int, int], Any]] = {
    4: _Decoder._text,
    5: _Decoder._tensor,
    6: _Decoder._graph,
    22: _Decoder._sparse,
}
"""The readers of an attribute's one value, by field number."""
