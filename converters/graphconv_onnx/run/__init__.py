"""Runs a net in onnxruntime."""
