"""Runs a net in its own runtime."""
