"""Writes a program as an ONNX file. `builder` records ops, the tables say which, and `model` serialises them."""
