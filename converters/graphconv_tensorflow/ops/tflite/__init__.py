"""The ops of TFLite. Importing the modules fills the table."""

from graphconv_tensorflow.ops.tflite import builtins, layers
from graphconv_tensorflow.ops.tflite.lowering import lowering
from graphconv_tensorflow.ops.tflite.recurrent import RECURRENT
from graphconv_tensorflow.ops.tflite.table import OPS

__all__ = ["OPS", "RECURRENT", "builtins", "layers", "lowering"]
