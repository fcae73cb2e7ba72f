"""Lines of styled text, laid out for the terminal at hand.

rich colours them, but it takes longer to import than most reports take to make, so plain output does without.
"""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TextIO, TypeAlias

from graphconv.ir.names import printable


class Span(NamedTuple):
    text: str
    style: str = ""
    """As rich spells it: `bold red`."""


Line: TypeAlias = list[Span]

_GLYPHS = {"×": "x", "·": "-", "…": "...", "≥": ">=", "→": "->", "│": "|", "├": "|", "└": "`", "─": "-", "█": "#"}
_EIGHTHS = "▏▎▍▌▋▊▉"
_TO_ASCII = str.maketrans({**_GLYPHS, **dict(zip(_EIGHTHS, "...####", strict=True))})
_ONE_CELL = str.maketrans(dict.fromkeys([*_GLYPHS, *_EIGHTHS], "."))
_GAP = "  "
_NARROWEST = 6


def cells(text: str) -> int:
    """How many columns `text` takes."""
    if text.isascii() or text.translate(_ONE_CELL).isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def bar(part: int, whole: int, width: int) -> str:
    """A bar that is `width` long for the whole."""
    full, eighths = divmod((16 * width * part // whole + 1) // 2 if whole else 0, 8)
    return "█" * full + (_EIGHTHS[eighths - 1] if eighths else "")


@dataclass(frozen=True)
class Screen:
    width: int = 80
    height: int = 80
    encoding: str = "utf-8"

    @classmethod
    def of(cls, stream: TextIO) -> "Screen":
        """A pipe counts as 80 columns, unless COLUMNS says otherwise."""
        width, height = shutil.get_terminal_size((cls.width, cls.height))
        return cls(max(width, 40), height, getattr(stream, "encoding", None) or cls.encoding)

    def safe(self, text: str) -> str:
        """`text` without control characters, in characters that the screen has."""
        text = printable(text, "?")
        if text.isascii() or self.encoding.lower().startswith("utf"):
            return text
        return text.translate(_TO_ASCII).encode(self.encoding, "replace").decode(self.encoding)

    def cut(self, text: str, width: int) -> str:
        """`text` within `width` columns. It loses its middle, since names differ at both ends."""
        text = self.safe(text)
        if cells(text) <= width:
            return text
        mark = self.safe("…")
        for kept in range(width - len(mark), 0, -1):
            shorter = text[: kept // 2] + mark + text[kept // 2 - kept :]
            if cells(shorter) <= width:
                return shorter
        return mark[:width]

    def paragraph(self, text: str, style: str = "", indent: str = "") -> list[Line]:
        """`text`, wrapped. Lines after the first start with `indent`."""
        text = self.safe(text)
        width = self.width if cells(text) == len(text) else self.width // 2
        lines = textwrap.wrap(text, width, subsequent_indent=indent, break_on_hyphens=False)
        return [[Span(line, style)] for line in lines]

    def table(
        self, rows: Sequence[Sequence[Span]], align: str, yielding: Iterable[int] = (0,), optional: Iterable[int] = ()
    ) -> list[Line]:
        """`align` has `<` or `>` for each column; an empty column takes no room.

        The `optional` columns are shown as far as they fit, the first first. The `yielding` are cut if need be.
        """
        rows = [[Span(self.safe(text), style) for text, style in row] for row in rows]
        widths = [min(max(cells(span.text) for span in column), self.width) for column in zip(*rows, strict=True)]

        def excess() -> int:
            return sum(width + len(_GAP) for width in widths if width) - len(_GAP) - self.width

        spare = {column: widths[column] for column in optional}
        widths = [0 if column in spare else width for column, width in enumerate(widths)]
        for column, width in spare.items():
            widths[column] = width if excess() + width + len(_GAP) <= 0 else 0
        yielding = list(yielding)
        while excess() > 0 and widths[widest := max(yielding, key=widths.__getitem__)] > _NARROWEST:
            widths[widest] -= 1
        return [self._row(row, widths, align) for row in rows]

    def _row(self, row: Sequence[Span], widths: Sequence[int], align: str) -> Line:
        line = []
        for (text, style), width, side in zip(row, widths, align, strict=True):
            if width:
                text = self.cut(text, width)
                room = " " * (width - cells(text))
                before, after = (room, "") if side == ">" else ("", room)
                line += [Span(before), Span(text, style), Span(after + _GAP)]
        while line and not line[-1].text.strip():
            line.pop()
        return line


def plain(lines: Iterable[Line]) -> str:
    return "\n".join("".join(span.text for span in line) for line in lines)


def show(lines: Iterable[Line]) -> None:
    """Print to stdout: in colour on a terminal, plain in a pipe."""
    if not sys.stdout.isatty() and not os.environ.get("FORCE_COLOR"):
        print(plain(lines))
        return
    from rich.console import Console
    from rich.text import Text

    console = Console()
    with console.capture() as captured:  # rich would answer a closed pipe with exit code 1
        console.print(Text("\n").join(Text.assemble(*line) for line in lines), soft_wrap=True)
    sys.stdout.write(captured.get())
