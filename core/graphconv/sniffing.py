"""Tells what a file is from its content: one that no converter reads, or one that an output would replace."""

import codecs
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

from graphconv.errors import GraphconvError

_HEAD_BYTES = 4096
_MOST_MEMBERS = 3
_WEIGHTS_ONLY = "holds weights but no graph; name the model, and pass this file with --weights"
_EXPORT = "which graphconv does not read; convert it to ONNX first"
_OWN_REPORT = rb'\{\s*"schema": ?1,|name,(op|layer_info),|<!doctype html>\n<html lang="en">|<svg |digraph |flowchart '
_FOREIGN = {
    rb"version https://git-lfs": "this is a Git LFS pointer, not the model; fetch it with `git lfs pull`",
    rb'\{\s*"schema": ?1,|name,(op|layer_info),': "this is a report that graphconv wrote; name the model itself",
    rb"(?i)\s*<\?xml[^>]*>\s*<net ": f"this is an OpenVINO model, {_EXPORT}",
    rb"(?i)\s*<(!doctype|html|\?xml|svg)": "this is a web page or XML, not a model; download the raw file",
    rb'.{8}\{\s*"': f"this safetensors file {_WEIGHTS_ONLY}",
    rb"\x89HDF": f"this HDF5 file {_WEIGHTS_ONLY}",
    rb"\x93NUMPY": "this NumPy file holds an array but no graph; name the model, and pass this file with --input",
    rb"PK\x03\x04.{26}[^\0]{1,200}\.npy": f"this NumPy archive {_WEIGHTS_ONLY} or --input",
    rb"PK\x05\x06": "this zip or .npz archive is empty",
    rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!": "this file is compressed; unpack it first",
    rb".{257}ustar": "this is a tar archive; unpack it, and name the model file in it",
    rb"\x89PNG|\xff\xd8\xff|GIF8": "this is an image, not a model",
    rb"%PDF": "this is a PDF document, not a model",
    rb"GGUF": f"this is a GGUF model, {_EXPORT}",
    rb".{4}ORTM": "this is onnxruntime's own format; name the .onnx file that it was made from",
    rb".{4}ET\d\d": "this is a serialised ExecuTorch program; pass its program manager to graphconv.load instead",
}

_CONTROL_CHARACTERS = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_TEXT_MODEL_SUFFIXES = {".py", ".ipynb", ".nntxt", ".prototxt", ".pbtxt", ".textproto", ".onnxtxt", ".param", ".cfg"}
_TEXT_MODELS = (
    rb"\Aversion https://git-lfs",
    rb"^\s*(network|parameter|global_config|node|layer|graph) ?:? ?\{",  # protobuf's text format
    rb'"(model_type|architectures|weight_map|keras_version|modelTopology|ir_?[vV]ersion)"\s*:',
    rb"^(import \w|from [\w.]+ import )",
    rb"<net name=",
)


def read_head(path: Path) -> bytes:
    """The first 4 KiB of a model file."""
    if not path.is_file():
        raise GraphconvError(
            "this is a folder; name the model file in it" if path.is_dir() else "this is no plain file"
        )
    if not (head := _head(path)):
        raise GraphconvError("the file is empty; save or download the model again")
    return head


def foreign_content(head: bytes, frameworks: Sequence[str], path: Path | None = None) -> str:
    """Why no converter reads this file. With `path`, a zip archive is described by what it holds."""
    for pattern, message in _FOREIGN.items():
        if re.match(pattern, head, re.DOTALL):
            return message
    if head.startswith(b"PK\x03\x04"):
        return describe_zip(path) if path else "this zip archive is no model format that graphconv knows"
    content = "this text" if _is_text(head) else "the content"
    return f"{content} is no model of {', '.join(frameworks)}; check that the file is the right one"


def describe_zip(path: Path) -> str:
    """What a zip archive holds. It is called damaged only if it is."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = [member.filename for member in archive.infolist() if not member.is_dir()]
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return "this zip archive is cut short or damaged; save or download it again"
    listed = ", ".join(names[:_MOST_MEMBERS]) or "only folders"
    if len(names) > _MOST_MEMBERS:
        listed += f" and {len(names) - _MOST_MEMBERS:,} more"
    return f"this zip archive holds {listed}; unpack it, and name the model file"


def why_no_arrays(path: Path) -> str:
    """Why NumPy cannot read the file as arrays of numbers. The words follow the file's name in a sentence."""
    head = _head(path) if path.is_file() else None
    if head is None:
        return "is no plain file"
    if not head:
        return "is empty"
    if re.search(rb"'descr': *'\|O'", head):
        return "holds Python objects, not arrays of numbers"
    if head.startswith(b"\x93NUMPY") or (head.startswith(b"PK\x03\x04") and not zipfile.is_zipfile(path)):
        return "is cut short or damaged"
    return "is no .npy or .npz file of numbers"


def is_report(path: Path) -> bool:
    """Whether the file starts as one of graphconv's reports does."""
    return re.match(_OWN_REPORT, _head(path)) is not None


def may_hold_model(path: Path) -> bool:
    """Whether replacing the file could lose a model or its weights.

    Raw weights, such as ONNX's external data, have no mark of their own. So all binary files count, but pictures.
    """
    head = _head(path)
    if not head or head.startswith(b"\x89PNG") or is_report(path):
        return False
    if not _is_text(head) or path.resolve().suffix.lower() in _TEXT_MODEL_SUFFIXES:
        return True
    return any(re.search(pattern, head, re.MULTILINE) for pattern in _TEXT_MODELS)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _is_text(head: bytes) -> bool:
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)  # the head may end within a character
    except UnicodeDecodeError:
        return False
    return not _CONTROL_CHARACTERS.search(head)
