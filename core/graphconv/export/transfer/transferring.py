"""`graphconv.transfer`, and the weights file that `graphconv transfer` writes."""

import os
import shutil
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from graphconv.compare import pair_weights
from graphconv.convert import Converter, LoadOptions
from graphconv.convert.options import shape_specs
from graphconv.errors import GraphconvError
from graphconv.export.transfer.placement import Placement
from graphconv.export.values import require_weights, some, untrained_caveats
from graphconv.export.weights import write_npz, write_safetensors
from graphconv.ir import Array, Graph, Place, Value, flatten
from graphconv.ir.dtypes import numpy_dtype
from graphconv.loading import load_pair, registry
from graphconv.ops import number

_COMMON_FORMATS = {".safetensors": write_safetensors, ".npz": write_npz}
_COUNTERS = ("num_batches_tracked",)
"""What a framework stores beside the weights, and no other has a counterpart of."""


@dataclass
class Transfer:
    arrays: dict[str, Array]
    """By B's name for each weight."""
    unfilled: list[str]
    """The weights of B that nothing in A stands for."""
    unplaced: list[str]
    """The weights of A that have no place in B."""
    notes: list[str]

    def problems(self) -> list[str]:
        sentences = [f"B has no place for these weights of A: {', '.join(self.unplaced)}."] if self.unplaced else []
        if self.unfilled:
            sentences.append(f"A has nothing for these weights of B: {', '.join(self.unfilled)}.")
        return sentences


def transfer(
    a: Any,
    b: Any,
    *,
    shapes: Any = None,
    weights: str | os.PathLike[str] | None = None,
    network: str | None = None,
    trust: bool = False,
) -> dict[str, Array]:
    """A's weights under B's names and in B's layouts, where B is a port of A in any framework.

    `a` and `b` are graphs, or anything that `graphconv.load` takes. `weights` names a separate weights file of A, and
    the other keywords serve whichever net needs them to load. A warning names each weight that could not be placed,
    which the result then lacks, and each batch normalisation that was set to an identity.
    """
    shared = LoadOptions(shape_specs(shapes), None, network, trust)
    only_a = LoadOptions(weights=Path(weights).expanduser() if weights else None)
    source, port = load_pair((a, b), shared, (only_a, LoadOptions()))
    moved = move_weights(source, port)
    for sentence in (*moved.notes, *moved.problems(), *untrained_caveats(source, a, weights)):
        warnings.warn(sentence, stacklevel=2)
    return moved.arrays


def move_weights(a: Graph, b: Graph) -> Transfer:
    program = flatten(a)
    require_weights(program)
    stored = _stored_weights(b)
    placement = Placement(pair_weights(a, b))
    found = dict(placement.solver.weights())
    if stored and not found:
        raise GraphconvError(f"no layer of {a.title} pairs with one of {b.title}; see `compare --ignore-weights`")
    found |= {name: value.array() for name, value in stored.items() if name.endswith(_COUNTERS) and value.data}
    keys = _keys(b)
    read = (value for value in program.captures() if value.is_weight)
    notes = []
    if placement.identities:
        names = some(placement.identities)
        notes.append(f"A has no batch normalisation for {names}, so B's is set to an identity that at most rescales.")
    if placement.folded:
        notes.append(f"A's batch normalisation or scale is folded into the weights of {some(placement.folded)}.")
    return Transfer(
        arrays={key: found[name] for key, name in keys.items() if name in found},
        unfilled=[key for key, name in keys.items() if name not in found],
        unplaced=[value.name or value.source_name for value in read if value.source_name not in placement.used],
        notes=notes,
    )


def _stored_weights(graph: Graph) -> dict[str, Value]:
    values = [node.outputs[0] for node in graph.nodes if node.place is Place.SOURCE and node.outputs[0].is_weight]
    if any(not name or count > 1 for name, count in Counter(value.name for value in values).items()):
        raise GraphconvError(f"the weights of {graph.title} have no names of their own, so no file can supply them")
    return {value.name: value for value in values}


def _keys(graph: Graph) -> Mapping[str, str]:
    """For each key of a weights file, the name of the graph's weight. A tied weight has several keys."""
    names = _stored_weights(graph)
    keys = graph.source.state_keys
    return {key: name for key, name in keys.items() if name in names} if keys else {name: name for name in names}


def complete_weights(moved: Transfer, b: Graph) -> dict[str, Value]:
    """All that a weights file of B must hold. A weight that was not filled keeps its own value, or is zero."""
    stored = _stored_weights(b)
    weights = {}
    for key, name in _keys(b).items():
        own = stored[name]
        if key in moved.arrays:
            array = moved.arrays[key]
        elif own.data is not None or own.const is not None:
            array = own.array()
        else:
            array = np.zeros([number(dim) for dim in own.dims], numpy_dtype(own.dtype))
        weights[key] = Value(own.shape, own.dtype, own.role, name, const=array)
    return weights


def weights_writer(path: Path, b: Graph) -> Callable[[Mapping[str, Value], BinaryIO], None]:
    """The function that writes the format which the suffix names."""
    suffix = path.suffix.lower()
    if suffix in _COMMON_FORMATS:
        return _COMMON_FORMATS[suffix]
    converter = registry.converter(b.framework) if b.framework in registry.frameworks() else Converter()
    if suffix not in converter.weights_suffixes:
        choices = ", ".join((*_COMMON_FORMATS, *converter.weights_suffixes))
        raise GraphconvError(f"cannot write weights for {b.title} to {path}: end the name in one of {choices}")
    return partial(_write_native, converter, suffix)


def _write_native(converter: Converter, suffix: str, weights: Mapping[str, Value], file: BinaryIO) -> None:
    """A converter writes to a path, and tells the format by its suffix."""
    with tempfile.TemporaryDirectory(prefix="graphconv-") as folder:
        draft = Path(folder, f"weights{suffix}")
        converter.write_weights(draft, {key: value.array() for key, value in weights.items()})
        with draft.open("rb") as written:
            shutil.copyfileobj(written, file)


def with_weights(b: Graph, weights: Mapping[str, Value]) -> Graph:
    """Put the weights into the graph itself, for a net that cannot read them from a file. NumPy then runs it."""
    stored = _stored_weights(b)
    for value in weights.values():
        own = stored[value.name]
        own.data, own.const = value.array, None if own.const is None else value.const
    b.source.run = b.source.read_again = b.source.read_open = b.source.read_as_run = b.source.trace_again = None
    return b
