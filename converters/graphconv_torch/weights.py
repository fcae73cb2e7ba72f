"""Loads `--weights`: a state dict from `torch.save`, safetensors or NumPy, also inside a training checkpoint."""

import argparse
import pickle
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from graphconv.errors import GraphconvError, import_extra
from graphconv.files import read_arrays
from graphconv.ir import Role, shape_text
from graphconv.sniffing import foreign_content, read_head
from graphconv_torch.program import Program
from graphconv_torch.tensors import first_line, stored

_OPTIONAL = ("num_batches_tracked",)
_NUMPY_NUMBERS = (np.dtype, np.float64(0).__reduce__()[0], *(type(np.dtype(code)) for code in "fdil"))
_HARMLESS: tuple[Any, ...] = (argparse.Namespace, *_NUMPY_NUMBERS)
"""What checkpoints hold besides tensors: the training options, and scores as NumPy numbers."""


def load_weights(module: torch.nn.Module, path: Path, trust: bool) -> list[str]:
    """Return notes for the report."""
    own = module.state_dict(keep_vars=True)
    state = _state_for(own, path, trust)
    given = {id(own[name]) for name in state.keys() & own.keys()}  # a file may hold tied weights once
    _require_all([name for name, each in own.items() if name not in state and id(each) not in given], path)
    try:
        module.load_state_dict(state, strict=False, assign=any(getattr(x, "is_meta", False) for x in own.values()))
    except RuntimeError as error:
        raise GraphconvError(f"{path} does not fit the module: {str(error).splitlines()[1].strip()}") from error
    return _leftovers(state.keys() - own.keys(), path)


def replace_stored(program: Program, path: Path, trust: bool) -> None:
    slots = {each.name: slot for slot, each in program.stored.items() if each.role is not Role.CONSTANT}
    state = _state_for(slots, path, trust)
    parameters = (each.name for each in program.stored.values() if each.role is Role.PARAMETER)
    _require_all([name for name in parameters if name not in state], path)
    for name in state.keys() & slots.keys():
        slot, shape = slots[name], tuple(state[name].shape)
        if shape != slot.shape:
            raise GraphconvError(f"{path} does not fit: {name} is {shape_text(shape)}, not {shape_text(slot.shape)}")
        program.stored[slot] = program.stored[slot]._replace(data=stored(Role.PARAMETER, name, state[name]).data)
    program.notes += _leftovers(state.keys() - slots.keys(), path)


def _require_all(missing: Collection[str], path: Path) -> None:
    if needed := [name for name in missing if not name.endswith(_OPTIONAL)]:
        raise GraphconvError(f"{path} lacks {_some(needed)}; check that it belongs to this net and its --class_args")


def _leftovers(names: Collection[str], path: Path) -> list[str]:
    return [f"The net has no use for {_some(sorted(names))} of {path.name}."] if names else []


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _state_for(names: Collection[str], path: Path, trust: bool) -> dict[str, Any]:
    """Of all dicts in the file, and all prefixes that a wrapper such as DataParallel adds, what fits `names` best."""
    best: dict[str, Any] = {}
    best_count = 0
    for state in _dicts(_read(path, trust), 0):
        keys = [key for key in state if isinstance(key, str)]
        prefixes = Counter(key[:cut] for key in keys for cut in _cuts(key) if key[cut:] in names)
        for prefix, count in prefixes.most_common(1):
            if count > best_count:
                best, best_count = {k.removeprefix(prefix): state[k] for k in keys if k.startswith(prefix)}, count
    return best


def _cuts(key: str) -> list[int]:
    return [0, *(index + 1 for index, character in enumerate(key) if character == ".")]


def _dicts(thing: Any, depth: int) -> Iterator[Mapping[Any, Any]]:
    if isinstance(thing, torch.nn.Module):
        yield thing.state_dict()
    elif isinstance(thing, Mapping | list | tuple) and depth < 3:
        if isinstance(thing, Mapping):
            yield thing
        for each in thing.values() if isinstance(thing, Mapping) else thing:
            yield from _dicts(each, depth + 1)


def _read(path: Path, trust: bool) -> Any:
    try:
        head = read_head(path)
        if head[8:9] == b"{":
            return import_extra("safetensors.torch", "torch", "a safetensors file").load_file(path)
        if head.startswith(b"PK") and b".npy" in head[:512]:
            return {name: torch.from_numpy(array) for name, array in read_arrays(path).items()}
        if not head.startswith((b"PK", b"\x80")):
            raise GraphconvError(f"this is no state dict: {foreign_content(head, ['PyTorch'])}")
        with path.open("rb") as file, torch.serialization.safe_globals(list(_HARMLESS)):
            return torch.load(file, "cpu", weights_only=not trust)
    except GraphconvError as error:
        raise GraphconvError(f"--weights {path}: {error}") from error
    except Exception as error:  # each of the libraries has its own errors
        if not trust and (isinstance(error, pickle.UnpicklingError) or "weights_only" in str(error)):
            raise GraphconvError(
                f"{path} holds more than tensors, and loading it could run code; pass --trust"
            ) from error
        raise GraphconvError(f"cannot read the weights {path} ({first_line(error)}); check that it is whole") from error
