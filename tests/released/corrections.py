"""The results that differ from release 0.1.0 on purpose. Each row says why the released result was wrong."""

from collections import namedtuple

ANY = object()

Correction = namedtuple("Correction", "why case path now", defaults=[ANY])
"""`case` and `path` are glob patterns for what a failing test prints. `now` is the right value, if there is one."""

CORRECTIONS: list[Correction] = []
