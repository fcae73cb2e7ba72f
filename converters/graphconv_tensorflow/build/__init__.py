"""Feeds a native model to the graph builder."""
