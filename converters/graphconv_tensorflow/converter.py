"""The entry point. It is imported to sniff every file, so all else is imported when needed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from graphconv.convert import Converter, Graph, GraphconvError, LoadOptions, read_head
from graphconv_tensorflow.read.formats import file_format, folder_format


class TensorFlowConverter(Converter):
    packages = ("tensorflow", "keras", "tf_keras")

    def recognises(self, path: Path, head: bytes) -> bool:
        return file_format(path, head) is not None

    def recognises_folder(self, path: Path) -> bool:
        return folder_format(path) is not None

    def recognises_object(self, thing: object) -> bool:
        """Protobuf's generated classes do not say which package they are from."""
        message = getattr(getattr(type(thing), "DESCRIPTOR", None), "full_name", "")
        return message in ("tensorflow.GraphDef", "tensorboard.GraphDef") or super().recognises_object(thing)

    def counted_ops(self) -> Mapping[str, bool]:
        from graphconv_tensorflow.build.coverage import counted_ops

        return counted_ops()

    def read(self, path: Path, options: LoadOptions) -> Graph:
        from graphconv_tensorflow.build.files import from_file

        found = folder_format(path) if path.is_dir() else file_format(path, read_head(path))
        if found is None:
            raise GraphconvError("this is no file of TensorFlow, Keras or TFLite")
        return from_file(path, found, options)

    def from_object(self, thing: Any, options: LoadOptions) -> Graph:
        from graphconv_tensorflow.build.live import from_object

        return from_object(thing, options)

    def trace(self, module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Graph:
        from graphconv_tensorflow.build.live import trace

        return trace(module, args, kwargs)
