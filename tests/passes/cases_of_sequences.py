"""Cases for the passes on loops, and on packed and sorted batches of sequences."""

from graphconv.ir import Program
from tests.passes.programs import Case, Writer

STEPS, BATCH = 5, 4


def lengths(e):
    """Each is from 1 to 4, since PyTorch packs no empty sequence."""
    return e("add", e.x(BATCH, dtype="int64"), 1)


def by_length(e):
    return e.several("top_k", lengths(e), k=BATCH, axis=0)


def pack(e, x, sizes):
    return e.several("pack", x, sizes, rows=10, longest=4)


def gru(e, x, mask=None, **attrs):
    return e.several("recurrent", x, e.w(6, 3), e.w(6, 2), *[None] * 5, mask, cell="gru", **attrs)


def packed_layer(e, same_sizes=True):
    x, sizes = e.x(STEPS, BATCH, 3), by_length(e)[0]
    rows, batch_sizes = pack(e, x, sizes)
    inputs = rows if same_sizes else e("neg", rows), batch_sizes, e.w(8, 3), e.w(8, 2), e.w(8), None, e.x(BATCH, 2)
    return e.several("packed_recurrent", *inputs, cell="lstm", reverse=True)


def joined_packs(e, axis):
    sizes = by_length(e)[0]
    return e("concat", pack(e, e.x(STEPS, BATCH, 3), sizes)[0], pack(e, e.x(STEPS, BATCH, 3), sizes)[0], axis=axis)


def repadded(e, steps=STEPS, to_longest=False, padding=0, layer=None):
    x, sizes = e.x(STEPS, BATCH, 3), by_length(e)[0]
    rows, batch_sizes = pack(e, x if layer is None else gru(e, x, sizes, **layer)[0], sizes)
    return e.several("unpack", rows, batch_sizes, steps=steps, batch=BATCH, to_longest=to_longest, padding=padding)


def scattered(e, order, counts=(0, 1, 2, 3)):
    return e("scatter_elements", e.c([0] * BATCH, "int64"), order, e.c(counts, "int64"), axis=0)


def sorted_again(e, order, largest=False):
    return e.several("top_k", order, k=BATCH, axis=0, largest=largest)[1]


def on_sorted_batch(e, work, inverse=scattered):
    sizes, order = by_length(e)
    x = e.transpose(e("gather", e.x(BATCH, STEPS, 3), order), (1, 0, 2))
    return e("gather", work(x, sizes), inverse(e, order), axis=1)


def through_a_layer(e, inverse=scattered):
    return on_sorted_batch(e, lambda x, sizes: e.unsqueeze(e("tanh", gru(e, x, sizes)[1]), [0]), inverse)


def restacked(e, places):
    x = e.x(2, STEPS, 3)
    return e.stack([e.select(x, 1, place) for place in places], 2)


def zeroed(e, number=0.0, is_own_mask=True):
    mask = e.x(STEPS, BATCH, dtype="bool")
    y = gru(e, e.x(STEPS, BATCH, 3), mask, repeats_output=True)[0]
    return e("where", e.unsqueeze(mask if is_own_mask else e("not", mask), [2]), y, number)


def counted_loop(e, limit=3, may_stop=False):
    x, body = e.x(STEPS, 2), Writer()
    time, going, state = body.x(dtype="int64"), body.x(dtype="bool"), body.x(2)
    after = body("add", body("tanh", state), body("gather", x, time))
    goes_on = body("less", time, 1) if may_stop else going
    region = Program(tuple(body.inputs), body.steps, (goes_on, after, state))
    return e.several("loop", e.c(limit, "int64"), None, e.x(2), regions=[region], trips=2 if may_stop else limit)


CASES = [
    Case("unroll_loop", lambda e: counted_loop(e, 2), "tanh gather add tanh gather add reshape reshape concat"),
    Case("unroll_loop", lambda e: counted_loop(e, may_stop=True), None),
    Case("zeros_into_recurrent", zeroed, "recurrent"),
    Case("zeros_into_recurrent", lambda e: zeroed(e, 1.0), None),
    Case("zeros_into_recurrent", lambda e: zeroed(e, is_own_mask=False), None),
    Case("join_time_steps", lambda e: restacked(e, (1, 2, 3)), "slice transpose transpose"),
    Case("join_time_steps", lambda e: restacked(e, (4, 3, 2)), "slice slice transpose transpose"),
    Case("join_time_steps", lambda e: restacked(e, (0, 2, 1)), None),
    Case("packed_as_masked", packed_layer, "add top_k recurrent pack"),
    Case("packed_as_masked", lambda e: packed_layer(e, same_sizes=False), None),
    Case("concat_before_pack", lambda e: joined_packs(e, 1), "add top_k concat pack"),
    Case("concat_before_pack", lambda e: joined_packs(e, 0), None),
    Case("drop_packing", lambda e: repadded(e, 7, padding=-1.0), "add top_k less reshape where pad"),
    Case("drop_packing", lambda e: repadded(e, 4, to_longest=True), "add top_k less reshape where reduce slice_by"),
    Case("drop_packing", lambda e: repadded(e, 4, layer={}), "add top_k recurrent pad"),
    Case(
        "drop_packing",
        lambda e: repadded(e, layer={"repeats_output": True}),
        "add top_k recurrent less reshape where pad",
    ),
    Case("lengths_as_mask", lambda e: gru(e, e.x(STEPS, BATCH, 3), e.cast(lengths(e), "int32")), "add less recurrent"),
    Case("lengths_as_mask", lambda e: gru(e, e.x(STEPS, BATCH, 3), e.x(STEPS, BATCH, dtype="bool")), None),
    Case("drop_sorting", through_a_layer, "add transpose recurrent tanh reshape"),
    Case("drop_sorting", lambda e: through_a_layer(e, sorted_again), "add transpose recurrent tanh reshape"),
    Case("drop_sorting", lambda e: through_a_layer(e, lambda e, order: order), None),
    Case("drop_sorting", lambda e: through_a_layer(e, lambda e, order: sorted_again(e, order, largest=True)), None),
    Case("drop_sorting", lambda e: through_a_layer(e, lambda e, order: scattered(e, order, (1, 0, 2, 3))), None),
    Case("drop_sorting", lambda e: on_sorted_batch(e, lambda x, _: e("scan", x, axis=1)), None),
    Case("drop_sorting", lambda e: on_sorted_batch(e, lambda x, _: e("add", x, e.w(BATCH, 1))), None),
    Case("drop_sorting", lambda e: on_sorted_batch(e, lambda x, _: e.flip(x, [1])), None),
    Case("reduce_before_sort", lambda e: e("reduce", by_length(e)[0], mode="max"), "add reduce"),
    Case("reduce_before_sort", lambda e: e("reduce", by_length(e)[1], mode="max"), None),
]
