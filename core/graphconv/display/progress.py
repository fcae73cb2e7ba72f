"""Shows on stderr that long work is going on."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from graphconv.ir.names import printable

_PATIENCE = 0.7
"""Seconds. Quicker work shows nothing, and does not pay for importing rich."""


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Yields a function to call after each of `total` steps. Only a terminal shows anything, and it is wiped."""
    done = 0

    def advance() -> None:
        nonlocal done
        done += 1

    if not sys.stderr.isatty():
        yield advance
        return
    with ExitStack() as stack:

        def appear() -> None:
            from rich.console import Console
            from rich.live import Live
            from rich.spinner import Spinner
            from rich.text import Text

            console = Console(stderr=True)
            spinner = Spinner("line" if console.options.ascii_only else "dots")

            def frame() -> Spinner:
                spinner.update(text=Text(printable(label, "?") + (f" {min(done / total, 1):.0%}" if total else "")))
                return spinner

            stack.enter_context(
                Live(
                    console=console, transient=True, redirect_stdout=False, redirect_stderr=False, get_renderable=frame
                )
            )

        timer = threading.Timer(_PATIENCE, appear)
        timer.start()
        try:
            yield advance
        finally:
            timer.cancel()
            timer.join()
