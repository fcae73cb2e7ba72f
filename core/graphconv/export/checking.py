"""Reads back what was written, runs it in its real runtime, and compares it with the source."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from graphconv.compare import Comparison, diff
from graphconv.convert import InputSpec, LoadOptions
from graphconv.errors import GraphconvError
from graphconv.ir import Graph, Symbol, substitute, variables
from graphconv.loading import load_with

_RUNTIMES = {".onnx": ("onnx", ["onnxruntime"]), ".py": ("torch", ["torch", "safetensors"])}
"""For each kind of file, the extra and the packages that run it."""
_ASSUMED_SIZE = 64


def check_export(graph: Graph, written: Sequence[Path], inputs: Any = None) -> Comparison:
    """The verdict is undecided if the written files cannot be run here."""
    path = written[0]
    extra, packages = _RUNTIMES[path.suffix.lower()]
    if missing := [name for name in packages if importlib.util.find_spec(name) is None]:
        needs = " and ".join(missing)
        return unchecked(graph, f"{path.name} is not checked: that needs {needs}, from the extra graphconv[{extra}]")
    try:
        if extra == "onnx":
            return diff(graph, str(path), inputs=inputs)
        graph = _with_all_sizes(graph)
        specs = tuple(InputSpec(None, node.outputs[0].dims, node.outputs[0].dtype) for node in graph.inputs)
        options = LoadOptions(specs, written[1], train=graph.mode == "train")
        return diff(graph, load_with(f"{path}:Net", options), inputs=inputs)
    except GraphconvError as error:
        return unchecked(graph, f"{path.name} could not be checked: {error}")


def unchecked(graph: Graph, reason: str) -> Comparison:
    return Comparison.undecided_because((graph, graph), reason)


def _with_all_sizes(graph: Graph) -> Graph:
    """A PyTorch module is read by running it, so each open dimension needs a size."""
    values = [node.outputs[0] for node in graph.inputs]
    sizes: dict[Symbol, int] = {size: _ASSUMED_SIZE for x in values for dim in x.dims for size in variables(dim)}
    if not sizes:
        return graph
    specs = (InputSpec(None, tuple(substitute(dim, sizes) for dim in value.dims), value.dtype) for value in values)
    return load_with(graph, LoadOptions(tuple(specs)))
