"""Keras models, from their configuration and their weights."""
