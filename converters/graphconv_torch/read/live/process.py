"""The state that a traced call shares with the other threads of the process."""

import random
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

from graphconv_torch.run.recording.snapshots import Restore

_WAITING_MODULES = frozenset(
    {"threading", "selectors", "queue", "socket", "concurrent.futures.thread", "multiprocessing.connection"}
)


class OtherThreads:
    """Tells whether any other thread may have done something since this object was made."""

    def __init__(self) -> None:
        self._before = _positions()

    def have_run(self) -> bool:
        """False if each of them waits where it waited before."""
        after = _positions()
        return after != self._before or any(stack[0][0] not in _WAITING_MODULES for stack in after.values())


def _positions() -> dict[int, list[tuple[Any, int]]]:
    """The module and line of each frame of each other thread, the innermost first."""
    others = {thread.ident for thread in threading.enumerate()} - {threading.get_ident()}
    frames = {ident: frame for ident, frame in sys._current_frames().items() if ident in others}
    return {
        ident: [(frame.f_globals.get("__name__"), line) for frame, line in traceback.walk_stack(innermost)]
        for ident, innermost in frames.items()
    }


@contextmanager
def random_state_kept(others: OtherThreads) -> Iterator[None]:
    """Rewinds the global generators, unless that could make another thread draw the same numbers twice.

    PyTorch's ops draw from generators of the trace's own, so its global one only moves if the code seeds it.
    """
    python_state, numpy_state, torch_state = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        yield
    finally:
        if not others.have_run():
            random.setstate(python_state)
            np.random.set_state(numpy_state)
            torch.set_rng_state(torch_state)


def stop_compiling() -> Restore:
    """Compiled code would hide the ops and the submodules. Other threads run eagerly too until the trace ends."""
    stack = ExitStack()
    stack.enter_context(torch.compiler.set_stance("force_eager"))
    return stack.close
