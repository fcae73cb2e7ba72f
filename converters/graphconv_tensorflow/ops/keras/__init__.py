"""Keras's layers and bare ops. Importing the modules fills the tables."""

from graphconv_tensorflow.ops.keras import activations, attention, core, normalisation, reshaping, windows
from graphconv_tensorflow.ops.keras.table import LAYERS

__all__ = ["LAYERS", "activations", "attention", "core", "normalisation", "reshaping", "windows"]
