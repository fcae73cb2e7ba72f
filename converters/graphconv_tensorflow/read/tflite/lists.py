"""Finds the writes to a tensor list, which the TFLite converter spells out with slices.

It writes `list[i] = item` as `concat(list[:i], [item], list[i + 1:])`. The sizes of those slices change with each
round of the loop, so they could not be counted.
"""

from graphconv_tensorflow.read.model import Op
from graphconv_tensorflow.read.scheduling import Pool

SET_ITEM = "TensorListSetItem"


def find_list_writes(pool: Pool) -> None:
    for op in pool.ops:
        if op.type == "CONCATENATION" and len(op.inputs) == 3 and op.attrs.get("axis") == 0 and SET_ITEM in op.name:
            _rewrite(pool, op)


def _rewrite(pool: Pool, concat: Op) -> None:
    before, after = (pool.producer(key, "SLICE") for key in concat.inputs[::2])
    if not (before and after) or len(before.inputs) != 3 or before.inputs[:1] != after.inputs[:1]:
        return
    items, begin, size = before.inputs
    item_shape = pool.net.types[concat.inputs[1]].shape if concat.inputs[1] in pool.net.types else None
    if set(pool.numbers(begin)) == {0} and item_shape and item_shape[0] == 1:
        concat.type, concat.inputs, concat.attrs = SET_ITEM, [items, size, concat.inputs[1]], {}
