"""Opens one net, or two side by side."""

import tempfile
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from graphconv.explorer import client
from graphconv.explorer.page import paired_scenes, single_scene, write_page
from graphconv.explorer.scene import Scene
from graphconv.explorer.server import ModelExplorerServer, open_servers
from graphconv.loading import load
from graphconv.pairing import match_shapes


def view(
    graph: Any,
    other: Any = None,
    *,
    port: int | None = None,
    open_in_browser: bool = True,
    reuse_server: bool = True,
    **compare_options: Any,
) -> str:
    """Show a net in Model Explorer, and return the page's URL. A net is a Graph, or anything that `load` reads.

    With `other`, the two are compared (`compare_options` are those of `diff`) and shown side by side.
    With `reuse_server`, the tabs of a running server switch to the net and the call returns at once: that of an
    enclosing ModelExplorerServer, or else one on `port` or on the usual ports. Otherwise it serves until Ctrl-C.
    """
    if other is None:
        scenes = [single_scene(load(graph))]
    else:
        from graphconv.compare import diff

        a, b = match_shapes(load(graph), load(other))
        scenes = paired_scenes(a, b, diff(a, b, **compare_options))
    return (reuse_server and _reuse(scenes, port, open_in_browser)) or _serve(scenes, port, open_in_browser)


def _reuse(scenes: Sequence[Scene], port: int | None, open_in_browser: bool) -> str | None:
    own = next((server for server in reversed(open_servers) if port in (None, server.port)), None)
    port = own.port if own else next(filter(client.answers, client.USUAL_PORTS if port is None else [port]), None)
    if port is None:
        return None
    # Another program's server reads the files after this one has ended, so they have to stay.
    data = write_page(scenes, own._new_folder() if own else Path(tempfile.mkdtemp(prefix="graphconv-")))
    client.switch_tabs(port, data)
    url = client.page_url(port, data)
    if open_in_browser and not own and len(scenes) > 1:  # a stock server cannot switch a tab to two panes
        webbrowser.open_new_tab(url)
    return url


def _serve(scenes: Sequence[Scene], port: int | None, open_in_browser: bool) -> str:
    with ModelExplorerServer(open_in_browser=False, port=port) as server:
        url = client.page_url(server.port, write_page(scenes, server._new_folder()))
        with suppress(KeyboardInterrupt):  # it may come as soon as the address is out
            print(f"Model Explorer is ready. Press Ctrl-C to stop it.\n{url}", flush=True)
            if open_in_browser:
                webbrowser.open_new_tab(url)
            server.wait()
    return url
