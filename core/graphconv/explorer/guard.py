"""Limits a Model Explorer server to the files of one folder, and to pages of its own.

A stock server reads any file that its user can read, for whoever reaches the port. Through DNS rebinding that
includes a web page on another site, so the request's Host is checked too.
"""

import json
import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

_LOCAL_NAMES = ("localhost", "127.0.0.1", "::1")
_API_PREFIXES = ("/api/", "/apipost/", "/apistream/")


def refusal(request: Any, folder: Path) -> str | None:
    """Why this Flask request is not served, or None if it is."""
    if urlsplit(f"//{request.headers.get('Host', '')}").hostname not in _LOCAL_NAMES:
        return "this server answers to localhost alone"
    if request.path.startswith(_API_PREFIXES) and _comes_from_another_site(request):
        return "this server answers its own page alone"
    if not all(_lies_in(path, folder) for path in _named_paths(request)):
        return "this server reads only its own views and uploaded files; upload the model, or use graphconv view"
    return None


def _comes_from_another_site(request: Any) -> bool:
    origin = request.headers.get("Origin")
    if origin is not None and urlsplit(origin).netloc != request.headers["Host"]:
        return True
    return request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")


def _named_paths(request: Any) -> list[object]:
    """The files that the request asks the server to read: as text, or through an adapter."""
    paths: list[object] = []
    if request.path.endswith("/read_text_file"):
        paths += request.args.getlist("path")
    if request.path.endswith("/send_command"):
        command = request.get_json() if request.method == "POST" else json.loads(request.args.get("json", "{}"))
        paths.append(command.get("modelPath"))
    return paths


def _lies_in(path: object, folder: Path) -> bool:
    if not isinstance(path, str) or not Path(path).is_absolute():
        return False
    real = Path(os.path.realpath(path))
    return real.is_relative_to(folder.resolve()) and real.is_file()
