"""Talks to a Model Explorer server on this machine."""

import json
import os
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import quote

from graphconv.errors import GraphconvError

HOST = "127.0.0.1"
USUAL_PORTS = range(8080, 8100)
"""Where Model Explorer listens unless told otherwise."""
SERVED_FOLDER = "served"
"""The one folder, within a server's own, whose files it hands out."""
PAGE_FILE = "page.txt"
"""In a view's folder: the query of its page."""
_LONGEST_ANSWER = 1 << 16


def _request(port: int, path: str, body: bytes | None, timeout: float, content_type: str = "application/json") -> bytes:
    with closing(HTTPConnection(HOST, port, timeout=timeout)) as connection:
        connection.request("POST" if body else "GET", path, body, {"Content-Type": content_type})
        response = connection.getresponse()
        if response.status != 200:
            raise HTTPException(f"status {response.status}")
        return response.read(_LONGEST_ANSWER)


def answers(port: int) -> bool:
    """Whether a Model Explorer listens there."""
    try:
        return _request(port, "/check_health", None, timeout=1) == b"model_explorer_ok"
    except (OSError, HTTPException):
        return False


def encoded(data: dict[str, Any]) -> str:
    return quote(json.dumps(data, separators=(",", ":")))


def page_url(port: int, data: dict[str, Any] | None = None) -> str:
    return f"http://localhost:{port}/" + (f"?data={encoded(data)}" if data else "")


def switch_tabs(port: int, data: dict[str, Any]) -> None:
    """Make the server's open tabs show another page. Only our own servers read `page`, which has the panes too."""
    config = {
        "graphs_list": "[]",
        "model_sources": data["models"],
        "node_data_sources": data["nodeData"],
        "node_data_target_models": data["nodeDataTargets"],
        "page": encoded(data),
    }
    _post(port, "/apipost/v1/update_config", json.dumps(config).encode(), "application/json")


def upload(port: int, name: str, text: str) -> str:
    """Give a file to another program's server, and return the path under which that server reads it."""
    boundary = os.urandom(16).hex()
    header = f'Content-Disposition: form-data; name="file"; filename="{name}"'
    body = f"--{boundary}\r\n{header}\r\n\r\n{text}\r\n--{boundary}--\r\n"
    answer = _post(port, "/apipost/v1/upload", body.encode(), f"multipart/form-data; boundary={boundary}")
    return str(json.loads(answer)["path"])


def _post(port: int, path: str, body: bytes, content_type: str) -> bytes:
    try:
        return _request(port, path, body, timeout=30, content_type=content_type)
    except (OSError, HTTPException) as error:
        raise GraphconvError(f"the Model Explorer server on port {port} does not answer: {error}") from error
