"""TensorFlow's own graphs, and the files that hold them."""
