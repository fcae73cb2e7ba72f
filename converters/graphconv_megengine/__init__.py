"""MegEngine for graphconv. The public name is the entry point of MegEngine's `network_visualize`."""

from graphconv_megengine.visualizing import visualize

__all__ = ["visualize"]
