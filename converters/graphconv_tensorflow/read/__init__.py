"""From bytes or live objects to a native model: a `Net` of ops, or a Keras `Layer`."""
