"""The op tables of TensorFlow, TFLite and Keras, and the lowerings that they share."""
