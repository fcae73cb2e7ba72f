"""Cases for the passes that clean up, rearrange and spell out."""

import numpy as np

from graphconv.ir import Program
from tests.passes.programs import BATCH, LENGTH, Case

LAST, FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


def last(e, channels=3):
    return e.transpose(e.x(BATCH, channels, 4, 5), LAST)


def blocked(e):
    return e.transpose(e.unflatten(e.x(BATCH, 8, 3, 3), 1, (2, 4)), (0, 1, 3, 4, 2))


def branches(e, condition):
    x = e.x(3)
    regions = []
    for kind in ("tanh", "abs"):
        y = e(kind, x)
        regions.append(Program((), [e.steps.pop()], (y,)))
    return e("if", condition, regions=regions)


def wrapped_one_hot(e, shift):
    classes = e.x(6, dtype="int64")
    return e("one_hot", e("where", e("less", classes, 0), e("add", classes, shift), classes), depth=5, dtype="float32")


def heads(e):
    return e.transpose(e.reshape(e.x(BATCH, LENGTH, 6), (BATCH, LENGTH, 2, 3)), (0, 2, 1, 3))


def batched_product(e):
    a, b = (e.reshape(e.x(BATCH, 2, 4, 4), (BATCH * 2, 4, 4)) for _ in range(2))
    return e.reshape(e("matmul", a, b), (BATCH, 2, 4, 4))


def rows(e, x):
    return e.flatten(x, 0, 1)


def cell(e, kind, gates, *rest):
    return e.several("recurrent", e.x(4, 2, 3), e.w(gates * 2, 3), e.w(gates * 2, 2), *rest, cell=kind)


def first_of_sort(e, start):
    return tuple(e.slice(x, 1, start, 3) for x in e.several("top_k", e.x(2, 6), k=6, axis=1))


def wrapped_lookup(e, length):
    indices = e("sub", e.x(9, dtype="int32"), 1)
    return e("gather", e.w(4, 2), e("where", e("less", indices, 0), e("add", indices, length), indices))


CASES = [
    Case("fold_constants", lambda e: e("mul", e.x(3, 2), e("exp", e.transpose(e.w(2, 3), (1, 0)))), "mul"),
    Case("fold_constants", lambda e: e("add", e.x(3), e("dropout", e.w(3))), None),
    Case("drop_no_op", lambda e: e("abs", e.slice(e("identity", e.x(3, LENGTH)), 1, 0, None)), "abs"),
    Case("drop_no_op", lambda e: e.flip(e.x(3), [0]), None),
    Case("drop_no_op", lambda e: e("pad", e.x(4), pads=((1, -1),)), None),
    Case("drop_no_op", lambda e: e("clip", e.x(3), min=-3.4e38, max=3.4e38), None),
    Case("drop_no_op", lambda e: e.mean(e.x(3, 1), 1, mode="l2"), None),
    Case("drop_idle_dropout", lambda e: e("dropout", e.x(3), ratio=0.0), ""),
    Case("drop_idle_dropout", lambda e: e("dropout", e.x(3), ratio=0.1), None),
    Case("drop_neutral_operand", lambda e: e("add", 0.0, e("div", e.x(3), 1.0)), ""),
    Case("drop_neutral_operand", lambda e: e("sub", 0.0, e.x(3)), None),
    Case("drop_neutral_operand", lambda e: e("mul", e.x(3), 0.0), None),
    Case("drop_neutral_operand", lambda e: e("mul", e.x(3), e.c(np.ones((2, 3)))), "expand"),
    Case("drop_neutral_operand", lambda e: e("mul", e.x(3, dtype="int64"), 1.0), None),
    Case(
        "decide_sign_test",
        lambda e: e("less", e("range", start=0, stop=e.x(LENGTH).dims[0], step=1, dtype="int64"), 0),
        "fill",
    ),
    Case("decide_sign_test", lambda e: e("less", e("add", e.x(3, dtype="int8"), 127), 0), None),
    Case(
        "lookup_as_reshape",
        lambda e: e("index", e.x(2, 2), e.c([[[0]], [[1]]], "int64"), e.c([0, 1], "int64")),
        "reshape",
    ),
    Case("lookup_as_reshape", lambda e: e("index", e.x(2, 2), e.c([0, 1], "int64"), e.c([[0], [1]], "int64")), None),
    Case("drop_expand", lambda e: e("mul", e("expand", e.x(3), shape=(2, 3)), 2.0), "mul expand"),
    Case("drop_empty_parts", lambda e: e("concat", e.x(0, 2), e.x(3, 2), e.x(1, 2), axis=0), "concat"),
    Case("choose_known_side", lambda e: e("where", e.c([False] * 3, "bool"), e.x(3), e.x(1)), "expand"),
    Case("choose_known_side", lambda e: e("where", e.c([False, True], "bool"), e.x(2), e.x(2)), None),
    Case("inline_known_branch", lambda e: branches(e, e.c(False, "bool")), "abs"),
    Case("inline_known_branch", lambda e: branches(e, e.x(dtype="bool")), None),
    Case("merge_casts", lambda e: e.cast(e.cast(e.x(3, dtype="float16"), "float32"), "float16"), ""),
    Case("merge_casts", lambda e: e.cast(e.cast(e.x(3), "float16"), "float32"), None),
    Case("merge_casts", lambda e: e.cast(e.cast(e.x(3, dtype="int64"), "int32"), "int64"), None),
    Case("merge_casts", lambda e: e.cast(e.cast(e.x(3, dtype="int32"), "float32"), "int32"), None),
    Case("merge_casts", lambda e: e.cast(e.cast(e.x(3, dtype="int8"), "uint8"), "int32"), None),
    Case("drop_index_cast", lambda e: e("gather", e.w(4, 2), e.cast(e.x(3, dtype="int32"), "int64")), "gather"),
    Case("drop_index_cast", lambda e: e("gather", e.w(4, 2), e.cast(e.x(3, dtype="int64"), "int8")), None),
    Case("drop_index_wrap", lambda e: wrapped_lookup(e, 4), "sub gather"),
    Case("drop_index_wrap", lambda e: wrapped_lookup(e, 3), None),
    Case("drop_index_cast", lambda e: e("gather", e.w(4, 2), e.cast(e.x(3, dtype="int64"), "int32")), "gather"),
    Case("drop_negative_classes", lambda e: wrapped_one_hot(e, 5), "one_hot"),
    Case("drop_negative_classes", lambda e: wrapped_one_hot(e, 4), None),
    Case("drop_double_negation", lambda e: e("not", e("equal", e.x(9), 0.5)), "not_equal"),
    Case("drop_double_negation", lambda e: e("not", e("not", e.x(9, dtype="bool"))), ""),
    Case("drop_double_negation", lambda e: e("not", e("less", e.x(9), 0.5)), None),
    Case("drop_expand", lambda e: e("add", e.x(BATCH, 3), e("expand", e.x(3), shape=(BATCH, 3))), "add"),
    Case("drop_expand", lambda e: e("add", e.x(3), e("expand", e.x(3), shape=(2, 3))), None),
    Case("tile_as_expand", lambda e: e("tile", e.x(1, 3), repeats=(4, 1)), "expand"),
    Case("tile_as_expand", lambda e: e("tile", e.x(2, 3), repeats=(4, 1)), None),
    Case("index_as_gather", lambda e: e("index", e.x(2, 4), None, e.x(3, dtype="int64")), "gather"),
    Case("gather_as_slice", lambda e: e("gather", e.x(2, 6), e.c([1, 3, -1], "int64"), axis=1), "slice"),
    Case("gather_as_slice", lambda e: e("gather", e.x(2, 6), e.c(-1, "int64"), axis=1), "slice reshape"),
    Case("gather_as_slice", lambda e: e("gather", e.x(2, 3), e.c([2, 1, 0], "int64"), axis=1), None),
    Case("shorten_top_k", lambda e: first_of_sort(e, 0), "top_k"),
    Case("shorten_top_k", lambda e: first_of_sort(e, 1), None),
    Case("drop_zero_state", lambda e: cell(e, "lstm", 4, None, None, e.c(np.zeros((2, 2)))), "recurrent"),
    Case("drop_zero_state", lambda e: cell(e, "lstm", 4, None, None, e.w(2, 2)), None),
    Case("merge_recurrent_biases", lambda e: cell(e, "lstm", 4, e.w(8), e.w(8)), "recurrent"),
    Case("merge_recurrent_biases", lambda e: cell(e, "gru", 3, e.w(6), e.w(6)), "recurrent"),
    Case("merge_views", lambda e: e.transpose(last(e), FIRST), ""),
    Case("merge_views", lambda e: e.flatten(e.transpose(heads(e), (0, 2, 1, 3)), 2), ""),
    Case("merge_views", lambda e: e.move_axis(e.flatten(last(e), 1, 2), 1, 2), "reshape"),
    Case("merge_views", lambda e: e.transpose(e.reshape(e.transpose(e.x(2, 3), (1, 0)), (2, 3)), (1, 0)), None),
    Case("merge_views", lambda e: e.transpose(e.reshape(e.transpose(e.x(BATCH, 3), (1, 0)), (BATCH, 3)), (1, 0)), None),
    Case("sink_transpose", lambda e: e("add", last(e), e.w(3)), "add transpose"),
    Case("sink_transpose", lambda e: e("softmax", last(e), axis=3), "softmax transpose"),
    Case("sink_transpose", lambda e: e("pad", last(e), pads=((0, 0), (1, 2), (0, 1), (0, 0))), "pad transpose"),
    Case("sink_transpose", lambda e: e("reduce", last(e), mode="max", axes=(1,)), "reduce transpose"),
    Case("sink_transpose", lambda e: e.mean(last(e), 1, 2), "reduce transpose"),
    Case("sink_transpose", lambda e: e("add", last(e), e.x(BATCH, 4, 5, 3)), None),
    Case("sink_transpose", lambda e: e("add", last(e), e.w(4, 5, 3)), None),
    Case(
        "sink_row_merge", lambda e: e("tanh", e("linear", rows(e, e.x(BATCH, 2, 3)), e.w(4, 3))), "linear tanh reshape"
    ),
    Case(
        "sink_channel_blocks",
        lambda e: e("add", blocked(e), e.w(1, 2, 1, 1, 4)),
        "reshape reshape add reshape transpose",
    ),
    Case("sink_channel_blocks", lambda e: e.mean(blocked(e), 2, 3), "reshape reshape reduce reshape transpose"),
    Case("sink_channel_blocks", lambda e: e("add", blocked(e), e.w(4)), None),
    Case("sink_row_merge", lambda e: e("add", rows(e, e.x(2, 2, 3)), e.w(4, 3)), None),
    Case("drop_reshapes_around", batched_product, "reshape reshape reshape reshape matmul"),
    Case(
        "drop_reshapes_around",
        lambda e: e.unflatten(e("gather", e.w(4, 3), rows(e, e.x(BATCH, 2, dtype="int64"))), 0, (BATCH, 2)),
        "reshape reshape gather",
    ),
    Case("order_into_weight", lambda e: e("linear", e.flatten(last(e), 1), e.w(2, 60), e.w(2)), "reshape linear"),
    Case("order_into_weight", lambda e: e("linear", e.flatten(last(e), 2), e.w(2, 15)), None),
    Case("split_bias", lambda e: e("conv_transpose", e.x(1, 2, 4), e.w(2, 3, 2), e.w(3)), "conv_transpose add"),
    Case("split_affine", lambda e: e("layer_norm", e.x(2, 3), e.w(3), e.w(3), axes=(1,)), "layer_norm mul add"),
    Case(
        "split_group_norm",
        lambda e: e("group_norm", e.x(BATCH, 4, 3), e.w(4), groups=2),
        "reshape layer_norm reshape mul",
    ),
    Case(
        "split_training_batch_norm",
        lambda e: e("batch_norm", e.x(2, 3, 4), e.w(3), e.w(3), training=True),
        "layer_norm mul add",
    ),
    Case("computed_linear_as_matmul", lambda e: e("linear", e.x(2, 3), e.x(4, 3), e.w(4)), "transpose matmul add"),
    Case("vector_as_matrix", lambda e: e("matmul", e.x(2, 3), e.x(3)), "reshape matmul reshape"),
    Case(
        "einsum_as_matmul",
        lambda e: e("einsum", e.x(BATCH, 4, 3), e.x(BATCH, 5, 3), equation="bqd,bkd->bqk"),
        "transpose matmul",
    ),
    Case(
        "einsum_as_matmul",
        lambda e: e("einsum", e.x(2, 3), e.x(3, 4), equation="ij,jk->ki"),
        "transpose transpose matmul",
    ),
    Case("einsum_as_matmul", lambda e: e("einsum", e.x(3, 3), equation="ii->i"), None),
    Case("split_reduction", lambda e: e("reduce", e.x(2, 3), mode="l2", axes=(1,)), "pow reduce sqrt reshape"),
    Case("split_reduction", lambda e: e.mean(e.x(2, 3), 1, mode="var"), "reduce sub pow reduce"),
]
