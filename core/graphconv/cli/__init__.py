"""The command line. Nothing heavy is imported before the arguments are parsed, so `--help` is instant."""

from graphconv.cli.main import main

__all__ = ["main"]
