"""PyTorch for graphconv. The public names are the two entry points of ExecuTorch's visualisation tools."""

from graphconv_torch.viewing import visualize, visualize_graph

__all__ = ["visualize", "visualize_graph"]
