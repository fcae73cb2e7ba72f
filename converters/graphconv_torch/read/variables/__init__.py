"""Walks back from a tensor through autograd's record of how it was made."""
