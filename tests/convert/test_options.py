import numpy as np
import pytest

from graphconv import GraphconvError
from graphconv.convert import InputSpec
from graphconv.convert.options import array_specs, bind_inputs, parse_shape, shape_specs
from graphconv.convert.readers import wire


@pytest.mark.parametrize(
    "text", ["1,3,224", "1x3x224", "(1, 3, 224)", "[1, 3, 224,]", "1×3×224", " 1 3 224 ", "1X3X224"]
)
def test_shapes_as_people_type_them(text):
    assert parse_shape(text) == InputSpec(None, (1, 3, 224))


def test_a_name_and_a_dtype():
    assert parse_shape("input:0=1,128:long") == InputSpec("input:0", (1, 128), "int64")
    assert parse_shape("t=():float16") == InputSpec("t", (), "float16")


@pytest.mark.parametrize("text", ["", "1,-3", "1,three", "1.5,2", "1,2:float99", "x=", "1,,3"])
def test_a_bad_shape_is_quoted(text):
    with pytest.raises(GraphconvError, match=f"shape '{text}'"):
        parse_shape(text)


def test_shapes_from_python():
    one = (InputSpec(None, (2, 3)),)
    assert shape_specs((2, 3)) == shape_specs([(np.int64(2), 3)]) == shape_specs("2,3") == one
    assert shape_specs({"a": [2, 3], "b": "4:bool"}) == (InputSpec("a", (2, 3)), InputSpec("b", (4,), "bool"))


def test_names_bind_first_and_the_rest_in_order():
    specs = array_specs({"other": np.zeros(1), "a": np.zeros(2)})
    assert [spec and spec.shape for spec in bind_inputs(specs, ["a", "b", "c"])] == [(2,), (1,), None]


def test_spare_arrays_of_a_file_are_left_out():
    specs = array_specs({"input0": np.zeros(1), "output0": np.zeros(2)})
    assert [spec.name for spec in bind_inputs(specs, ["x"])] == ["input0"]


@pytest.mark.parametrize(
    ("shapes", "message"),
    [(["q=1"], "no input named q; its inputs are: a"), (["1", "2"], "2 inputs are given"), (["a=1", "a=2"], "twice")],
)
def test_shapes_that_bind_to_nothing(shapes, message):
    with pytest.raises(GraphconvError, match=message):
        bind_inputs(shape_specs(shapes), ["a"])


def test_wire_fields_as_in_the_protobuf_encoding_guide():
    data = b"\x08\x96\x01" + b"\x12\x07testing" + b"\x1d\x00\x00\x80\x3f"
    assert list(wire.fields(data, 0, len(data))) == [(1, 0, 150, 3), (2, 2, 5, 12), (3, 5, 13, 17)]
    assert wire.packed_ints(b"\x03\xfe" + b"\xff" * 8 + b"\x01", 0, 11) == [3, -2]


@pytest.mark.parametrize("data", [b"\x08", b"\x08\x96", b"\x12\x07test", b"\x0b", b"\x00\x00", b"\x08" + b"\xff" * 11])
def test_damaged_wire_bytes(data):
    with pytest.raises(GraphconvError, match="cut short or corrupt"):
        list(wire.fields(data, 0, len(data)))
