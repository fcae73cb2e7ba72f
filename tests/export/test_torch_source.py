"""The generated PyTorch reads as a person's would, and trains."""

import re
import subprocess
import sys

import numpy as np
import pytest

import graphconv
from tests.export.runtimes import assert_outputs, runner, torch_net
from tests.support import TWIN_NAMES, TWINS, require, twin_io, twin_module

torch = require("torch")
require("safetensors")
nn, F = torch.nn, torch.nn.functional


def source_of(model, folder, name="net"):
    graphconv.export(model, folder / f"{name}.py", check=False)
    return (folder / f"{name}.py").read_text()


def classes_in(source):
    return re.findall(r"^class (\w+)", source, re.MULTILINE)


def test_the_resnet_twin_is_short_and_has_its_authors_keys(tmp_path):
    source = source_of(TWINS / "resnet/megengine.mge", tmp_path)
    assert len(source.splitlines()) <= 120
    assert classes_in(source) == ["Block", "Net"]
    with np.load(TWINS / "resnet/weights.npz") as weights:
        assert torch_net(tmp_path / "net.py").state_dict().keys() == set(weights)


@pytest.mark.parametrize("file", ["megengine.mge", "nnabla.nnp"])
def test_a_training_step_does_what_it_does_in_the_reference(file, tmp_path):
    source_of(TWINS / "resnet" / file, tmp_path)
    reference, (x,) = twin_module("resnet")
    port, labels = torch_net(tmp_path / "net.py"), torch.tensor([3, 7])
    for net in (reference.train(), port.train()):
        before = F.cross_entropy(net(x), labels)
        before.backward()
        torch.optim.SGD(net.parameters(), lr=0.01).step()
        assert F.cross_entropy(net(x), labels) < before
    for key, value in reference.state_dict().items():
        torch.testing.assert_close(port.state_dict()[key], value, rtol=1e-3, atol=1e-4, msg=key)


@pytest.mark.needs("ruff")
def test_the_twins_pass_ruff_and_import_only_torch(tmp_path):
    for twin in TWIN_NAMES:
        for number, file in enumerate(("megengine.v1.mge", "nnabla.nnp", "ort.onnx", "tensorflow/tf2.pb")):
            source = source_of(TWINS / twin / file, tmp_path, f"{twin}{number}")
            assert set(re.findall(r"^\s*(?:import|from) (\w+)", source, re.MULTILINE)) == {"torch"}
    for arguments in (["check", "--select", "B,C4,E,F,I,RUF,SIM,UP,W"], ["format", "--diff"]):
        command = [sys.executable, "-m", "ruff", *arguments, "--isolated", "--no-cache", tmp_path]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    "file",
    ["megengine.mge", "megengine.v1.mge", "nnabla.nnp", "legacy.onnx", "tensorflow/tf1.pb", "tensorflow/tf2.pb"],
)
def test_spelled_out_layers_become_one_call_in_one_shared_class(file, tmp_path):
    source = source_of(TWINS / "encoder" / file, tmp_path)
    assert [source.count(call) for call in ("nn.LayerNorm(", "scaled_dot_product_attention(")] == [2, 1]
    assert source.lower().count("gelu()") + source.count("F.gelu(") == 1
    assert "self.blocks = nn.Sequential(" in source
    assert not re.search(r"erf|sqrt|softmax|einsum|\.shape", source)


@pytest.mark.parametrize("file", ["keras2.h5", "keras3.keras", "tf1.pb", "tf2.pb"])
def test_a_channels_last_net_is_permuted_once_at_each_end(file, tmp_path):
    resnet = source_of(TWINS / "resnet/tensorflow" / file, tmp_path, "resnet")
    assert (resnet.count("permute"), resnet.count("F.pad"), classes_in(resnet)) == (1, 0, ["Block", "Net"])
    assert resnet.count("nn.BatchNorm2d") == 4
    assert source_of(TWINS / "unet/tensorflow" / file, tmp_path).count("permute") == 3


class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.drop, self.qkv = nn.Embedding(9, 8), nn.Dropout(0.5), nn.Linear(8, 24)
        self.head = nn.Linear(8, 9, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, tokens):
        batch, length = tokens.shape
        q, k, v = self.qkv(self.drop(self.embed(tokens))).reshape(batch, length, 3, 2, 4).permute(2, 0, 3, 1, 4)
        scores = (q @ k.transpose(2, 3) / 2).masked_fill(torch.ones(length, length).tril() == 0, -torch.inf)
        return self.head((scores.softmax(-1) @ v).transpose(1, 2).flatten(2))


def test_tied_weights_stay_tied_and_dropout_follows_the_mode(tmp_path):
    tokens = torch.arange(8).reshape(2, 4)
    source_of(graphconv.trace(LanguageModel().eval(), tokens), tmp_path)
    net = torch_net(tmp_path / "net.py")
    assert net.head.weight is net.embed.weight
    assert torch.equal(net(tokens), net(tokens))
    assert not torch.equal(net.train()(tokens), net(tokens))


class Unrolled(nn.Module):
    def __init__(self, cell):
        super().__init__()
        self.cell = cell

    def forward(self, x):
        return self.cell(x[:, 1], self.cell(x[:, 0]))


def without_weights():
    pads = nn.ZeroPad1d((1, 2)), nn.CircularPad1d(1), nn.ReflectionPad1d(2)
    norms = nn.InstanceNorm1d(4), nn.GroupNorm(2, 4, affine=False), nn.LayerNorm(12, elementwise_affine=False)
    return nn.Sequential(*pads, nn.Conv1d(2, 4, 2, padding="same"), *norms)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    "make", [lambda: Unrolled(nn.LSTMCell(3, 4)), lambda: Unrolled(nn.GRUCell(3, 4, bias=False)), without_weights]
)
def test_a_live_module_keeps_its_layers_and_their_keys(make, tmp_path):
    net, x = make().eval(), torch.randn(4, 2, 3)
    source_of(graphconv.trace(net, x), tmp_path)
    port = torch_net(tmp_path / "net.py")
    assert repr(port).splitlines()[1:] == repr(net).splitlines()[1:]
    assert port.state_dict().keys() == net.state_dict().keys()
    torch.testing.assert_close(port(x), net(x))


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 3, num_layers=2, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(6, 2, batch_first=True)

    def forward(self, x):
        return F.normalize(self.gru(self.lstm(x)[0])[0], dim=-1)


def upscaler():
    layers = nn.Conv2d(3, 8, 1), nn.PixelShuffle(2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2, 2)
    return nn.Sequential(*layers)


THROUGH_ONNX = {
    "recurrent": (
        Tagger,
        lambda size: torch.randn(size, size + 1, 4),
        ["nn.LSTM(4, 3, num_layers=2, batch_first=True, bidirectional=True)", "nn.GRU(6, 2, batch_first=True)"],
    ),
    "causal": (LanguageModel, lambda size: torch.randint(9, (size, size + 1)), ["chunk(3, dim=-1)", "is_causal=True"]),
    "transformer": (
        lambda: nn.Sequential(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)),
        lambda size: torch.randn(size, 5, 8),
        ["self.in_proj(x).chunk(3, dim=-1)", "self.out_proj(x.flatten(2))\n"],
    ),
    "sequential": (upscaler, lambda size: torch.randn(size, 3, 4, 4), ["Net(nn.Sequential)", "nn.PixelShuffle(2)"]),
}


@pytest.mark.needs("onnx")
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("name", THROUGH_ONNX)
def test_a_module_comes_back_from_onnx_as_it_was_written(name, tmp_path):
    make, example, phrases = THROUGH_ONNX[name]
    net, x, other = make().eval(), example(2), example(3)
    axes = {axis: f"size{axis}" for axis in range(x.ndim) if x.shape[axis] != other.shape[axis]}
    torch.onnx.export(net, (x,), tmp_path / "a.onnx", dynamo=False, input_names=["x"], dynamic_axes={"x": axes})
    source = source_of(tmp_path / "a.onnx", tmp_path)
    assert [phrase for phrase in phrases if phrase not in source] == [], source
    assert_outputs(runner(tmp_path / "net.py")([other.numpy()]), [net(other).detach().numpy()])


@pytest.mark.needs("ai_edge_litert")
def test_a_quantised_net_has_whole_layers_that_gradients_reach(tmp_path):
    assert "nn.Conv2d(1, 6, 5" in source_of(TWINS / "lenet/tensorflow/int8.tflite", tmp_path)
    net = torch_net(tmp_path / "net.py")
    net(torch.from_numpy(twin_io("lenet")[0][0]).permute(0, 2, 3, 1)).sum().backward()
    assert net.conv1.weight.grad.any()


@pytest.mark.hub
@pytest.mark.needs("huggingface_hub", "onnxruntime")
def test_minilm_has_one_class_for_its_layers(tmp_path):
    from huggingface_hub import hf_hub_download

    path = tmp_path / "minilm.onnx"
    path.symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    source = source_of(path, tmp_path)
    assert len(source.splitlines()) <= 120
    assert source.count("scaled_dot_product_attention") == 1
    tokens = np.random.default_rng(0).integers(1000, 2000, (3, 11))
    inputs = [tokens, np.tri(3, 11, 8, dtype=np.int64), np.zeros_like(tokens)]
    assert_outputs(runner(tmp_path / "net.py")(inputs), runner(path)(inputs))
