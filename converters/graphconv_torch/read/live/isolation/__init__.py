"""Keeps a traced call from changing the user's module, its tensors and the process."""
