"""What a picture shows, in words and colours that each format can write."""

from dataclasses import dataclass
from typing import NamedTuple

from graphconv.display.numbers import plural, share_text
from graphconv.ir import Node
from graphconv.ir.names import printable
from graphconv.ops import Trait, has_trait
from graphconv.stats.figures import FREE, TIME, Figures
from graphconv.stats.measurements import Measurements
from graphconv.stats.picture.folding import Box, Frame, edges_between, fold, nodes_of
from graphconv.stats.render.wording import HEADINGS, amount_text, dims_text
from graphconv.stats.tree import Branch

INK, MUTED, OUTLINE, FRAME_FILL, FRAME_OUTLINE = "#1b2029", "#566070", "#7d8796", "#f7f8fa", "#c5cbd4"
_PALEST, _DEEPEST = (240, 246, 253), (116, 170, 228)
_LONGEST_LABEL = 44
_MOST_PORTS = 4
_WORDS = {**HEADINGS, "activation_bytes": "of activations", "param_bytes": "of params", TIME: ""}
_LEGENDS = {**HEADINGS, "activation_bytes": "bytes of activations", "saved_activation_bytes": "saved activations"}


class Look(NamedTuple):
    id: str
    title: str
    kind: str = ""
    """The op's type or the module's class."""
    figures: str = ""
    fill: str = "#ffffff"
    is_port: bool = False
    """It is an input or an output of the net."""


class Arrow(NamedTuple):
    source: str
    target: str
    label: str


@dataclass
class Diagram:
    root: Frame
    looks: dict[Box, Look]
    arrows: list[Arrow]
    caption: list[str]


def diagram_of(report: Measurements, depth: int | None, figure: str) -> Diagram:
    graph = report.graph
    root = fold(graph, report.folded, depth)
    boxes = list(root.boxes())
    largest = max((box.figures.amount(figure) for box in boxes), default=0)
    looks = {box: _look(box, f"n{index}", report, figure, largest) for index, box in enumerate(boxes)}
    inputs, outputs = _port_boxes(graph.inputs, "input"), _port_boxes(graph.outputs, "output")
    ports = inputs | outputs
    edges = edges_between(graph, root, ports)
    for box in dict.fromkeys(ports.values()):
        looks[box] = Look(f"n{len(looks)}", short_label(box.label), is_port=True)
    root.members = [*dict.fromkeys(inputs.values()), *root.members, *dict.fromkeys(outputs.values())]
    arrows = []
    labelled = set()
    for source, target, value in edges:
        label = "" if (source, value.shape) in labelled else dims_text(value.shape)
        labelled.add((source, value.shape))
        arrows.append(Arrow(looks[source].id, looks[target].id, label))
    has_sums = any(len(box.parts) > 1 and not box.is_gathered for box in boxes)
    return Diagram(root, looks, arrows, _caption(report, figure, has_sums))


def short_label(text: str) -> str:
    """Text from the model, without control characters. A long name loses its middle."""
    text = printable(text, "?")
    half = _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"


def _port_boxes(nodes: list[Node], noun: str) -> dict[Node, Box]:
    """Beyond the first few, inputs or outputs share a box, as the many tensors of a cache do."""
    alone = nodes if len(nodes) <= _MOST_PORTS else nodes[: _MOST_PORTS - 1]
    rest = Box(plural(len(nodes) - len(alone), f"more {noun}"), [])
    return dict.fromkeys(nodes, rest) | {node: Box(node.name, []) for node in alone}


def _look(box: Box, id: str, report: Measurements, figure: str, largest: int) -> Look:
    kind = _kind(box, report)
    if kind.lower().replace("_", "") == box.label.lower().rstrip("0123456789_").replace("_", ""):
        kind = ""
    text = _figures_text(box.figures, figure)
    if share := share_text(box.figures.amount(figure), report.totals.amount(figure)):
        text += f" ({share})"
    return Look(id, short_label(box.label), short_label(kind), text, _fill(box.figures.amount(figure), largest))


def _kind(box: Box, report: Measurements) -> str:
    """`Conv2d 3×3/2` for a layer with a window, and else the module's class or the op's type."""
    part = box.parts[0]
    if box.is_gathered:
        return ""
    kind = report.graph.classes.get(part.scope, part.op) if isinstance(part, Branch) else part.op
    if not part.op:
        return kind
    for step in (step for node in nodes_of([part]) for step in node.steps if has_trait(step, Trait.WINDOW)):
        weight = step.inputs[1] if len(step.inputs) > 1 else None
        kernel = step.attrs.get("kernel") or (weight and weight.dims[2:])
        strides = set(step.attrs.get("strides", ()))
        stride = f", stride {strides.pop()}" if len(strides) == 1 and strides != {1} else ""
        return f"{kind} {dims_text(kernel)}{stride}" if kernel else kind
    return kind


def _figures_text(figures: Figures, figure: str) -> str:
    if figures is FREE:
        return ""
    amounts = {name: amount_text(figures, name) for name in ("params", figure)}
    return " · ".join(f"{amount} {_WORDS[name]}".strip() for name, amount in amounts.items() if amount)


def _fill(amount: int, largest: int) -> str:
    if not amount:
        return "#ffffff"
    channels = (round(pale + (deep - pale) * amount / largest) for pale, deep in zip(_PALEST, _DEEPEST, strict=True))
    return "#" + "".join(f"{channel:02x}" for channel in channels)


def _caption(report: Measurements, figure: str, has_sums: bool) -> list[str]:
    title = short_label(report.graph.title or "net")
    lines = [f"{title}: {_figures_text(report.totals, figure)}".removesuffix(": ")]
    lines.append(f"Darker means more {_LEGENDS[figure]}.")
    if has_sums:
        lines.append("Figures at and within ×N are for all N.")
    if report.uncounted:
        lines.append(f"{plural(len(report.uncounted), 'node')} uncounted: ≥ marks a lower bound.")
    return lines
