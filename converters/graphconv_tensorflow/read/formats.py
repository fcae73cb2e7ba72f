"""Tells the files of TensorFlow, Keras and TFLite by their content. It imports nothing heavy for another's file."""

import re
from enum import Enum, auto
from pathlib import Path

from graphconv.convert import GraphconvError
from graphconv.convert.readers import archives, hdf5
from graphconv.convert.readers.content import mapped

SAVED_MODEL_FILE = "saved_model.pb"


class Format(Enum):
    TFLITE = auto()
    KERAS = auto()
    GRAPH_DEF = auto()
    TEXT_GRAPH_DEF = auto()
    META_GRAPH = auto()
    SAVED_MODEL = auto()
    EVENTS = auto()


_LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_NAME = rb"\x0a%b[ -~]+" % _LENGTH
_NODE = rb"\x0a%b%b\x12[\x02-\x7f]_?[A-Za-z]\w+" % (_LENGTH, _NAME)
"""A node starts with its name and its op. An ONNX node starts alike, but has its op after its inputs and outputs."""
_META_INFO = rb"\x0a%b(\x0a[\x00-\x7f][ -~]*)?\x12%b\x0a%b\x0a[\x02-\x7f]_?[A-Z]" % (_LENGTH, _LENGTH, _LENGTH)
"""A MetaGraphDef starts with the definitions of the ops that it uses."""
_STARTS = {
    Format.TFLITE: rb".{4}TFL3",
    Format.SAVED_MODEL: rb"\x08\x01\x12%b\x0a" % _LENGTH,
    Format.META_GRAPH: _META_INFO,
    Format.GRAPH_DEF: _NODE + rb"(\x1a%b[ -~]+)*(\x22[\x00-\x7f](/[ -~]*)?)?(\x2a|\x32|\x0a|\x12|\x22|\Z)" % _LENGTH,
    Format.TEXT_GRAPH_DEF: rb"(\xef\xbb\xbf)?(\s|#[^\n]*\n)*node\s*:?\s*\{.*?\bop\s*:",
    Format.EVENTS: rb".{21,32}brain\.Event:",
    Format.KERAS: rb'(\xef\xbb\xbf)?\s*\{(?=.*"class_name":\s*"(Sequential|Functional|Model)").*"(config|backend)"',
}
_ONNX_NODE = re.compile(rb"\x0a%b(\x0a%b[ -~]*)*(\x12%b[ -~]*)+(\x1a%b[ -~]*)?\x22[\x02-\x1f][A-Z]" % ((_LENGTH,) * 4))
_KERAS_MEMBER = re.compile(rb"PK\x03\x04.{26}(metadata\.json|config\.json|model\.weights\.h5)", re.DOTALL)


def file_format(path: Path, head: bytes) -> Format | None:
    if head.startswith(hdf5.MAGIC):
        return Format.KERAS if _has_model_config(path) else None
    if head.startswith(archives.MAGIC):
        return Format.KERAS if _KERAS_MEMBER.match(head) and _is_keras_archive(path) else None
    found = next((each for each, start in _STARTS.items() if re.match(start, head, re.DOTALL)), None)
    return None if found is Format.GRAPH_DEF and _ONNX_NODE.match(head) else found


def folder_format(path: Path) -> Format | None:
    if (path / SAVED_MODEL_FILE).is_file():
        return Format.SAVED_MODEL
    is_keras = all((path / name).is_file() for name in ("config.json", "metadata.json", "model.weights.h5"))
    return Format.KERAS if is_keras else None


def _has_model_config(path: Path) -> bool:
    """An HDF5 file that cannot be opened is claimed too, so that the reader says what is wrong with it."""
    try:
        with hdf5.opened(mapped(path)) as file:
            return "model_config" in file.attrs
    except GraphconvError:
        return True


def _is_keras_archive(path: Path) -> bool:
    try:
        return {"config.json", "metadata.json"} <= archives.Archive(mapped(path)).members.keys()
    except GraphconvError:
        return True
