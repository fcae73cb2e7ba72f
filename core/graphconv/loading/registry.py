"""Finds the converters, through the entry-point group `graphconv.converters`."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from graphconv.convert import Converter
from graphconv.errors import GraphconvError


@cache
def _entries() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in sorted(entry_points(group="graphconv.converters"), key=lambda e: e.name)}


def frameworks() -> list[str]:
    return list(_entries())


@cache
def converter(framework: str) -> Converter:
    if framework not in _entries():
        raise GraphconvError(f"there is no converter named {framework}; there are: {', '.join(frameworks())}")
    try:
        found: Converter = _entries()[framework].load()()
    except ImportError as error:
        raise GraphconvError(f"the {framework} converter is installed but cannot be imported: {error}") from error
    return found


def find(claims: Callable[[Converter], bool]) -> str | None:
    """The first framework whose converter `claims` accepts. A broken converter matters only if there is none."""
    broken = None
    for framework in frameworks():
        try:
            candidate = converter(framework)
        except GraphconvError as error:
            broken = error
            continue
        if claims(candidate):
            return framework
    if broken:
        raise broken
    return None
