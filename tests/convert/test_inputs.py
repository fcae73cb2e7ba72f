"""Declared input types meet the user's shapes."""

import pytest

from graphconv.convert import UNKNOWN, GraphconvError, InputBinding, LoadOptions, TensorType, symbol
from graphconv.convert.options import shape_specs

B, SEQ, PAST = symbol("batch_size"), symbol("seq"), symbol("past")


def binding(declared, shapes=None, **options):
    types = [(name, TensorType(shape, "float32")) for name, shape in declared.items()]
    return InputBinding(types, LoadOptions(shape_specs(shapes), **options))


def shapes_of(binding):
    return [each.shape for each in binding.types]


@pytest.mark.parametrize(
    ("declared", "expected", "open_batch"),
    [
        ((B, SEQ), (1, SEQ), True),
        ((SEQ, B, 4), (SEQ, 1, 4), True),
        ((UNKNOWN, 4), (1, 4), True),
        ((symbol("unk__7"), 4), (1, 4), True),
        ((SEQ, 4), (SEQ, 4), False),
        ((2, 4), (2, 4), False),
    ],
)
def test_only_an_open_batch_counts_as_one(declared, expected, open_batch):
    bound = binding({"x": declared})
    assert (shapes_of(bound), bound.open_batch, bool(bound.notes)) == ([expected], open_batch, open_batch)


@pytest.mark.parametrize(
    ("name", "all_batched", "is_batch"),
    [("seq_len:0", False, True), ("lengths", False, True), ("silence", False, False), ("label", True, True)],
)
def test_a_vector_runs_over_the_batch_only_where_that_is_known(name, all_batched, is_batch):
    declared = [(name, TensorType((UNKNOWN,), "int32"))]
    bound = InputBinding(declared, LoadOptions(), all_batched=all_batched)
    opened = InputBinding(declared, LoadOptions(keep_open=True), all_batched=all_batched)
    assert (shapes_of(bound) == [(1,)], shapes_of(opened) == [(symbol("batch"),)]) == (is_batch, is_batch)


def test_one_shape_binds_the_dimensions_of_every_input():
    bound = binding({"ids": (B, SEQ), "cache": (B, PAST), "mask": (B, PAST + SEQ)}, {"ids": (2, 3), "cache": (2, 5)})
    assert (shapes_of(bound), bound.open_batch) == ([(2, 3), (2, 5), (2, 8)], False)
    assert bound.resolve(TensorType((B * SEQ, 4, symbol("other")))).shape == (6, 4, UNKNOWN)


def test_a_shape_that_overrides_a_number_voids_the_stored_shapes():
    assert binding({"x": (2, 4)}, (3, 4)).resolve(TensorType((2, 4))).shape == (UNKNOWN, UNKNOWN)


def test_a_shape_of_another_rank_is_refused():
    with pytest.raises(GraphconvError, match="give a shape of rank 2"):
        binding({"x": (2, 4)}, (2, 4, 1))


def test_open_dimensions_can_stay_open_and_then_all_have_names():
    bound = binding({"x": (UNKNOWN, UNKNOWN, SEQ, 3)}, (2, 5, 7, 3), keep_open=True)
    assert shapes_of(bound) == [(symbol("batch"), symbol("x_1"), SEQ, 3)]
