"""The interface between the core and a framework."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from graphconv.convert.options import LoadOptions
from graphconv.errors import GraphconvError
from graphconv.ir import Array, Graph


class Converter:
    """Subclass this, and list the class in the entry-point group `graphconv.converters`.

    Every converter is imported to ask whose a file is, so its module must import nothing heavy.
    Error messages need not name the file: the core adds that.
    """

    packages: ClassVar[tuple[str, ...]] = ()
    """The top-level packages whose objects it converts."""
    takes_cache: ClassVar[bool] = False
    """Whether it reads `LoadOptions.cache`. For any other converter, graphconv refuses that option."""
    weights_suffixes: ClassVar[tuple[str, ...]] = ()
    """The suffixes of the weights files that `write_weights` writes."""

    def recognises(self, path: Path, head: bytes) -> bool:
        """Whether the content is this framework's, readable or not. `head` is the file's first 4 KiB."""
        return False

    def recognises_folder(self, path: Path) -> bool:
        """Whether a folder holds a model of this framework. `read` then gets the folder."""
        return False

    def traces_functions(self) -> bool:
        """Whether to trace a plain function whose arguments belong to no framework."""
        return False

    def recognises_reference(self, text: str) -> bool:
        """Whether `text`, which is no file, names a net, as `package.module:Name` does."""
        return False

    def recognises_object(self, thing: object) -> bool:
        return any(cls.__module__.partition(".")[0] in self.packages for cls in type(thing).__mro__)

    def counted_ops(self) -> Mapping[str, bool]:
        """Each native op that it counts, and whether the op also runs. The docs' tables are made from this."""
        return {}

    def read(self, path: Path, options: LoadOptions) -> Graph:
        raise GraphconvError("this framework has no files")

    def read_reference(self, text: str, options: LoadOptions) -> Graph:
        raise GraphconvError("there is no such file")

    def from_object(self, thing: Any, options: LoadOptions) -> Graph:
        """Convert a live object that holds a graph."""
        raise GraphconvError(f"a {type(thing).__name__} holds no graph; for a module, use graphconv.trace")

    def trace(self, module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Graph:
        """Call a module and record what it does."""
        raise GraphconvError(f"a {type(module).__name__} cannot be traced; try graphconv.load")

    def from_variables(self, leaves: Sequence[Any], names: Sequence[str], model: Any) -> Graph:
        """Walk back from computed variables, one output name each. `model`, if not None, lends its names."""
        raise GraphconvError(f"a {type(leaves[0]).__name__} is no variable; try graphconv.load")

    def write_weights(self, path: Path, arrays: Mapping[str, Array]) -> None:
        """Write arrays, by their names in a net of this framework, as the weights file that `path`'s suffix names."""
        raise GraphconvError(f"graphconv cannot write weights as {path.suffix or path.name}; use .safetensors or .npz")
