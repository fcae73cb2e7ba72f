"""A diagram in Graphviz's DOT language, and laid out by Graphviz."""

import html
import importlib.util
import shutil
import subprocess
import sys
from collections.abc import Iterator
from itertools import count

from graphconv.errors import GraphconvError
from graphconv.stats.picture.diagram import FRAME_FILL, FRAME_OUTLINE, INK, MUTED, OUTLINE, Diagram, Look, short_label
from graphconv.stats.picture.folding import Frame

_FONT = "Helvetica"
_MOST_BOXES = 2000
_PNG_FLAGS = ["-Gdpi=192", "-Gsize=80,160"]
"""Sharp in print. The size in inches keeps a huge picture within what a PNG can be drawn at."""
# Graphviz runs in a process of its own, since Ctrl-C cannot stop a long layout within ours.
_WITH_PYGRAPHVIZ = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
graph.graph_attr.update(flag[2:].split("=") for flag in sys.argv[2:])
sys.stdout.buffer.write(graph.draw(format=sys.argv[1][2:], prog="dot"))
"""


def dot_text(diagram: Diagram) -> str:
    caption = "<br/>".join(map(_escaped, diagram.caption))
    lines = [
        "digraph net {",
        f'  graph [fontname="{_FONT}", fontsize=9, fontcolor="{MUTED}", ranksep=0.16, nodesep=0.3, pad=0.15,',
        f"    newrank=true, label=<<br/> <br/>{caption}>];",
        f'  node [fontname="{_FONT}", fontsize=11, fontcolor="{INK}", shape=box, style="rounded,filled",',
        f'    color="{OUTLINE}", penwidth=0.8, height=0.28, margin="0.14,0.05"];',
        f'  edge [fontname="{_FONT}", fontsize=8.5, fontcolor="{MUTED}", color="{OUTLINE}", arrowsize=0.6];',
        *_members(diagram.root, diagram, "  ", count()),
    ]
    for source, target, label in diagram.arrows:
        lines.append(f"  {source} -> {target} [label=<  {_escaped(label)}>];" if label else f"  {source} -> {target};")
    return "\n".join([*lines, "}\n"])


def _members(frame: Frame, diagram: Diagram, indent: str, numbers: Iterator[int]) -> Iterator[str]:
    for member in frame.members:
        if isinstance(member, Frame):
            yield f"{indent}subgraph cluster_{next(numbers)} {{"
            label = _escaped(short_label(member.label))
            yield f"{indent}  label=<<b>{label}</b>>; labeljust=l; labelloc=t; fontsize=10;"
            yield f'{indent}  style="rounded,filled"; fillcolor="{FRAME_FILL}"; color="{FRAME_OUTLINE}"; margin=10;'
            yield from _members(member, diagram, f"{indent}  ", numbers)
            yield f"{indent}}}"
        else:
            yield indent + _box(diagram.looks[member])


def _box(look: Look) -> str:
    if look.is_port:
        return f'{look.id} [label=<<i>{_escaped(look.title)}</i>>, shape=plaintext, style="", margin="0.04,0.02"];'
    rows = [f"<b>{_escaped(look.title)}</b>"]
    rows += [f'<font point-size="9">{_escaped(text)}</font>' for text in (look.kind, look.figures) if text]
    cells = "".join(f"<tr><td>{row}</td></tr>" for row in rows)
    table = f'<table border="0" cellspacing="0" cellpadding="1">{cells}</table>'
    return f'{look.id} [label=<{table}>, fillcolor="{look.fill}"];'


def _escaped(text: str) -> str:
    """Graphviz would also act on a backslash."""
    return html.escape(text).replace("\\", "\\\\") or " "


def require_graphviz() -> list[str]:
    """The command that works as Graphviz's `dot` does."""
    if importlib.util.find_spec("pygraphviz"):
        return [sys.executable, "-c", _WITH_PYGRAPHVIZ]
    if dot := shutil.which("dot"):
        return [dot]
    raise GraphconvError("an .svg or .png picture needs Graphviz: pip install pygraphviz, or write .dot or .mmd")


def lay_out(diagram: Diagram, format: str) -> bytes:
    if len(diagram.looks) > _MOST_BOXES:
        raise GraphconvError(f"the picture would have {len(diagram.looks):,} boxes; choose a smaller --depth")
    command = [*require_graphviz(), f"-T{format}", *(_PNG_FLAGS if format == "png" else ())]
    done = subprocess.run(command, input=dot_text(diagram).encode("utf-8", "replace"), capture_output=True, check=False)
    if done.returncode or not done.stdout:
        cause = done.stderr.decode("utf-8", "replace").strip().rpartition("\n")[2]
        raise GraphconvError(f"Graphviz could not lay the picture out ({cause}); try another --depth, or .mmd")
    return done.stdout[done.stdout.index(b"<svg") :] if format == "svg" else done.stdout
