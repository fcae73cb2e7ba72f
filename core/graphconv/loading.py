"""From a file or a live object to a Graph: picks the converter, and makes every failure name its file."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from graphconv import registry
from graphconv.collector import collector_paused
from graphconv.convert import Converter, InputSpec, LoadOptions
from graphconv.convert.options import shape_specs
from graphconv.errors import GraphconvError
from graphconv.ir import Graph, TensorType
from graphconv.sniffing import foreign_content, read_head


def load(
    source: Any,
    *,
    shapes: Any = None,
    weights: str | os.PathLike[str] | None = None,
    network: str | None = None,
    trust: bool = False,
) -> Graph:
    """Read a net from a file, from `file.py:Name` or `package.module:Name`, or from an object that holds a graph.

    `shapes` is one input shape, a list of them or a dict by input name; a shape is a tuple, or text such as
    `"1,128:int64"`. `weights` names a separate weights file and `network` one of a file's several networks.
    `trust` allows a file whose loading could run its code.
    """
    return load_with(source, LoadOptions(shape_specs(shapes), Path(weights) if weights else None, network, trust))


def trace(module: Any, /, *args: Any, **kwargs: Any) -> Graph:
    """Call `module(*args, **kwargs)` once and return what it did. The module is left as it was."""
    with collector_paused():
        graph = _owner(module).trace(module, args, kwargs)
    graph.title = graph.title or type(module).__name__
    return graph


def load_with(source: Any, options: LoadOptions, framework: str | None = None) -> Graph:
    """`load`, for options that are already parsed. With `framework`, the file must be one of its."""
    if isinstance(source, Graph):
        return source
    if isinstance(source, str | os.PathLike):
        with _naming(os.fspath(source)), collector_paused():
            graph = _read(os.fspath(source), options, framework)
        graph.title = graph.title or Path(source).name
    else:
        with collector_paused():
            graph = _owner(source).from_object(source, options)

    def reshaped(types: Sequence[TensorType]) -> Graph:
        specs = shape_specs([each.shape for each in types])
        inputs = tuple(InputSpec(None, spec.shape, each.dtype) for spec, each in zip(specs, types, strict=True))
        return load_with(source, replace(options, inputs=inputs), framework)

    graph.shapes_given = bool(options.inputs)
    graph.reshaped = graph.reshaped or reshaped
    return graph


def from_variables(leaves: Sequence[Any], names: Sequence[str], model: Any = None) -> Graph:
    with collector_paused():
        return _owner(leaves[0]).from_variables(leaves, names, model)


def _read(text: str, options: LoadOptions, framework: str | None) -> Graph:
    path = Path(text).expanduser()
    if options.weights and not options.weights.is_file():
        raise GraphconvError(f"there is no weights file {options.weights}")
    if not path.exists():
        found = registry.find(lambda converter: converter.recognises_reference(text))
        if found is None:
            raise GraphconvError("there is no such file")
        return registry.converter(found).read_reference(text, options)
    head = read_head(path)
    if framework and registry.converter(framework).recognises(path, head):
        return registry.converter(framework).read(path, options)
    found = registry.find(lambda converter: converter.recognises(path, head))
    if found is None:
        raise GraphconvError(foreign_content(head, registry.frameworks()))
    if framework:
        raise GraphconvError(f"this is a file for {found}, not for {framework}; leave the framework's name out")
    return registry.converter(found).read(path, options)


def _owner(thing: object) -> Converter:
    found = registry.find(lambda converter: converter.recognises_object(thing))
    if found is None:
        raise GraphconvError(f"a {type(thing).__name__} belongs to none of: {', '.join(registry.frameworks())}")
    return registry.converter(found)


@contextmanager
def _naming(source: str) -> Iterator[None]:
    try:
        yield
    except GraphconvError as error:
        raise GraphconvError(f"{source}: {error}") from error
    except OSError as error:
        raise GraphconvError(f"{source}: cannot read {error.filename or 'it'}: {error.strerror or error}") from error
