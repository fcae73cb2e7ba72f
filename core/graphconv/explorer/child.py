"""The server's process: `python -m graphconv.explorer.child PORT FOLDER`.

It ends when its standard input closes, so it cannot outlive its parent, however that one ends.
"""

import os
import shutil
import sys
import threading
from pathlib import Path
from typing import Any

from graphconv.explorer.client import HOST, PAGE_FILE, SERVED_FOLDER
from graphconv.explorer.guard import refusal

_EXTENSIONS = ["graphconv.explorer"]


def serve(port: int, folder: str) -> None:
    threading.Thread(target=_end_with_parent, args=(folder,), daemon=True).start()
    # Model Explorer imports torch if it can, which takes seconds and serves only an adapter that we replace.
    sys.modules["torch"] = None  # type: ignore[assignment]
    from model_explorer import server
    from model_explorer.config import ModelExplorerConfig

    del sys.modules["torch"]

    class Config(ModelExplorerConfig):  # type: ignore[misc]
        """Lets a client name the whole page, panes and all, which the stock config cannot express."""

        page = ""

        def set_transferrable_data(self, data: dict[str, Any]) -> None:
            super().set_transferrable_data(data)
            self.page = data.get("page", "")

        def to_url_param_value(self) -> str:
            return self.page or str(super().to_url_param_value())

    class Dispatcher(type(server.server_directive_dispatcher)):  # type: ignore[misc]
        """Keeps a page for a tab that is still loading, so that nobody has to sleep until it listens."""

        waiting: str | None = None

        def broadcast(self, msg: str) -> None:
            self.waiting = None if self.listeners else msg
            super().broadcast(msg)

        def listen(self) -> Any:
            queue = super().listen()
            if self.waiting:
                self.broadcast(self.waiting)
            return queue

    server.flask.Flask = _guarded_app(server.flask, Path(folder, SERVED_FOLDER))
    server.server_directive_dispatcher = Dispatcher()
    server._check_new_version = lambda *_: dict.fromkeys(("version", "runningVersion", "releaseUrl"), "")
    server.start(HOST, port, Config(), no_open_in_browser=True, extensions=_EXTENSIONS, skip_health_check=True)


def _guarded_app(flask: Any, served: Path) -> Any:
    """Stands in for the class `Flask`, since Model Explorer makes its app and starts it in one call."""
    make_stock_app = flask.Flask

    def check_request() -> Any:
        reason = refusal(flask.request, served)
        return None if reason is None else ({"error": reason}, 403)

    def open_view(name: str) -> Any:
        """A view's short address leads to its full one."""
        page = served / name / PAGE_FILE
        if not name.isalnum() or not page.is_file():
            flask.abort(404)
        return flask.redirect(f"/?data={page.read_text('utf-8')}")

    def make_app(name: str) -> Any:
        app = make_stock_app(name)
        app.before_request(check_request)
        app.add_url_rule("/view/<name>", view_func=open_view)
        return app

    return make_app


def _end_with_parent(folder: str) -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    serve(int(sys.argv[1]), sys.argv[2])
