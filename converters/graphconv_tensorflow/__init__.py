"""TensorFlow graphs and SavedModels, Keras models and TFLite files."""
