"""Reads nnabla's files on any Python, and its live variables, modules and graph definitions where it is installed."""
