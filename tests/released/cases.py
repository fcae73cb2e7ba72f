"""The nets whose results are frozen, and how a result is taken. Only the released interface is used here."""

import json
import runpy
from collections import namedtuple

from google.protobuf import text_format

import graphconv
from tests.support import CASES, TWINS, twin_module

Case = namedtuple("Case", "name needs")

_PACKAGES = {".pt": ("torch",), ".pt2": ("torch",), ".live": ("torch",), ".py": ("torch",)}


def net_case(name):
    """A name is a file in `fixtures/twins`, `TWIN/torch.live` for the traced twin, or a file in `fixtures/cases`."""
    return Case(name, next((needs for suffix, needs in _PACKAGES.items() if name.endswith(suffix)), ()))


def pair_case(name):
    """A name is `A vs B`, with ` --static` after it if the nets are not run."""
    sides = name.removesuffix(" --static").split(" vs ")
    needs = [package for side in sides for package in net_case(side).needs]
    if any(side.endswith(".onnx") for side in sides):
        needs += ["onnx", "onnxruntime"]
    return Case(name, tuple(needs))


def load(name):
    if name.endswith(".live"):
        net, inputs = twin_module(name.partition("/")[0])
        return graphconv.trace(net, *inputs)
    if name.endswith(".py"):
        import torch

        torch.manual_seed(0)
        code = runpy.run_path(str(CASES / name))
        args, kwargs = code["example"]()
        return graphconv.trace(code["Net"]().eval(), *args, **kwargs)
    return graphconv.load(TWINS / name, trust=name.endswith(".pt"))


def net_result(name):
    """The report's JSON and the NodeDefs, or the fact that the file is refused."""
    try:
        graph = load(name)
    except graphconv.GraphconvError:
        return {"refused": True}
    report = json.loads(json.dumps(graphconv.measure(graph).to_dict()))
    for key, field in (("nodes", "name"), ("scopes", "name"), ("uncounted", "name"), ("ops", "op")):
        report[key] = _by_name(report[key], field)
    node_defs = [_node_def(node_def) for node_def in graphconv.to_node_defs(graph)]
    return {"refused": False, "report": report, "node_defs": _by_name(node_defs, "name")}


def pair_result(name):
    a, b = name.removesuffix(" --static").split(" vs ")
    result = graphconv.diff(load(a), load(b), static=name.endswith(" --static"))
    return {"verdict": result.verdict}


def _by_name(entries, field):
    """A list as a dict, so that a difference has a readable path. `(order)` shows an entry that was added or moved."""
    return {**{entry[field]: entry for entry in entries}, "(order)": [entry[field] for entry in entries]}


def _node_def(node_def):
    attributes = {key: text_format.MessageToString(value, as_one_line=True) for key, value in node_def.attr.items()}
    return {"name": node_def.name, "op": node_def.op, "input": list(node_def.input), "attr": attributes}
