"""TFLite's schema, as LiteRT publishes it."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from graphconv.convert import import_extra
from graphconv.convert.readers.content import damaged

_ENUM_OPTIONS = {"padding": "Padding", "fused_activation_function": "ActivationFunctionType", "mode": "MirrorPadMode"}
_DTYPE_OPTIONS = ("output_type", "out_type", "in_data_type", "out_data_type", "quantized_bias_type", "idx_out_type")


@cache
def schema() -> Any:
    return import_extra("ai_edge_litert.schema_py_generated", "tflite", "reading a TensorFlow Lite model")


@contextmanager
def decoding() -> Iterator[None]:
    """The generated readers check no offset, and fail with whatever Python raises."""
    try:
        yield
    except (struct.error, IndexError, ValueError, TypeError, OverflowError) as error:
        raise damaged("as a TensorFlow Lite model, an offset or a length in it is wrong") from error


@cache
def _enum(name: str) -> dict[int, str]:
    return {number: word for word, number in vars(getattr(schema(), name)).items() if not word.startswith("_")}


def enum_name(enum: str, number: int) -> str:
    """A newer file may hold a value that this LiteRT does not know."""
    return _enum(enum).get(number, f"{enum}_{number}")


def dtype_name(number: int) -> str:
    return enum_name("TensorType", number).lower()


def numbers(vector: Any) -> list[Any]:
    """The result of an `...AsNumpy` method, which is 0 for an absent vector."""
    return list(vector.tolist()) if isinstance(vector, np.ndarray) else []


def options_of(operator: Any) -> dict[str, Any]:
    """An operator's builtin options, by the names that they have in the schema's source."""
    options: dict[str, Any] = {}
    for union in ("BuiltinOptions", "BuiltinOptions2"):
        table = getattr(operator, union)()
        decoded = getattr(schema(), f"{union}Creator")(getattr(operator, f"{union}Type")(), table) if table else None
        for field, value in vars(decoded).items() if decoded else ():
            if value is not None:
                name = re.sub(r"(?=[A-Z])", "_", field).lower()
                options[name] = _plain(name, value)
    return options


def _plain(name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return tuple(value.tolist())
    if name in _ENUM_OPTIONS:
        return enum_name(_ENUM_OPTIONS[name], value)
    if name in _DTYPE_OPTIONS:
        return dtype_name(value)
    if isinstance(value, float):  # the shortest decimal, which is what the author typed
        return float(str(np.float32(value)))
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else value
