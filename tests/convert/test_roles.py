"""The one rule that tells parameters from buffers and constants, on nets described in no particular format."""

import pytest

from graphconv.convert.roles import OpUses, Origin, Roles, StoredTensor, Use, names_a_buffer


@pytest.mark.parametrize("name", ["bn/mean", "pixel_std", "attn.causal_mask", "rope.inv_freq", "pe", "Anchor_Grid2"])
def test_statistics_masks_and_position_tables_are_buffers(name):
    assert names_a_buffer(name)


@pytest.mark.parametrize(
    "name", ["mask_token", "mask.weight", "mean/gain", "log_std", "slope", "cosine_scale", "var_3"]
)
def test_what_only_resembles_them_is_not(name):
    assert not names_a_buffer(name)


def op(output, features=None, measures=(), **inputs):
    return OpUses(output, list(inputs.items()), [output], measures, features)


def role_of(tensor, *ops):
    """The role of `t`. The net may also read a weight `w` and a number `c`."""
    stored = {"t": tensor, "w": StoredTensor((5, 1), "float32"), "c": StoredTensor((), "float32")}
    return Roles(stored, ops).role("t").value


def floats(*shape, name="", origin=Origin.UNNAMED):
    return StoredTensor(shape, "float32", name, origin)


def product(features):
    return op("y", features, x=Use.WEIGHT, w=Use.WEIGHT)


ADD = op("z", y=Use.ADDED, t=Use.ADDED)


def test_a_bias_of_one_element_is_a_parameter():
    assert role_of(floats(1), product(1), ADD) == "parameter"
    reshaped = op("r", t=Use.PASSED), op("z", y=Use.ADDED, r=Use.ADDED)
    assert role_of(floats(1), product(1), *reshaped) == "parameter"


def test_a_number_that_is_no_bias_is_a_constant():
    assert role_of(floats(1), product(5), ADD) == "constant"
    assert role_of(floats(), product(1), ADD) == "constant"
    assert role_of(floats(1, origin=Origin.LITERAL), product(1), ADD) == "constant"
    assert role_of(floats(1), op("y", 1, x=Use.OTHER, w=Use.WEIGHT, c=Use.BIAS), ADD) == "constant"


def test_a_variable_is_a_parameter_however_small():
    gain = op("z", y=Use.MULTIPLIED, t=Use.MULTIPLIED)
    assert role_of(floats(origin=Origin.STATE), product(5), gain) == "parameter"
    assert role_of(floats(), op("z", x=Use.OTHER, t=Use.SCALE)) == "parameter"


def test_what_ends_as_a_size_is_a_constant_however_large():
    scaled = op("size", t=Use.MULTIPLIED, c=Use.MULTIPLIED)
    resize = op("z", y=Use.PASSED, size=Use.SETTING)
    assert role_of(floats(40, name="hw", origin=Origin.NAMED), product(5), scaled, resize) == "constant"
    measured = op("shape", measures=["shape"], x=Use.SETTING), op("size", shape=Use.MULTIPLIED, t=Use.MULTIPLIED)
    assert role_of(floats(40), *measured) == "constant"


def test_a_weight_that_is_scaled_by_its_fan_in_is_a_parameter_however_small():
    ops = [
        op("shape", measures=["shape"], x=Use.SETTING),
        op("scaled", shape=Use.MULTIPLIED, t=Use.MULTIPLIED),
        op("y", x=Use.OTHER, scaled=Use.WEIGHT),
    ]
    assert role_of(floats(2, 2, name="kernel", origin=Origin.NAMED), *ops) == "parameter"


def test_what_standardises_the_input_is_a_buffer():
    tensor = floats(3, 1, 1, name="centre", origin=Origin.NAMED)
    assert role_of(tensor, op("z", x=Use.OTHER, t=Use.OFFSET)) == "buffer"
    assert role_of(tensor, product(3), op("z", y=Use.OTHER, t=Use.OFFSET)) == "parameter"


@pytest.mark.parametrize(("name", "role"), [("rope.cos_cached", "buffer"), ("words.weight", "parameter")])
def test_a_name_tells_a_fixed_table_from_a_learnt_one(name, role):
    assert role_of(floats(9, 4, name=name, origin=Origin.NAMED), op("z", t=Use.TABLE, x=Use.SETTING)) == role
