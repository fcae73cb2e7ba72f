"""`graphconv.export`: writes a net as ONNX or as PyTorch source, and checks what it wrote."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphconv.collector import collector_paused
from graphconv.convert import LoadOptions
from graphconv.convert.options import array_specs, merge_specs, shape_specs
from graphconv.errors import GraphconvError, import_extra
from graphconv.export.preparation import caveats, prepared
from graphconv.export.table import UnwritableError
from graphconv.export.values import untrained_caveats
from graphconv.files import Content, PathLike, Replace, check_outputs, local_path, write_files
from graphconv.ir import Graph, Node
from graphconv.ir.names import clean_segment
from graphconv.loading import load_with, with_open_dims

if TYPE_CHECKING:
    from graphconv.compare import Comparison


def export(
    model: Any,
    out: str | os.PathLike[str],
    *,
    opset: int | None = None,
    check: bool = True,
    force: bool = False,
    inputs: Any = None,
    shapes: Any = None,
    weights: str | os.PathLike[str] | None = None,
    network: str | None = None,
    trust: bool = False,
    cache: int | None = None,
) -> "Comparison | None":
    """Write a net to `model.onnx`, or to `model.py` and `model.safetensors`, and compare the result with it.

    `model` is a Graph, or anything that `graphconv.load` takes, with the same keywords. `opset` is that of an ONNX
    file, and `force` allows existing files to be replaced. The check runs both nets on `inputs`, or else on seeded
    values. With `check=False` there is none, and the result is None.
    """
    planned_files(out, opset, force=force)
    specs = merge_specs(shape_specs(shapes), () if inputs is None else array_specs(inputs))
    weights_file = Path(weights).expanduser() if weights else None
    graph = load_with(model, LoadOptions(specs, weights_file, network, trust, cache=cache))
    written = write_export(graph, out, opset, force=force)
    for sentence in caveats(graph) + untrained_caveats(graph, model, weights):
        warnings.warn(sentence, stacklevel=2)
    if not check:
        return None
    from graphconv.export.checking import check_export  # compare is slow to import

    return check_export(graph, written, inputs)


def planned_files(out: PathLike, opset: int | None, *, force: bool, spared: Sequence[PathLike] = ()) -> list[Path]:
    """The files that an export is sure to write. This raises, before any work, if it cannot."""
    path = local_path(out)
    if path.suffix.lower() == ".onnx":
        import_extra("onnx", "onnx", "writing an ONNX file")
        paths = [path]
    elif path.suffix.lower() == ".py":
        if opset is not None:
            raise GraphconvError("only an ONNX file has an opset; leave --opset out")
        paths = [path, path.with_suffix(".safetensors")]
    else:
        raise GraphconvError(f"cannot tell what to write to {out}: end its name in .onnx, or in .py for PyTorch")
    check_outputs(paths, inputs=spared, replace=Replace.ANYTHING if force else Replace.NOTHING)
    return paths


def write_export(
    graph: Graph, out: PathLike, opset: int | None = None, *, force: bool = False, spared: Sequence[PathLike] = ()
) -> list[Path]:
    """Write all files of an export, or none, and return them. No file of `spared` or of the source is replaced."""
    spared = [*spared, *graph.source.files]
    path = planned_files(out, opset, force=force, spared=spared)[0]
    with collector_paused():
        try:
            files = _contents(with_open_dims(graph), path, opset)
        except UnwritableError:  # what the source took for a batch may be a size that an op needs as a number
            files = _contents(with_open_dims(graph, fixed_batch_too=False), path, opset)
    write_files(files, inputs=spared, replace=Replace.ANYTHING if force else Replace.NOTHING)
    return list(files)


def _contents(graph: Graph, path: Path, opset: int | None) -> dict[Path, Content]:
    return _onnx(graph, path, opset) if path.suffix.lower() == ".onnx" else _torch(graph, path)


def _onnx(graph: Graph, path: Path, opset: int | None) -> dict[Path, Content]:
    from graphconv.export.to_onnx.model import ATTENTION_OPSET, onnx_files

    names = list(map(_native_name, graph.inputs)), list(map(_native_name, graph.outputs))
    # Without an op for it, an attention would only be spelled out again, and with a guard that the source may lack.
    skip = () if opset and opset >= ATTENTION_OPSET else ("name_attention",)
    return onnx_files(prepared(graph, to_train=False, skip=skip), path, Path(graph.title).stem, names, opset)


def _torch(graph: Graph, path: Path) -> dict[Path, Content]:
    from graphconv.export.to_torch.file import torch_files

    return torch_files(prepared(graph, to_train=True), path, graph.title, graph.classes)


def _native_name(node: Node) -> str:
    """What the source calls an input or an output, with the characters that a node's name cannot have."""
    value = (node.outputs or node.inputs)[0]
    return value.name if clean_segment(value.name, True) == node.name else node.name
