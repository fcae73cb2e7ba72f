"""Breaks long lines at their brackets, as Black and `ruff format` do."""

from collections.abc import Iterator

LINE_LENGTH = 88
INDENT = "    "


def wrapped(line: str, depth: int) -> list[str]:
    """`line`, indented to `depth`, in as many lines as it needs."""
    indent = INDENT * depth
    groups = [(start, end) for start, end in _brackets(line) if end > start + 1]
    if len(indent + line) <= LINE_LENGTH or not groups:
        return [indent + line]
    fitting = [group for group in groups if len(indent) + group[0] < LINE_LENGTH] or groups[:1]
    start, end = max(reversed(fitting), key=lambda group: group[1] - group[0])
    head, body, tail = line[: start + 1], line[start + 1 : end], line[end:]
    items = _split(body, ", ")
    is_call = line[start] == "(" and start > 0 and line[start - 1] not in " *([="
    if is_call and len(indent + INDENT + body) <= LINE_LENGTH:
        inner = [indent + INDENT + body]
    elif len(items) == 1 and len(parts := _split(body, " for ")) == 2:
        inner = [*wrapped(parts[0], depth + 1), *wrapped(f"for {parts[1]}", depth + 1)]
    elif len(items) == 1:
        inner = wrapped(body, depth + 1)
    else:
        inner = [each for item in items for each in wrapped(f"{item},", depth + 1)]
    return [indent + head, *inner, *wrapped(tail, depth)]


def _levels(line: str) -> Iterator[tuple[int, int]]:
    """Each place of the line, with the number of brackets around it. No string of ours holds a bracket."""
    level = 0
    for place, character in enumerate(line):
        if character in ")]":
            level = max(level - 1, 0)
        yield place, level
        if character in "([":
            level += 1


def _brackets(line: str) -> Iterator[tuple[int, int]]:
    """Where each outermost pair of brackets opens and closes."""
    start = None
    for place, level in _levels(line):
        if level == 0 and line[place] in "([":
            start = place
        elif level == 0 and line[place] in ")]" and start is not None:
            yield start, place


def _split(body: str, separator: str) -> list[str]:
    cuts = [place for place, level in _levels(body) if level == 0 and body.startswith(separator, place)]
    starts = [0, *(cut + len(separator) for cut in cuts)]
    return [body[start:end] for start, end in zip(starts, [*cuts, len(body)], strict=True)]
