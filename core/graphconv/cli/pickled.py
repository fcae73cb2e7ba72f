"""Reads the pickled arrays of `--load_input_data`. Only what NumPy needs to rebuild an array may be called."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from graphconv.errors import GraphconvError
from graphconv.ir import Array

_ALLOWED = {
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    *((f"numpy.{core}.multiarray", "_reconstruct") for core in ("core", "_core")),
    *((f"numpy.{core}.numeric", "_frombuffer") for core in ("core", "_core")),
    ("_codecs", "encode"),
    ("collections", "OrderedDict"),
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it would call {module}.{name}")
        return super().find_class(module, name)


def read_pickled(path: str) -> dict[str, Array]:
    advice = "save an array or a dict of arrays, or pass a .npy or .npz file with --input"
    try:
        with Path(path).expanduser().open("rb") as file:
            loaded = _ArrayUnpickler(file).load()
    except OSError as error:
        raise GraphconvError(f"cannot read {path}: {error.strerror or error}") from error
    except Exception as error:  # damaged pickles fail in many ways
        raise GraphconvError(f"cannot read {path} ({error}): {advice}") from error
    arrays = loaded if isinstance(loaded, dict) else {"": loaded}
    if not all(isinstance(array, np.ndarray) and not array.dtype.hasobject for array in arrays.values()):
        raise GraphconvError(f"{path} holds something other than arrays of numbers: {advice}")
    return {str(name): array for name, array in arrays.items()}
