"""Parses protobuf's text format. It names its fields, so no schema is needed."""

import re
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from graphconv.errors import GraphconvError
from graphconv.ir import Array
from graphconv.ir.limits import MAX_NESTING, check_limit

Message: TypeAlias = dict[str, list[Any]]
"""The values of each field: Messages, and scalars as text. A parameter's `data` holds functions that give arrays."""

_GAP = r"[\s,;]*(?:#.*(?:\n[\s,;]*|\Z))*"
_SCALAR = r""""([^"\\\n]*(?:\\.[^"\\\n]*)*)"|'([^'\\\n]*(?:\\.[^'\\\n]*)*)'|([-+.\w]+)"""
_FIELD = re.compile(rf"{_GAP}(?:(\w+)\s*(?:(?::\s*)?([{{<\[])|:\s*(?:{_SCALAR}))|([}}>])|(\Z))")
_ITEM = re.compile(rf"{_GAP}(?:()(?:([{{<])|{_SCALAR})|(\])|(\Z))")
"""One element of a list. Its groups are those of a field."""
_OPEN, _WORD, _CLOSE, _END = 2, 5, 6, 7
_AFTER_DATA = re.compile(r"[}>#]|need_grad|shape|variable_name|\Z")
_BETWEEN_NUMBERS = re.compile(r"data\s*:|[\[\],;]|(?<=\d)[fF]")


def parse(content: bytes) -> Message:
    text = content.decode("utf-8-sig", "replace")
    root: Message = {}
    message, list_name, at = root, "", 0
    enclosing: list[tuple[Message, str]] = []
    while True:
        match = (_ITEM if list_name else _FIELD).match(text, at)
        if match is None:
            raise _error(text, at, "cannot be read")
        name, found, start, at = match[1] or list_name, match.lastindex or _END, at, match.end()
        if name == "data" and len(enclosing) == 1:
            at = _step_over_data(text, start, at, message)
        elif found == _OPEN:
            enclosing.append((message, list_name))
            check_limit(len(enclosing), MAX_NESTING, "the nesting of blocks")
            message, list_name = (message, name) if match[_OPEN] == "[" else (_add(message, name, {}), "")
        elif found <= _WORD:
            _add(message, name, _unescaped(match[found], text, at))
        elif found == _CLOSE and enclosing:
            message, list_name = enclosing.pop()
        elif found == _END and not enclosing:
            return root
        else:
            raise _error(text, at, "is cut short" if enclosing else "closes a block that is not open")


def _add(message: Message, name: str, value: Any) -> Any:
    message.setdefault(name, []).append(value)
    return value


def _step_over_data(text: str, start: int, at: int, parameter: Message) -> int:
    """A run of numbers is parsed only when the net runs."""
    after = _AFTER_DATA.search(text, at)
    end = after.start() if after else len(text)
    _add(parameter, "data", partial(_numbers, text, start, end))
    return end


def _numbers(text: str, start: int, end: int) -> Array:
    try:
        return np.array(_BETWEEN_NUMBERS.sub(" ", re.sub("#.*", "", text[start:end])).split(), np.float32)
    except ValueError as error:
        raise _error(text, start, "begins weights that are not all numbers") from error


def _unescaped(scalar: str, text: str, at: int) -> str:
    if "\\" not in scalar:
        return scalar
    from google.protobuf.text_encoding import CUnescape

    try:
        return CUnescape(scalar).decode("utf-8", "replace")
    except ValueError as error:
        raise _error(text, at - 1, "has a bad escape") from error


def _error(text: str, at: int, problem: str) -> GraphconvError:
    line = text.count("\n", 0, len(text) - len(text[at:].lstrip())) + 1
    return GraphconvError(f"the network's text {problem} at line {line}; save or download the file again")
