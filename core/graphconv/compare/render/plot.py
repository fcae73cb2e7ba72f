"""The plot of the error along the depth of the net."""

import math
from collections.abc import Iterator, Sequence

from graphconv.compare.render.overview import Row, error_text
from graphconv.display.page import escape

TONES = {"same": "good", "different": "bad", "differs": "bad", "undecided": "warn", "allowed": "muted", "": ""}
_WIDTH, _HEIGHT, _LEFT, _MARGIN, _LABELS = 1200, 250, 90, 14, 110
_LOWEST_DECADE, _HIGHEST_DECADE = -12, 38
_LABEL_GAP = 34
_LONGEST_LABEL = 22


def plot(shown: Sequence[tuple[int, Row]], count: int, caption: str) -> str:
    """A log scale, with exact agreement on its floor and NaN on a line of its own. Each point leads to its row."""
    errors = [row.error for _, row in shown if row.error]
    decades = [_decade(error) for error in errors if math.isfinite(error)] or [-7.0]
    low, high = math.floor(min(decades)) - 1, math.floor(max(decades)) + 1
    stride = (high - low) // 9 + 1
    ticks = {decade: f"1e{decade}" if decade > low else "0" for decade in range(low, high + 1, stride)}
    if not all(map(math.isfinite, errors)):
        high += stride
        ticks[high] = "NaN or inf"

    def x(place: int) -> float:
        return round(_LEFT + _MARGIN + place * (_WIDTH - _LEFT - 2 * _MARGIN) / max(count - 1, 1), 1)

    def y(decade: float) -> float:
        return round(_HEIGHT - _MARGIN - (decade - low) * (_HEIGHT - 2 * _MARGIN) / (high - low), 1)

    def height(error: float) -> float:
        return y(low if error == 0 else _decade(error) if math.isfinite(error) else high)

    parts = [
        f'<line class="grid" x1="{_LEFT}" x2="{_WIDTH}" y1="{y(decade)}" y2="{y(decade)}"/>'
        f'<text x="{_LEFT - 8}" y="{y(decade)}">{label}</text>'
        for decade, label in ticks.items()
    ]
    for place, row in shown:
        if row.state:
            parts.append(
                f'<line class="mark {TONES[row.state]}" x1="{x(place)}" x2="{x(place)}" y1="0" y2="{y(low)}"/>'
            )
    points = [(place, row, height(row.error)) for place, row in shown if row.error is not None]
    parts.append(f'<polyline points="{" ".join(f"{x(place)},{level}" for place, _, level in points)}"/>')
    for place, row, level in points:
        shape = "broken" if not math.isfinite(row.error or 0) else ""
        parts.append(
            f'<a href="#layer{place}"><circle class="{TONES[row.state]} {shape}" cx="{x(place)}" cy="{level}" r="3.5">'
            f"<title>{escape(row.a)}: {error_text(row.error)}</title></circle></a>"
        )
    parts += _layer_names([(x(place), row) for place, row in shown])
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT + _LABELS}" role="img" aria-label="{caption}">{"".join(parts)}</svg>'


def _decade(error: float) -> float:
    return min(max(math.log10(error), _LOWEST_DECADE), _HIGHEST_DECADE)


def _layer_names(columns: Sequence[tuple[float, Row]]) -> Iterator[str]:
    """As many names as fit below the axis, those of the marked layers first."""
    taken: list[float] = []
    for x, row in sorted(columns, key=lambda column: not column[1].state):
        if all(abs(x - other) >= _LABEL_GAP for other in taken):
            taken.append(x)
            name = row.b if row.a == "-" else row.a
            name = name if len(name) <= _LONGEST_LABEL else f"…{name[1 - _LONGEST_LABEL :]}"
            place = f'transform="translate({x} {_HEIGHT}) rotate(-45)"'
            yield f'<text class="name {TONES[row.state]}" {place}>{escape(name)}</text>'
