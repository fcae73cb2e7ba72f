"""From the bytes of a dump, in either FlatBuffers format, to its operators."""

import math
import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from graphconv.convert import MAX_NODES, MAX_RANK, Array, GraphconvError, bits, check_limit, numpy_dtype, shape_text
from graphconv.convert.readers.content import damaged, elements
from graphconv.convert.readers.flatbuffers import Buffer, Table
from graphconv_megengine.read.model import Dump, Operator, Var
from graphconv_megengine.read.params import read_dtype, read_params
from graphconv_megengine.read.tensors import DType, Tensor
from graphconv_megengine.read.type_ids import type_names

_V1_HEADERS = {b"MGBC": 16, b"MGBS": 8}
"""By magic, where the size of the tensor data lies."""
_OUTPUT_COUNTS = {
    **dict.fromkeys(("Argsort", "CondTake", "Dropout", "ROIAlign", "ROIPooling", "ShuffleRNG"), 2),
    **dict.fromkeys(("DeformablePSROIPoolingForward", "NMSKeepMGB"), 2),
    **dict.fromkeys(("LayerNorm", "GroupNorm", "InstanceNorm", "GeneralNorm", "LSTMCellForward", "RNNForward"), 3),
    **dict.fromkeys(("BatchNormBackward", "LayerNormBackward"), 3),
    **dict.fromkeys(("LSTMForward", "MultiHeadAttn"), 4),
}


class _Record(NamedTuple):
    """An operator as it is stored, before its vars are linked."""

    operator: Operator
    inputs: Sequence[int]
    tensors: list[Tensor]
    names: Sequence[str] = ()


def decode(content: memoryview) -> Dump:
    if bytes(content[:8]) != b"mgbtest0":
        return _decode_one(content)[0]
    dump, end = _decode_one(content[12:])
    if Buffer(content).unpack("<I", 8)[0]:
        names = sorted(var.name for operator in dump.operators if operator.is_input for var in operator.outputs)
        case = _decode_one(content[12 + end :])[0]
        dump.example = {name: var.tensor for name, (_, var) in zip(names, case.outputs, strict=False) if var.tensor}
    return dump


def _decode_one(content: memoryview) -> tuple[Dump, int]:
    """The dump at the start of `content`, and where it ends."""
    head = bytes(content[:12])
    header = _V1_HEADERS.get(head[:4])
    if header:
        start = header + 8 + Buffer(content).unpack("<Q", header)[0]
        root, end = _root(content, start)
        return _decode_v1(root, content[header + 8 : start]), end
    if head[8:] == b"mgv2":
        root, end = _root(content, 0)
        return _decode_v2(root), end
    if head.startswith(b"mgb000"):
        raise GraphconvError(
            "this dump is in MegBrain's closed format, which open-source "
            "MegEngine cannot load either; dump the model again with dump_format='FBS_V2'"
        )
    raise damaged("a dump should start here and does not")


def _root(content: memoryview, start: int) -> tuple[Table, int]:
    end = start + 4 + int.from_bytes(content[start : start + 4], "little")
    if end > len(content):
        raise damaged(f"it should have {end:,} bytes and has {len(content):,}")
    return Buffer(content[start + 4 : end]).root(), end


def _operator_tables(root: Table, slot: int) -> list[Table]:
    check_limit(root.length(slot), MAX_NODES, "the number of operators")
    return root.tables(slot)


def _operator(kind: str, table: Table, *, name: int, params: int, dtype: int) -> Operator:
    """The keywords are slots. A `dtype` among the settings, as a cast has, is the type of the output."""
    settings = read_params(table.scalar(params, "B"), table.table(params + 1))
    stated = table.table(dtype)
    output_dtype = read_dtype(stated) if stated else None
    if isinstance(settings.get("dtype"), DType):
        output_dtype = settings.pop("dtype")
    return Operator(kind, table.text(name), settings, output_dtype)


def _decode_v2(root: Table) -> Dump:
    described = root.tables(3)
    variables: dict[int, Var] = {}
    operators = []
    for table in _operator_tables(root, 2):
        operator = _operator(re.sub(r"V\d$", "", table.text(0)), table, name=2, params=3, dtype=10)
        tensors = [_tensor(each, each.raw(6), operator) for each in table.tables(11)]
        numbers = table.numbers(8)
        _link(_Record(operator, table.numbers(7), tensors), numbers, variables)
        for number, var in zip(numbers, operator.outputs, strict=True):
            if number < len(described):
                var.name, var.shape = var.name or described[number].text(0), _shape(described[number]) or None
        operators.append(operator)
    return Dump(operators, _outputs([table.scalar(0, "I") for table in root.tables(4)], variables))


def _decode_v1(root: Table, blobs: memoryview) -> Dump:
    records = []
    for table in _operator_tables(root, 3):
        type_id = table.scalar(0, "Q")
        operator = _operator(type_names().get(type_id, f"Unknown_{type_id:x}"), table, name=12, params=1, dtype=6)
        tensors = []
        for each in table.tables(7):
            size = each.scalar(4, "I")
            tensors.append(_tensor(each, blobs[each.scalar(5, "I") : size], operator))
            blobs = blobs[size:]
        records.append(_Record(operator, table.numbers(3), tensors, table.texts(5)))
    outputs = [number for number, _ in root.structs(4, "<II")]
    variables: dict[int, Var] = {}
    for record, count in zip(records, _output_counts(records, outputs), strict=True):
        _link(record, range(len(variables), len(variables) + count), variables)
        for var, name in zip(record.operator.outputs, record.names, strict=False):
            var.name = var.name or name
    return Dump([record.operator for record in records], _outputs(outputs, variables))


def _output_counts(records: Sequence[_Record], outputs: Sequence[int]) -> list[int]:
    """The first format numbers vars as they are made, without saying how many each operator makes.

    A dump holds no unused operator, which puts a guess to the test. Early BatchNorms had one output fewer.
    """
    read = {number for record in records for number in record.inputs}.union(outputs)
    for scratch in (1, 0):
        counts = [_output_count(record, scratch) for record in records]
        made = 0
        for record, count in zip(records, counts, strict=True):
            first = made + count - 1 if record.operator.type == "BatchNorm" else made
            if read.isdisjoint(range(first, made + count)):
                break
            made += count
        else:
            if max(read, default=0) < made:
                return counts
    unknown = next((record.operator.type for record in records if record.operator.type.startswith("Unknown")), None)
    if unknown:
        raise GraphconvError(
            f"the first dump format does not say how many outputs the operator {unknown} has; "
            "dump the model again with dump_format='FBS_V2' or keep_var_name=2"
        )
    raise GraphconvError(
        "the first dump format does not say how many outputs each operator has, and the usual counts do not fit; "
        "dump the model again with dump_format='FBS_V2' or keep_var_name=2"
    )


def _output_count(record: _Record, scratch: int) -> int:
    operator = record.operator
    if record.names or record.tensors:
        return len(record.names or record.tensors)
    if operator.type == "BatchNorm":
        updates_statistics = len(record.inputs) > 3 and operator.params.get("fwd_mode") == "TRAINING"
        return scratch + (5 if updates_statistics else 3)
    if operator.type == "Split":
        return max(len(record.inputs) - 1, 1)
    if operator.type == "TopK":
        return 1 if operator.params.get("mode") == "KTH_ONLY" else 2
    if operator.type == "SVD":
        return 3 if operator.params.get("compute_uv") else 1
    return _OUTPUT_COUNTS.get(operator.type, 1)


def _link(record: _Record, numbers: Sequence[int], variables: dict[int, Var]) -> None:
    operator = record.operator
    for slot, number in enumerate(record.inputs):
        if number not in variables:
            raise damaged(f"{operator.name or operator.type} reads var {number}, which no earlier operator makes")
        operator.inputs.append(variables[number])
        variables[number].readers.append((operator, slot))
    operator.outputs = [Var(operator) for _ in numbers]
    variables.update(zip(numbers, operator.outputs, strict=True))
    if record.tensors and not operator.inputs:
        if len(record.tensors) != len(numbers):
            raise damaged(f"{operator.name or operator.type} does not hold one tensor per output")
        for var, tensor in zip(operator.outputs, record.tensors, strict=True):
            var.name, var.tensor = tensor.name, tensor


def _outputs(numbers: Sequence[int], variables: dict[int, Var]) -> list[tuple[str, Var]]:
    if not numbers or not all(number in variables for number in numbers):
        raise damaged("an output is missing")
    return [(variables[number].name, variables[number]) for number in numbers]


def _shape(table: Table) -> tuple[int, ...]:
    shape = table.numbers(1)
    check_limit(len(shape), MAX_RANK, "the rank of a tensor")
    return shape


def _tensor(table: Table, raw: memoryview, owner: Operator) -> Tensor:
    shape, stated = _shape(table), table.table(3)
    dtype = read_dtype(stated) if stated else DType("float32")
    return Tensor(table.text(0), shape, dtype, None if owner.is_input else partial(_load, raw, shape, dtype.name))


def _load(raw: memoryview, shape: tuple[int, ...], dtype: str) -> Array:
    width = bits(dtype) or 8
    nibble_row_bytes = (shape[-1] + 1) // 2 if shape else 0
    if width == 4 and 0 < len(raw) == math.prod(shape[:-1]) * nibble_row_bytes:
        return _nibbles(elements(raw, numpy_dtype(dtype) or "u1"), shape)
    if width < 8 or len(raw) * 8 != math.prod(shape) * width:
        raise GraphconvError(
            f"a {shape_text(shape)} {dtype} tensor is stored in {len(raw):,} bytes, as when it is compressed or "
            "padded for a device; dump the model again without such options"
        )
    if dtype == "bfloat16":
        return (elements(raw, "<u2").astype(np.uint32) << 16).view(np.float32).reshape(shape)
    return elements(raw, dtype).reshape(shape)


def _nibbles(packed: Array, shape: tuple[int, ...]) -> Array:
    """Two elements to a byte, the low half first. Each row starts on a new byte."""
    return np.stack([packed << 4 >> 4, packed >> 4], -1).reshape(*shape[:-1], -1)[..., : shape[-1]]
