"""Reads back what was written, runs it in its real runtime, and compares it with the source."""

import importlib.util
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from graphconv.compare import Comparison, diff
from graphconv.convert import InputSpec, LoadOptions
from graphconv.errors import GraphconvError
from graphconv.ir import Graph, substitute, variables
from graphconv.loading import load_with

_RUNTIMES = {".onnx": ("onnx", ["onnxruntime"]), ".py": ("torch", ["torch", "safetensors"])}
"""For each kind of file, the extra and the packages that run it."""
_ASSUMED_SIZES = (64, 512, 1)
"""What to try for an open dimension. It may be the batch under another name, which counts as 1."""


def check_export(graph: Graph, written: Sequence[Path], inputs: Any = None) -> Comparison:
    """The verdict is undecided if the written files cannot be run here."""
    path = written[0]
    extra, packages = _RUNTIMES[path.suffix.lower()]
    if missing := [name for name in packages if importlib.util.find_spec(name) is None]:
        needs = " and ".join(missing)
        return _unchecked(graph, f"{path.name} is not checked: that needs {needs}, from the extra graphconv[{extra}]")
    try:
        if extra == "onnx":
            return diff(graph, str(path), inputs=inputs)
        # A copy is imported, so that Python neither leaves bytecode beside the file nor finds that of an earlier one.
        with tempfile.TemporaryDirectory(prefix="graphconv-") as folder:
            copy = Path(shutil.copy(path, folder))
            allowed = ["quantised"] if _has_only_quantised_weights(graph) else []
            return diff(*_read_back(graph, copy, written[1]), inputs=inputs, allow=allowed)
    except GraphconvError as error:
        return _unchecked(graph, f"{path.name} could not be checked: {error}")


def _has_only_quantised_weights(graph: Graph) -> bool:
    """A PyTorch module holds the floats that such weights stand for, so nothing in it says that they were rounded."""
    kinds = {step.kind for node in graph.nodes for step in node.steps}
    return "dequantize" in kinds and "quantize" not in kinds


def _unchecked(graph: Graph, reason: str) -> Comparison:
    return Comparison.undecided_because((graph, graph), reason)


def _read_back(graph: Graph, source: Path, weights: Path) -> tuple[Graph, Graph]:
    """The source and the written module. A module is read by running it, so each open dimension needs a size."""
    values = [node.outputs[0] for node in graph.inputs]
    open_sizes = {size for value in values for dim in value.dims for size in variables(dim)}
    errors = []
    for assumed in _ASSUMED_SIZES if open_sizes else _ASSUMED_SIZES[:1]:
        sizes = dict.fromkeys(open_sizes, assumed)
        specs = tuple(InputSpec(None, tuple(substitute(dim, sizes) for dim in x.dims), x.dtype) for x in values)
        try:
            port = load_with(
                f"{source}:Net", LoadOptions(_with_arrays(specs, graph), weights, train=graph.mode == "train")
            )
            return load_with(graph, LoadOptions(specs)), port
        except GraphconvError as error:
            errors.append(error)
    raise errors[0]


def _with_arrays(specs: tuple[InputSpec, ...], graph: Graph) -> tuple[InputSpec, ...]:
    """With the inputs that the source was traced on, where there are any, since made-up ones may be out of range."""
    arrays = graph.source.example() if graph.source.example else ()
    if [array.shape for array in arrays] != [spec.shape for spec in specs]:
        return specs
    return tuple(spec._replace(array=array) for spec, array in zip(specs, arrays, strict=True))
