"""The earlier home of `lines`."""

from graphconv.compare.render.terminal import lines

__all__ = ["lines"]
