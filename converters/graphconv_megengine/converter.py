"""Recognises MegEngine's files and objects, and hands them to their reader."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from graphconv.convert import Array, Converter, Graph, LoadOptions

_DUMP = re.compile(rb"MGB[CS]|mgbtest0|mgb000|.{8}mgv2", re.DOTALL)
_PICKLE = re.compile(rb"\x80[\2-\5](?!.{6}mgv2)", re.DOTALL)
_OTHER_LIBRARIES = re.compile(rb"torch|sklearn|joblib|pandas")


class MegEngineConverter(Converter):
    packages = ("megengine",)
    weights_suffixes = (".pkl", ".pickle")

    def recognises(self, path: Path, head: bytes) -> bool:
        """A checkpoint of NumPy arrays is claimed too, in order to say that it holds no graph."""
        if _PICKLE.match(head):
            return b"megengine" in head or (b"numpy" in head and not _OTHER_LIBRARIES.search(head))
        return bool(_DUMP.match(head))

    def counted_ops(self) -> Mapping[str, bool]:
        """Operators of dumps, then the layers, functions and tensor methods of traced modules."""
        from graphconv_megengine.ops import OPERATORS
        from graphconv_megengine.ops.traced.functions import FUNCTIONS
        from graphconv_megengine.ops.traced.modules import MODULES

        functions = {name.strip("_"): runs for name, runs in FUNCTIONS.coverage().items()}
        return OPERATORS.coverage() | MODULES.coverage() | functions

    def read(self, path: Path, options: LoadOptions) -> Graph:
        from graphconv.convert.readers.content import mapped

        _check(options)
        content = mapped(path)
        if _PICKLE.match(content):
            from graphconv_megengine.build.traced import read

            return read(content, options)
        from graphconv_megengine.build.dump import build
        from graphconv_megengine.read.dump import decode

        return build(decode(content), options)

    def from_object(self, thing: Any, options: LoadOptions) -> Graph:
        from graphconv_megengine.build import live

        _check(options)
        return live.from_object(thing, options)

    def trace(self, module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Graph:
        from graphconv_megengine.build import live

        return live.trace(module, args, kwargs)

    def from_variables(self, leaves: Sequence[Any], names: Sequence[str], model: Any) -> Graph:
        from graphconv_megengine.build import live

        return live.from_variables(leaves, names, LoadOptions(), model)

    def write_weights(self, path: Path, arrays: Mapping[str, Array]) -> None:
        from graphconv_megengine.write import write_state_dict

        write_state_dict(path, arrays)


def _check(options: LoadOptions) -> None:
    options.refuse("weights", why="a MegEngine model holds its own weights")
    options.refuse("network", why="a MegEngine model holds one network")
    options.refuse("train", "class_args", why="a dumped or traced MegEngine model is a finished graph")
