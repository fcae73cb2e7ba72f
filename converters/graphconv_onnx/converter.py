"""The entry point. It is imported to sniff every file, so all else is imported when needed."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from graphconv.convert import Converter, Graph, GraphconvError, LoadOptions

_LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_NAME = rb"[\x00-\x7f][ -~]*"
# The IR version, then the producer's name or another field of a model. Core ML and TensorFlow files start with a
# version too, but a message follows it where ONNX has the text.
_MODEL = re.compile(rb"\x08[\x01-\x7f](\x12\x00|\x12%b[^\x00-\x1f]|[\x1a\x22\x28\x32\x3a\x42\x72])" % _LENGTH)
# A graph with no model around it starts with a node, with an output and a capitalised op type.
# TensorFlow's graphs start with a node too, but have its device in the field of the op type.
_GRAPH = re.compile(rb"\x0a%b(\x0a%b)*(\x12%b)+(\x1a%b)?\x22[\x02-\x1f][A-Z]" % (_LENGTH, _NAME, _NAME, _NAME))


class OnnxConverter(Converter):
    packages = ("onnx",)

    def recognises(self, path: Path, head: bytes) -> bool:
        return bool(_MODEL.match(head) or _GRAPH.match(head))

    def recognises_object(self, thing: object) -> bool:
        """Protobuf's generated classes do not say which package they are from."""
        return str(getattr(getattr(thing, "DESCRIPTOR", None), "full_name", "")).startswith("onnx.")

    def counted_ops(self) -> Mapping[str, bool]:
        from graphconv_onnx.build.translation import FLOWS
        from graphconv_onnx.ops import OPS

        return dict(sorted({**dict.fromkeys(("Constant", *FLOWS), True), **OPS.coverage()}.items()))

    def read(self, path: Path, options: LoadOptions) -> Graph:
        from graphconv_onnx.build.translation import translate
        from graphconv_onnx.read.decoding import read_file

        return translate(read_file(path), options)

    def from_object(self, thing: Any, options: LoadOptions) -> Graph:
        from graphconv_onnx.build.translation import translate
        from graphconv_onnx.read.decoding import read_proto

        if thing.DESCRIPTOR.name != "ModelProto":
            raise GraphconvError(f"a {thing.DESCRIPTOR.name} is only part of a model; pass the onnx.ModelProto")
        return translate(read_proto(thing), options, title=thing.graph.name)
