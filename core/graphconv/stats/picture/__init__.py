"""A drawing of a net that needs no server: boxes for its scopes, shapes on the edges, and colour by cost."""

from graphconv.errors import GraphconvError
from graphconv.ir import Graph
from graphconv.stats.figures import TIME
from graphconv.stats.measurements import Measurements
from graphconv.stats.picture.diagram import diagram_of
from graphconv.stats.picture.graphviz import dot_text, lay_out, require_graphviz
from graphconv.stats.picture.mermaid import mermaid_text
from graphconv.stats.render.wording import figure_named

__all__ = ["check_format", "draw", "notebook_view"]

_TEXT_FORMATS = {"dot": dot_text, "mmd": mermaid_text}
_LAID_OUT_FORMATS = ("svg", "png")


def check_format(format: str) -> None:
    """Raise an error if no picture can be made in this format."""
    if format.lower() in _LAID_OUT_FORMATS:
        require_graphviz()
    elif format.lower() not in _TEXT_FORMATS:
        raise GraphconvError(f"a picture is .svg, .png, .dot or .mmd, but not .{format}")


def draw(report: Measurements, format: str, depth: int | None = None, colour: str | None = None) -> bytes:
    """Without `depth`, as many levels are opened as fit a page. `colour` is a figure's JSON key."""
    check_format(format)
    if (depth or 0) < 0:
        raise GraphconvError("depth cannot be negative")
    usual_figure = TIME if report.profile else report.totals.work
    diagram = diagram_of(report, depth, figure_named(colour, report) if colour else usual_figure)
    if format.lower() in _TEXT_FORMATS:
        return _TEXT_FORMATS[format.lower()](diagram).encode("utf-8", "replace")
    return lay_out(diagram, format.lower())


def notebook_view(graph: Graph) -> dict[str, str]:
    """What a notebook shows of a Graph, by MIME type. Without Graphviz, JupyterLab draws the Mermaid text."""
    report = Measurements(graph)
    try:
        return {"image/svg+xml": draw(report, "svg").decode()}
    except GraphconvError:
        return {"text/vnd.mermaid": draw(report, "mmd").decode()}
