"""Model Explorer servers as context managers."""

import importlib.util
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import webbrowser
from pathlib import Path
from typing import ClassVar

from graphconv.errors import GraphconvError
from graphconv.explorer import client

_START_SECONDS = 120
_POLL_SECONDS = 0.05

open_servers: list["ModelExplorerServer"] = []
"""The servers that this process has running, innermost last."""


def require_model_explorer() -> None:
    if importlib.util.find_spec("model_explorer") is None:
        raise GraphconvError("Model Explorer needs the extra graphconv[explorer]")


def choose_port(wanted: int | None) -> int:
    """`wanted` if it is free. With None, the first free one of the usual ports, and with 0 any."""
    for port in [*client.USUAL_PORTS, 0] if wanted is None else [wanted]:
        try:
            with socket.create_server((client.HOST, port)) as probe:
                return int(probe.getsockname()[1])
        except (OSError, OverflowError) as error:
            refusal = error
    raise GraphconvError(f"port {wanted} is taken or cannot be used; choose another ({refusal})")


class ModelExplorerServer:
    """Runs a server, on localhost alone, for the length of a `with` block. Inside it, `view` does not block."""

    def __init__(self, open_in_browser: bool = True, port: int | None = None) -> None:
        self._open_in_browser = open_in_browser
        self._wanted_port = port
        self.port = port or 0
        """Where it listens, once it runs."""

    @property
    def url(self) -> str:
        return client.page_url(self.port)

    def __enter__(self) -> "ModelExplorerServer":
        require_model_explorer()
        self.port = choose_port(self._wanted_port)
        self._folder = Path(tempfile.mkdtemp(prefix="graphconv-"))
        served = self._folder / client.SERVED_FOLDER
        served.mkdir()
        self._views = 0
        # On Colab, Model Explorer would listen on every address. Uploads land in the folder, and go with it.
        environment = {key: value for key, value in os.environ.items() if key != "COLAB_RELEASE_TAG"}
        with (self._folder / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "graphconv.explorer.child", str(self.port), str(self._folder)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=log,
                env={**environment, "TMPDIR": str(served)},
                start_new_session=True,
            )
        open_servers.append(self)
        try:
            self._await_answer()
            if self._open_in_browser:
                webbrowser.open_new_tab(self.url)
        except BaseException:
            self._stop()
            raise
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                self._check_alive()
        finally:
            self._stop()

    def wait(self) -> None:
        """Serve until interrupted."""
        self._process.wait()
        self._check_alive()

    def _new_view(self) -> tuple[Path, str]:
        """A folder for one view's files, which lasts as long as the server, and the view's short address."""
        self._check_alive()
        self._views += 1
        return self._folder / client.SERVED_FOLDER / str(self._views), f"{self.url}view/{self._views}"

    def _await_answer(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not client.answers(self.port):
            self._check_alive()
            if time.monotonic() > deadline:
                raise GraphconvError(f"the Model Explorer server did not answer within {_START_SECONDS} seconds")
            time.sleep(_POLL_SECONDS)

    def _check_alive(self) -> None:
        if self._process.poll() is not None:
            last_words = (self._folder / "log").read_text("utf-8", "replace").strip().rpartition("\n")[2]
            cause = f": {last_words}" if last_words else ""
            raise GraphconvError(f"the Model Explorer server died with exit code {self._process.returncode}{cause}")

    def _stop(self) -> None:
        open_servers.remove(self)
        with self._process:
            self._process.kill()
        shutil.rmtree(self._folder, ignore_errors=True)


class SingletonModelExplorerServer:
    """Like ModelExplorerServer, but nested blocks share the outermost one's server."""

    server: ClassVar[ModelExplorerServer | None] = None
    num_open: ClassVar[int] = 0

    def __init__(self, open_in_browser: bool = True, port: int | None = None) -> None:
        self._candidate = ModelExplorerServer(open_in_browser, port)

    def __enter__(self) -> ModelExplorerServer:
        shared = SingletonModelExplorerServer
        shared.server = shared.server or self._candidate.__enter__()
        shared.num_open += 1
        return shared.server

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        shared = SingletonModelExplorerServer
        shared.num_open -= 1
        if shared.server and not shared.num_open:
            server, shared.server = shared.server, None
            server.__exit__(error_type)
