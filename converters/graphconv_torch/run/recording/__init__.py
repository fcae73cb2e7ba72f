"""Records the ops that PyTorch runs as a Program, and keeps them from changing the user's tensors."""
