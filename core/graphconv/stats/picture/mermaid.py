"""A diagram as a Mermaid flowchart, which code hosts draw within Markdown."""

import re
from collections.abc import Iterator
from itertools import count

from graphconv.stats.picture.diagram import FRAME_FILL, FRAME_OUTLINE, INK, MUTED, OUTLINE, Diagram, short_label
from graphconv.stats.picture.folding import Frame

_MARKUP = re.compile(r"""["'#&<>`*\\|{}\[\]$;:]|%(?=%)""")


def mermaid_text(diagram: Diagram) -> str:
    lines = ["flowchart TB", *_members(diagram.root, diagram, "  ", count())]
    for source, target, label in diagram.arrows:
        lines.append(f'  {source} -->|"{_escaped(label)}"| {target}' if label else f"  {source} --> {target}")
    lines.append(f'  caption["{"<br>".join(map(_escaped, diagram.caption))}"]')
    lines.append(f"  style caption fill:none,stroke:none,color:{MUTED}")
    lines += [f"  style {look.id} fill:{look.fill},stroke:{OUTLINE},color:{INK}" for look in diagram.looks.values()]
    return "\n".join(lines) + "\n"


def _members(frame: Frame, diagram: Diagram, indent: str, numbers: Iterator[int]) -> Iterator[str]:
    for member in frame.members:
        if isinstance(member, Frame):
            name = f"frame{next(numbers)}"
            yield f'{indent}subgraph {name}["{_escaped(short_label(member.label))}"]'
            yield from _members(member, diagram, f"{indent}  ", numbers)
            yield f"{indent}end"
            yield f"{indent}style {name} fill:{FRAME_FILL},stroke:{FRAME_OUTLINE},color:{INK}"
        elif (look := diagram.looks[member]).is_port:
            yield f'{indent}{look.id}(["{_escaped(look.title)}"])'
        else:
            rows = [f"<b>{_escaped(look.title)}</b>", *(_escaped(text) for text in (look.kind, look.figures) if text)]
            yield f'{indent}{look.id}("{"<br>".join(rows)}")'


def _escaped(text: str) -> str:
    return _MARKUP.sub(lambda match: f"#{ord(match[0])};", text) or " "
