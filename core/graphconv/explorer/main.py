"""The adapter that lets Model Explorer's own page open our formats. Model Explorer imports this module by its name."""

from typing import Any

from model_explorer import Adapter, AdapterMetadata
from model_explorer.graph_builder import Graph

from graphconv.explorer.page import single_scene
from graphconv.loading import load


class GraphconvAdapter(Adapter):  # type: ignore[misc]
    metadata = AdapterMetadata(
        id="graphconv",
        name="graphconv",
        description="MegEngine, nnabla, ONNX and PyTorch files, with their costs",
        fileExts=["mge", "tm", "nnp", "nntxt", "prototxt", "onnx", "pt2"],
    )

    def convert(self, model_path: str, settings: dict[str, Any]) -> dict[str, Any]:
        return {"graphs": [Graph(**single_scene(load(model_path)).as_json())]}
