"""The shell of an HTML report: one file that loads nothing else."""

import html
import json
from pathlib import Path
from typing import Any

from graphconv.ir.names import printable

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:"


def escape(text: object) -> str:
    """Text from a model, safe inside an element or a quoted attribute."""
    return html.escape(printable(str(text), "?"))


def asset(beside: str, name: str) -> str:
    """A style sheet or script that lies next to the module whose `__file__` is `beside`."""
    return Path(beside).with_name(name).read_text(encoding="utf-8")


def page(title: str, body: str, *, css: str = "", script: str = "", data: Any = None) -> str:
    """`body` is markup; `title` is text. The script finds `data` in the constant `DATA`."""
    if script:
        packed = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
        body += f"""
<script type="application/json" id="data">{packed}</script>
<script type="module">
const DATA = JSON.parse(document.getElementById("data").textContent);
{script}</script>"""
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<link rel="icon" href="data:,">
<title>{escape(title)}</title>
<style>
{asset(__file__, "page.css")}{css}</style>
</head>
<body>
{body}
</body>
</html>
"""


def framed(document: str, height: int = 720) -> str:
    """A whole page for a notebook cell. The frame keeps the two from restyling or scripting each other."""
    style = f"width:100%;height:{height}px;border:0"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(document)}"></iframe>'
