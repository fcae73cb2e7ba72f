"""Whole nets built in MegEngine: random ones, quantised ones, packed layouts, shared and untrained weights."""

import numpy as np
import pytest

import graphconv
from graphconv.ir import Role
from tests.megengine_converter.native import (
    DUMPS,
    FORMS,
    F,
    M,
    Net,
    assert_agrees,
    dump,
    loader_results,
    mge,
    randomized,
    results,
    save,
    trace_module,
)

Q = mge.quantization


def images(random, batch=2, channels=8, side=12):
    return [random.standard_normal((batch, channels, side, side), np.float32)]


def random_net(random):
    """A stack of residual blocks, and its MACs for one 8x12x12 image."""
    blocks, channels, side, macs = [], 8, 12, 0
    for _ in range(random.integers(2, 5)):
        out, kernel, stride, groups = (int(random.choice(each)) for each in ((8, 16), (1, 3), (1, 2), (1, 2, 8)))
        activation = (F.relu, F.hswish, F.relu6, F.sigmoid, F.silu)[random.integers(5)]
        conv = M.Conv2d(channels, out, kernel, stride, kernel // 2, groups=groups, bias=bool(random.integers(2)))
        shortcut = M.Conv2d(channels, out, 1, stride)
        blocks.append(
            Net(
                lambda net, x, activation=activation: activation(net.bn(net.conv(x)) + net.shortcut(x)) * 0.25,
                conv=conv,
                bn=M.BatchNorm2d(out),
                shortcut=shortcut,
            )
        )
        side = (side - 1) // stride + 1
        macs += side * side * out * (channels // groups * kernel * kernel + channels)
        channels = out
    net = Net(
        lambda net, x: net.head(F.flatten(F.adaptive_avg_pool2d(net.blocks(x), 1), 1)),
        blocks=M.Sequential(*blocks),
        head=M.Linear(channels, 5),
    )
    return randomized(net, random), macs + channels * 5


def totals(graph):
    return graphconv.measure(graph).totals


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(4))
def test_a_random_net_agrees_at_its_own_and_at_another_size(seed, form, tmp_path):
    random = np.random.default_rng(seed)
    net, macs = random_net(random)
    inputs, others = images(random), images(random, batch=3, side=9)
    graph = graphconv.load(save(net, inputs, tmp_path, form))
    assert_agrees(graph, inputs, results(net, inputs))
    assert totals(graph).macs == 2 * macs
    if form != "optimized":
        assert totals(graph).params == sum(x.size for x in net.parameters())
        assert totals(graph).buffers == sum(x.size for x in net.buffers())
    assert_agrees(graphconv.load(next(tmp_path.iterdir()), shapes=others[0].shape), others, results(net, others))


@pytest.mark.parametrize("option", ["nchw44", "nchw44_dot", "nchw88", "ioc16", "io16xc32", "fuse_conv_bias_with_z"])
@pytest.mark.parametrize("seed", range(2))
def test_layouts_and_precisions_of_the_optimiser(seed, option, tmp_path):
    random = np.random.default_rng(seed)
    net, inputs = random_net(random)[0].blocks, images(random)
    path = dump(net, inputs, tmp_path / "net.mge", **DUMPS["optimized"], **{f"enable_{option}": True})
    assert_agrees(graphconv.load(path), inputs, results(net, inputs), 2e-2 if "16" in option else 2e-4)


def test_the_image_layout_of_mobile_gpus(tmp_path):
    random = np.random.default_rng(0)
    grouped = M.Conv2d(16, 16, 3, padding=1, groups=16), M.ReLU(), M.Conv2d(16, 8, 1, groups=2)
    net, inputs = randomized(M.Sequential(M.ConvRelu2d(8, 16, 3), M.MaxPool2d(2), *grouped), random), images(random)
    graph = graphconv.load(dump(net, inputs, tmp_path / "net.mge", enable_hwcd4=True))
    assert_agrees(graph, inputs, results(net, inputs))
    assert not any("merged" in node.name for node in graph.nodes)


def quantizable(random):
    def body(net, x):
        x = net.conv1(net.quant(x))
        x = net.join([net.add(x, net.conv2(x)), x], 1)
        x = F.avg_pool2d(F.max_pool2d(net.up(x), 3), 2)
        return net.dequant(net.fc(F.flatten(x, 1)))

    parts = {
        "quant": M.QuantStub(),
        "dequant": M.DequantStub(),
        "add": M.Elemwise("fuse_add_relu"),
        "join": M.Concat(),
        "conv1": M.ConvBnRelu2d(8, 8, 3, 2, 1),
        "conv2": M.Conv2d(8, 8, 3, padding=1, groups=2),
        "up": M.ConvTranspose2d(16, 4, 2, 2, bias=False),
        "fc": M.Linear(16, 6),
    }
    return randomized(Net(body, **parts), random)


def calibrated(random, inputs, config):
    net = Q.quantize_qat(quantizable(random), qconfig=config)
    net.eval()
    Q.disable_fake_quant(net)
    Q.enable_observer(net)
    results(net, inputs)
    Q.disable_observer(net)
    Q.enable_fake_quant(net)
    return net


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("stage", ["fake", "int8"])
def test_quantised_nets(stage, form, tmp_path):
    random = np.random.default_rng(0)
    inputs = images(random)
    net = calibrated(random, inputs, Q.min_max_fakequant_qconfig)
    net = Q.quantize(net) if stage == "int8" else net
    net.eval()
    graph = graphconv.load(save(net, inputs, tmp_path, form))
    assert_agrees(graph, inputs, results(net, inputs))
    assert totals(graph).macs == 2 * (36 * 8 * 72 + 36 * 8 * 36 + 36 * 16 * 16 + 16 * 6)


@pytest.mark.parametrize("config", ["tqt_qconfig", "passive_qconfig"])
@pytest.mark.parametrize("form", ["v2", "v1", "tm"])
def test_other_quantisers(config, form, tmp_path):
    random = np.random.default_rng(1)
    inputs = images(random)
    net = Q.reset_qconfig(calibrated(random, inputs, Q.min_max_fakequant_qconfig), getattr(Q, config))
    net.eval()
    assert_agrees(graphconv.load(save(net, inputs, tmp_path, form)), inputs, results(net, inputs))


@pytest.mark.parametrize("option", ["nchw4", "nchw32", "nchw64", "chwn4", "nchw44_dot"])
def test_packed_int8_layouts(option, tmp_path):
    random = np.random.default_rng(0)
    inputs = images(random, channels=32)
    layers = M.QuantStub(), M.ConvRelu2d(32, 32, 3), M.MaxPool2d(2), M.Conv2d(32, 32, 1), M.DequantStub()
    net = Q.quantize_qat(randomized(M.Sequential(*layers), random), qconfig=Q.calibration_qconfig)
    Q.enable_observer(net)
    results(net, inputs)
    net = Q.quantize(net)
    net.eval()
    path = dump(net, inputs, tmp_path / "net.mge", **{f"enable_{option}": True})
    assert_agrees(graphconv.load(path), inputs, results(net, inputs))


@pytest.mark.parametrize("form", ["v2", "v1", "unchanged", "tm"])
def test_untrained_layers_keep_their_own_parameters_though_equal_ones_are_stored_once(form, tmp_path):
    layers = [
        M.Conv2d(8, 4, 1),
        M.BatchNorm2d(4),
        M.Conv2d(4, 4, 1),
        M.BatchNorm2d(4),
        M.LayerNorm(12),
        M.LayerNorm(12),
    ]
    net = M.Sequential(*layers)
    net.eval()
    found = totals(graphconv.load(save(net, images(np.random.default_rng(0)), tmp_path, form)))
    assert (found.params, found.buffers) == (36 + 8 + 20 + 8 + 24 + 24, 16)


@pytest.mark.parametrize("form", ["v2", "v1", "tm"])
def test_a_layer_that_is_called_twice_counts_once(form, tmp_path):
    random = np.random.default_rng(0)
    block = M.Sequential(M.Conv2d(8, 8, 1), M.BatchNorm2d(8))
    net = randomized(Net(lambda net, x: net.block(F.max_pool2d(net.block(x), 2)), block=block), random)
    inputs = images(random)
    graph = graphconv.load(save(net, inputs, tmp_path, form))
    assert_agrees(graph, inputs, results(net, inputs))
    assert (totals(graph).params, totals(graph).macs) == (72 + 16, 2 * (144 + 36) * 64)


@pytest.mark.parametrize("form", ["v2", "v1", "tm", "live"])
def test_a_recurrent_layer_counts_its_weights_once(form, tmp_path):
    net, x = Net(lambda net, x: net.lstm(x)[0], lstm=M.LSTM(6, 8)), np.ones((5, 2, 6), "f")
    graph = graphconv.trace(net, mge.Tensor(x)) if form == "live" else graphconv.load(save(net, [x], tmp_path, form))
    assert totals(graph).params == 4 * 8 * (6 + 8 + 2)


@pytest.mark.parametrize("form", ["v2", "v1"])
def test_a_layer_that_first_reads_a_zero_state_counts_once(form, tmp_path):
    def body(net, x):
        state = F.zeros((2, 4))
        for step in range(3):
            state = F.tanh(x[step] + net.fc(state))
        return state

    net = randomized(Net(body, fc=M.Linear(4, 4)), np.random.default_rng(0))
    assert totals(graphconv.load(save(net, [np.ones((3, 2, 4), "f")], tmp_path, form))).params == 16 + 4


def test_a_shape_that_is_stored_as_floats_is_no_parameter(tmp_path):
    net = M.Sequential(M.Conv2d(8, 2, 1), M.ConvTranspose2d(2, 3, 3, 2, output_padding=1))
    traced = mge.jit.trace(lambda x: net(x), symbolic=True, capture_as_const=True, symbolic_shape=False)
    traced(mge.Tensor(images(np.random.default_rng(0))[0]))
    traced.dump(str(tmp_path / "net.mge"), optimize_for_inference=False)
    assert totals(graphconv.load(tmp_path / "net.mge")).params == 16 + 2 + 54 + 3


def test_a_norm_that_could_not_be_folded_keeps_its_terms(tmp_path):
    net = Net(lambda net, x: net.norm(net.fc(x)), fc=M.Linear(5, 4), norm=M.BatchNorm1d(4))
    path = save(randomized(net, np.random.default_rng(0)), [np.ones((3, 5), "f")], tmp_path, "optimized")
    nodes = graphconv.load(path).nodes
    assert sorted(node.name for node in nodes if node.scope == ("fc",) and node.op == "Parameter") == [
        "fc/bias",
        "fc/weight",
    ]


@pytest.mark.parametrize("form", ["v2", "tm"])
def test_attributes_and_literals_get_their_roles(form, tmp_path):
    def body(net, x):
        x = net.fc((x - net.centre) / 2) + net.position
        return x * mge.Tensor(np.tri(3, 4, dtype=np.float32)) * net.gain

    parts = {"centre": mge.Tensor(np.ones(5, "f")), "position": mge.Parameter(np.ones((3, 4), "f"))}
    net = Net(body, fc=M.Linear(5, 4), gain=mge.Parameter([2.0]), **parts)
    graph = graphconv.load(save(randomized(net, np.random.default_rng(0)), [np.ones((3, 5), "f")], tmp_path, form))
    roles = {value.name: value.role for node in graph.nodes for value in node.outputs if value.is_weight}
    assert roles == {"centre": Role.BUFFER} | dict.fromkeys(
        ("fc.weight", "fc.bias", "position", "gain"), Role.PARAMETER
    )


def test_inputs_keep_the_order_of_the_arguments_and_outputs_their_names(tmp_path):
    inputs = [np.full((2, 3), index, np.float32) for index in range(12)]
    net = Net(lambda net, *xs: F.concat(xs[::-1], 1))
    graph = graphconv.load(dump(net, inputs, tmp_path / "net.mge", output_names=["joined"]))
    assert [node.name for node in (*graph.inputs, *graph.outputs)] == [*(f"arg_{i}" for i in range(12)), "joined"]
    assert_agrees(graph, inputs, loader_results(tmp_path / "net.mge", inputs))


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_flattened_trace_in_a_checkpoint_of_any_protocol(protocol, tmp_path):
    random = np.random.default_rng(0)
    net, inputs = random_net(random)[0], images(random)
    flattened = trace_module(net, mge.Tensor(inputs[0])).flatten()
    mge.save({"epoch": 3, "model": flattened}, str(tmp_path / "net.pkl"), pickle_protocol=protocol)
    graph = graphconv.load(tmp_path / "net.pkl")
    assert_agrees(graph, inputs, results(net, inputs))
    assert "blocks/0/conv/Conv2d" in {node.name for node in graph.nodes}


@pytest.mark.parametrize("form", ["v2", "v1", "tm"])
def test_what_has_no_one_right_value_is_counted_with_its_shape(form, tmp_path, monkeypatch):
    def body(net, x, rois, shifts):
        drawn = mge.random.uniform(size=(2, 3)), mge.random.normal(size=(4,)), mge.random.gamma(2, 1, (3, 2))
        pooled = F.deformable_psroi_pooling(x, rois, shifts, False, 2, 2, 2, 2, 1.0)
        return *drawn, mge.random.permutation(5), F.dropout(x, 0.5), F.svd(x[0, 0, :5]), pooled

    monkeypatch.setattr(mge.traced_module.tm_config, "_enable_default_checker", False)
    inputs = images(np.random.default_rng(0))
    net = Net(lambda net, x: body(net, x, F.ones((3, 5)), F.zeros((3, 2, 2, 2))))
    graph = graphconv.load(save(net, inputs, tmp_path, form))
    assert graphconv.measure(graph).uncounted == []
    shapes = [(2, 3), (4,), (3, 2), (5,), (2, 8, 12, 12), (5, 5), (5,), (5, 12), (3, 8, 2, 2)]
    assert [node.outputs[0].shape for node in graph.outputs] == shapes


@pytest.mark.parametrize("form", ["v2", "v1", "tm"])
@pytest.mark.parametrize("dtype", ["qint8", "quint8", "qint4", "quint4"])
def test_each_quantised_type(dtype, form, tmp_path):
    narrow = getattr(mge.core.tensor.dtype, dtype)(*((0.3, 5) if "u" in dtype else (0.3,)))
    inputs = images(np.random.default_rng(0), side=3)
    net = Net(lambda net, x: x.astype(narrow).astype("float32") + net.stored.astype("float32"))
    net.stored = mge.Parameter(mge.Tensor(inputs[0][::-1].copy()).astype(narrow))
    assert_agrees(graphconv.load(save(net, inputs, tmp_path, form)), inputs, results(net, inputs))


@pytest.mark.parametrize("form", ["v2", "v1", "tm"])
def test_a_quantised_batched_product(form, tmp_path):
    random = np.random.default_rng(0)
    inputs = [random.standard_normal((2, 4, 3), np.float32)]
    layers = M.QuantStub(), M.BatchMatMulActivation(2, 4, 8, bias=False), M.DequantStub()
    net = Q.quantize_qat(randomized(M.Sequential(*layers), random), qconfig=Q.calibration_qconfig)
    Q.enable_observer(net)
    results(net, inputs)
    net = Q.quantize(net)
    net.eval()
    assert_agrees(graphconv.load(save(net, inputs, tmp_path, form)), inputs, results(net, inputs))


@pytest.mark.parametrize("options", [{}, DUMPS["v2"], DUMPS["v1"], DUMPS["unchanged"]])
@pytest.mark.parametrize("symbolic_shape", [False, True])
def test_sizes_that_are_computed_in_floats_are_no_parameters(symbolic_shape, options, tmp_path):
    def body(net, x):
        x = F.vision.interpolate(net.a(x), scale_factor=2, mode="nearest")
        x = F.vision.interpolate(x, scale_factor=(1.5, 0.5), align_corners=True)
        return net.b(F.adaptive_avg_pool2d(F.vision.interpolate(x, (6, 8), align_corners=True), (3, 4)))

    random = np.random.default_rng(0)
    net, inputs = randomized(Net(body, a=M.Conv2d(8, 3, 1), b=M.Conv2d(3, 1, 1)), random), images(random, side=4)
    traced = mge.jit.trace(lambda x: net(x), capture_as_const=True, symbolic_shape=symbolic_shape)
    traced(mge.Tensor(inputs[0]))
    traced.dump(str(tmp_path / "net.mge"), **options)
    graph = graphconv.load(tmp_path / "net.mge")
    assert (totals(graph).params, totals(graph).buffers) == (27 + 4, 0)
    assert_agrees(graph, inputs, results(net, inputs))


@pytest.mark.parametrize("form", ["v2", "v1", "unchanged"])
def test_a_bias_of_one_element_is_a_parameter_and_a_literal_is_none(form, tmp_path):
    net = Net(lambda net, x: net.fc(net.up(x) * 3) + 2, up=M.ConvTranspose2d(8, 1, 1), fc=M.Linear(12, 1))
    random = np.random.default_rng(0)
    assert totals(graphconv.load(save(randomized(net, random), images(random), tmp_path, form))).params == 9 + 13
