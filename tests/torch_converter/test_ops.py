"""Holds the op table against PyTorch itself."""

import pytest

import graphconv
from tests.torch_converter.checks import Fn, assert_close, flat, native_outputs, step_outputs, torch, totals, uncounted
from tests.torch_converter.op_samples import COUNTED, parse

nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


@pytest.mark.parametrize("text", COUNTED)
def test_rare_ops_are_counted_and_run_natively(text):
    function, inputs = parse(f"({text},)")
    graph = graphconv.trace(Fn(function), *inputs)
    assert uncounted(graph) == {}
    with torch.random.fork_rng(()):
        wanted = flat(function(*inputs))
    assert_close(native_outputs(graph), wanted)


@pytest.mark.parametrize(
    ("text", "macs"),
    [
        ("x2_3 @ x7_3_5", 7 * 2 * 3 * 5),
        ("x2_3.mv(x3)", 2 * 3),
        ("torch.inner(x2_3, x4_3)", 2 * 4 * 3),
        ("torch.linalg.multi_dot([x2_3, x3_4, x4_2])", 3 * 4 * 2 + 2 * 3 * 2),
        ("F.conv_transpose2d(x1_4_3_3, x4_3_2_2, stride=2, groups=2)", 4 * 3 * 3 * 3 * 2 * 2),
        ("F.bilinear(x5_2, x5_3, x4_2_3)", 5 * 4 * 2 * 3 + 5 * 4 * 3),
        ("x2.outer(x3)", 0),
    ],
)
def test_macs_by_formula(text, macs):
    function, inputs = parse(text)
    assert totals(graphconv.trace(Fn(function), *inputs)) == (0, macs)


@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True, proj_size=2),
        lambda: nn.LSTM(3, 4, 2, bias=False),
        lambda: nn.GRU(3, 4, 2, bidirectional=True),
    ],
)
def test_stacked_recurrent_layers(layer):
    net, x = layer().eval(), torch.randn(5, 2, 3)
    graph = graphconv.trace(net, x)
    matrices = sum(p.numel() for p in net.parameters() if p.ndim == 2)
    assert totals(graph)[1] == 5 * 2 * matrices
    assert_close(step_outputs(graph, [x]), flat(net(x)))


def test_a_custom_kernel_is_drawn_and_uncounted():
    library = torch.library.Library("graphconv_tests", "FRAGMENT")
    library.define("double(Tensor x) -> Tensor")
    library.impl("double", lambda x: x * 2, "CPU")
    graph = graphconv.trace(Fn(torch.ops.graphconv_tests.double), torch.ones(3))
    assert uncounted(graph) == {"graphconv_tests.double": "there is no rule for graphconv_tests.double"}
    assert_close(native_outputs(graph), [torch.full([3], 2.0)])


def test_dynamic_quantisation():
    net = Fn(
        lambda m, x: m.head(m.cell(m.gru(m.lstm(x)[0])[0][-1])[0]),
        lstm=nn.LSTM(3, 4),
        gru=nn.GRU(4, 4),
        cell=nn.LSTMCell(4, 4),
        head=nn.Linear(4, 2),
        unused=nn.Linear(2, 2),
    ).eval()
    x = torch.randn(5, 2, 3)
    quantised = torch.ao.quantization.quantize_dynamic(net)
    graph = graphconv.trace(quantised, x)
    macs = 10 * (16 * 7 + 12 * 8) + 2 * (16 * 8 + 4 * 2)
    assert totals(graph) == (sum(p.numel() for p in net.parameters()), macs)
    assert_close(step_outputs(graph, [x]), [quantised(x)], 0.02)


def test_static_quantisation():
    ao = torch.ao.quantization
    net = Fn(
        lambda m, x: m.leave(m.head(m.add.add(h := m.body(m.enter(x)), h).flatten(1))),
        enter=ao.QuantStub(),
        body=nn.Sequential(nn.Conv2d(2, 3, 3, 2), nn.ReLU(), nn.BatchNorm2d(3), nn.Hardswish(), nn.MaxPool2d(2)),
        add=torch.ao.nn.quantized.FloatFunctional(),
        head=nn.Linear(12, 2),
        leave=ao.DeQuantStub(),
    ).eval()
    ao.fuse_modules(net.body, ["0", "1"], inplace=True)
    net.qconfig = ao.get_default_qconfig(torch.backends.quantized.engine)
    x = torch.randn(1, 2, 9, 9)
    ao.prepare(net, inplace=True)(x)
    ao.convert(net, inplace=True)
    graph = graphconv.trace(net, x)
    assert totals(graph) == (3 * 18 + 3 + 6 + 26, 3 * 16 * 18 + 24)
    assert_close(step_outputs(graph, [x]), [net(x)], 0.05)
    assert_close(native_outputs(graph), [net(x)])


@pytest.mark.skipif(not hasattr(nn.functional, "scaled_mm"), reason="needs torch 2.10")
def test_a_product_of_8_bit_floats():
    functional = nn.functional
    a, b = (torch.empty(shape, device="meta", dtype=torch.float8_e4m3fn) for shape in ((16, 16), (32, 16)))
    scaling = torch.empty((), device="meta"), functional.ScalingType.TensorWise
    graph = graphconv.trace(lambda a, b: functional.scaled_mm(a, b.t(), *scaling, *scaling), a, b)
    assert totals(graph) == (0, 16 * 16 * 32)


def test_a_native_run_keeps_lazy_conjugation():
    x = torch.randn(4, 5, dtype=torch.complex64)
    for function in (torch.fft.hfft, lambda x: torch.linalg.vecdot(x, x)):
        assert_close(native_outputs(graphconv.trace(function, x)), [function(x)])
