"""Tensor lists and tensor arrays, in which loops collect their results. Here a list is its items, stacked.

A new list may not know the shape of its items. It is then [length, 0] until the first item is put into it.
A TF1 tensor array has a handle and a flow, which only orders the ops. Here the flow is the list.
"""

from typing import Any

from graphconv.convert import Dim, Emitter, Shape, UnknownError, Value, is_static
from graphconv_tensorflow.ops.common.arguments import dims, scalar
from graphconv_tensorflow.ops.graph.table import OPS


def is_blank(shape: Shape | None) -> bool:
    """Whether it is the shape of a list that does not know the shape of its items yet."""
    return shape is not None and shape[1:] == (0,)


def _new_list(emit: Emitter, length: Dim, item_shape: Shape | None, dtype: str) -> Value:
    is_known = item_shape is not None and -1 not in item_shape
    return emit("fill", shape=(length, *(item_shape or ())) if is_known else (length, 0), value=0, dtype=dtype)


def _length(items: Value) -> Dim:
    if not items.rank:
        raise UnknownError("it reads a list that no op with a rule has made")
    return items.dims[0]


def _put(emit: Emitter, items: Value, indices: Value, update: Value) -> Value:
    if is_blank(items.shape):
        items = _new_list(emit, _length(items), update.dims[indices.rank :], str(update.dtype))
    return emit("scatter_nd", items, emit.reshape(indices, (indices.size, 1)), _as_rows(emit, update, indices))


def _as_rows(emit: Emitter, update: Value, indices: Value) -> Value:
    return update if indices.rank else emit.unsqueeze(update, [0])


@OPS.rule("TensorListReserve")
def _reserve(emit: Emitter, item_shape: Value, length: Value, *, element_dtype: str) -> Value:
    shape = None if item_shape.const is None else tuple(dims(item_shape))
    return _new_list(emit, scalar(length), shape, element_dtype)


@OPS.rule("TensorListFromTensor", "TensorListStack")
def _same_items(_emit: Emitter, items: Value, _item_shape: Value, **_: Any) -> Value:
    return items


@OPS.rule("TensorListGetItem", "TensorListGather")
def _get(emit: Emitter, items: Value, index: Value, _item_shape: Value, **_: Any) -> Value:
    return emit("gather", items, index)


@OPS.rule("TensorListSetItem")
def _set(emit: Emitter, items: Value, index: Value, item: Value, *, element_dtype: str = "", **settings: bool) -> Value:
    if settings.get("resize_if_index_out_of_bounds"):
        raise UnknownError("its list grows while the net runs")
    return _put(emit, items, index, item)


@OPS.rule("TensorListLength")
def _list_length(emit: Emitter, items: Value) -> Value:
    return emit.select(emit("shape", items, dtype="int32"), 0, 0)


@OPS.rule("TensorArrayV3")
def _new_array(
    emit: Emitter, length: Value, *, dtype: str, element_shape: Any = None, dynamic_size: bool = False, **_: Any
) -> list[Value]:
    if dynamic_size:
        raise UnknownError("its array grows while the net runs")
    items = _new_list(emit, scalar(length), element_shape if is_static(element_shape) else None, dtype)
    return [items, items]


OPS.add(
    {
        "TensorArrayWriteV3 TensorArrayScatterV3": lambda emit, _, index, item, flow: _put(emit, flow, index, item),
        "TensorArrayReadV3 TensorArrayGatherV3": lambda emit, _, index, flow, **__: emit("gather", flow, index),
        "TensorArraySizeV3": lambda emit, _, flow: _list_length(emit, flow),
    }
)
