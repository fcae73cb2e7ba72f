"""PyTorch's entry in the registry."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from graphconv.convert import Converter, Graph, GraphconvError, LoadOptions, import_extra
from graphconv_torch.read import formats
from graphconv_torch.read.references import REFERENCE


class TorchConverter(Converter):
    packages = ("torch", "executorch")

    def recognises(self, path: Path, head: bytes) -> bool:
        return formats.recognises(path, head)

    def traces_functions(self) -> bool:
        return "torch" in sys.modules

    def recognises_reference(self, text: str) -> bool:
        return REFERENCE.fullmatch(text) is not None

    def counted_ops(self) -> Mapping[str, bool]:
        from graphconv_torch.ops import RULES

        return {op: rule.runs for op, rule in sorted(RULES.items())}

    def read(self, path: Path, options: LoadOptions) -> Graph:
        return formats.read(path, options)

    def read_reference(self, text: str, options: LoadOptions) -> Graph:
        import_extra("torch", "torch", "a net in Python code")
        from graphconv_torch.read.sources import read_reference

        home, _, name = text.rpartition(":")
        return read_reference(home, name, options)

    def from_object(self, thing: Any, options: LoadOptions) -> Graph:
        from graphconv_torch.read.sources import from_object

        return from_object(thing, options)

    def trace(self, module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Graph:
        from graphconv_torch.read.live.capture import trace
        from graphconv_torch.read.live.invocation import Invocation

        if not callable(module):
            raise GraphconvError(f"a {type(module).__name__} cannot be called; try graphconv.load")
        return trace(Invocation(module, args, kwargs))

    def from_variables(self, leaves: Sequence[Any], names: Sequence[str], model: Any) -> Graph:
        from graphconv_torch.read.variables.walk import from_variables

        return from_variables(leaves, names, model)
