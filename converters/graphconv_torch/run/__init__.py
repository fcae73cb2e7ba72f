"""Runs a Graph with PyTorch's own kernels."""
