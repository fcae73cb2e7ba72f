"""Parses protobuf's text format (`.pbtxt`, `.prototxt`). The text names its fields, so no schema is needed."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphconv.convert.readers.protobuf import Message
from graphconv.errors import GraphconvError
from graphconv.ir import Array
from graphconv.ir.limits import MAX_GRAPH_BYTES, MAX_NESTING, check_limit

_GAP = r"[\s,;]*(?:#.*(?:\n[\s,;]*|\Z))*"
_QUOTED = r""""[^"\\\n]*(?:\\.[^"\\\n]*)*"|'[^'\\\n]*(?:\\.[^'\\\n]*)*'"""
_SCALAR = rf"(?P<strings>(?:{_QUOTED})(?:\s*(?:{_QUOTED}))*)|(?P<word>[-+.\w]+)"
_FIELD = re.compile(
    rf"{_GAP}(?:(?P<name>\w+)\s*(?:(?::\s*)?(?P<open>[{{<\[])|:\s*(?:{_SCALAR}))|(?P<close>[}}>])|(?P<end>\Z))"
)
_LIST_ITEM = re.compile(rf"{_GAP}(?:(?P<name>)(?:(?P<open>[{{<])|{_SCALAR})|(?P<close>\])|(?P<end>\Z))")
_STRING = re.compile(_QUOTED)


class WeightsField(NamedTuple):
    """A repeated `float` field whose numbers are stepped over, and parsed only when `Message.floats` asks for them."""

    message: str
    """The name of the field that holds its message."""
    name: str
    siblings: Sequence[str]
    """The other fields of that message. One of them, or the end of the message, ends a run of numbers."""


class _Block(NamedTuple):
    """A message or a list that is open, with the name of its field. A list adds to the message around it."""

    message: Message
    name: str
    is_list: bool


def parse(content: bytes | memoryview, weights: WeightsField | None = None) -> Message:
    """The message in UTF-8 text. An error names the line."""
    check_limit(len(content), MAX_GRAPH_BYTES, "the byte size of the text")
    text = str(content, "utf-8-sig", "replace")
    blocks = [_Block(Message(), "", False)]
    position = 0
    while True:
        block = blocks[-1]
        match = (_LIST_ITEM if block.is_list else _FIELD).match(text, position)
        if match is None:
            raise _error(text, position, "cannot be read")
        name, token = match["name"] or block.name, match.lastgroup
        start, position = position, match.end()
        if weights and match["name"] == weights.name and block.name == weights.message:
            position = _end_of_numbers(text, position, weights)
            _add(block, name, partial(_numbers, text, start, position, name))
        elif token == "word":
            _add(block, name, match[token])
        elif token == "strings":
            _add(block, name, _unquoted(match[token], text, position))
        elif token == "open":
            check_limit(len(blocks), MAX_NESTING, "the nesting of blocks")
            is_list = match[token] == "["
            blocks.append(_Block(block.message if is_list else _add(block, name, Message()), name, is_list))
        elif token == "close" and len(blocks) > 1:
            blocks.pop()
        elif token == "end" and len(blocks) == 1:
            return block.message
        else:
            raise _error(text, position, "is cut short" if token == "end" else "closes a block that is not open")


def _add(block: _Block, name: str, value: Any) -> Any:
    block.message.setdefault(name, []).append(value)
    return value


def _end_of_numbers(text: str, position: int, weights: WeightsField) -> int:
    after = re.compile("|".join(["[}>#]", *weights.siblings])).search(text, position)
    return after.start() if after else len(text)


def _numbers(text: str, start: int, end: int, name: str) -> Array:
    between_numbers = rf"#.*|{name}\s*:|[\[\],;]|(?<=\d)[fF]"
    try:
        return np.array(re.sub(between_numbers, " ", text[start:end]).split(), np.float32)
    except ValueError as error:
        raise _error(text, start, "begins weights that are not all numbers") from error


def _unquoted(strings: str, text: str, position: int) -> bytes:
    """Strings that follow each other are one value. Escapes stand for bytes, so the value need not be text."""
    joined = "".join([string[1:-1] for string in _STRING.findall(strings)])
    if "\\" not in joined:
        return joined.encode()
    from google.protobuf.text_encoding import CUnescape

    try:
        return bytes(CUnescape(joined))
    except ValueError as error:
        raise _error(text, position - 1, "has a bad escape") from error


def _error(text: str, position: int, problem: str) -> GraphconvError:
    next_word = len(text) - len(text[position:].lstrip())
    line = text.count("\n", 0, next_word) + 1
    return GraphconvError(f"the text {problem} at line {line}")
