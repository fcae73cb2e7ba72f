"""The entry point. It imports the readers only once a file or an object has turned out to be nnabla's."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from graphconv.convert import Array, Converter, Graph, GraphconvError, LoadOptions, import_extra, note_hidden_work
from graphconv_nnabla.read.formats import format_of


class NnablaConverter(Converter):
    packages = ("nnabla",)
    weights_suffixes = (".h5", ".protobuf")

    def recognises(self, path: Path, head: bytes) -> bool:
        return format_of(path, head) is not None

    def recognises_object(self, thing: object) -> bool:
        members = ("variables", "parameters", "inputs", "functions")
        return super().recognises_object(thing) or all(hasattr(thing, member) for member in members)

    def counted_ops(self) -> Mapping[str, bool]:
        from graphconv_nnabla.ops import OPS

        return OPS.coverage()

    def read(self, path: Path, options: LoadOptions) -> Graph:
        from graphconv_nnabla.build.graph import build
        from graphconv_nnabla.read.containers import read_project

        return build(read_project(path).choose(options), options)

    def from_object(self, thing: Any, options: LoadOptions) -> Graph:
        from graphconv_nnabla.build.graph import build
        from graphconv_nnabla.read.graph_defs import project_of

        return build(project_of(thing).choose(options), options)

    def trace(self, module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Graph:
        import_extra("nnabla", "nnabla", "tracing a module")
        from graphconv_nnabla.build.graph import build
        from graphconv_nnabla.read.live import traced_network

        graph = build(traced_network(module, args, kwargs), LoadOptions())
        note_hidden_work(graph)
        return graph

    def from_variables(self, leaves: Sequence[Any], names: Sequence[str], model: Any) -> Graph:
        import_extra("nnabla", "nnabla", "drawing a variable")
        from graphconv_nnabla.build.graph import build
        from graphconv_nnabla.read.live import network_behind

        return build(network_behind(leaves, names, model), LoadOptions())

    def write_weights(self, path: Path, arrays: Mapping[str, Array]) -> None:
        """The suffix chooses the format, as it does when nnabla loads the file."""
        from graphconv_nnabla.write import write_hdf5, write_protobuf

        writers = {".h5": write_hdf5, ".protobuf": write_protobuf}
        if path.suffix not in writers:
            raise GraphconvError(f"nnabla reads weights from .h5 and .protobuf files, so it could not read {path.name}")
        writers[path.suffix](path, arrays)
