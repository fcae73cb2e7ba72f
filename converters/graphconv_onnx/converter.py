"""The entry point. It is imported to sniff every file, so all else is imported when needed."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from graphconv.convert import Converter, LoadOptions
from graphconv.errors import GraphconvError
from graphconv.ir import Graph

# The IR version, then a short producer name or another field of a model.
_START = re.compile(rb"\x08[\x01-\x7f](\x12[\x00-\x7f]|[\x1a\x22\x28\x32\x3a\x42\x72])")


class OnnxConverter(Converter):
    packages = ("onnx",)

    def recognises(self, path: Path, head: bytes) -> bool:
        return _START.match(head) is not None

    def recognises_object(self, thing: object) -> bool:
        """Protobuf's generated classes do not say which package they are from."""
        return str(getattr(getattr(thing, "DESCRIPTOR", None), "full_name", "")).startswith("onnx.")

    def counted_ops(self) -> Mapping[str, bool]:
        from graphconv_onnx.control import FLOWS
        from graphconv_onnx.rules import RULES

        return dict.fromkeys(sorted(("Constant", *FLOWS, *RULES)), True)

    def read(self, path: Path, options: LoadOptions) -> Graph:
        from graphconv_onnx.decoding import read_file
        from graphconv_onnx.translation import translate

        return translate(read_file(path), options)

    def from_object(self, thing: Any, options: LoadOptions) -> Graph:
        from graphconv_onnx.decoding import read_proto
        from graphconv_onnx.translation import translate

        if thing.DESCRIPTOR.name != "ModelProto":
            raise GraphconvError(f"a {thing.DESCRIPTOR.name} is only part of a model; pass the onnx.ModelProto")
        graph = translate(read_proto(thing), options)
        graph.title = thing.graph.name
        return graph
