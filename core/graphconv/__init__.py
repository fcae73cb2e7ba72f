"""Draw, measure, compare and export neural nets from PyTorch, ONNX, TensorFlow, MegEngine and nnabla.

The names below are the public interface. Each is imported on first use, so `import graphconv` loads no framework.
"""

import importlib
from typing import TYPE_CHECKING, Any

from graphconv.errors import GraphconvError

if TYPE_CHECKING:
    from graphconv.compare import diff
    from graphconv.explorer import view
    from graphconv.export.exporting import export
    from graphconv.export.transfer.transferring import transfer
    from graphconv.ir import Graph
    from graphconv.loading import load, run, trace
    from graphconv.stats import measure
    from graphconv.tensorboard.node_defs import to_node_defs
    from graphconv.tensorboard.writer import TBGraphWriter

__version__ = "0.2.0"
__all__ = [
    "Graph",
    "GraphconvError",
    "TBGraphWriter",
    "diff",
    "export",
    "load",
    "measure",
    "run",
    "to_node_defs",
    "trace",
    "transfer",
    "view",
]

_HOMES = {
    "Graph": "ir",
    "TBGraphWriter": "tensorboard.writer",
    "diff": "compare",
    "export": "export.exporting",
    "load": "loading",
    "measure": "stats",
    "run": "loading",
    "to_node_defs": "tensorboard.node_defs",
    "trace": "loading",
    "transfer": "export.transfer.transferring",
    "view": "explorer",
}

# Python binds a subpackage's name here when it is first imported, which would hide the function `export`.
importlib.import_module("graphconv.export")
del globals()["export"]


def __getattr__(name: str) -> Any:
    if name in ("explorer", "testing"):
        return importlib.import_module(f"graphconv.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'graphconv' has no attribute {name!r}")
    return getattr(importlib.import_module(f"graphconv.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
