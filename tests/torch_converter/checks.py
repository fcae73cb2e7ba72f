"""What the tests of the PyTorch converter share."""

import numpy as np

import graphconv
from graphconv.ops import interpret
from tests.support import require

torch = require("torch")


class Fn(torch.nn.Module):
    """A function as a module, which also owns the modules that the function uses."""

    def __init__(self, function, **members):
        super().__init__()
        self.function = function
        for name, member in members.items():
            setattr(self, name, member)

    def forward(self, *args):
        return self.function(self, *args) if self._modules or self._parameters else self.function(*args)


class Called(torch.nn.Module):
    """Gives the model its inputs by `names`, and drops any others."""

    def __init__(self, model, *names, **options):
        super().__init__()
        self.model, self.names, self.options = model, names, options

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs, strict=False)), **self.options)[0]


def flat(result):
    return [leaf for each in result for leaf in flat(each)] if isinstance(result, tuple | list) else [result]


def report(graph):
    return graphconv.measure(graph).to_dict()


def totals(graph):
    """Params and MACs of a graph in which nothing may be uncounted."""
    figures = report(graph)
    assert figures["uncounted"] == [], figures["uncounted"]
    return figures["totals"]["params"], figures["totals"]["macs"]


def uncounted(graph):
    return {entry["op"]: entry["reason"] for entry in report(graph)["uncounted"]}


def names(graph):
    return {node.name for node in graph.nodes}


def native_outputs(graph, inputs=None):
    values = graphconv.run(graph, inputs)
    return [values[node.name][0] for node in graph.outputs]


def step_outputs(graph, inputs):
    values = dict(interpret(graph, [np.asarray(each) for each in inputs]))
    return [values[node][0] for node in graph.outputs]


def assert_close(actual, wanted, tolerance=1e-4):
    for got, want in zip(actual, wanted, strict=True):
        want = want.detach().numpy() if torch.is_tensor(want) else want
        assert got.shape == want.shape
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)


def ancestors(node):
    """The names of the nodes whose values reach `node`."""
    found, pending = set(), [node]
    while pending:
        for value in pending.pop().inputs:
            if value.source_name not in found:
                found.add(value.source_name)
                pending.append(value.producer)
    return found
