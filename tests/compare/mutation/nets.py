"""Random nets of blocks, their ports, and what the native runtimes say about them."""

import io
import math
import random
import warnings
from typing import NamedTuple

import numpy as np
import onnxruntime
import torch
from torch import nn

from tests.compare.mutation import others
from tests.compare.mutation.blocks import WIDTH, BlockModule
from tests.compare.mutation.elementwise import ACTIVATIONS, BOUNDARIES, BRANCHES, INTEGERS
from tests.compare.mutation.layers import EMBEDDING, ON_FEATURES, ON_IMAGES, ON_SEQUENCES

LAYERS = {
    "vectors": ON_FEATURES + others.ON_FEATURES,
    "images": ON_IMAGES + others.ON_IMAGES,
    "sequences": ON_FEATURES + others.ON_FEATURES + 2 * ON_SEQUENCES + others.ON_SEQUENCES,
}
FORMS = ("opset 14", "opset 17", "opset 17, optimised", "opset 20", "opset 17, open batch")
FLOAT_BOUNDARIES = (0, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 3, -3, 6)
INTEGER_BOUNDARIES = (*range(-9, 32), 57, 60, 200, -200, 50_000, -50_000)


class Net(nn.Module):
    def __init__(self, modules):
        super().__init__()
        for name, module in modules.items():
            self.add_module(name, module)

    def forward(self, x, mask=None):
        for module in self.children():
            x = module(x, mask)
        # The mask stays an input of an export, even where a mistake has dropped it.
        return x if mask is None else (x, mask.sum(1))


class Fault(NamedTuple):
    place: int
    name: str


class Design:
    """A seed's net and its port, which spells each block in a way of its own and has other names for them."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        torch.manual_seed(seed)
        self.family = rng.choice(list(LAYERS))
        self.form = rng.choice(FORMS)
        layers = LAYERS[self.family]
        if self.family == "sequences":
            self.blocks = [rng.choice(INTEGERS), EMBEDDING]
        else:  # Only the first block can be given its boundaries from outside.
            self.blocks = [rng.choice(BOUNDARIES + others.BOUNDARIES + 2 * BRANCHES)]
        for _ in range(rng.randint(2, 4)):
            self.blocks.append(rng.choice(layers))
            if rng.random() < 0.6:
                self.blocks.append(rng.choice(ACTIVATIONS))
        self.layers = [block.layers() for block in self.blocks]
        self.spellings = [[rng.choice(block.faithful) for block in self.blocks] for _ in range(2)]
        self.example, *self.probes = self._inputs()

    def __str__(self):
        return f"{self.form}: {' '.join(block.name for block in self.blocks)}"

    def original(self):
        return self._net("block", self.spellings[0])

    def port(self, *faults):
        variants = list(self.spellings[1])
        for place, name in faults:
            variants[place] = self.blocks[place].faults[name]
        return self._net("stage", variants)

    def fault(self, *taken):
        """A mistake in a block that has none yet. The first block is picked more often, for its boundaries."""
        free = [place for place in range(len(self.blocks)) if place not in [fault.place for fault in taken]]
        place = free[0] if self.rng.random() < 0.25 else self.rng.choice(free)
        return Fault(place, self.rng.choice(sorted(self.blocks[place].faults)))

    def _net(self, prefix, variants):
        parts = zip(self.blocks, self.layers, variants, strict=True)
        return Net({f"{prefix}{place}": BlockModule(*part) for place, part in enumerate(parts)}).eval()

    def _inputs(self):
        """First a harmless example, which is all that compare gets. Then inputs that look for differences."""
        if self.family == "sequences":
            ones = torch.ones(2, 6, dtype=torch.long)
            masks = [ones, ones.tril(2), ones.triu(2), ones * torch.tensor([[1], [0]])]
            words = torch.tensor(INTEGER_BOUNDARIES)[torch.randperm(48) % len(INTEGER_BOUNDARIES)].view(4, 2, 6)
            return [(torch.randint(20, (2, 6)), ones), *((ids, mask) for ids in words for mask in masks)]
        shape = (3, WIDTH) if self.family == "vectors" else (2, WIDTH, 5, 5)
        with_nan = torch.randn(shape)
        with_nan.view(-1)[0] = math.nan
        scaled = [torch.randn(shape) * scale for scale in (1, 0.01, 5, 30, 1e5)]
        ties = [torch.tensor(FLOAT_BOUNDARIES)[torch.randint(len(FLOAT_BOUNDARIES), shape)] for _ in range(3)]
        return [(x,) for x in (torch.randn(shape), *scaled, *ties, with_nan)]

    def exported(self, net, path):
        """Write `net` as an ONNX file in the seed's form."""
        content, names = io.BytesIO(), ["x", "mask"][: len(self.example)]
        options = {"dynamo": False, "opset_version": int(self.form[6:8]), "input_names": names}
        if self.form.endswith("open batch"):
            options["dynamic_axes"] = {name: {0: "batch"} for name in names}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(net, self.example, content, **options)
        if self.form.endswith("optimised"):
            session(content.getvalue(), "ORT_ENABLE_EXTENDED", path)
        else:
            path.write_bytes(content.getvalue())
        return path

    def outputs(self, side):
        """The first output of a module or a file on the example and on each probe, from its own runtime."""
        inputs = [self.example, *self.probes]
        if isinstance(side, nn.Module):
            with torch.no_grad():
                results = [side(*each) for each in inputs]
            return [(each[0] if isinstance(each, tuple) else each).numpy() for each in results]
        runtime = session(str(side))
        names = [port.name for port in runtime.get_inputs()]
        return [runtime.run(None, {name: x.numpy() for name, x in zip(names, each, strict=True)})[0] for each in inputs]


def session(model, level="ORT_DISABLE_ALL", save_as=None):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    if save_as:
        options.optimized_model_filepath = str(save_as)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def gaps(first, second):
    """For each input, the largest difference of the outputs relative to their size. NaN on one side is infinite."""
    result = []
    for a, b in zip(first, second, strict=True):
        finite = np.isfinite(a)
        if a.shape != b.shape or (finite != np.isfinite(b)).any():
            result.append(math.inf)
        else:
            result.append(np.abs(a[finite] - b[finite]).max(initial=0) / np.abs(a[finite]).max(initial=1e-30))
    return np.array(result)


def is_witnessed(gap, noise):
    """Whether some input shows a difference far above what the faithful port has on that input."""
    return bool(((gap > 1e-4) & (gap > 100 * noise)).any())
