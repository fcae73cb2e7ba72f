"""Batches of sequences that differ in length: counted, run, exported and compared, on lengths other than the traced."""

import warnings

import pytest

import graphconv
from graphconv.errors import GraphconvError
from tests.export.runtimes import TARGETS, assert_outputs, runner
from tests.support import require
from tests.torch_converter.checks import Fn, assert_close, flat, step_outputs, totals

torch = require("torch")
nn, rnn = torch.nn, torch.nn.utils.rnn

STEPS = 7
TRACED, OTHERS = [3, 7, 2], ([5, 1, 6], [2, 2, 2], [1, 7, 7])


class Tagger(nn.Module):
    def __init__(self, layer=nn.LSTM, padding=None, **settings):
        super().__init__()
        torch.manual_seed(0)
        self.embed = nn.Embedding(20, 4)
        self.rnn = layer(4, 3, batch_first=True, **settings)
        self.head = nn.Linear(3 * (1 + self.rnn.bidirectional), 2)
        self.padding = {"total_length": STEPS} if padding is None else padding
        self.eval()

    def forward(self, tokens, lengths):
        packed, state = self.rnn(rnn.pack_padded_sequence(self.embed(tokens), lengths, True, enforce_sorted=False))
        return self.head(rnn.pad_packed_sequence(packed, True, **self.padding)[0]), *flat(state)


class IgnoresLengths(Tagger):
    def forward(self, tokens, lengths):
        y, state = self.rnn(self.embed(tokens))
        return self.head(y), *flat(state)


class OneStepShort(Tagger):
    def forward(self, tokens, lengths):
        return super().forward(tokens, (lengths - 1).clamp(min=1))


NETS = {
    "two layers in both directions": lambda: Tagger(num_layers=2, bidirectional=True),
    "padded to the longest": lambda: Tagger(nn.GRU, {}),
    "padded further with ones": lambda: Tagger(nn.RNN, {"total_length": 9, "padding_value": 1.0}, bias=False),
}


def batch(lengths):
    return torch.randint(20, (3, STEPS), generator=torch.manual_seed(sum(lengths))), torch.tensor(lengths)


def test_padding_costs_nothing():
    rows, gru, head = sum(TRACED), 3 * 3 * (4 + 3), 3 * 2
    assert totals(graphconv.trace(Tagger(nn.GRU), *batch(TRACED)))[1] == rows * gru + 3 * STEPS * head


@pytest.mark.parametrize("name", NETS)
def test_the_steps_give_pytorchs_values(name):
    net = NETS[name]()
    graph = graphconv.trace(net, *batch(TRACED))
    for inputs in map(batch, (TRACED, *OTHERS)):
        assert_close(step_outputs(graph, inputs), net(*inputs))


@pytest.mark.parametrize("suffix", TARGETS)
@pytest.mark.parametrize("name", NETS)
def test_an_export_holds_for_other_lengths(name, suffix, tmp_path):
    net, path = NETS[name](), tmp_path / f"net{suffix}"
    reads_a_number = (name, suffix) == ("padded to the longest", ".py")  # a trace cannot see what int() is used for
    comparison = graphconv.export(graphconv.trace(net, *batch(TRACED)), path)
    assert comparison.verdict == ("undecided" if reads_a_number else "same")
    run = runner(path)
    for inputs in map(batch, OTHERS):
        assert_outputs(run([x.numpy() for x in inputs]), [y.detach().numpy() for y in net(*inputs)])


@pytest.mark.needs("onnx")
def test_other_work_on_packed_rows_is_refused_by_name(tmp_path):
    def on_rows(x, lengths):
        return rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False).data.mean(0)

    graph = graphconv.trace(Fn(on_rows), torch.ones(3, STEPS, 2), torch.tensor(TRACED))
    with pytest.raises(GraphconvError, match="_pack_padded_sequence: only a recurrent layer can take a packed"):
        graphconv.export(graph, tmp_path / "net.onnx")


@pytest.mark.needs("onnx", "onnxruntime")
@pytest.mark.parametrize(
    ("port", "words"),
    [
        (Tagger, None),
        (IgnoresLengths, "B skips the padded steps of a sequence, and A ignores the mask"),
        (OneStepShort, "A has"),
    ],
)
def test_pytorchs_own_onnx_export(port, words, tmp_path):
    settings, path = {"num_layers": 2, "bidirectional": True}, tmp_path / "net.onnx"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(Tagger(**settings), batch(TRACED), path, dynamo=False)
    comparison = graphconv.diff(graphconv.trace(port(**settings), *batch(TRACED)), path)
    assert comparison.verdict == ("different" if words else "same")
    assert not words or any(words in each.message for each in comparison.differences)


def test_a_module_that_refuses_rows_of_padding_is_traced_from_a_shape():
    class CountsTokens(Tagger):
        def forward(self, tokens):
            return super().forward(tokens, (tokens != 0).sum(1))

    assert graphconv.load(CountsTokens(), shapes=[(2, STEPS)]).outputs[0].outputs[0].shape == (2, STEPS, 2)


@pytest.mark.parametrize("settings", [{}, {"batch_first": True, "padding_value": -1.0, "padding_side": "left"}])
def test_pad_sequence(settings):
    inputs = torch.randn(2, 3), torch.randn(4, 3), torch.randn(1, 3)
    net = Fn(lambda *sequences: rnn.pad_sequence(sequences, **settings))
    assert_close(step_outputs(graphconv.trace(net, *inputs), inputs), [net(*inputs)])
