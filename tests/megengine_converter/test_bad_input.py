"""Files that are damaged, foreign or too much get one error that names the cause."""

import contextlib
import pickle
import random
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

import graphconv
from graphconv import GraphconvError
from graphconv.convert.readers.flatbuffers import Table
from graphconv_megengine.read import dump as decoding
from tests.megengine_converter.writing import dump
from tests.support import TWINS, graphconv_command

SAMPLES = [
    *("lenet/megengine.tm", "mobile/megengine.v1.mge", "unet/megengine.optimized.mge", "encoder/megengine.mge"),
    *("extras/megengine/int8.mge", "extras/megengine/testcases.mge"),
]


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        path = tmp_path / f"model{len(list(tmp_path.iterdir()))}"
        path.write_bytes(content)
        return graphconv.load(path, **options)

    return load


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize("share", [0.05, 0.5, 0.999])
def test_a_file_that_is_cut_short(sample, share, load):
    content = (TWINS / sample).read_bytes()
    with pytest.raises(GraphconvError, match=r"cut short.*download it again"):
        load(content[: int(len(content) * share)])


@pytest.mark.parametrize("sample", SAMPLES)
def test_seeded_mutations_are_read_or_refused(sample, load):
    original, choose = (TWINS / sample).read_bytes(), random.Random(sample)
    structure = [at for at in range(len(original) - 1) if original[at + 1] in (0, 0x94)]  # mostly not in the weights
    refused = 0
    for _ in range(60):
        content = bytearray(original)
        for at in choose.sample(structure, choose.choice((1, 2, 6))):
            content[at] = choose.choice((0, 1, 255, content[at] ^ 1, content[at] ^ 4, choose.randrange(256)))
        refused += 1
        with contextlib.suppress(GraphconvError):
            graph = load(content)
            graphconv.measure(graph).to_dict()
            graphconv.to_node_defs(graph)
            refused -= 1
    assert 0 < refused < 60


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"mgb0001" + bytes(40), "closed format.*dump_format='FBS_V2'"),
        (b"mgbtest0\1\0\0\0mgb0000a" + bytes(40), "closed format"),
        (pickle.dumps({"fc.weight": np.ones(3)}), "weights or other data, but no graph.*trace_module"),
        (dump([("Elemwise", "act", [7])]), "act reads var 7, which no earlier operator makes"),
        (dump([("Elemwise", "a", [2]), ("Elemwise", "b", [1])]), "a reads var 2, which no earlier operator makes"),
        (dump([("Elemwise", "", [0])], outputs=[5]), "an output is missing"),
        (dump([("Elemwise", "", [0])], shape=[1] * 40), "rank of a tensor is 40, over the limit"),
        (dump([("Elemwise", "", [0])], shape=[2**31] * 3), "no tensor can have the shape"),
        (dump([("Elemwise", "a." * 200 + "RELU", [0])]), "depth of a scope is 200, over the limit"),
        (b"MGBC" + bytes(12) + struct.pack("<Q", 2**63), "cut short"),
        (b"\x80\x04\x8c\x09megengine\x8e" + struct.pack("<Q", 2**60), "cut short"),
        (b"\x80\x04\x8c\x09megengine}N" + b"\x85" * 100_000 + b"Ns.", "no graph"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(content, message, load):
    with pytest.raises(GraphconvError, match=message):
        load(content)


def test_too_many_operators(load, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_NODES", 3)
    with pytest.raises(GraphconvError, match="number of operators is 4, over the limit of 3"):
        load(dump([("Elemwise", "", [var]) for var in range(3)]))


def test_a_pickle_runs_none_of_its_code(load, tmp_path):
    with pytest.raises(GraphconvError, match="no graph"):
        load(pickle.dumps([np.ones(1), Touch(tmp_path / "ran")]), trust=True)
    assert not (tmp_path / "ran").exists()


def test_an_unknown_operator_is_drawn_and_listed(load):
    report = graphconv.measure(load(dump([("ExternCOprRunner", "", [0]), ("Elemwise", "", [1])])))
    assert (report.uncounted[0].op, report.uncounted[0].uncounted) == (
        "ExternCOprRunner",
        "there is no rule for ExternCOprRunner",
    )


def test_control_characters_do_not_reach_the_terminal(tmp_path):
    (tmp_path / "model").write_bytes(dump([("Odd\x1b[2J", "层\x07.RELU", [0])]))
    done = graphconv_command(tmp_path / "model")
    assert done.returncode == 0
    assert not {"\x1b", "\x07"} & set(done.stdout + done.stderr)


def test_a_long_chain_with_one_name(load):
    graph = load(dump([("Elemwise", "block.RELU", [var]) for var in range(5000)]))
    assert len({node.name for node in graph.nodes}) == 5002
    assert graphconv.measure(graph).totals.flops == 4 * 5000


@pytest.mark.parametrize("file", ["lenet/megengine.mge", "lenet/megengine.tm", "extras/megengine/static_batch.mge"])
def test_a_shape_that_the_net_does_not_allow(file):
    with pytest.raises(GraphconvError, match=r"the net was traced with .*=2x"):
        graphconv.load(TWINS / file, shapes=(5, 3, 16, 16))


@pytest.mark.parametrize("option", ["weights", "network"])
def test_an_option_that_does_not_apply(option):
    with pytest.raises(GraphconvError, match=f"leave --{option} out"):
        graphconv.load(TWINS / "lenet/megengine.mge", **{option: str(TWINS / "lenet/weights.npz")})


def test_a_file_that_shrinks_after_loading(tmp_path):
    path = shutil.copy(TWINS / "lenet/megengine.mge", tmp_path / "model.mge")
    graph = graphconv.load(path)
    path.write_bytes(b"")
    with pytest.raises(GraphconvError, match="has changed since it was read"):
        graphconv.run(graph)


def test_a_setting_of_a_later_release_is_not_ignored(monkeypatch):
    monkeypatch.setattr(Table, "slots", lambda table: [30])
    graph = graphconv.load(TWINS / "lenet/megengine.mge")
    convolution = next(node for node in graph.nodes if node.op == "Convolution")
    assert (convolution.exactness.value, "field_30" in convolution.inexact) == ("cost only", True)


def test_an_intact_pickle_of_another_layout_is_not_called_damaged(load):
    content = (TWINS / "lenet/megengine.tm").read_bytes().replace(b"argdef_graph_map", b"argdef_graph_new")
    with pytest.raises(GraphconvError, match=r"not laid out as MegEngine 1\.13 saves one") as raised:
        load(content)
    assert "damaged" not in str(raised.value)
