"""Tells PyTorch's kinds of file apart by their content, and reads those that need no PyTorch."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from graphconv.convert import Graph, GraphconvError, LoadOptions, import_extra
from graphconv.convert.readers.content import mapped

_PLAIN_PICKLE = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
"""The number that `torch.save` began with before it wrote zip archives."""
_FIRST_MEMBER = re.compile(
    rb"PK\x03\x04.{26}([^\0]*?/(data\.pkl|data/|code/|models/|extra/|constants|archive_format|\.data/|version)"
    rb"|serialized_(exported_program|state_dict))",
    re.DOTALL,
)
_HOLDS_TENSORS, _HOLDS_A_MODULE = b"_rebuild_", b"_forward_hooks"
_MOST_SEARCHED = 2**24


def recognises(path: Path, head: bytes) -> bool:
    is_saved = _PLAIN_PICKLE in head[:32] or bool(_FIRST_MEMBER.match(head[:400]))
    return is_saved or _is_source(path, head) or is_hugging_face_config(path)


def is_hugging_face_config(path: Path) -> bool:
    if path.name != "config.json" or not path.is_file():
        return False
    with path.open("rb") as file:
        return b'"model_type"' in file.read(_MOST_SEARCHED)


def _is_source(path: Path, head: bytes) -> bool:
    return path.suffix.lower() == ".py" and b"\0" not in head


def read(path: Path, options: LoadOptions) -> Graph:
    from graphconv_torch.read.archives import Archive, reading
    from graphconv_torch.read.exported import loading, pt2

    with path.open("rb") as file:
        head = file.read(_MOST_SEARCHED if file.peek(1).startswith(b"\x80") else 64)
    if _is_source(path, head):
        raise GraphconvError(f"name the net in this Python file, as in {path.name}:Net")
    options.refuse("class_args", why="this file holds a finished model, not a class")
    if not head.startswith(b"PK"):
        return _read_pickle(path, head, options)
    with reading("its graph"):
        archive = Archive(mapped(path))
        if networks := pt2.networks(archive):
            export = pt2.read(archive, chosen_network(networks, options), options.trust)
            return loading.graph_of(export, options, options.trust)
        if "data.pkl" not in archive.sizes:
            raise GraphconvError("this archive holds no graph, only compiled or packaged code; use torch.export.save")
        pickled = archive.read_graph("data.pkl")
    if "constants.pkl" not in archive.sizes:
        return _read_pickle(path, pickled, options)
    graph: Graph = _trusted("TorchScript", options).read_script(path, archive, options)
    return graph


def _read_pickle(path: Path, pickled: bytes, options: LoadOptions) -> Graph:
    if _HOLDS_TENSORS in pickled and _HOLDS_A_MODULE not in pickled:
        raise GraphconvError(
            "this file holds weights but no graph; name the model, as file.py:Net, and give this as --weights"
        )
    graph: Graph = _trusted("a pickled module or object", options).read_pickled(path, options)
    return graph


def _trusted(what: str, options: LoadOptions) -> Any:
    if not options.trust:
        raise GraphconvError(f"this is {what}, and loading it could run its code; pass --trust if you trust its source")
    return import_extra("graphconv_torch.read.sources", "torch", what)


def chosen_network(names: Sequence[str], options: LoadOptions) -> str:
    return options.choose_network(names, next((name for name in names if name in ("forward", "model")), None))
