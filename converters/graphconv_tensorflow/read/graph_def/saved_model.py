"""Reads one signature of a SavedModel. None of its ops runs, and only the values of its variables need TensorFlow."""

from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from graphconv.convert import Array, GraphconvError, LoadOptions, Role, TensorType, import_extra, numpy_dtype
from graphconv.convert.readers.content import damaged, mapped
from graphconv_tensorflow.read.graph_def import protos
from graphconv_tensorflow.read.graph_def.files import decode_meta_graph
from graphconv_tensorflow.read.graph_def.linking import Linker
from graphconv_tensorflow.read.graph_def.nets import read_graph, simplify
from graphconv_tensorflow.read.model import Net, Tensor, chosen_signature

_META_GRAPHS = 2
"""The number of the one field that matters in a SavedModel. TensorBoard lacks that message."""


def read_saved_model(path: Path, options: LoadOptions) -> Net:
    """`path` is that of `saved_model.pb`."""
    payloads, _ = protos.split_off(mapped(path), _META_GRAPHS)
    if not payloads:
        raise damaged("it lacks its graph")
    graphs = [decode_meta_graph(payload) for payload in payloads]
    graph, meta = next((each for each in graphs if "serve" in each[1].meta_info_def.tags), graphs[0])
    return read_meta_graph(graph, meta, path.parent / "variables" / "variables", options)


def read_meta_graph(graph: protos.GraphProto, meta: Any, checkpoint: Path, options: LoadOptions) -> Net:
    """`checkpoint` is the path of the variables' files, without their suffixes."""
    names = sorted(name for name in meta.signature_def if not name.startswith("__"))
    if not names and meta.object_graph_def.nodes:
        raise GraphconvError(
            "the SavedModel has no signature; save it with signatures=, or load it and pass a function"
        )
    if not names:
        options.refuse("network", why="the file holds one graph")
        return read_graph(graph)
    signature = meta.signature_def[chosen_signature(names, options)]
    linker = Linker(graph)
    net = linker.pool.net
    net.outputs = [(name, _key(name, tensor)) for name, tensor in sorted(signature.outputs.items())]
    linker.link([key for _, key in net.outputs])
    for name, tensor in sorted(signature.inputs.items()):
        key = _key(name, tensor)
        net.inputs[key] = name
        net.types[key] = TensorType(protos.shape_of(tensor.tensor_shape), protos.dtype_of(tensor.dtype))
        if key in linker.pool.producers:  # a signature may feed any tensor
            linker.pool.producers[key].type = "Placeholder"
    _describe_variables(linker, meta)
    _attach_values(linker, checkpoint)
    simplify(linker)
    return linker.pool.schedule()


def _key(name: str, tensor: Any) -> str:
    node, _, port = protos.text(tensor.name).partition(":")
    if not node or not (port or "0").isdecimal() or len(port) > 6:
        raise GraphconvError(f"the signature's {name} is no dense tensor")
    return f"{node}:{int(port or 0)}"


def _describe_variables(linker: Linker, meta: Any) -> None:
    variables = [node.variable for node in meta.object_graph_def.nodes if node.HasField("variable")]
    trainable = {variable.name: variable.trainable for variable in variables}
    for key, name in linker.shared_names.items():
        describe_variable(linker.pool.net.stored[key], trainable.get(name, True))


def describe_variable(tensor: Tensor, trainable: bool) -> None:
    """A variable that is not trained is frozen or else a statistic, which its name or its use tells."""
    tensor.trainable = trainable
    if tensor.name.rpartition("/")[2].startswith(("moving_mean", "moving_variance")):
        tensor.role = Role.BUFFER


def _attach_values(linker: Linker, checkpoint: Path) -> None:
    entries = _checkpoint_entries(linker)
    stored = linker.pool.net.stored
    if entries and not checkpoint.with_name(f"{checkpoint.name}.index").is_file():
        linker.pool.net.notes.append(
            f"The variables' file {checkpoint.name}.index is missing, so the net cannot be run."
        )
        return
    reader = cache(partial(_open_checkpoint, checkpoint))
    for key, entry in entries.items():
        stored[key].data = partial(_read_variable, reader, entry, stored[key].type)


def _checkpoint_entries(linker: Linker) -> Mapping[str, str]:
    """The name of each variable in the checkpoint, by its key. The ops that restore the variables say it."""
    pool, entries = linker.pool, {}
    for op in pool.ops:
        if op.type in ("Assign", "AssignVariableOp") and len(op.inputs) == 2:
            variable, value = map(pool.resolve, op.inputs)
            if same := pool.producer(value, "Identity"):
                value = pool.resolve(same.inputs[0]) if same.inputs else value
            restore = pool.producer(value, "RestoreV2")
            if restore and len(restore.inputs) > 1 and variable in linker.shared_names:
                names = linker.strings.get(pool.resolve(restore.inputs[1]), ())
                if (port := restore.outputs.index(value)) < len(names):
                    entries[variable] = protos.text(names[port])
    return entries


def _open_checkpoint(checkpoint: Path) -> Any:
    tensorflow = import_extra("tensorflow", "tensorflow", "reading the values of a SavedModel's variables")
    return tensorflow.train.load_checkpoint(str(checkpoint))


def _read_variable(reader: Any, entry: str, expected: TensorType) -> Array:
    try:
        array = np.asarray(reader().get_tensor(entry), numpy_dtype(expected.dtype))
    except GraphconvError:
        raise
    except Exception as error:  # TensorFlow's errors share no class with the RuntimeError that it also raises
        raise damaged(f"the variable {entry} cannot be read: {error!s:.200}") from error
    if expected.shape is not None and array.shape != expected.shape:
        raise damaged(f"the variable {entry} has another shape than the graph says")
    return array
