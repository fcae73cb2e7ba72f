"""Reads the user's arrays, and writes files whole or not at all."""

import os
from pathlib import Path

import numpy as np

from graphconv.errors import GraphconvError
from graphconv.ir import Array


def read_arrays(path: str | os.PathLike[str]) -> dict[str, Array]:
    """The arrays of a .npz file by name, or the one of a .npy file. Nothing is unpickled."""
    try:
        with Path(path).expanduser().open("rb") as file:
            loaded = np.load(file)
            arrays = {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except OSError as error:
        raise GraphconvError(f"cannot read {path}: {error.strerror or error}") from error
    except Exception as error:  # NumPy and zipfile have many ways to refuse damaged bytes
        raise GraphconvError(f"{path} is no whole .npy or .npz file of numbers; write it with numpy.savez") from error
    if not arrays or not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise GraphconvError(f"{path} holds no arrays; write it with numpy.savez")
    return arrays


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Replace `path` in one step, so that a failure or an interrupt leaves what was there."""
    target = Path(path)
    data = text.encode("utf-8", "backslashreplace")
    try:
        if target.exists() and not target.is_file():  # a pipe or a device cannot be replaced
            target.write_bytes(data)
        else:
            _replace(target.resolve(), data)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise GraphconvError(f"cannot write {target}: {error.strerror or error}") from error


def _replace(target: Path, data: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".graphconv-{os.urandom(8).hex()}.part")
    try:
        draft.write_bytes(data)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
