"""Loads `--weights`: a state dict from `torch.save`, safetensors or NumPy, also inside a training checkpoint."""

import argparse
import pickle
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from graphconv.convert import GraphconvError, Role, import_extra, read_arrays, read_head, shape_text
from graphconv.convert.readers.content import mapped
from graphconv_torch.program import Program
from graphconv_torch.read.archives import Archive
from graphconv_torch.tensors import first_line, stored

_EMPTY_ZIP = b"PK\x05\x06"
_FORMATS = "a PyTorch net takes its weights from torch.save, safetensors or numpy.savez"
_OTHER_FILES = {
    b"version https://git-lfs": "a Git LFS pointer, for which `git lfs pull` fetches the file",
    b"\x89HDF": "an HDF5 file, not a state dict",
    b"\x93NUMPY": "a single NumPy array, not a state dict",
    b"GGUF": "a GGUF model, not a state dict",
    b"\x1f\x8b": "a compressed file, which has to be unpacked first",
    b"<": "a web page or XML, not a state dict",
    b"{": "JSON, not a state dict",
}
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
        heading, _, details = str(error).partition("\n")  # PyTorch lists each misfit on a line of its own
        cause = details.partition("\n")[0].strip() or heading
        raise GraphconvError(f"{path} does not fit the module: {cause}") from error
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
        return _read_by_content(path, trust)
    except GraphconvError as error:
        raise GraphconvError(f"--weights {path}: {error}") from error
    except OSError:
        raise
    except Exception as error:  # each of the libraries has its own errors
        raise GraphconvError(f"--weights {path}: it cannot be read ({first_line(error)})") from error


def _read_by_content(path: Path, trust: bool) -> Any:
    head = read_head(path)
    if head[8:9] == b"{":
        return import_extra("safetensors.torch", "torch", "a safetensors file").load_file(path)
    if head.startswith(_EMPTY_ZIP):
        raise GraphconvError("the archive is empty; save the weights again")
    if head.startswith(b"PK"):
        members = Archive(mapped(path)).sizes
        if members and all(name.endswith(".npy") for name in members):
            return {name: torch.from_numpy(array) for name, array in read_arrays(path).items()}
        if "data.pkl" not in members:
            raise GraphconvError(f"this is {_archive_kind(members)}, not a state dict; {_FORMATS}")
        if "constants.pkl" in members:
            return _script_weights(path, trust)
    elif not head.startswith(b"\x80"):
        raise GraphconvError(f"this is {_file_kind(head)}; {_FORMATS}")
    try:
        with path.open("rb") as file, torch.serialization.safe_globals(list(_HARMLESS)):
            return torch.load(file, "cpu", weights_only=not trust)
    except pickle.UnpicklingError as error:
        if trust:
            raise
        raise GraphconvError("it holds more than tensors, and loading it could run code; pass --trust") from error


def _script_weights(path: Path, trust: bool) -> Any:
    if not trust:
        raise GraphconvError("this is TorchScript, and loading it could run its code; pass --trust")
    with path.open("rb") as file:
        return torch.jit.load(file, "cpu")


def _archive_kind(members: Collection[str]) -> str:
    if "nnp_version.txt" in members:
        return "an nnabla model"
    if "archive_format" in members or "serialized_exported_program.json" in members:
        return "an exported PyTorch program"
    return f"a zip archive that holds {_some(list(members)) or 'only folders'}"


def _file_kind(head: bytes) -> str:
    return next((kind for start, kind in _OTHER_FILES.items() if head.startswith(start)), "no state dict")
