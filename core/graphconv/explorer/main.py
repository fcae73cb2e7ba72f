"""The adapter that lets Model Explorer's own page open our formats. Model Explorer imports this module by its name."""

from pathlib import Path
from typing import Any

from model_explorer import Adapter, AdapterMetadata
from model_explorer.graph_builder import Graph

from graphconv.errors import GraphconvError
from graphconv.explorer.page import single_scene
from graphconv.loading import load
from graphconv.stats import measure


class GraphconvAdapter(Adapter):  # type: ignore[misc]
    metadata = AdapterMetadata(
        id="graphconv",
        name="graphconv",
        description="MegEngine, nnabla, ONNX, PyTorch and Keras files, with their costs",
        fileExts=["mge", "tm", "nnp", "nntxt", "prototxt", "onnx", "pt2", "keras", "h5"],
    )

    def convert(self, model_path: str, settings: dict[str, Any]) -> dict[str, Any]:
        path = Path(model_path).expanduser()
        if not path.is_file() or path.suffix.lower().lstrip(".") not in self.metadata.fileExts:
            # A request must not be able to name Python code, which loading would run.
            raise GraphconvError(f"{model_path} is no model file that this adapter opens")
        return {"graphs": [Graph(**single_scene(measure(load(path))).as_json())]}
