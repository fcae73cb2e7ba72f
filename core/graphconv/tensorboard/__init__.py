"""From a Graph to what TensorBoard reads."""
