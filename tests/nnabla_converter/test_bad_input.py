"""A file from a stranger gets one deliberate error, quickly, and reaches nothing outside itself."""

import contextlib
import io
import random
import re
import zipfile

import h5py
import numpy as np
import pytest

import graphconv
from tests.nnabla_converter.nets import (
    EXTRAS,
    function,
    load_text,
    members,
    network,
    parameter,
    results,
    stored,
    variable,
    zipped,
)
from tests.support import TWINS

X = variable("x", 2)
SCALED = network(X, parameter("k", 2), function("Mul2", "x k", "y"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            network(X, function("Add2", "x b", "a", name="F"), function("ReLU", "a", "b", name="G")),
            "cycle through F, G",
        ),
        (network(X, function("ReLU", "ghost", "y", name="F")), "F reads 'ghost', which nothing"),
        (network(X, function("ReLU", "x", "y"), function("Tanh", "x", "y")), "writes 'y', which another"),
        (SCALED + 'executor { network_name: "net" output_variable { variable_name: "z" } }', "output 'z'"),
        (SCALED + 'executor { network_name: "net" data_variable { variable_name: "z" } }', "feeds 'z'"),
        (SCALED[:-3], "cut short at line 6"),
        (SCALED + "}", "closes a block that is not open at line 8"),
        (SCALED.replace("batch_size: 1", "batch_size = 1"), "cannot be read at line 3"),
        (SCALED.replace("batch_size: 1", "batch_size: many"), "batch_size cannot be"),
        (SCALED.replace('"k"', r'"\xff\x"'), "bad escape"),
        ("network { " + "a { " * 1000, "nesting of blocks"),
        ("network { }", "graph is empty"),
        (stored("k", np.ones(2)), "holds no network.*--weights"),
        (network(variable("x", 2, -7), function("ReLU", "x", "y")), "no tensor can have the shape"),
        (network(variable("x", 2**40), function("Split", "x", "y")), "not the length of the axis"),
        (network(X, function("Meshgrid", "x " * 1000, "y")), "over the limit"),
        (network(X, function("Flip", "x", "y", "axes: 0 " * 1000)), "over the limit"),
        (network(X, parameter("a/" * 500 + "k", 2)), "depth of a scope"),
    ],
)
def test_a_bad_network_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(graphconv.GraphconvError, match=message):
        load_text(tmp_path, text)


@pytest.mark.parametrize(("data", "message"), [("data: 1", "has 1 values"), ("data: 1 data: x", "not all numbers")])
def test_bad_weights_show_when_the_net_runs(tmp_path, data, message):
    graph = load_text(tmp_path, SCALED + f'parameter {{ variable_name: "k" shape {{ dim: 2 }} {data} }}')
    with pytest.raises(graphconv.GraphconvError, match=message):
        results(graph)


@pytest.mark.parametrize("file", [TWINS / "lenet/nnabla.nnp", EXTRAS / "with_parameters.protobuf"])
def test_a_truncated_file_is_called_that(tmp_path, file):
    path = tmp_path / file.name
    path.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(graphconv.GraphconvError, match="cut short"):
        graphconv.load(path)


def test_weights_alone_are_no_model(tmp_path):
    for source, member in (("graphdef.nnp", "parameter.protobuf"), ("nnabla.nnp", "parameter.h5")):
        (tmp_path / member).write_bytes(members(TWINS / "lenet" / source)[member])
        with pytest.raises(graphconv.GraphconvError, match="--weights"):
            graphconv.load(tmp_path / member)


def test_a_binary_graph_whose_arguments_have_moved_since_is_refused(tmp_path):
    def field(key, content):
        return key + bytes([len(content)]) + content

    pooling = field(b"\x12", b"AveragePooling") + field(b"\xfa\x3e", b"\x28\x01")  # in block 1007, as in 2018
    (tmp_path / "old").write_bytes(field(b"\xa2\x06", field(b"\xc2\x0c", pooling)))
    with pytest.raises(graphconv.GraphconvError, match=r"old release of nnabla.*AveragePooling"):
        graphconv.load(tmp_path / "old")


def test_a_bomb_is_not_unpacked(tmp_path):
    with pytest.raises(graphconv.GraphconvError, match=r"unpacked byte size.*over the limit"):
        graphconv.load(zipped(tmp_path / "bomb.nnp", {"net.nntxt": b"a:1 " * 5_000_000}))
    with pytest.raises(graphconv.GraphconvError, match="neither stored nor deflated"):
        graphconv.load(zipped(tmp_path / "bomb.nnp", {"net.nntxt": SCALED}, zipfile.ZIP_BZIP2))


def external_link(file, folder):
    file["k"] = h5py.ExternalLink(str(folder / "other.h5"), "k")


def external_storage(file, folder):
    file.create_dataset("k", (2,), "f4", external=[(str(folder / "other.h5"), 0, 8)])


def virtual_dataset(file, folder):
    layout = h5py.VirtualLayout((2,), "f4")
    layout[:] = h5py.VirtualSource(str(folder / "other.h5"), "k", (2,))
    file.create_virtual_dataset("k", layout)


@pytest.mark.parametrize("reach_out", [external_link, external_storage, virtual_dataset])
def test_hdf5_weights_cannot_come_from_another_file(tmp_path, reach_out):
    with h5py.File(tmp_path / "other.h5", "w") as other:
        other["k"] = [1.0, 2.0]
    with h5py.File(tmp_path / "weights.h5", "w") as file:
        reach_out(file, tmp_path)
    archive = zipped(tmp_path / "net.nnp", {"n.nntxt": SCALED, "p.h5": (tmp_path / "weights.h5").read_bytes()})
    with pytest.raises(graphconv.GraphconvError, match=r"another file|no values for k"):
        results(graphconv.load(archive))
    with pytest.raises(graphconv.GraphconvError, match=r"another file|none of the network's parameters"):
        results(load_text(tmp_path, SCALED, weights=tmp_path / "weights.h5"))


def test_a_huge_tensor_that_takes_no_room_in_the_file_is_not_allocated(tmp_path):
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        file.create_dataset("k", (2**40,), "f4", chunks=(1024,))
    text = network(parameter("k", 2**40), function("ReduceSum", "k", "y"))
    with pytest.raises(graphconv.GraphconvError, match="over the limit"):
        results(graphconv.load(zipped(tmp_path / "net.nnp", {"n.nntxt": text, "p.h5": content.getvalue()})))


def with_bytes_changed(content, draw):
    changed = bytearray(content)
    for _ in range(draw.randint(1, 3)):
        at = draw.randrange(len(changed))
        changed[at : at + draw.choice((0, 1, 1, 1, 8))] = draw.randbytes(draw.choice((0, 1, 1, 1, 4)))
    return bytes(changed)


def with_words_changed(content, draw):
    """These mostly still parse, so they reach the rules."""
    words = re.split(rb"(?<=: )(\S+)", content)
    for _ in range(draw.randint(1, 3)):
        at = draw.randrange(1, len(words), 2)
        words[at] = draw.choice((*draw.sample(words[1::2], 4), b"0", b"-1", b"-3", b"99999999999", b"nan"))
    return b"".join(words)


@pytest.mark.parametrize(
    ("file", "change"),
    [
        ("with_parameters.protobuf", with_bytes_changed),
        ("variable_batch.nnp", with_bytes_changed),
        ("recurrent.nntxt", with_bytes_changed),
        ("recurrent.nntxt", with_words_changed),
        ("repeat.nntxt", with_words_changed),
        ("lstm_gru.nnp", with_words_changed),
        ("channel_last.nnp", with_words_changed),
    ],
)
def test_a_mutated_file_is_read_or_refused(tmp_path, file, change):
    unpack = change is with_words_changed and file.endswith(".nnp")
    content = members(EXTRAS / file)["network.nntxt"] if unpack else (EXTRAS / file).read_bytes()
    draw, read = random.Random(0), 0
    for index in range(120):
        path = tmp_path / str(index)
        path.write_bytes(change(content, draw))
        with contextlib.suppress(graphconv.GraphconvError):
            graph = graphconv.load(path)
            graphconv.measure(graph).to_dict()
            graphconv.to_node_defs(graph)
            read += 1
    assert 0 < read < 120
