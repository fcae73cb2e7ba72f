"""Says what a file is when it is no model that we read."""

import re
from collections.abc import Sequence
from pathlib import Path

from graphconv.errors import GraphconvError

_HEAD_BYTES = 4096
_WEIGHTS_ONLY = "holds weights but no graph; name the model, and pass this file with --weights"
_EXPORT = "which graphconv does not read; convert it to ONNX first"
_FOREIGN = {
    rb"version https://git-lfs": "this is a Git LFS pointer, not the model; fetch it with `git lfs pull`",
    rb"(?i)\s*<(!doctype|html|\?xml)": "this is a web page or XML, not a model; download the raw file",
    rb'.{8}\{\s*"': f"this safetensors file {_WEIGHTS_ONLY}",
    rb"\x89HDF": f"this HDF5 file {_WEIGHTS_ONLY}",
    rb"\x93NUMPY": "this NumPy file holds an array but no graph; name the model, and pass this file with --input",
    rb"PK\x03\x04.{26}[^\0]{1,200}\.npy": f"this NumPy archive {_WEIGHTS_ONLY} or --input",
    rb"PK\x03\x04": "this zip archive is cut short, or holds no model that graphconv knows; check the download",
    rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd": "this file is compressed; unpack it first",
    rb".{4}TFL3": f"this is a TensorFlow Lite model, {_EXPORT}",
    rb"GGUF": f"this is a GGUF model, {_EXPORT}",
    rb".{4}ORTM": "this is onnxruntime's own format; name the .onnx file that it was made from",
    rb".{4}ET\d\d": "this is a serialised ExecuTorch program; pass its program manager to graphconv.load instead",
}


def read_head(path: Path) -> bytes:
    if not path.is_file():
        raise GraphconvError(
            "this is a folder; name the model file in it" if path.is_dir() else "this is no plain file"
        )
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if not head:
        raise GraphconvError("the file is empty; save or download the model again")
    return head


def foreign_content(head: bytes, frameworks: Sequence[str]) -> str:
    unknown = f"the content is no model of {', '.join(frameworks)}; check that the file is the right one, and whole"
    return next((message for pattern, message in _FOREIGN.items() if re.match(pattern, head, re.DOTALL)), unknown)
