"""Writes a state dict that `megengine.load` reads and `Module.load_state_dict` takes, without MegEngine."""

import pickle
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from graphconv.convert import Array

_NARROWED = {"float64": "float32", "int64": "int32"}
"""MegEngine has no 64-bit types."""


class _Pickler(pickle.Pickler):
    """NumPy 2 pickles arrays by module names that MegEngine's NumPy 1 may lack, so only public names are used."""

    def reducer_override(self, thing: Any) -> Any:
        if not isinstance(thing, np.ndarray):
            return NotImplemented
        dtype = np.dtype(_NARROWED.get(thing.dtype.name, thing.dtype.name))
        return np.ndarray, (thing.shape, dtype.str, bytearray(thing.astype(dtype, copy=False).tobytes()))


def write_state_dict(path: Path, arrays: Mapping[str, Array]) -> None:
    with path.open("wb") as file:
        _Pickler(file, protocol=4).dump(OrderedDict((name, np.asarray(array)) for name, array in arrays.items()))
