"""Picks the command, and turns every failure into one message and an exit code."""

import argparse
import atexit
import gc
import importlib
import io
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import NamedTuple

from graphconv import __version__
from graphconv.cli import streams
from graphconv.cli.loading import join_shapes
from graphconv.errors import GraphconvError


class _Command(NamedTuple):
    arguments: str
    description: str


# Each command is the module of its name in this folder, with `add_arguments(parser)` and `run(args) -> exit code`.
_COMMANDS = {
    "compare": _Command("A B", "Tell whether two nets are the same and, if not, which layer differs."),
    "export": _Command("MODEL OUT.onnx|OUT.py", "Write a net as ONNX or as PyTorch source, and check the result."),
    "transfer": _Command("A B OUT", "Lay A's weights out for B, and check the result."),
    "view": _Command("MODEL [MODEL2]", "Open a net, or two side by side, in Model Explorer."),
}
_BUNDLED = ("torch", "onnx", "megengine", "nnabla", "tensorflow")
_REPORT = "Report what a net costs and, with --log, write its graph for TensorBoard."
_EPILOG = """examples:
  graphconv model.mge --log runs/
  graphconv model.onnx --shape input_ids=1,128 --html report.html
  graphconv model.py:Net --shape 1,3,224,224 --json -
  graphconv compare model.py:Net port.nnp --weights model.safetensors

exit codes: 0 done or same, 1 different or over budget, 2 error, 3 undecided"""
_ERROR, _INTERRUPTED = 2, 130
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
"""A large graph is many small objects and no garbage, so Python's usual 700 would search it again and again."""


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    debug = "--debug" in words
    words = [word for word in words if word != "--debug"]
    streams.repair()
    try:
        if argv is None:  # the process is ours
            gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
            atexit.register(gc.freeze)  # spares Python a last search through all that the command made
        return _run(_parse(join_shapes(words) or ["--help"]))
    except KeyboardInterrupt:
        return _INTERRUPTED
    except SystemExit:  # from argparse, after --help or a mistake in the arguments
        raise
    except BaseException as error:  # Python would exit with 1, which means "different"
        _complain(error, debug)
        return _ERROR


def _parse(words: list[str]) -> argparse.Namespace:
    if words[0] in _COMMANDS:
        command = words.pop(0)
        module = importlib.import_module(f"graphconv.cli.{command}")
        parser = argparse.ArgumentParser(f"graphconv {command}", description=_COMMANDS[command].description)
        module.add_arguments(parser)
    else:
        framework = words.pop(0) if _is_framework(words) else None
        module = importlib.import_module("graphconv.cli.report")
        parser = argparse.ArgumentParser(
            "graphconv", _usage(), _REPORT, _EPILOG, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        parser.set_defaults(framework=framework)
        module.add_arguments(parser, framework)
    parser.set_defaults(run_command=module.run)
    parser.add_argument("--debug", action="store_true", help="show the traceback of an error")
    parser.add_argument("--version", action="version", version=f"graphconv {__version__}")
    printed = io.StringIO()  # argparse would ignore a failure to print --help
    try:
        with redirect_stdout(printed):
            return parser.parse_intermixed_args(words)
    finally:
        if printed.getvalue():
            streams.write_result(printed.getvalue())


def _run(args: argparse.Namespace) -> int:
    try:
        code: int = args.run_command(args)
    except SystemExit as error:
        raise GraphconvError(f"the model's own code called sys.exit({error.code!r})") from error
    with streams.writing_result():
        sys.stdout.flush()
    return code


def _usage() -> str:
    lines = [f"graphconv [{'|'.join(_BUNDLED)}] MODEL [options]"]
    lines += [f"graphconv {name} {command.arguments} [options]" for name, command in _COMMANDS.items()]
    return "\n       ".join(lines)


def _is_framework(words: Sequence[str]) -> bool:
    """Whether the first word names a converter. The registry is slow to import, so it is asked last."""
    if words[0] in _BUNDLED:
        return True
    if len(words) < 2 or words[0].startswith("-") or not words[0].replace("-", "_").isidentifier():
        return False
    from graphconv.loading import registry

    return words[0] in registry.frameworks()


def _complain(error: BaseException, debug: bool) -> None:
    import traceback

    if debug:
        for line in traceback.format_exc().splitlines():
            streams.notice(line)
    message = str(error)
    if not isinstance(error, GraphconvError):
        message = f"unexpected {type(error).__name__}: {message} (--debug shows where)"
    streams.notice(f"graphconv: error: {' '.join(message.split())}")
