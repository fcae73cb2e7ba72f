"""The summary for TensorBoard's Text tab."""

import re
from collections.abc import Iterable, Sequence

from graphconv.collector import collector_paused
from graphconv.display.numbers import share_text
from graphconv.ir.names import printable
from graphconv.stats.measurements import Measurements
from graphconv.stats.render import wording
from graphconv.stats.render.outline import Outline

_MOST_LINES, _MOST_CAUSES = 40, 20
_MARKUP = re.compile(r"[\\`*_\[\]<>&|#!~]|^[-+=]|(?<=\d)\.(?=\s)")
_SHOWN = ("params", "macs", "flops", "activation_bytes")


@collector_paused()
def summary(report: Measurements) -> str:
    graph = report.graph
    totals = wording.totals(report)
    remarks = [
        f"In: {wording.ports(graph.inputs)}",
        f"Out: {wording.ports(graph.outputs)}",
        *(remark.text for remark in wording.remarks(report, _MOST_CAUSES)),
    ]
    layers = (
        [
            item.guides.replace(" ", "\N{NO-BREAK SPACE}" * 2) + item.label,
            wording.output_text(item.node),
            *(wording.amount_text(item.figures, name) for name in _SHOWN),
            share_text(item.figures.macs, report.totals.macs),
        ]
        for item in Outline(report.folded).fitting(_MOST_LINES)
    )
    blocks = [
        f"### {markdown_text(graph.title or 'net')}",
        markdown_text(wording.subtitle(report)),
        markdown_table(["total", "exactly", "about", "remark"], totals),
        "\n".join(f"- {markdown_text(remark)}" for remark in remarks),
        markdown_table(["layer", "output", *(wording.HEADINGS[name] for name in _SHOWN), "share of MACs"], layers),
    ]
    return "\n\n".join(blocks) + "\n"


def markdown_text(text: str) -> str:
    """Whatever Markdown or HTML would act on becomes a character reference."""
    parts = (printable(part, "?") for part in text.split("\N{NO-BREAK SPACE}"))
    return "&nbsp;".join(_MARKUP.sub(lambda match: f"&#{ord(match[0])};", part) for part in parts)


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *([markdown_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
