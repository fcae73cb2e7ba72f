"""What compare says of the pairs in `hidden.py`, and of others that need more than a verdict."""

import copy

import numpy as np
import pytest

import graphconv
from tests.compare.nets import messages
from tests.support import require

torch = require("torch")
nn, F = torch.nn, torch.nn.functional

from tests.compare.hidden import FAITHFUL, HIDDEN, IDS, IMAGE, TABLE, X, attend  # noqa: E402
from tests.compare.ports import Net  # noqa: E402


def compared(example, a, b, **options):
    example = example if isinstance(example, tuple) else (example,)
    return graphconv.diff(graphconv.trace(Net(a), *example), graphconv.trace(Net(b), *example), **options)


@pytest.mark.parametrize("name", HIDDEN)
def test_a_hidden_difference_is_found(name):
    inputs, a, b = HIDDEN[name]
    for result in (compared(inputs, a, b), compared(inputs, b, a)):
        assert result.verdict == "different", messages(result)


@pytest.mark.parametrize("name", FAITHFUL)
def test_a_faithful_port_raises_no_alarm(name):
    inputs, a, b = FAITHFUL[name]
    assert messages(compared(inputs, a, b)) == messages(compared(inputs, b, a)) == []


def test_a_branch_that_no_input_turns_is_undecided_on_one_side_and_named_in_the_scope_on_both():
    def guarded(x):
        return x * 0 if x.sum().cos() == 0.123 else x + 1

    (doubt,) = compared(X, guarded, lambda x: x + 1).undecided
    assert "A branches on the data here and B does not" in doubt.reason
    assert "test_hidden.py:" in doubt.reason
    result = compared(X, guarded, guarded)
    assert result.verdict == "same"
    assert "Only the way that the example took" in result.scope[-1]


def test_a_branch_that_a_clamp_stands_for_is_no_difference():
    """Probes do not know on which inputs the branch is taken, and the outputs agree on all."""
    a, b = (lambda x: x * 50 / x.norm() if x.norm() > 50 else x * 1), (lambda x: x * (50 / x.norm()).clamp(max=1))
    assert compared(X, a, b).verdict != "different"


def test_an_output_of_another_type_gets_a_note():
    result = compared(X, lambda x: x.argmax(1), lambda x: x.argmax(1).int())
    assert result.notes == ["the output output has the type int64 in A and int32 in B"]


@pytest.mark.needs("onnx", "onnxruntime")
def test_an_exported_one_hot_encoding_is_a_lookup(tmp_path):
    table = TABLE.weight.detach()
    torch.onnx.export(Net(lambda i: F.one_hot(i, 100).float() @ table), (IDS,), tmp_path / "net.onnx", dynamo=False)
    assert messages(graphconv.diff(graphconv.trace(Net(TABLE), IDS), tmp_path / "net.onnx")) == []


@pytest.mark.needs("onnx", "onnxruntime")
@pytest.mark.parametrize(
    ("axis", "open_axes", "verdict"), [(0, [0], "different"), (1, [0, 1], "different"), (1, [0], "same")]
)
def test_an_export_that_froze_an_open_size_differs(axis, open_axes, verdict, tmp_path):
    x, path = torch.randn(4, 5, 8), tmp_path / "net.onnx"
    frozen = Net(lambda y: y - y.sum(axis, True) / (4, 5)[axis])
    torch.onnx.export(frozen, (x,), path, dynamo=False, input_names=["x"], dynamic_axes={"x": open_axes})
    assert graphconv.diff(graphconv.trace(Net(lambda y: y - y.mean(axis, True)), x), path).verdict == verdict


def test_given_inputs_choose_the_path():
    result = compared(IMAGE, lambda x: x / 255 if x.max() > 1 else x + 1, lambda x: x + 1, inputs=IMAGE * 255)
    assert result.verdict == "different"
    assert result.pairs[-1].max_abs_error == pytest.approx(float((IMAGE * 254 + 1).max()))


def test_a_weight_that_no_path_reads_is_compared():
    a = nn.ModuleDict({"used": nn.Linear(8, 2), "spare": nn.Linear(8, 2)})
    a.forward = a["used"].forward
    b = copy.deepcopy(a)
    b["spare"].bias.data[1] += 1
    (difference,) = graphconv.diff(graphconv.trace(a, X), graphconv.trace(b, X)).differences
    assert difference.message.startswith("spare.bias: one element")


def test_two_spellings_of_a_mask_agree_for_zeros_and_ones_and_the_scope_says_so():
    inputs = torch.randn(2, 5, 8), torch.ones(2, 5)
    result = compared(inputs, attend(lambda s, m: s.masked_fill(m == 0, -1e9)), attend(lambda s, m: s + (1 - m) * -1e9))
    assert result.verdict == "same"
    assert any("masks of 0 and 1" in sentence for sentence in result.scope)


def test_a_mask_on_the_queries_is_told_so():
    inputs = torch.randn(2, 5, 8), torch.ones(2, 5, dtype=torch.long)
    result = compared(inputs, attend(lambda s, m: s + (1 - m) * -1e9), attend(lambda s, m: s + (1 - m.mT) * -1e9))
    assert ["A masks the keys and B the queries" in text for text in messages(result)] == [True]


def test_one_epsilon_in_many_layers_is_told_once_with_its_line_of_source():
    def net(eps):
        torch.manual_seed(0)
        return graphconv.trace(
            Net(nn.Sequential(*(x for _ in range(5) for x in (nn.Linear(8, 8), nn.LayerNorm(8, eps))))), X
        )

    (difference,) = graphconv.diff(net(1e-5), net(1e-6)).differences
    assert difference.message.startswith(
        "function/1: epsilon is 1e-05 in A and 1e-06 in B (here and in 4 later layers)"
    )
    assert "[A: ports.py:" in difference.message
    assert len(difference.a) == 5


def residual_net(*depths):
    class Block(nn.Module):
        def __init__(self, inputs, outputs):
            super().__init__()
            self.fc1, self.act1, self.fc2, self.act2 = (
                nn.Linear(inputs, outputs),
                nn.ReLU(),
                nn.Linear(outputs, outputs),
                nn.ReLU(),
            )
            self.skip = nn.Linear(inputs, outputs) if inputs != outputs else nn.Identity()

        def forward(self, x):
            return self.act2(self.fc2(self.act1(self.fc1(x))) + self.skip(x))

    widths = zip((8, 16), (16, 32), depths, strict=True)
    stages = (nn.Sequential(Block(i, o), *(Block(o, o) for _ in range(depth - 1))) for i, o, depth in widths)
    return graphconv.trace(nn.Sequential(*stages, nn.Linear(32, 2)), X)


def test_a_deeper_net_has_its_extra_blocks_told_once_for_each_stage():
    result = graphconv.diff(residual_net(2, 2), residual_net(4, 3), ignore_weights=True)
    assert [(each.kind, each.message.partition(":")[0]) for each in result.differences] == [
        ("extra", "0/2/fc1"),
        ("extra", "1/2/fc1"),
    ]


def test_a_half_precision_copy_is_ranked_by_the_error_that_each_layer_adds():
    """The middle layer takes the difference of nearly equal numbers, which float16 does badly."""
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8))
    net[0].bias.data += 3
    net[2].bias.data = -net[2].weight.sum(1).detach()
    result = graphconv.diff(graphconv.trace(net, X), graphconv.trace(copy.deepcopy(net).half(), X.half()))
    assert result.verdict == "same"
    assert "B computes in float16" in result.scope[1]
    assert result.ranking[0].layer_a == "2"
    given, made = (copy.deepcopy(net).half()[:end](X.half()).float() for end in (2, 3))
    signal, noise = (x.square().sum().item() for x in (net[2](given), net[2](given) - made))
    assert result.ranking[0].sqnr_db == pytest.approx(10 * np.log10(signal / noise), abs=0.1)
    assert "add the most error" in str(result)
    assert "add the most error" in result.to_html()


def test_a_relu_after_a_softplus_matters_if_its_beta_is_negative():
    softplus, x = F.softplus, torch.randn(2, 3)
    for beta, verdict in ((2, "same"), (-2, "different")):
        bare = graphconv.trace(lambda x, beta=beta: softplus(x, beta), x)
        clipped = graphconv.trace(lambda x, beta=beta: softplus(x, beta).relu(), x)
        assert graphconv.diff(bare, clipped).verdict == verdict
