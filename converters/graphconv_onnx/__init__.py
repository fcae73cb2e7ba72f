"""Reads ONNX files and `onnx.ModelProto` objects. Use it through `graphconv.load`."""
