"""Writes files whole or not at all."""

import os
import uuid
from pathlib import Path

from graphconv.errors import GraphconvError


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Replace `path` in one step, so that a failure or an interrupt leaves what was there."""
    target = Path(path)
    data = text.encode("utf-8", "backslashreplace")
    try:
        if target.exists() and not target.is_file():  # a pipe or a device cannot be replaced
            target.write_bytes(data)
        else:
            _replace(target.resolve(), data)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise GraphconvError(f"cannot write {target}: {error.strerror or error}") from error


def _replace(target: Path, data: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".graphconv-{uuid.uuid4().hex}.part")
    try:
        draft.write_bytes(data)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
