"""What the terminal, the page and TensorBoard's Text tab all say of a report, as plain text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from graphconv.display.numbers import bytes_text, count_text, plural
from graphconv.ir import Node, Place, Shape
from graphconv.stats.figures import Figures

if TYPE_CHECKING:
    from graphconv.stats.report import Report

HEADINGS = {
    "params": "params",
    "param_bytes": "param bytes",
    "buffers": "buffers",
    "macs": "MACs",
    "flops": "FLOPs",
    "activations": "activations",
    "activation_bytes": "act. bytes",
    "bytes_read": "read",
    "bytes_written": "written",
}
_ORIGINS = {"given": "the given inputs", "traced": "the inputs that it was traced with", "random": "random inputs"}


class Total(NamedTuple):
    label: str
    exact: str
    short: str
    remark: str = ""


def amount_text(figures: Figures, name: str) -> str:
    """`4.09G`; `≥4.09G` for a lower bound, `?` where nothing is known, and blank for none."""
    amount = figures.amount(name)
    if not amount:
        return "?" * (name in figures.unknown)
    return "≥" * (name in figures.unknown) + (bytes_text if "bytes" in name else count_text)(amount)


def dims_text(dims: Shape | Iterable[float] | None) -> str:
    if dims is None:
        return "?"
    return "×".join(f"{dim:.3g}" if isinstance(dim, float) else str(dim) for dim in dims) or "scalar"


def output_text(node: Node | None) -> str:
    return dims_text(node.outputs[0].shape) if node and node.outputs else ""


def subtitle(report: Report) -> str:
    graph = report.graph
    ops = sum(node.place is Place.OP and not node.is_constant for node in graph.nodes)
    return " · ".join(filter(None, (graph.framework, graph.mode and f"{graph.mode} mode", plural(ops, "op"))))


def ports(nodes: list[Node], most: int = 3) -> str:
    """`x 1×3×224×224 float32, …`"""
    listed = [f"{node.name} {output_text(node)} {node.outputs[0].dtype or ''}".strip() for node in nodes[:most]]
    return ", ".join(listed + [f"and {len(nodes) - most:,} more"] * (len(nodes) > most)) or "none"


def totals(report: Report) -> list[Total]:
    figures, peak = report.totals, report.peak

    def short(name: str) -> str:
        return amount_text(figures, name) or ("0 B" if "bytes" in name else "0")

    def line(name: str, remark: str = "") -> Total:
        return Total(HEADINGS[name], f"{'≥' * (name in figures.unknown)}{figures.amount(name):,}", short(name), remark)

    unused = f", {figures.unused_params:,} unused" * bool(figures.unused_params)
    bound = "" if peak.exact else "≥"
    fields = [report.fields[report.widest]] if report.widest else []
    return [
        line("params", short("param_bytes") + unused),
        *[line("buffers", short("buffer_bytes"))] * bool(figures.buffers),
        line("macs"),
        line("flops"),
        line("activations", f"{short('bytes_written')} written, {short('bytes_read')} read"),
        Total("peak memory", f"{bound}{peak.nbytes:,}", bound + bytes_text(peak.nbytes), f"at {peak.node.name}"),
        *(
            Total("receptive field", dims_text(size), dims_text(size), f"stride {dims_text(stride)}")
            for size, stride in fields
        ),
    ]


def uncounted(report: Report, most: int) -> list[str]:
    """A warning, then a line for each of the `most` commonest causes. Empty where all is counted."""
    if not report.uncounted:
        return []
    causes = Counter(row.uncounted for row in report.uncounted)
    first = {row.uncounted: row.node for row in reversed(report.uncounted)}
    # What has no rule comes first: unknown sizes further on are mostly its consequences.
    listed = sorted(causes, key=lambda cause: (bool(first[cause].steps), -causes[cause]))[:most]
    lines = [f"{plural(len(report.uncounted), 'node')} uncounted: figures marked ≥ are lower bounds."]
    for cause in listed:
        others = f" and {causes[cause] - 1:,} more" * (causes[cause] > 1)
        lines.append(f"{first[cause].name} ({first[cause].op}){others}: {cause}")
    return lines + [f"and {plural(len(causes) - most, 'other cause')}; --json lists all"] * (len(causes) > most)


def findings(report: Report) -> tuple[str, str] | None:
    """What running the net showed, and whether that is `good`, a reason to `warn`, or `bad`."""
    if not (values := report.values):
        return None
    found = [
        f"the first {what} is {'made by' if node.place is Place.OP else 'in'} {node.name} ({node.op})"
        for what, node in (("NaN", values.first_nan), ("Inf", values.first_inf))
        if node
    ]
    verdict = "bad" if values.first_nan else "warn" if found else "good"
    return f"Run on {_ORIGINS[values.origin]}: {'; '.join(found) or 'no NaN and no Inf'}.", verdict
