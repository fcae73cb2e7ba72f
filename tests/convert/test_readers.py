"""The kit's byte readers, held against the libraries that write each format."""

import collections
import io
import os
import pickle
import zipfile

import h5py
import numpy as np
import pytest
from google.protobuf import text_format
from tensorboard.compat.proto.tensor_pb2 import TensorProto

from graphconv import GraphconvError
from graphconv.convert.readers import hdf5, protobuf, protobuf_text
from graphconv.convert.readers.archives import Archive
from graphconv.convert.readers.numpy_pickles import read_arrays
from graphconv.convert.readers.pickles import Global, unpickle

TENSOR = {
    1: ("dtype", protobuf.integers),
    2: ("tensor_shape", {2: ("dim", {1: ("size", protobuf.integers), 2: ("name", protobuf.string)})}),
    4: ("tensor_content", protobuf.string),
    5: ("float_val", protobuf.floats),
    6: ("double_val", protobuf.doubles),
    10: ("int64_val", protobuf.integers),
    11: ("bool_val", protobuf.integers),
}


@pytest.mark.parametrize(
    "read",
    [
        lambda proto: protobuf.decode(memoryview(proto.SerializeToString()), TENSOR),
        lambda proto: protobuf_text.parse(text_format.MessageToBytes(proto, as_utf8=False)),
        lambda proto: protobuf_text.parse(
            text_format.MessageToBytes(
                proto, as_utf8=True, as_one_line=True, pointy_brackets=True, use_short_repeated_primitives=True
            )
        ),
    ],
)
def test_both_protobuf_formats_give_one_message(read):
    floats = [0.5, -np.inf, 2.0**-20]
    proto = TensorProto(dtype="DT_INT64", tensor_content=bytes(range(256)), float_val=floats, double_val=[0.1])
    proto.MergeFrom(TensorProto(int64_val=[-3, 2**40], bool_val=[True]))
    proto.tensor_shape.dim.add(size=-1, name='批 "n"')
    message = read(proto)
    (dim,) = message.child("tensor_shape").children("dim")
    assert (dim.integer("size"), dim.text("name"), dim.integer("absent")) == (-1, '批 "n"', 0)
    assert message.enum("dtype", {9: "DT_INT64"}) == "DT_INT64"
    assert message.raw("tensor_content") == bytes(range(256))
    assert message.floats("float_val").astype("float32").tolist() == floats
    assert (message.real("double_val"), message.integers("int64_val")) == (0.1, [-3, 2**40])
    assert message.flag("bool_val")


def test_strings_that_follow_each_other_are_one():
    assert protobuf_text.parse(b"name: 'a' \n \"b\" # remark\n name: 'c'").texts("name") == ["ab", "c"]


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickled_arrays(protocol):
    cube = np.arange(240, dtype="float32").reshape(4, 6, 10)
    arrays = collections.OrderedDict(c=cube, fortran=cube.T, mixed=cube.transpose(1, 0, 2), empty=cube[:0])
    arrays.update(big_endian=cube.astype(">i4"), scalar=np.float64(2), flags=cube > 7)
    found = read_arrays(memoryview(pickle.dumps(arrays, protocol)))
    assert list(found) == list(arrays)
    for name, array in arrays.items():
        np.testing.assert_array_equal(found[name], array)
        assert found[name].dtype.name == array.dtype.name


def test_a_pickle_calls_only_what_the_reader_supplies(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    content = memoryview(pickle.dumps(Maker()))
    assert unpickle(content).maker == Global(os.mkdir.__module__, "mkdir")
    assert unpickle(content, resolve=lambda name: str.upper) == str(tmp_path / "made").upper()
    with pytest.raises(GraphconvError, match="mkdir where an array"):
        read_arrays(content)
    assert not (tmp_path / "made").exists()


def zipped(content, compression):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        archive.writestr("member", content)
    return bytearray(file.getvalue())


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_hdf5_within_an_archive(compression):
    file = io.BytesIO()
    with h5py.File(file, "w") as weights:
        weights["conv/W"] = [[1, 2, 3]]
    content = Archive(memoryview(zipped(file.getvalue(), compression))).view("member")
    assert hdf5.dataset_shapes(content) == {"conv/W": (1, 3)}
    assert hdf5.read_dataset(content, "conv/W").tolist() == [[1, 2, 3]]


def test_only_a_damaged_archive_is_called_damaged():
    content = zipped(b"weights", zipfile.ZIP_STORED)
    with pytest.raises(GraphconvError, match=r"damaged.*CRC"):
        Archive(memoryview(content.replace(b"weights", b"weighty"))).read("member")
    with pytest.raises(GraphconvError, match=r"^the unpacked byte size of member is 7, over the limit of 3$"):
        Archive(memoryview(content)).read("member", limit=3)
    content[content.index(b"PK\x01\x02") + 8] |= 1
    with pytest.raises(GraphconvError, match=r"^member is encrypted"):
        Archive(memoryview(content)).read("member")
