"""Reads files, graph definitions and live variables into a Network. Only the live ones need nnabla."""
