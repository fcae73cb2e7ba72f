"""Weights that are tensor subclasses, as torchao's are. An exported graph computes with the plain parts inside them."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from graphconv.convert import Array, Role, Value, known
from graphconv_torch.program import UNPACK
from graphconv_torch.read.exported.listing import Described, Listing, Name


class Part(NamedTuple):
    shape: tuple[int, ...]
    dtype: str | None
    data: Callable[[], Array] | None


def open_subclass(listing: Listing, name: str, parts: Mapping[str, Part]) -> None:
    """Store the parts of the weight `name`, which go by their dotted paths, in place of the ops that take them out.

    The largest part is the weight, and the others are such as scales. A weight with several values packed into each
    element stays as it is, so that it counts as many parameters as it stands for.
    """
    key, whole = listing.stored[name]
    sizes = {path: Value(part.shape, part.dtype) for path, part in parts.items()}
    whole = whole._replace(nbytes=sum(known(value.nbytes) or 0 for value in sizes.values()))
    listing.stored[name] = key, whole
    main = max(parts, key=lambda path: known(sizes[path].size) or 0)
    if sizes[main].shape != tuple(listing.tensors[name].shape or ()):
        return
    paths, kept = {name: ""}, []
    for entry in listing.entries:
        source = next(iter(entry.args.values()), None)
        if entry.op != UNPACK or not isinstance(source, Name) or source.name not in paths:
            kept.append(entry)
            continue
        result, attribute = entry.results[0], list(entry.args.values())[1]
        path = paths[result] = f"{paths[source.name]}.{attribute}".lstrip(".")
        if path in parts:
            stored = whole._replace(data=parts[path].data)
            if path != main:
                part_name = f"{whole.name}_{path.replace('.', '_')}"
                stored = stored._replace(role=Role.CONSTANT, name=part_name, nbytes=None)
            listing.stored[result] = (key, path), stored
            listing.tensors[result] = Described(parts[path].shape, parts[path].dtype)
    if main in paths.values():
        listing.entries = kept
        listing.stored[name] = key, whole._replace(role=Role.CONSTANT)
