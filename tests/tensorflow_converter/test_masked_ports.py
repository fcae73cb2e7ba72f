"""A Keras net that masks its padding, and the ways in which people port it to PyTorch."""

import numpy as np
import pytest

import graphconv
from tests.export.runtimes import TARGETS, assert_outputs, runner
from tests.support import require
from tests.tensorflow_converter.checks import sentences

keras, torch = require("keras"), require("torch")
nn, L = torch.nn, keras.layers
pytestmark = pytest.mark.filterwarnings("ignore:.*with a mask attached")

PADDED_AT_THE_END = np.int32([[3, 1, 4, 0, 0, 0], [5, 0, 0, 0, 0, 0], [2, 6, 5, 3, 5, 8]])
PADDED_ANYWHERE = np.int32([[0, 0, 4, 1, 5, 9], [2, 0, 0, 6, 0, 0], [0, 0, 0, 0, 0, 0]])


def saved(folder, make_layer):
    keras.utils.set_random_seed(0)
    tokens = keras.Input((6,), dtype="int32")
    model = keras.Model(tokens, L.Dense(2)(make_layer()(L.Embedding(10, 4, mask_zero=True)(tokens))))
    model.set_weights([np.random.default_rng(0).normal(size=each.shape) for each in model.get_weights()])
    model.save(folder / "net.keras")
    return model, folder / "net.keras"


class Unmasked(nn.Module):
    def __init__(self, layer=None):
        super().__init__()
        self.embed, self.gru, self.head = nn.Embedding(10, 4), layer or nn.GRU(4, 3, batch_first=True), nn.Linear(3, 2)

    def forward(self, tokens):
        return self.head(self.gru(self.embed(tokens))[1][-1])


class Packed(Unmasked):
    def forward(self, tokens):
        packed = nn.utils.rnn.pack_padded_sequence(self.embed(tokens), (tokens != 0).sum(1), True, enforce_sorted=False)
        return self.head(self.gru(packed)[1][-1])


class CellLoop(Unmasked):
    def __init__(self):
        super().__init__(nn.GRUCell(4, 3))

    def forward(self, tokens):
        x, h = self.embed(tokens), torch.zeros(len(tokens), 3)
        for step in range(x.shape[1]):
            h = torch.where(tokens[:, step, None] != 0, self.gru(x[:, step], h), h)
        return self.head(h)


@pytest.mark.parametrize(
    ("port", "agrees_on", "words"),
    [
        (CellLoop, PADDED_ANYWHERE, None),
        (Packed, PADDED_AT_THE_END, "they can agree only if all padding is at the end"),
        (Unmasked, PADDED_AT_THE_END[2:], "B ignores the mask and reads them as data"),
    ],
)
def test_transfer_fills_each_port_and_compare_says_where_it_holds(port, agrees_on, words, tmp_path):
    model, path = saved(tmp_path, lambda: L.GRU(3))
    net, example = port().eval(), torch.tensor(PADDED_AT_THE_END[:1])
    arrays = graphconv.transfer(path, graphconv.trace(net, example))
    net.load_state_dict({key: torch.tensor(array) for key, array in arrays.items()})
    assert_outputs([net(torch.tensor(agrees_on)).detach().numpy()], [model(agrees_on).numpy()])

    comparison = graphconv.diff(path, graphconv.trace(net, example))
    assert comparison.verdict == ("different" if words else "same")
    assert [words in sentence for sentence in sentences(comparison)] == ([True] if words else [])


LAYERS = {
    "last state": lambda: L.GRU(3),
    "repeated outputs": lambda: L.LSTM(3, return_sequences=True),
    "both directions": lambda: L.Bidirectional(L.SimpleRNN(3, return_sequences=True)),
    "reset first, backwards": lambda: L.GRU(3, reset_after=False, go_backwards=True, return_sequences=True),
}


@pytest.mark.parametrize("suffix", TARGETS)
@pytest.mark.parametrize("name", LAYERS)
def test_an_export_skips_padding_wherever_it_lies(name, suffix, tmp_path):
    model, path = saved(tmp_path, LAYERS[name])
    out = tmp_path / f"port{suffix}"
    comparison = graphconv.export(path, out)
    assert comparison.verdict == "same", sentences(comparison)
    assert_outputs(runner(out)([PADDED_ANYWHERE]), [model(PADDED_ANYWHERE).numpy()])


def test_the_pytorch_export_is_a_loop_over_a_stock_cell(tmp_path):
    graphconv.export(saved(tmp_path, LAYERS["last state"])[1], tmp_path / "port.py", check=False)
    assert "h = torch.where(mask[i], self.cell(y[i], h), h)" in (tmp_path / "port.py").read_text("utf-8")
