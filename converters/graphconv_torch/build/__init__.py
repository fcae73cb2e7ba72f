"""Turns a Program into a Graph."""
