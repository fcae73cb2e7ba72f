"""`transfer` fills a port with another net's weights. The expected values are PyTorch's own."""

import json
import runpy

import numpy as np
import pytest

import graphconv
from graphconv.cli import main
from tests.support import TWIN_NAMES, TWINS, require, twin_io

torch = require("torch")
nn = torch.nn
safetensors = require("safetensors.torch")

CLASSES = {name: made for name, (made, _) in runpy.run_path(str(TWINS / "make/torch_nets.py"))["NETS"].items()}
pytestmark = pytest.mark.filterwarnings("ignore:A has no batch normalisation", "ignore:A's batch normalisation")


def reference(twin):
    return f"{TWINS}/make/torch_nets.py:{CLASSES[twin].__name__}"


def filled(net, arrays):
    net.load_state_dict({key: torch.from_numpy(array) for key, array in arrays.items()})
    return net.eval()


@pytest.mark.parametrize("twin", TWIN_NAMES)
@pytest.mark.parametrize(
    "file", ["megengine.mge", "megengine.optimized.mge", "nnabla.nnp", "legacy.onnx", "dynamo.onnx", "ort.onnx"]
)
def test_a_twin_is_filled_from_each_file(twin, file):
    arrays = graphconv.transfer(TWINS / twin / file, reference(twin))
    inputs, expected = twin_io(twin)
    with torch.no_grad():
        outputs = filled(CLASSES[twin](), arrays)(*map(torch.from_numpy, inputs))
    for output, wanted in zip(outputs if isinstance(outputs, tuple) else [outputs], expected, strict=True):
        np.testing.assert_allclose(output, wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("file", ["megengine.mge", "nnabla.nnp"])
def test_weights_that_nothing_has_folded_arrive_bit_for_bit(file):
    arrays = graphconv.transfer(TWINS / "resnet" / file, reference("resnet"))
    with np.load(TWINS / "resnet/weights.npz") as weights:
        assert arrays.keys() == set(weights)
        assert all(np.array_equal(arrays[key], weights[key]) for key in weights if "num_batches" not in key)


def test_the_command_says_that_a_folded_batch_norm_became_an_identity(tmp_path, capsys):
    out = tmp_path / "port.safetensors"
    assert main(["transfer", str(TWINS / "resnet/megengine.optimized.mge"), reference("resnet"), str(out)]) == 0
    printed = capsys.readouterr()
    assert "identity" in printed.err
    assert "same" in printed.out
    state = safetensors.load_file(out)
    CLASSES["resnet"]().load_state_dict(state)
    assert (state["bn1.weight"] == 1).all()
    assert not state["bn1.running_mean"].any()

    before = out.read_bytes()
    assert main(["transfer", str(TWINS / "resnet/megengine.mge"), reference("resnet"), str(out)]) == 2
    assert out.read_bytes() == before


@pytest.mark.parametrize("suffix", [".h5", ".protobuf", ".npz"])
def test_a_port_in_nnabla_gets_a_file_that_it_loads(tmp_path, suffix):
    out, port = tmp_path / f"weights{suffix}", TWINS / "lenet/nnabla.nntxt"
    assert main(["transfer", str(TWINS / "lenet/megengine.mge"), str(port), str(out)]) == 0
    if suffix == ".npz":
        with np.load(out) as ours, np.load(TWINS / "lenet/weights.npz") as theirs:
            assert np.array_equal(ours["fc2/affine/W"], theirs["fc2.weight"].T)
    else:
        inputs, (expected,) = twin_io("lenet")
        graph = graphconv.load(port, weights=out)
        np.testing.assert_allclose(graphconv.run(graph, inputs)[graph.outputs[0].name][0], expected, atol=1e-5)


def test_a_port_in_pytorch_gets_a_file_that_torch_loads(tmp_path):
    assert main(["transfer", str(TWINS / "lenet/nnabla.nnp"), reference("lenet"), str(tmp_path / "port.pt")]) == 0
    with np.load(TWINS / "lenet/weights.npz") as weights:
        expected = {key: torch.from_numpy(array) for key, array in weights.items()}
    torch.testing.assert_close(dict(torch.load(tmp_path / "port.pt")), expected, rtol=0, atol=0)


def test_an_unknown_format_is_refused_with_the_choices(tmp_path, capsys):
    arguments = [str(TWINS / "lenet/megengine.mge"), str(TWINS / "lenet/nnabla.nntxt"), str(tmp_path / "w.bin")]
    assert main(["transfer", *arguments]) == 2
    assert ".h5" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


class Separate(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.v = (nn.Linear(6, 6) for _ in range(3))

    def forward(self, x):
        return nn.functional.scaled_dot_product_attention(self.q(x), self.k(x), self.v(x))


class Packed(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.randn(6, 18)), nn.Parameter(torch.randn(18))

    def forward(self, x):
        v, q, k = (x @ self.weight + self.bias).chunk(3, -1)
        return nn.functional.scaled_dot_product_attention(q, k, v)


class StockAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(6, 2, batch_first=True)

    def forward(self, x):
        return self.attention(x, x, x, need_weights=False)[0]


class AttentionByHand(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.proj = nn.Linear(6, 18), nn.Linear(6, 6)

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, 2, 3)).permute(2, 0, 3, 1, 4)
        weights = (q @ k.mT / 3**0.5).softmax(-1)
        return self.proj((weights @ v).transpose(1, 2).flatten(2))


class FrozenBatchNorm(nn.Module):
    """As detectors write it."""

    def __init__(self, channels):
        super().__init__()
        for name in ("weight", "bias", "running_mean", "running_var"):
            self.register_buffer(name, torch.rand(channels) + 0.5)

    def forward(self, x):
        scale = (self.running_var + 1e-5).rsqrt() * self.weight
        return x * scale[:, None, None] + (self.bias - self.running_mean * scale)[:, None, None]


class FlattensChannelsLast(nn.Module):
    def __init__(self, order=(0, 2, 3, 1)):
        super().__init__()
        self.order, self.conv, self.fc = order, nn.Conv2d(3, 4, 3), nn.Linear(16, 2)

    def forward(self, x):
        return self.fc(self.conv(x).relu().permute(self.order).flatten(1))


class Recurrent(nn.Module):
    def __init__(self, made=nn.LSTM):
        super().__init__()
        self.rnn = made(6, 4, num_layers=2, bidirectional=True)

    def forward(self, x):
        return self.rnn(x)[0]


def normalised(layer, norm):
    with torch.no_grad():
        for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            tensor.uniform_(0.5, 2)
    return nn.Sequential(layer, norm, nn.ReLU())


class CellLoop(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.LSTMCell(3, 4)

    def forward(self, x):
        state, outputs = None, []
        for step in x:
            state = self.cell(step, state)
            outputs.append(state[0])
        return torch.stack(outputs)


class WholeLSTM(nn.LSTM):
    def forward(self, x):
        return super().forward(x)[0]


class LinearOverPatches(nn.Linear):
    """It puts a patch's channels last, where a convolution has them first."""

    def forward(self, x):
        patches = x.reshape(-1, 3, 2, 2, 2, 2).permute(0, 2, 4, 3, 5, 1).flatten(3)
        return super().forward(patches).permute(0, 3, 1, 2)


PORTS = {
    "cell loop": (lambda: WholeLSTM(3, 4), CellLoop, (5, 2, 3)),
    "patches": (lambda: nn.Conv2d(3, 5, 2, stride=2), lambda: LinearOverPatches(12, 5), (2, 3, 4, 4)),
    "weight norm": (
        lambda: nn.Conv1d(3, 4, 2),
        lambda: nn.utils.parametrizations.weight_norm(nn.Conv1d(3, 4, 2)),
        (2, 3, 4),
    ),
    "packed": (Separate, Packed, (2, 5, 6)),
    "stock attention": (AttentionByHand, StockAttention, (2, 5, 6)),
    "flatten order": (FlattensChannelsLast, lambda: FlattensChannelsLast((0, 1, 2, 3)), (2, 3, 4, 4)),
    "bias before a batch norm": (
        lambda: normalised(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)),
        lambda: normalised(nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4)),
        (2, 3, 4, 4),
    ),
    "frozen batch norm": (
        lambda: normalised(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)),
        lambda: nn.Sequential(nn.Conv2d(3, 4, 3), FrozenBatchNorm(4), nn.ReLU()),
        (2, 3, 4, 4),
    ),
    "batch norm folded by the port": (
        lambda: normalised(nn.ConvTranspose2d(4, 6, 2, groups=2), nn.BatchNorm2d(6)),
        lambda: nn.Sequential(nn.ConvTranspose2d(4, 6, 2, groups=2), nn.ReLU()),
        (2, 4, 3, 3),
    ),
}


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("name", PORTS)
def test_weights_are_split_joined_and_folded_either_way(name, reverse):
    torch.manual_seed(0)
    *makers, shape = PORTS[name]
    a, b = (make().eval() for make in (makers[::-1] if reverse else makers))
    x = torch.randn(shape)
    arrays = graphconv.transfer(graphconv.trace(a, x), graphconv.trace(b, x))
    torch.testing.assert_close(filled(b, arrays)(x), a(x))


@pytest.mark.needs("onnx")
@pytest.mark.parametrize("made", [nn.LSTM, nn.GRU])
def test_gates_are_reordered(tmp_path, made):
    a, b, x = Recurrent(made).eval(), Recurrent(made).eval(), torch.randn(5, 2, 6)
    graphconv.export(graphconv.trace(a, x), tmp_path / "a.onnx", check=False)
    arrays = graphconv.transfer(graphconv.load(tmp_path / "a.onnx", shapes=(5, 2, 6)), graphconv.trace(b, x))
    torch.testing.assert_close(filled(b, arrays)(x), a(x))


def test_weights_without_a_partner_are_named():
    x = torch.randn(2, 3)
    a = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 5))
    b = nn.Sequential(nn.Linear(3, 4, bias=False), nn.ReLU(), nn.Linear(4, 5), nn.PReLU())
    with pytest.warns(UserWarning, match="weights of") as caught:
        arrays = graphconv.transfer(graphconv.trace(a, x), graphconv.trace(b, x))
    said = json.dumps([str(each.message) for each in caught])
    assert "of A: 0.bias." in said
    assert "of B: 3.weight." in said
    assert arrays.keys() == {"0.weight", "2.weight", "2.bias"}
