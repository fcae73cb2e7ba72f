"""Calls a module and records the ops that it runs."""
