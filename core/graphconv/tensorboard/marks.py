"""What `compare --log` adds to a run: flags on the nodes that differ, and the verdict as text."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from tensorboard.compat.proto.graph_pb2 import GraphDef

from graphconv.display.numbers import plural
from graphconv.ir.names import Namespace
from graphconv.stats.render.markdown import markdown_table, markdown_text
from graphconv.tensorboard.attributes import attribute
from graphconv.tensorboard.node_defs import Picture

if TYPE_CHECKING:
    from graphconv.compare import Comparison

_MOST_FLAGS = 10
_MOST_ROWS = 100


class _Mark(NamedTuple):
    flag: str
    """Such as `DIFFERS_1`. TensorBoard cannot colour a group whose name has a space."""
    names: list[str]
    message: str
    is_difference: bool


def _marks(comparison: Comparison, side: int) -> Iterator[_Mark]:
    for number, difference in enumerate(comparison.differences, 1):
        yield _Mark(f"DIFFERS_{number}", (difference.a, difference.b)[side], difference.message, True)
    for number, doubt in enumerate(comparison.undecided, 1):
        yield _Mark(f"DOUBT_{number}", (doubt.a, doubt.b)[side], doubt.reason, False)


def with_marks(serialised: bytes, picture: Picture, comparison: Comparison, side: int) -> bytes:
    """Tie a flag to each difference and doubt, and give their nodes a device, by which TensorBoard can colour.

    The flags stand at the top level, so that they show while all scopes are closed. Other nodes have no device
    and stay grey, which gives a scope that holds a mark the mark's full colour.
    """
    graph_def = GraphDef.FromString(serialised)
    node_defs = {node.name: node_def for node, node_def in zip(picture.names, graph_def.node, strict=True)}
    top_level = Namespace({name.partition("/")[0] for name in picture.names.values()})
    for index, mark in enumerate(_marks(comparison, side)):
        device = "/device:DIFFERS:0" if mark.is_difference else "/device:DOUBT:0"
        message = attribute("difference" if mark.is_difference else "doubt", mark.message)
        marked = [node_defs[name] for name in mark.names if name in node_defs]
        for node_def in marked:
            if not node_def.device:
                node_def.device = device
                node_def.MergeFromString(message)
        if index < _MOST_FLAGS:
            # TensorBoard draws a group as a large box, and an op as a small dot.
            name = f"{top_level.claim(mark.flag)}/flag"
            flag = graph_def.node.add(name=name, op="Mark", device=device)
            flag.input.extend(f"^{node_def.name}" for node_def in marked[-1:])
            flag.MergeFromString(attribute("marks", ", ".join(mark.names)))
    return bytes(graph_def.SerializeToString())


def verdict_markdown(comparison: Comparison, side: int) -> str:
    """The verdict and its causes, for the Text tab."""
    title_a, title_b = (markdown_text(title) for title in comparison.titles)
    marks = list(_marks(comparison, side))
    blocks = [f"### {comparison.verdict}", f"A is {title_a}, and B is {title_b}. This run shows {'AB'[side]}."]
    if marks:
        rows = [[mark.flag, mark.message, ", ".join(mark.names)] for mark in marks[:_MOST_ROWS]]
        blocks.append(markdown_table(["flag", "what was found", f"nodes of {'AB'[side]}"], rows))
        if len(marks) > _MOST_ROWS:
            blocks.append(f"compare --json lists {plural(len(marks) - _MOST_ROWS, 'further finding')}.")
        blocks.append(
            "In the Graphs tab, a dotted line ties each flag to its node. Color by **Device** to see them all."
        )
    allowed = [f"Allowed: {difference.message}" for difference in comparison.allowed]
    remarks = [*allowed, *comparison.scope, *comparison.notes]
    blocks.append("\n".join(f"- {markdown_text(remark)}" for remark in remarks[:_MOST_ROWS]))
    return "\n\n".join(blocks) + "\n"
