"""Opens exported programs in Model Explorer, by the signatures of `executorch.devtools.visualization`."""

import warnings
from typing import Any

import graphconv
from graphconv.convert import GraphconvError, LoadOptions

_LOOPBACK = ("localhost", "127.0.0.1")
_UNUSED = ("config", "extensions", "cors_host", "colab_height", "watch")


def visualize(visualizable: Any, reuse_server: bool = True, no_open_in_browser: bool = False, **kwargs: Any) -> str:
    """Show an ExportedProgram, an EdgeProgramManager or an ExecutorchProgramManager, and return the page's URL.

    With `reuse_server`, a running server shows it and the call returns at once; otherwise it serves until Ctrl-C.
    `port=` picks the server's port.
    """
    return _show(visualizable, None, reuse_server, no_open_in_browser, kwargs)


def visualize_graph(
    graph_module: Any, exported_program: Any, reuse_server: bool = True, no_open_in_browser: bool = False, **kwargs: Any
) -> str:
    """Like `visualize`, with `graph_module` in the place of the program's own: the result of a pass, say."""
    return _show(exported_program, graph_module, reuse_server, no_open_in_browser, kwargs)


def _show(program: Any, graph_module: Any, reuse_server: bool, no_browser: bool, options: dict[str, Any]) -> str:
    port = options.pop("port", None)
    if (host := options.pop("host", _LOOPBACK[0])) not in _LOOPBACK:
        raise GraphconvError(f"Model Explorer serves any of your files with no login, so it cannot listen on {host}")
    for name in options:
        if name not in _UNUSED:
            raise TypeError(f"unexpected keyword argument {name!r}")
        warnings.warn(f"graphconv makes no use of {name}=", stacklevel=3)

    from graphconv_torch.read.exported.fx import read_program
    from graphconv_torch.read.exported.loading import graph_of
    from graphconv_torch.read.sources import exported_program

    graph = graph_of(read_program(exported_program(program, LoadOptions()), graph_module), LoadOptions(), trusted=True)
    graph.title = type(program).__name__
    return graphconv.view(graph, port=port, open_in_browser=not no_browser, reuse_server=reuse_server)
