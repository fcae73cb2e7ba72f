"""The jobs that need PyTorch or ONNX. Each runs in a process of its own."""

import math
import statistics
import timeit
from functools import partial
from pathlib import Path

import onnx
import onnxruntime
import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode
from torch.utils.tensorboard import SummaryWriter

import graphconv
from benchmarks.timing import best_calls


class FirstOutput(torch.nn.Module):
    """`add_graph` cannot take transformers' output classes."""

    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, x):
        return self.net(x)[0]


def _net(name):
    torch.manual_seed(0)
    if name == "bert":
        config = transformers.BertConfig(attn_implementation="eager")  # onnx-tool fails on the fused form's export
        net, x = transformers.BertModel(config), torch.randint(1000, (1, 128))
    else:
        net = transformers.ResNetForImageClassification(transformers.ResNetConfig(num_labels=1000))
        x = torch.randn(1, 3, 224, 224)
    with torch.no_grad():
        for parameter in net.parameters():  # or the exporter merges the equal ones
            parameter += 0.01 * torch.randn_like(parameter)
    return FirstOutput(net).eval(), x


def make_onnx(path, name):
    net, x = _net(name)
    torch.onnx.export(net, (x,), path, external_data=False, verbose=False)


def make_heavy_onnx(path, source):
    """Ten times the weights: as much as one file can hold inside it, and the rest beside it."""
    model = onnx.load(source)
    size = sum(len(tensor.raw_data) for tensor in model.graph.initializer)
    for index in range(9):
        tensor = model.graph.initializer.add(
            name=f"ballast{index}", data_type=onnx.TensorProto.FLOAT, dims=[size // 4, 1]
        )
        if index < 3:
            tensor.raw_data = bytes(size // 4 * 4)
        else:
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=f"{Path(path).name}.data")
            tensor.external_data.add(key="offset", value=str((index - 3) * size))
            tensor.external_data.add(key="length", value=str(4 * math.prod(tensor.dims)))
    Path(path).write_bytes(model.SerializeToString())
    with Path(f"{path}.data").open("wb") as side:
        side.truncate(6 * size)


def live(name):
    net, x = _net(name)

    def ours():
        with graphconv.TBGraphWriter("ours") as writer:
            str(graphconv.measure(writer.from_module(net, x)))

    def add_graph():
        with SummaryWriter("peer") as writer:
            writer.add_graph(net, x)

    return best_calls(ours=ours, add_graph=add_graph, forward=torch.no_grad()(lambda: net(x)))


def llama():
    sizes = {"hidden_size": 8192, "intermediate_size": 28672, "num_attention_heads": 64, "num_key_value_heads": 8}
    with torch.device("meta"):
        net = transformers.LlamaForCausalLM(transformers.LlamaConfig(num_hidden_layers=80, **sizes)).eval()
        x = torch.zeros(1, 512, dtype=torch.int64)

    def peer():
        with torch.no_grad(), FlopCounterMode(display=False):
            net(x)

    return best_calls(ours=lambda: str(graphconv.measure(graphconv.trace(net, x))), peer=peer)


def compare(path):
    net, x = _net("resnet")

    def ours():
        assert graphconv.diff(graphconv.trace(net, x), graphconv.load(path)).verdict == "same"

    def peer():
        with torch.no_grad():
            net(x)
        session = onnxruntime.InferenceSession(path)
        session.run(None, {session.get_inputs()[0].name: x.numpy()})

    return best_calls(ours=ours, peer=peer)


def profile(name, path=None):
    """The sum of the nodes' profiled times, and the time of a plain run that graphconv has no part in."""
    net, x = _net(name)
    if path is None:
        graph, plain_run = graphconv.trace(net, x), torch.no_grad()(lambda: net(x))
    else:
        graph, session = graphconv.load(path), onnxruntime.InferenceSession(path)
        plain_run = partial(session.run, None, {session.get_inputs()[0].name: x.numpy()})
    sums, plain = [], []
    for _ in range(3):
        sums.append(graphconv.measure(graph, x.numpy(), profile=True).to_dict()["totals"]["seconds"])
        plain.append(statistics.median(timeit.repeat(plain_run, number=1, repeat=7)))
    return {"ours": min(sums), "peer": min(plain)}


def make_torch_chain(path, size):
    Path(path).write_text(f"from torch import nn\nNet = nn.Sequential(*[nn.Tanh() for _ in range({size})])\n")
