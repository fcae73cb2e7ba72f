"""The jobs that need MegEngine or nnabla. Each runs in a process of its own."""

import resource
import zlib
from pathlib import Path

import megengine as mge
import megengine.functional as MF
import nnabla as nn
import nnabla.functions as NF
import nnabla.parametric_functions as PF
import numpy as np
from megengine.core.ops.builtin import Elemwise
from megengine.core.tensor import megbrain_graph
from megengine.utils.comp_graph_tools import GraphInference
from nnabla.experimental.tb_graph_writer import TBGraphWriter
from nnabla.utils.nnp_graph import NnpLoader
from nnabla.utils.save import save

import graphconv
from benchmarks.timing import best_calls

IMAGE = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)


def _seeded(name, shape, mean=0.0):
    """The same values in both frameworks, scaled so that activations stay near 1."""
    noise = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape, np.float32)
    return mean + noise * np.float32(np.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.1)


def _norm(name, width):
    means = {"gamma": 1, "beta": 0, "mean": 0, "var": 1}
    return {key: _seeded(f"{name}/{key}", (width,), mean).reshape(1, -1, 1, 1) for key, mean in means.items()}


def _resnet_body(x, conv_bn, relu, pool):
    x = pool(relu(conv_bn(x, "stem", 3, 64, 7, 2)))
    channels = 64
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            name, width, stride = f"layer{stage + 1}/{block}", 64 << stage, 2 if stage and not block else 1
            h = relu(conv_bn(x, f"{name}/a", channels, width, 1, 1))
            h = conv_bn(relu(conv_bn(h, f"{name}/b", width, width, 3, stride)), f"{name}/c", width, 4 * width, 1, 1)
            x = relu(h + (x if block else conv_bn(x, f"{name}/skip", channels, 4 * width, 1, stride)))
            channels = 4 * width
    return x


def make_resnet_mge(path):
    def conv_bn(x, name, channels, width, kernel, stride):
        weight = mge.Tensor(_seeded(name, (width, channels, kernel, kernel)), name=f"{name.replace('/', '.')}.weight")
        gamma, beta, mean, var = map(mge.Tensor, _norm(name, width).values())
        return MF.batch_norm(MF.conv2d(x, weight, stride=stride, padding=kernel // 2), mean, var, gamma, beta)

    def net(x):
        x = _resnet_body(x, conv_bn, MF.relu, lambda x: MF.max_pool2d(x, 3, 2, 1))
        return MF.linear(MF.flatten(MF.avg_pool2d(x, 7), 1), mge.Tensor(_seeded("fc", (1000, 2048))))

    traced = mge.jit.trace(net, symbolic=True, capture_as_const=True)
    traced(mge.Tensor(IMAGE))
    traced.dump(path)


def make_resnet_nnp(path):
    def conv_bn(x, name, channels, width, kernel, stride):
        weight = _seeded(name, (width, channels, kernel, kernel))
        window = (kernel,) * 2, (kernel // 2,) * 2, (stride,) * 2
        h = PF.convolution(x, width, *window, w_init=weight, with_bias=False, name=name)
        return PF.batch_normalization(h, batch_stat=False, param_init=_norm(name, width), name=name)

    x = nn.Variable(IMAGE.shape)
    h = _resnet_body(x, conv_bn, NF.relu, lambda x: NF.max_pooling(x, (3, 3), (2, 2), pad=(1, 1)))
    y = PF.affine(NF.average_pooling(h, (7, 7)), 1000, w_init=_seeded("fc", (1000, 2048)).T, with_bias=False, name="fc")
    network = {"name": "net", "batch_size": 1, "names": {"x": x}, "outputs": {"y": y}}
    executor = {"name": "runtime", "network": "net", "data": ["x"], "output": ["y"]}
    save(path, {"networks": [network], "executors": [executor]})


def from_variable():
    y = nn.Variable((1, 16))
    for layer in range(150):
        y = NF.relu(PF.affine(y, 16, name=f"layer{layer}"))

    def write(writer_class):
        with writer_class("runs") as writer:
            writer.from_variable(y)

    return best_calls(ours=lambda: write(graphconv.TBGraphWriter), peer=lambda: write(TBGraphWriter))


def compare(dump, archive):
    def ours():
        assert graphconv.diff(graphconv.load(dump), graphconv.load(archive)).verdict == "same"

    def peer():
        GraphInference(dump).run(IMAGE)
        network = NnpLoader(archive).get_network("net", batch_size=1)
        network.inputs["x"].d = IMAGE
        network.outputs["y"].forward()

    return best_calls(ours=ours, peer=peer)


def run(dump):
    return best_calls(
        ours=lambda: graphconv.run(graphconv.load(dump), IMAGE), peer=lambda: GraphInference(dump).run(IMAGE)
    )


def make_megengine_chain(path, size):
    resource.setrlimit(resource.RLIMIT_STACK, resource.getrlimit(resource.RLIMIT_STACK)[1:] * 2)  # it recurses
    x = megbrain_graph.Graph().make_h2d(dtype="float32", device="cpu0", shape=(1, 4), name="x")
    for _ in range(size):
        (x,) = megbrain_graph.apply_normal_varnode(Elemwise(Elemwise.Mode.TANH), x)
    Path(path).write_bytes(megbrain_graph.dump_graph([x], keep_var_name=2)[0])


def make_nnabla_chain(path, size):
    lines = [f'variable {{ name: "v{i}" type: "Buffer" shape {{ dim: 1 dim: 4 }} }}' for i in range(size + 1)]
    for i in range(size):
        lines.append(f'function {{ name: "layer{i}" type: "Tanh" input: "v{i}" output: "v{i + 1}" }}')
    Path(path).write_text("\n".join(['network { name: "chain" batch_size: 1', *lines, "}"]))
