"""The kinds mix dtypes as NumPy does, but ONNX and PyTorch want them alike. These rewrites add the casts."""

from collections.abc import Callable, Sequence

from graphconv.export.table import require
from graphconv.ir import Step, Value
from graphconv.ir.dtypes import is_complex, is_float, is_integer, promote
from graphconv.ops import Emitter, Trait, has_trait
from graphconv.ops.kinds.layers.recurrent import RECURRENT_MASK

_INDEX_INPUTS = {
    **dict.fromkeys(("gather", "gather_elements", "gather_nd", "scatter_elements", "scatter_nd"), slice(1, 2)),
    **dict.fromkeys(("reshape_to", "expand_to", "slice_by", "pad_by"), slice(1, None)),
    **dict.fromkeys(("one_hot", "count_to", "loop"), slice(0, 1)),
    "index": slice(1, None),
    "index_put": slice(2, None),
}
_CONDITION_INPUTS = {
    **dict.fromkeys(("not", "and", "or", "xor"), slice(None)),
    **dict.fromkeys(("where", "if"), slice(0, 1)),
    **dict.fromkeys(("compress", "loop"), slice(1, 2)),
}
_OWN_DTYPES = {"cast", "quantize", "dequantize", "shape", "nonzero", "arg_reduce", "isnan", "isinf", "nms", "loop"}
_OWN_DTYPES |= {"abs", "real", "imag", "complex", "fft", "identity", "resize_by", "max_pool_indices"}
"""The kinds whose inputs need not have the dtype of their output."""

_WIDER = {
    **dict.fromkeys(("bool", "int2", "int4", "int8", "int16", "uint2", "uint4", "uint8", "uint16"), "int32"),
    **dict.fromkeys(("int32", "uint32"), "int64"),
    "int64": "float64",
    **dict.fromkeys(("float16", "bfloat16"), "float32"),
}
_WHOLE_NUMBER_KINDS = {"bitwise_not", "bitwise_and", "bitwise_or", "bitwise_xor", "shift_left", "shift_right"}


def in_common_dtype(emit: Emitter, step: Step) -> Sequence[Value] | None:
    """The step with each input in the dtype that it is used in. None if all are already."""
    wanted = _input_dtypes(step)
    if all(value is None or dtype in (None, value.dtype) for value, dtype in zip(step.inputs, wanted, strict=True)):
        return None
    inputs = [value and emit.cast(value, dtype) for value, dtype in zip(step.inputs, wanted, strict=True)]
    return emit.several(step.kind, *inputs, regions=step.regions, **step.attrs)


def _input_dtypes(step: Step) -> list[str | None]:
    common = step.outputs[0].dtype if step.outputs else None
    if has_trait(step, Trait.COMPARISON):
        common = promote(*(value.dtype for value in step.reads))
    elif step.kind in _OWN_DTYPES:
        common = None
    wanted = [common] * len(step.inputs)

    def set_for(places: slice | None, choose: Callable[[Value], str | None]) -> None:
        for place in range(len(wanted))[places or slice(0)]:
            value = step.inputs[place]
            wanted[place] = choose(value) if value else None

    set_for(_INDEX_INPUTS.get(step.kind), lambda value: _index_dtype(step, value))
    set_for(_CONDITION_INPUTS.get(step.kind), lambda _: "bool")
    if step.kind == "attention":
        set_for(slice(3, 4), lambda mask: "bool" if mask.dtype == "bool" else common)
    if step.kind == "recurrent":
        set_for(slice(RECURRENT_MASK, None), lambda mask: mask.dtype)
    if is_complex(common) and has_trait(step, Trait.ELEMENTWISE) and step.kind != "where":
        return [None] * len(wanted)
    return wanted


def _index_dtype(step: Step, indices: Value) -> str | None:
    is_mask = step.kind == "index_put" and indices.dtype == "bool"
    return indices.dtype if is_mask or (step.kind == "gather" and indices.dtype == "int32") else "int64"


def in_wider_dtype(emit: Emitter, step: Step) -> Sequence[Value] | None:
    """The step in the next dtype that holds all values of its own, for a target that lacks the op in a narrow one."""
    places = set(range(len(step.inputs)))
    for table in (_INDEX_INPUTS, _CONDITION_INPUTS):
        places -= set(range(len(step.inputs))[table.get(step.kind, slice(0))])
    narrow = next((value.dtype for place, value in enumerate(step.inputs) if value and place in places), None)
    if narrow is None or step.regions or step.kind in ("cast", "quantize", "dequantize"):
        return None
    wider = _WIDER.get(narrow, "float32" if narrow.startswith(("float8", "float6", "float4")) else None)
    if has_trait(step, Trait.WINDOW | Trait.NORMALISATION) or step.kind in ("resize", "grid_sample"):
        wider = "float32" if narrow in ("bool", "int8", "uint8", "int16", "uint16") else wider
    if wider is None or (is_integer(narrow) and is_float(wider) and not _may_round(step)):
        return None
    require(narrow != "bool" or step.kind not in _WHOLE_NUMBER_KINDS, "the bits of a boolean are not a number's")
    inputs = [
        emit.cast(value, wider) if value and place in places and value.dtype == narrow else value
        for place, value in enumerate(step.inputs)
    ]
    return emit.several(step.kind, *inputs, **step.attrs)


def _may_round(step: Step) -> bool:
    """Whether the kind computes in floats anyway, so that whole numbers lose nothing by becoming floats."""
    is_layer = has_trait(step, Trait.WINDOW | Trait.NORMALISATION | Trait.PRODUCT)
    return is_layer or step.kind in ("resize", "grid_sample", "sqrt", "exp", "log", "tanh", "erf", "reciprocal")
