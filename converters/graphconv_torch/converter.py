"""PyTorch's entry in the registry."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from graphconv.convert import Array, Converter, Graph, GraphconvError, LoadOptions, import_extra
from graphconv_torch.program import ALL_GATHER, UNSEEN
from graphconv_torch.read import formats
from graphconv_torch.read.references import REFERENCE

_HUB = "hf://"
_NO_CACHE = "only a Hugging Face folder or hf://ORG/NAME can be built as a decoding step"
_OWN_NAMES = (ALL_GATHER, UNSEEN, "collective", "write_to_view")
"""These have rules, but are no ops of PyTorch's."""


class TorchConverter(Converter):
    packages = ("torch", "executorch")
    takes_cache = True
    weights_suffixes = (".pt", ".pth")

    def recognises(self, path: Path, head: bytes) -> bool:
        return formats.recognises(path, head)

    def traces_functions(self) -> bool:
        return "torch" in sys.modules

    def recognises_reference(self, text: str) -> bool:
        return text.startswith(_HUB) or REFERENCE.fullmatch(text) is not None

    def recognises_folder(self, path: Path) -> bool:
        return formats.is_hugging_face_config(path / "config.json")

    def counted_ops(self) -> Mapping[str, bool]:
        from graphconv_torch.ops import OPS

        return {op: runs for op, runs in sorted(OPS.coverage().items()) if op not in _OWN_NAMES}

    def read(self, path: Path, options: LoadOptions) -> Graph:
        if path.is_dir() or formats.is_hugging_face_config(path):
            return _read_hugging_face(path if path.is_dir() else path.parent, options)
        options.refuse("cache", why=_NO_CACHE)
        return formats.read(path, options)

    def read_reference(self, text: str, options: LoadOptions) -> Graph:
        if text.startswith(_HUB):
            return _read_hugging_face(text.removeprefix(_HUB).strip("/"), options)
        options.refuse("cache", why=_NO_CACHE)
        import_extra("torch", "torch", "a net in Python code")
        from graphconv_torch.read.sources import read_reference

        home, _, name = text.rpartition(":")
        return read_reference(home, name, options)

    def from_object(self, thing: Any, options: LoadOptions) -> Graph:
        from graphconv_torch.read.sources import from_object

        options.refuse("cache", why=_NO_CACHE)
        return from_object(thing, options)

    def trace(self, module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Graph:
        from graphconv_torch.read.live.capture import trace
        from graphconv_torch.read.live.invocation import Invocation

        if not callable(module):
            raise GraphconvError(f"a {type(module).__name__} cannot be called; try graphconv.load")
        return trace(Invocation(module, args, kwargs))

    def write_weights(self, path: Path, arrays: Mapping[str, Array]) -> None:
        torch = import_extra("torch", "torch", "writing a state dict")
        with path.open("wb") as file:
            torch.save({name: torch.from_numpy(array.copy()) for name, array in arrays.items()}, file)

    def from_variables(self, leaves: Sequence[Any], names: Sequence[str], model: Any) -> Graph:
        from graphconv_torch.read.variables.walk import from_variables

        return from_variables(leaves, names, model)


def _read_hugging_face(place: str | Path, options: LoadOptions) -> Graph:
    for package in ("torch", "transformers"):
        import_extra(package, "hf", "a Hugging Face model")
    from graphconv_torch.read.huggingface.model import read_model

    return read_model(place, options)
