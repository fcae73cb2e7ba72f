"""Differences that random inputs and the traced example do not show, and faithful ports that look like them."""

import copy

import numpy as np
import pytest

import graphconv
from tests.compare.nets import messages
from tests.support import require

torch = require("torch")
nn, F = torch.nn, torch.nn.functional

from tests.compare.ports import Net  # noqa: E402

torch.manual_seed(0)
X, IDS, IMAGE = torch.randn(3, 8), torch.randint(20, 60, (2, 6)), torch.rand(1, 3, 6, 6)
FIRST, LAST, TABLE = nn.Linear(8, 8), nn.Linear(8, 4), nn.Embedding(100, 8)
ORDER, CAUSAL = torch.randperm(8), torch.ones(5, 5).tril()
PADDED = torch.randn(2, 5, 8), torch.ones(2, 5, dtype=torch.long)


def between(middle):
    return lambda x: LAST(middle(FIRST(x)))


def looked_up(indices):
    return lambda ids: LAST(TABLE(indices(ids)))


def permuted(middle):
    """The same layers with their hidden channels in another order, which only a probe of both can tell."""
    first, last = copy.deepcopy(FIRST), copy.deepcopy(LAST)
    first.weight.data, first.bias.data, last.weight.data = FIRST.weight[ORDER], FIRST.bias[ORDER], LAST.weight[:, ORDER]
    return lambda x: last(middle(first(x)))


def compared(example, a, b, **options):
    example = example if isinstance(example, tuple) else (example,)
    return graphconv.diff(graphconv.trace(Net(a), *example), graphconv.trace(Net(b), *example), **options)


def unchanged(x):
    return x


def attend(add_mask, guard=unchanged):
    return lambda x, mask: guard(add_mask(FIRST(x) @ x.mT, mask[:, None]).softmax(-1)) @ x


def blanked(scores, keep):
    return scores.masked_fill(keep == 0, -torch.inf)


def doubled_beyond(threshold):
    return lambda x: x * 2 if x.max().item() > threshold else x * 1


# name: (input, a net, a port that differs only on rare numbers)
HIDDEN = {
    "> against >=": (IDS, lambda i: (i > 7).float(), lambda i: (i >= 7).float()),
    "another constant": (IDS, lambda i: (i != 7).float(), lambda i: (i != 8).float()),
    "a tie of floats": (X, between(lambda x: x * (x > 0.3)), between(lambda x: x * (x >= 0.3))),
    "a tie behind a factor": (X, between(lambda x: x * (x > 0.5)), between(lambda x: x * (4 * x >= 2))),
    "a tie behind a reduction": (IDS, lambda i: (i > 7).any(1), lambda i: i.amax(1) >= 7),
    "remainder against fmod": (IDS, lambda i: i % 7, lambda i: i.fmod(7)),
    "floor against trunc": (X, lambda x: x.floor(), lambda x: x.trunc()),
    "halves to even or up": (X, between(torch.round), between(lambda x: (x + 0.5).floor())),
    "a far clamp": (X, between(lambda x: x.clamp(max=1e4)), between(unchanged)),
    "a clamp at 1e30": (X, between(lambda x: x.clamp(min=-1e30)), between(unchanged)),
    "a tiny clamp": (X, between(lambda x: x.sigmoid().clamp(min=1e-9).log()), between(lambda x: x.sigmoid().log())),
    "a tiny epsilon": (
        X,
        between(lambda x: x / (x.norm(dim=1, keepdim=True) + 1e-12)),
        between(lambda x: x / x.norm(dim=1, keepdim=True)),
    ),
    "zero replaced": (X, between(lambda x: torch.where(x == 0, -1, x)), between(unchanged)),
    "a guarded division": (X, lambda x: torch.where(x == 0, 0, 1 / x), lambda x: 1 / x),
    "nan_to_num": (X, between(torch.nan_to_num), between(unchanged)),
    "x != x": (X, between(lambda x: torch.where(x != x, 0, x)), between(unchanged)),
    "a bfloat16 round trip": (X, between(lambda x: x.bfloat16().float()), between(unchanged)),
    "a narrower sum": (IDS, lambda i: i + i, lambda i: (i.char() + i.char()).long()),
    "a narrower product": (IDS, lambda i: i * i, lambda i: (i.int() * i.int()).long()),
    "a widening left out": (IDS.byte(), lambda i: i.long() + i.long(), lambda i: (i + i).long()),
    "a clamp of indices": (IDS, looked_up(lambda i: i.clamp(max=98)), looked_up(lambda i: i.clamp(max=99))),
    "a clamp among permuted channels": (X, between(lambda x: x.relu()), permuted(lambda x: x.clamp(0, 5e3))),
    "a tie among permuted channels": (X, between(lambda x: x * (x > 1)), permuted(lambda x: x * (x >= 1))),
    "a slope among permuted channels": (X, between(nn.LeakyReLU(0.01)), permuted(nn.LeakyReLU(0.0101))),
    "a fault behind a tiny scale": (
        X,
        lambda x: x + 1e-9 * LAST(FIRST(x).relu()).sum(),
        lambda x: x + 1e-9 * LAST(FIRST(x)).sum(),
    ),
    "a branch on one side": (IMAGE, lambda x: x / 255 if x.max() > 1 else x * 1, lambda x: x * 1),
    "another threshold of a branch": (
        IMAGE,
        lambda x: x / 9 if x.max() > 2 else x + 1,
        lambda x: x / 9 if x.max() > 3 else x + 1,
    ),
    "a near threshold": (
        X,
        between(lambda x: x * 2 if x.max() > 100 else x),
        between(lambda x: x * 2 if x.max() > 101 else x),
    ),
    "a number read in Python": (X, between(lambda x: x / max(x.max().item(), 1e3)), between(lambda x: x / 1e3)),
    "a where with another threshold": (
        X,
        between(lambda x: x * 2 if x.max() > 100 else x),
        between(lambda x: torch.where(x.max() > 101, x * 2, x)),
    ),
    "the other branch": (
        IMAGE,
        lambda x: x.sin() if x.min() < 0 else x + 1,
        lambda x: x.cos() if x.min() < 0 else x + 1,
    ),
    "a branch on NaN": (X, lambda x: x.nan_to_num() if x.isnan().any() else x + 0, lambda x: x + 0),
    "a mean over a batch of one": (X[:1], between(lambda x: x - x.mean()), between(lambda x: x - x.mean(1, True))),
    "a threshold in Python": (X, between(doubled_beyond(100)), between(doubled_beyond(101))),
    "a threshold in Python on integers": (IDS, doubled_beyond(1000), doubled_beyond(999)),
    "a short cut for equal inputs": (
        (X, X + 1),
        lambda a, b: a * 2 if torch.equal(a, b) else a + b,
        lambda a, b: a * 3 if torch.equal(a, b) else a + b,
    ),
    "a clamp that keeps a root real": (
        X,
        between(lambda x: (x + 200).relu().sqrt()),
        between(lambda x: (x + 200).sqrt()),
    ),
    "a tanh that overflows": (X, between(torch.tanh), between(lambda x: ((2 * x).exp() - 1) / ((2 * x).exp() + 1))),
    "another id for unknown words": (
        IDS,
        looked_up(lambda i: i.where(i < 100, 0)),
        looked_up(lambda i: i.where(i < 100, 1)),
    ),
    "a weight rounded on its way": (X, lambda x: x @ FIRST.weight.half().float(), lambda x: x @ FIRST.weight),
    "a guard after a softmax": (PADDED, attend(blanked, torch.nan_to_num), attend(blanked)),
    "the last token or the last place": (
        PADDED,
        lambda x, m: x[[0, 1], m.sum(1) - 1],
        lambda x, m: x[:, -1] + 0 * m.sum(),
    ),
    "inputs in another order": ((X, X + 1), lambda a, b: FIRST(a) + b, lambda a, b: FIRST(b) + a),
}

FAITHFUL = {
    "> 7 and >= 8": (IDS, lambda i: (i > 7).float(), lambda i: (i >= 8).float()),
    "a mirrored comparison": (X, between(lambda x: x * (x > 0.3)), between(lambda x: x * (-x < -0.3))),
    "a negated comparison": (X, lambda x: (x > 0.5).float(), lambda x: 1 - (x <= 0.5).float()),
    "threshold by where": (X, between(nn.Threshold(0.3, 2.0)), between(lambda x: torch.where(x > 0.3, x, 2.0))),
    "clamp by where": (X, between(lambda x: x.clamp(max=3)), between(lambda x: torch.where(x > 3, 3.0, x))),
    "a tie that does not matter": (
        X,
        between(lambda x: torch.where(x > 0, x, x.expm1() / 3)),
        between(lambda x: torch.where(x >= 0, x, (x.exp() - 1) / 3)),
    ),
    "a clamp after a sigmoid": (X, between(lambda x: x.sigmoid().clamp(0, 1)), between(torch.sigmoid)),
    "remainder by floor division": (IDS, lambda i: i % 7, lambda i: i - i // 7 * 7),
    "a float64 round trip": (X, between(lambda x: x.double().tanh().float()), between(torch.tanh)),
    "one-hot for a lookup": (IDS, lambda i: TABLE(i), lambda i: F.one_hot(i, 100).float() @ TABLE.weight),
    "a softmax before an argmax": (X, lambda x: FIRST(x).softmax(1).argmax(1), lambda x: FIRST(x).argmax(1)),
    "permuted channels with their clamp": (X, between(lambda x: x.clamp(0, 5e3)), permuted(lambda x: x.clamp(0, 5e3))),
    "normalize by hand": (
        X,
        between(F.normalize),
        between(lambda x: x / x.square().sum(1, True).sqrt().clamp(min=1e-12)),
    ),
    "a mask by product or by where": (
        (X, (X > 0).long()),
        lambda x, m: FIRST(x) * m,
        lambda x, m: FIRST(x).masked_fill(m == 0, 0),
    ),
    "rotation by complex numbers": (
        X,
        between(
            lambda x: torch.view_as_real(
                torch.view_as_complex(x.view(3, 4, 2)) * torch.polar(torch.ones(4), X[0, :4])
            ).flatten(1)
        ),
        between(
            lambda x: torch.stack(
                [
                    x[:, ::2] * X[0, :4].cos() - x[:, 1::2] * X[0, :4].sin(),
                    x[:, ::2] * X[0, :4].sin() + x[:, 1::2] * X[0, :4].cos(),
                ],
                -1,
            ).flatten(1)
        ),
    ),
    "the same branch": (
        IMAGE,
        lambda x: x / 255 if x.max() > 1 else x + 1,
        lambda x: x + 1 if x.max() <= 1 else x * (1 / 255),
    ),
    "a branch or a where": (
        IMAGE,
        lambda x: x / 255 if x.max() > 1 else x + 1,
        lambda x: torch.where(x.max() > 1, x / 255, x + 1),
    ),
    "one threshold in Python": (
        X,
        between(doubled_beyond(100)),
        between(lambda x: x + x if float(x.max()) > 100 else x),
    ),
    "one test twice": (IMAGE, lambda x: x * 1 if x.max() < 2 or x.max() < 2 else x + 0, lambda x: x * 1),
    "indices of 32 bits": (IDS, looked_up(unchanged), looked_up(lambda i: i.int())),
    "a ReLU after squares": (X, lambda x: (x * x).sum(1).relu().sqrt(), lambda x: x.norm(dim=1)),
    "two masks or one": (
        PADDED,
        attend(lambda s, m: blanked(blanked(s, CAUSAL), m)),
        attend(lambda s, m: s + (1 - CAUSAL * m) * -1e9),
    ),
    "a guarded softmax or fused attention": (
        PADDED,
        attend(blanked, torch.nan_to_num),
        lambda x, m: F.scaled_dot_product_attention(FIRST(x), x, x, m[:, None].bool(), scale=1),
    ),
    "a loop that the data ends": (X, lambda x: halved(x), lambda x: halved(x * 1)),
}


def halved(x):
    while x.abs().max() > 1:
        x = x / 2
    return x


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
