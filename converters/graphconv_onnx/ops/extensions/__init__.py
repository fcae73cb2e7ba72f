"""The ops of other domains: onnxruntime's, ai.onnx.ml and QONNX."""
