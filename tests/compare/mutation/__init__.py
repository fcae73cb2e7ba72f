"""Judges of `compare` that take their truth from PyTorch and onnxruntime, and nothing from graphconv."""
