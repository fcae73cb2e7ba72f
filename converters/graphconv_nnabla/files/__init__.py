"""Decodes nnabla's files without nnabla."""
