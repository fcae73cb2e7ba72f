"""Reads dumps and pickled traced modules, without MegEngine."""
