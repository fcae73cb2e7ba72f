"""From a file or a live object to a Graph: picks the converter, and makes every failure name its file."""

import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from operator import methodcaller
from pathlib import Path
from typing import Any

from graphconv.collector import collector_paused
from graphconv.convert import Converter, InputSpec, LoadOptions
from graphconv.convert.options import shape_specs
from graphconv.errors import GraphconvError
from graphconv.ir import Graph, TensorType, shape_text
from graphconv.loading import registry
from graphconv.loading.shapes import input_values
from graphconv.sniffing import foreign_content, read_head


def load(
    source: Any,
    *,
    shapes: Any = None,
    weights: str | os.PathLike[str] | None = None,
    network: str | None = None,
    trust: bool = False,
    cache: int | None = None,
) -> Graph:
    """Read a net from a file, from `file.py:Name` or `package.module:Name`, or from an object that holds a graph.

    `shapes` is one input shape, a list of them or a dict by input name; a shape is a tuple, or text such as
    `"1,128:int64"`. `weights` names a separate weights file and `network` one of a file's several networks.
    `trust` allows a file whose loading could run its code. `cache` makes a Hugging Face model one decoding step
    after that many tokens.
    """
    weights_file = Path(weights).expanduser() if weights else None
    return load_with(source, LoadOptions(shape_specs(shapes), weights_file, network, trust, cache=cache))


def trace(module: Any, /, *args: Any, **kwargs: Any) -> Graph:
    """Call a module or any other callable once, and return what it did. The module is left as it was."""
    graph = _tracer(module, [*args, *kwargs.values()]).trace(module, args, kwargs)
    graph.title = graph.title or getattr(module, "__qualname__", type(module).__name__)
    return graph


def load_with(source: Any, options: LoadOptions, framework: str | None = None) -> Graph:
    """`load`, for options that are already parsed. With `framework`, the file must be one of its."""
    if isinstance(source, Graph):
        return _with_options(source, options)
    if isinstance(source, str | os.PathLike):
        with _naming(os.fspath(source)):
            graph = _read(os.fspath(source), options, framework)
        graph.title = graph.title or Path(source).name
    else:
        converter = _owner(source)
        _refuse_cache(converter, options)
        with nullcontext() if callable(source) else collector_paused():  # a module's own code may make garbage
            graph = converter.from_object(source, options)

    def read_again(types: Sequence[TensorType]) -> Graph:
        inputs = tuple(InputSpec(None, shape or (), dtype) for shape, dtype in types)
        return load_with(source, replace(options, inputs=inputs, keep_open=False), framework)

    def read_open() -> Graph:
        return load_with(source, replace(options, keep_open=True), framework)

    graph.shapes_given = bool(options.inputs)
    graph.source.read_again = graph.source.read_again or read_again
    if graph.source.trace_again is None:
        graph.source.read_open = graph.source.read_open or read_open
    return graph


def from_variables(leaves: Sequence[Any], names: Sequence[str], model: Any = None) -> Graph:
    with collector_paused():
        return _owner(leaves[0]).from_variables(leaves, names, model)


def is_reference(source: Any) -> bool:
    """Whether `source` names a net that is built from code, as `file.py:Name` does."""
    return isinstance(source, str) and not Path(source).expanduser().exists()


def _with_options(graph: Graph, options: LoadOptions) -> Graph:
    """A graph that is already loaded can still be read again for other shapes."""
    options.refuse("weights", "network", "train", "class_args", "cache", why="the graph is already loaded")
    values = input_values(graph)
    specs = options.bind([value.name for value in values])
    types = [
        TensorType(spec.shape, value.dtype or spec.dtype) if spec else value.type
        for value, spec in zip(values, specs, strict=True)
    ]
    if types == [value.type for value in values]:
        return graph
    if graph.source.read_again is None:
        value, wanted = next(pair for pair in zip(values, types, strict=True) if pair[0].type != pair[1])
        raise GraphconvError(
            f"the input {value.name} is {shape_text(value.shape)}, not {shape_text(wanted.shape)}, "
            "and this graph cannot be read again for other inputs"
        )
    reshaped = graph.source.read_again(types)
    reshaped.title, reshaped.shapes_given = graph.title, True
    return reshaped


def _read(text: str, options: LoadOptions, framework: str | None) -> Graph:
    if options.weights and not options.weights.is_file():
        raise GraphconvError(f"there is no weights file {options.weights}")
    if is_reference(text):
        found = registry.find(lambda converter: converter.recognises_reference(text))
        if found is None:
            raise GraphconvError("there is no such file")
        _refuse_cache(registry.converter(found), options)
        graph = registry.converter(found).read_reference(text, options)
    else:
        path = Path(text).expanduser()
        converter = _reader(path, framework)
        _refuse_cache(converter, options)
        with collector_paused():
            graph = converter.read(path, options)
        graph.source.path = path
    graph.source.files = tuple(filter(None, [graph.source.path, options.weights, *graph.source.files]))
    return graph


def _reader(path: Path, framework: str | None) -> Converter:
    """The converter that recognises a file or a folder. The one that the user named is asked first."""
    head = b"" if path.is_dir() else read_head(path)

    def claims(converter: Converter) -> bool:
        return converter.recognises(path, head) if head else converter.recognises_folder(path)

    if framework and claims(registry.converter(framework)):
        return registry.converter(framework)
    found = registry.find(claims)
    if found is None:
        raise GraphconvError(foreign_content(head or read_head(path), registry.frameworks(), path))
    if framework:
        raise GraphconvError(f"this is a file for {found}, not for {framework}; leave the framework's name out")
    return registry.converter(found)


def _refuse_cache(converter: Converter, options: LoadOptions) -> None:
    if not converter.takes_cache:
        options.refuse("cache", why="only a Hugging Face model can be built as a decoding step")


def _owner(thing: object) -> Converter:
    found = registry.find(lambda converter: converter.recognises_object(thing))
    if found is None:
        raise GraphconvError(f"a {type(thing).__name__} belongs to none of: {', '.join(registry.frameworks())}")
    return registry.converter(found)


def _tracer(function: Any, arguments: Sequence[Any]) -> Converter:
    """The converter of a module, of the object that a method is bound to, or else of the arguments."""
    things = [function, getattr(function, "__self__", None), *_leaves(arguments)] if callable(function) else []
    for thing in things:
        if found := registry.find(methodcaller("recognises_object", thing)):
            return registry.converter(found)
    found = registry.find(lambda converter: converter.traces_functions()) if callable(function) else None
    return registry.converter(found) if found else _owner(function)


def _leaves(thing: Any) -> Iterator[Any]:
    if isinstance(thing, Mapping | list | tuple):
        for each in thing.values() if isinstance(thing, Mapping) else thing:
            yield from _leaves(each)
    else:
        yield thing


@contextmanager
def _naming(source: str) -> Iterator[None]:
    """Put the source's name in front of an error's message, and keep the error's class."""
    try:
        yield
    except GraphconvError as error:
        named = copy.copy(error)
        named.args = (f"{source}: {error}",)
        raise named from error
    except OSError as error:
        raise GraphconvError(f"{source}: cannot read {error.filename or 'it'}: {error.strerror or error}") from error
