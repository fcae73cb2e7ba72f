"""An exported graph as it is stored: tensors go by name, sizes may be formulas, and graphs may hold graphs."""

import json
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from graphconv.convert import Array, Scope
from graphconv_torch.program import Location, Stored, output_name, scope_of

NUMBER_DTYPES = {"int": "int64", "float": "float64", "bool": "bool"}


class Formula(NamedTuple):
    """A number that depends on open dimensions or on the data, in SymPy's `srepr` form."""

    text: str
    hint: Any = None
    """What it was during the export."""


class Name(NamedTuple):
    """Refers to the tensor or the number that an input or an entry makes."""

    name: str


Size: TypeAlias = int | Formula


class Described(NamedTuple):
    shape: Sequence[Size] | None
    dtype: str | None
    strides: Sequence[Size] = ()
    is_sparse: bool = False


class Entry(NamedTuple):
    op: str
    overload: str
    args: dict[str, Any]
    results: list[str]
    modules: Sequence[tuple[Scope | None, str]]
    """The scope and the class of each module that it was called in, the innermost last."""
    outs: Sequence[Name] = ()
    """The tensors that an out variant writes its results into."""
    location: Location | None = None

    @property
    def scope(self) -> Scope | None:
        return self.modules[-1][0] if self.modules else None


@dataclass
class Listing:
    inputs: list[str] = field(default_factory=list)
    """What its caller passes, with an empty name for a plain value."""
    stored: dict[str, tuple[Hashable, Stored]] = field(default_factory=dict)
    """Each with a key that tied weights share."""
    entries: list[Entry] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)
    tensors: dict[str, Described] = field(default_factory=dict)
    numbers: dict[str, Any] = field(default_factory=dict)
    number_dtypes: dict[str, str] = field(default_factory=dict)
    label: str = ""
    """The name of a delegate's backend."""


class Export(NamedTuple):
    listing: Listing
    output_layout: str | None = None
    """The structure of what the module returned, as PyTorch serialises it."""
    ranges: dict[str, tuple[Any, Any]] | None = None
    """The least and the greatest value of each symbol, where there is one."""
    example: Callable[[], Sequence[Array]] | None = None

    def output_names(self) -> list[str]:
        count = len(self.listing.outputs)
        paths = list(_leaves(json.loads(self.output_layout)[1], ())) if self.output_layout else []
        if len(paths) != count:
            paths = [(str(index),) if count > 1 else () for index in range(count)]
        return list(map(output_name, paths))


def _leaves(spec: dict[str, Any], path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if spec["type"] is None:
        yield path
    children, context = spec["children_spec"], spec["context"]
    keys = json.loads(context) if isinstance(context, str) and context.startswith("[") else context
    named = isinstance(keys, list) and len(keys) == len(children) and all(isinstance(key, str) for key in keys)
    for index, child in enumerate(children):
        yield from _leaves(child, (*path, keys[index] if named else str(index)))


_FRAME = re.compile(r'File "([^"\n]*)", line (\d{1,9})')
_IN_TORCH = re.compile(
    r"(^|[/\\])torch[/\\](_|nn|fx|ao|export|utils|autograd|functional|overrides)|^<(eval|string|frozen)"
)
_SLICE = re.compile(r"slice\([^)]*\)")
_SUBSCRIPT = re.compile(r"^L\['self'\]|\['?|'?\]")


def module_scope(path: str) -> Scope | None:
    """Of a path in a node's module stack, which Dynamo spells as the expression that reached the module."""
    return None if path.startswith("_empty_nn_module_stack") else scope_of(_SUBSCRIPT.sub(".", _SLICE.sub("", path)))


def module_frame(path: Any, cls: Any) -> tuple[Scope | None, str]:
    """An entry of a node's module stack. The class comes as itself or by its full name."""
    return module_scope(str(path)), str(getattr(cls, "__name__", cls)).rpartition(".")[2]


@lru_cache(maxsize=1024)
def serialised_modules(stack: str) -> list[tuple[Scope | None, str]]:
    """`key,path,class` entries are joined by semicolons, the innermost last."""
    entries = (entry.split(",") for entry in _SLICE.sub("", stack).split(";"))
    return [module_frame(parts[1], parts[-1]) for parts in entries if len(parts) > 2]


def last_location(stack_trace: Any) -> Location | None:
    """The innermost line of a node's stack trace that lies outside PyTorch."""
    frames = _FRAME.findall(stack_trace) if isinstance(stack_trace, str) else []
    return next(((file, int(line)) for file, line in reversed(frames) if not _IN_TORCH.search(file)), None)
