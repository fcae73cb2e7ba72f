"""Reads each kind of PyTorch model, file or object, into a Program: a list of ATen calls."""
