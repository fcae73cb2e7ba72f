"""Every form of each twin gives the same figures and values."""

import json
import runpy

import pytest

import graphconv
from graphconv.loading import from_variables
from tests.support import CASES, TWIN_NAMES, TWINS, expected, twin_io, twin_module
from tests.torch_converter.checks import ancestors, assert_close, names, native_outputs, step_outputs, torch, totals

CASE_FIGURES = json.loads((CASES / "expected.json").read_text())


def variable_tree(_twin, net, inputs, model=True):
    result = net(*inputs)
    leaves = result if isinstance(result, tuple) else [result]
    return from_variables(leaves, [f"y{i}" for i in range(len(leaves))], net if model else None)


def exported(net, inputs):
    return torch.export.export(net, tuple(inputs))


FORMS = {
    "live": lambda _, net, x: graphconv.trace(net, *x),
    "variables": variable_tree,
    "variables alone": lambda *given: variable_tree(*given, model=False),
    "pt2": lambda twin, *_: graphconv.load(TWINS / twin / "torch.pt2"),
    "script file": lambda twin, *_: graphconv.load(
        TWINS / twin / "torch.pt", shapes=expected(twin)["inputs"], trust=True
    ),
    "symbolic": lambda _, net, x: graphconv.trace(torch.fx.symbolic_trace(net), *x),
    "exported": lambda _, net, x: graphconv.load(exported(net, x)),
    "core": lambda _, net, x: graphconv.load(exported(net, x).run_decompositions()),
    "code": lambda twin, net, _: graphconv.load(
        f"{TWINS}/make/torch_nets.py:{type(net).__name__}",
        shapes=expected(twin)["inputs"],
        weights=TWINS / twin / "weights.npz",
    ),
}


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("twin", TWIN_NAMES)
def test_twin(twin, form):
    graph = FORMS[form](twin, *twin_module(twin))
    wanted, (inputs, outputs) = expected(twin), twin_io(twin)
    assert totals(graph) == (wanted["params"], wanted["macs"])
    assert [list(node.outputs[0].shape) for node in graph.outputs] == wanted["outputs"]
    assert_close(native_outputs(graph, inputs), outputs)
    assert_close(step_outputs(graph, inputs), outputs)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("form", sorted(FORMS.keys() - {"variables alone"}))
def test_scopes_and_weight_names_follow_the_modules(form):
    net, inputs = twin_module("resnet")
    graph = FORMS[form]("resnet", net, inputs)
    convolutions = {".".join(node.scope) for node in graph.nodes if "conv" in node.op}
    assert convolutions == {path for path, each in net.named_modules() if isinstance(each, torch.nn.Conv2d)}
    weights = {node.name: node.outputs[0].name for node in graph.nodes if node.op == "Parameter"}
    assert weights == {name.replace(".", "/"): name for name, _ in net.named_parameters()}


def case_graph(case):
    code = runpy.run_path(str(CASES / f"{case}.py"))
    args, kwargs = code["example"]()
    return graphconv.trace(code["Net"]().eval(), *args, **kwargs)


@pytest.mark.parametrize("case", CASE_FIGURES)
def test_case(case):
    graph = case_graph(case)
    assert totals(graph) == (CASE_FIGURES[case]["params"], CASE_FIGURES[case]["macs"])
    reaching = set().union(*map(ancestors, graph.outputs))
    assert {node.name for node in graph.inputs} <= reaching
    assert graphconv.run(graph).keys() >= {node.name for node in graph.nodes if node.inputs}


def test_writes_to_views_reach_the_output():
    assert {"left/linear", "right/linear"} <= ancestors(case_graph("inplace_views").outputs[0])


def test_inputs_and_outputs_are_named_by_their_place():
    assert [node.name for node in case_graph("mixed_inputs").inputs] == ["batch.features", "extras.0", "extras.1"]
    assert {"prediction.mask", "prediction.label", "features.0"} <= names(case_graph("structured_outputs"))
