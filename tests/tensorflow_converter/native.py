"""Converts and freezes nets with TensorFlow."""

import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2


def to_tflite(source, path, **settings):
    """`source` is a concrete function or a Keras model, and `settings` are attributes of the converter."""
    if hasattr(source, "captured_inputs"):
        converter = tf.lite.TFLiteConverter.from_concrete_functions([source])
    else:
        converter = tf.lite.TFLiteConverter.from_keras_model(source)
    for name, value in settings.items():
        setattr(converter.target_spec if name.startswith("supported") else converter, name, value)
    path.write_bytes(converter.convert())
    return path


def freeze(function, path):
    """Loops and branches become TF1's ops."""
    path.write_bytes(convert_variables_to_constants_v2(function).graph.as_graph_def().SerializeToString())
    return path


def frozen(model, shape):
    """A Keras model as a concrete function without variables, which converts faster than the model."""
    traced = tf.function(lambda x: model(x)).get_concrete_function(tf.TensorSpec(shape))
    return convert_variables_to_constants_v2(traced, lower_control_flow=False)
