"""MegEngine for graphconv. The public name is the entry point of MegEngine's `network_visualize`."""

from graphconv.compat.network_visualize import visualize

__all__ = ["visualize"]
