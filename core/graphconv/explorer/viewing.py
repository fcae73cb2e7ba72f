"""Opens one net, or two side by side."""

import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from graphconv.errors import GraphconvError
from graphconv.explorer import client
from graphconv.explorer.page import page_data, paired_scenes, single_scene
from graphconv.explorer.scene import Scene
from graphconv.explorer.server import ModelExplorerServer, open_servers
from graphconv.files import write_text
from graphconv.loading import load
from graphconv.stats import Report, measure


def view(
    graph: Any,
    other: Any = None,
    *,
    port: int | None = None,
    open_in_browser: bool = True,
    reuse_server: bool = True,
    **compare_options: Any,
) -> str:
    """Show a net in Model Explorer, and return the page's URL. A net is a Graph, a Report or what `load` reads.

    With `other`, the two are compared (`compare_options` are those of `diff`) and shown side by side.
    With `reuse_server`, the tabs of a running server switch to the net and the call returns at once: that of an
    enclosing ModelExplorerServer, or else one on `port` or on the usual ports. Otherwise it serves until Ctrl-C.
    """
    if other is not None:
        from graphconv.compare import diff

        nets = (net.graph if isinstance(net, Report) else net for net in (graph, other))
        comparison = diff(*nets, **compare_options)
        scenes = paired_scenes(comparison)
    elif compare_options:
        raise GraphconvError(f"{', '.join(compare_options)} would apply to a comparison, but only one net is given")
    else:
        scenes = [single_scene(graph if isinstance(graph, Report) else measure(load(graph)))]
    url = _reuse(scenes, port, open_in_browser) if reuse_server else None
    return url or serve(scenes, port, open_in_browser)


def serve(scenes: Sequence[Scene], port: int | None, open_in_browser: bool) -> str:
    """Start a server for the scenes, print its address, and serve until Ctrl-C."""
    with ModelExplorerServer(open_in_browser=False, port=port) as server:
        url, _ = _add_view(server, scenes)
        with suppress(KeyboardInterrupt):  # it may come as soon as the address is out
            print(f"Model Explorer is ready. Press Ctrl-C to stop it.\n{url}", flush=True)
            if open_in_browser:
                webbrowser.open_new_tab(url)
            server.wait()
    return url


def _reuse(scenes: Sequence[Scene], port: int | None, open_in_browser: bool) -> str | None:
    """Switch the tabs of a running server to the scenes. Return None if there is no such server."""
    for server in reversed(open_servers):
        if port in (None, server.port):
            url, data = _add_view(server, scenes)
            client.switch_tabs(server.port, data)
            return url
    port = next(filter(client.answers, client.USUAL_PORTS if port is None else [port]), None)
    if port is None:
        return None
    data = page_data(scenes, partial(client.upload, port))
    client.switch_tabs(port, data)
    url = client.page_url(port, data)
    if open_in_browser and len(scenes) > 1:  # a stock server cannot switch a tab to two panes
        webbrowser.open_new_tab(url)
    return url


def _add_view(server: ModelExplorerServer, scenes: Sequence[Scene]) -> tuple[str, dict[str, Any]]:
    """Write the scenes' files where our own server reads them. Return the short address, and the page's data."""
    folder, url = server._new_view()

    def store(name: str, text: str) -> str:
        write_text(folder / name, text)
        return str(folder / name)

    data = page_data(scenes, store)
    store(client.PAGE_FILE, client.encoded(data))
    return url, data
