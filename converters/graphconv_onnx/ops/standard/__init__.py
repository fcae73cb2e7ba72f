"""The ops of ONNX's own domain."""
