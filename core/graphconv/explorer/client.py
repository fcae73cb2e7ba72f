"""Talks to a Model Explorer server on this machine."""

import json
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import quote

from graphconv.errors import GraphconvError

HOST = "127.0.0.1"
USUAL_PORTS = range(8080, 8100)
"""Where Model Explorer listens unless told otherwise."""


def _request(port: int, path: str, body: str | None, timeout: float) -> bytes:
    with closing(HTTPConnection(HOST, port, timeout=timeout)) as connection:
        connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        if response.status != 200:
            raise HTTPException(f"status {response.status}")
        return response.read(100)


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
    try:
        _request(port, "/apipost/v1/update_config", json.dumps(config), timeout=30)
    except (OSError, HTTPException) as error:
        raise GraphconvError(f"the Model Explorer server on port {port} does not answer: {error}") from error
