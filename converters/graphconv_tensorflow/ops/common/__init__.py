"""Lowerings that TensorFlow, TFLite and Keras share. They take Python values, and not native attributes."""
