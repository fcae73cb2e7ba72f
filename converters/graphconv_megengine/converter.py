"""Recognises MegEngine's files and objects, and hands them to their reader."""

import re
from collections.abc import Mapping
from pathlib import Path

from graphconv.convert import Converter, LoadOptions
from graphconv.ir import Graph

_DUMP = re.compile(rb"MGB[CS]|mgbtest0|mgb000|.{8}mgv2", re.DOTALL)


class MegEngineConverter(Converter):
    packages = ("megengine",)

    def recognises(self, path: Path, head: bytes) -> bool:
        return bool(_DUMP.match(head))

    def counted_ops(self) -> Mapping[str, bool]:
        from graphconv_megengine.operators import RULES

        return dict.fromkeys(RULES, True)

    def read(self, path: Path, options: LoadOptions) -> Graph:
        from graphconv_megengine.content import mapped
        from graphconv_megengine.dump.building import build
        from graphconv_megengine.dump.decoding import decode

        return build(decode(mapped(path)), options)
