"""What the terminal, the page and TensorBoard's Text tab all say of a report, as plain text."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from graphconv.display.numbers import bytes_text, count_text, plural, time_text
from graphconv.errors import GraphconvError
from graphconv.ir import Node, Place, Shape, Symbol, is_static, is_unknown
from graphconv.stats.budgets import BudgetCheck
from graphconv.stats.figures import TIME, Amount, Figures
from graphconv.stats.measurements import Measurements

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
    "backward_macs": "bwd MACs",
    "saved_activation_bytes": "saved",
    TIME: "time",
}
_ORIGINS = {"given": "the given inputs", "traced": "the inputs that it was traced with", "random": "random inputs"}


class Total(NamedTuple):
    label: str
    exact: str
    short: str
    remark: str = ""


class Remark(NamedTuple):
    text: str
    tone: Literal["", "good", "warn", "bad"] = ""
    is_detail: bool = False
    """It belongs to the remark before it."""


def figure_named(key: str, report: Measurements) -> str:
    """The figure that a user names by its JSON key, to sort or colour by."""
    figure = TIME if key == "seconds" else key
    if figure not in HEADINGS:
        keys = ("seconds" if name == TIME else name for name in HEADINGS)
        raise GraphconvError(f"there is no figure {key!r} to go by: choose from {', '.join(keys)}")
    if figure not in report.amounts:
        raise GraphconvError(f"{key} is measured only with {'--profile' if figure == TIME else '--backward'}")
    return figure


def number_text(number: int, name: str) -> str:
    """A number in the unit of the figure `name`."""
    if name == TIME:
        return time_text(number)
    return bytes_text(number) if "bytes" in name else count_text(number)


def amount_text(figures: Figures, name: str) -> str:
    """`4.09G`; `≥4.09G` for a lower bound, `?` where nothing is known, and blank for none."""
    amount = figures.bounded(name)
    return "" if amount == Amount(0) else _short(amount, name)


def rate_texts(figures: Figures) -> tuple[str, str]:
    """The achieved FLOP/s and bytes/s. Each is blank where there is no time or no such work."""
    if not figures.nanoseconds:
        return "", ""
    flops = figures.flops * 10**9 // figures.nanoseconds
    moved = (figures.bytes_read + figures.bytes_written) * 10**9 // figures.nanoseconds
    return count_text(flops) if flops else "", bytes_text(moved) if moved else ""


def dims_text(dims: Shape | Iterable[float] | None) -> str:
    if dims is None:
        return "?"
    return "×".join(f"{dim:.3g}" if isinstance(dim, float) else str(dim) for dim in dims) or "scalar"


def output_text(node: Node | None) -> str:
    return dims_text(node.outputs[0].shape) if node and node.outputs else ""


def subtitle(report: Measurements) -> str:
    graph = report.graph
    ops = sum(node.place is Place.OP and not node.is_constant for node in graph.nodes)
    return " · ".join(filter(None, (graph.framework, graph.mode and f"{graph.mode} mode", plural(ops, "op"))))


def ports(nodes: list[Node], most: int = 3) -> str:
    """`x 1×3×224×224 float32, …`"""
    listed = [f"{node.name} {output_text(node)} {node.outputs[0].dtype or ''}".strip() for node in nodes[:most]]
    if len(nodes) > most:
        listed.append(f"and {len(nodes) - most:,} more")
    return ", ".join(listed) or "none"


def totals(report: Measurements) -> list[Total]:
    figures, memory = report.totals, report.memory

    def short(name: str) -> str:
        return _short(memory.get(name) or figures.bounded(name), name)

    def line(label: str, name: str, remark: str = "") -> Total:
        return Total(label, _exact(memory.get(name) or figures.bounded(name)), short(name), remark)

    unused = f", {figures.unused_params:,} unused" if figures.unused_params else ""
    lines = [line("params", "params", short("param_bytes") + unused)]
    if figures.buffers:
        lines.append(line("buffers", "buffers", short("buffer_bytes")))
    lines += [
        line("MACs", "macs"),
        line("FLOPs", "flops"),
        line("activations", "activations", f"{short('bytes_written')} written, {short('bytes_read')} read"),
        line("peak activations", "peak_activation_bytes", f"at {report.peak.node.name}"),
    ]
    if "cache_bytes" in memory:
        lines.append(line("cache", "cache_bytes", "counted in the peak"))
    lines.append(line("inference memory", "inference_bytes", "weights + peak activations"))
    if report.widest:
        size, stride = report.fields[report.widest]
        lines.append(Total("receptive field", dims_text(size), dims_text(size), f"stride {dims_text(stride)}"))
    if report.backward:
        trainable = _short(report.backward.trainable_params, "params")
        lines += [
            line("backward MACs", "backward_macs", f"for {trainable} trainable params"),
            line("saved activations", "saved_activation_bytes", "kept for the backward pass"),
            line("gradients", "gradient_bytes", f"Adam's state is {short('optimizer_bytes')}"),
            line("training memory", "training_bytes", "weights + saved + gradients + Adam"),
        ]
    if report.profile:
        flops, moved = rate_texts(figures)
        lines.append(Total("time", short(TIME), short(TIME), f"{flops or 0} FLOP/s, {moved or '0 B'}/s"))
    return lines


def remarks(report: Measurements, most_causes: int, budgets: Sequence[BudgetCheck] = ()) -> Iterator[Remark]:
    """What a reader must know beside the totals."""
    yield from _uncounted(report, most_causes)
    if report.values:
        yield _run_remark(report)
    if profile := report.profile:
        whole = time_text(round(profile.whole * 1e9))
        yield Remark(f"Timed in {profile.runtime}. A run without the profiler takes {whole}.")
    yield from (Remark(f"Note: {note}") for note in report.graph.notes)
    for check in budgets:
        yield from budget_remarks(check)


def budget_remarks(check: BudgetCheck) -> Iterator[Remark]:
    key, figure = check.budget.key, check.budget.figure
    amount, limit = _short(check.amount, figure), number_text(check.budget.limit, figure)
    if amount.lstrip("≥") == limit and figure != TIME:  # rounding would hide which is larger
        amount, limit = _exact(check.amount), f"{check.budget.limit:,}"
    if check.verdict == "within":
        yield Remark(f"Within budget: {key} is {amount}, and the limit is {limit}.", "good")
    elif check.verdict == "undecided":
        text = f"Budget undecided: {key} is {_exact(check.amount)}, which is only a lower bound. The limit is {limit}."
        yield Remark(text, "warn")
    else:
        largest = " The largest layers are:" if check.largest else ""
        yield Remark(f"Over budget: {key} is {amount}, and the limit is {limit}.{largest}", "bad")
        for row in check.largest:
            yield Remark(f"{row.name}: {amount_text(row.figures, check.ranked_by or figure)}", is_detail=True)


def _short(amount: Amount, name: str) -> str:
    if amount.exact:
        return number_text(amount.number, name)
    return f"≥{number_text(amount.number, name)}" if amount.number else "?"


def _exact(amount: Amount) -> str:
    return f"{amount.number:,}" if amount.exact else f"≥{amount.number:,}"


def _uncounted(report: Measurements, most: int) -> Iterator[Remark]:
    """A warning, then a line for each of the `most` commonest causes."""
    if not report.uncounted:
        return
    causes = Counter(row.uncounted for row in report.uncounted)
    first = {row.uncounted: row.node for row in reversed(report.uncounted)}
    yield Remark(f"{plural(len(report.uncounted), 'node')} uncounted: figures marked ≥ are lower bounds.", "warn")
    # What has no rule comes first: unknown sizes further on are mostly its consequences.
    for cause in sorted(causes, key=lambda cause: (bool(first[cause].steps), -causes[cause]))[:most]:
        others = f" and {causes[cause] - 1:,} more" if causes[cause] > 1 else ""
        yield Remark(f"{first[cause].name} ({first[cause].op}){others}: {cause}", "warn", is_detail=True)
    if len(causes) > most:
        yield Remark(f"and {plural(len(causes) - most, 'other cause')}; --json lists all", "warn", is_detail=True)
    has_run = report.values or report.profile
    can_run = report.graph.source.run or not any(row.node.uncounted for row in report.uncounted)
    if has_run or not any(_a_run_would_tell(row.node) for row in report.uncounted):
        return
    if open_input := next((node for node in report.graph.inputs if not is_static(node.outputs[0].shape)), None):
        advice = "Give --shape, or run the net with --input F."
        yield Remark(f"The input {open_input.name} has an open size. {advice}", "warn")
    elif can_run:
        yield Remark("To count what the data decides, run the net with --input F or --values.", "warn")


def _a_run_would_tell(node: Node) -> bool:
    if isinstance(node.repeats, Symbol):
        return True
    return any(value.shape is None or any(map(is_unknown, value.shape)) for value in (*node.inputs, *node.outputs))


def _run_remark(report: Measurements) -> Remark:
    values = report.values
    assert values is not None
    found = [
        f"the first {what} is {'made by' if node.place is Place.OP else 'in'} {node.name} ({node.op})"
        for what, node in (("NaN", values.first_nan), ("Inf", values.first_inf))
        if node
    ]
    text = f"Run on {_ORIGINS[values.origin]}: {'; '.join(found) or 'no NaN and no Inf'}."
    if values.first_nan:
        return Remark(text, "bad")
    return Remark(text, "warn" if found else "good")
