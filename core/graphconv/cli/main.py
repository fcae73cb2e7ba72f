"""Picks the command, and turns every failure into one message and an exit code."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from graphconv import __version__
from graphconv.errors import GraphconvError

_ERROR, _INTERRUPTED = 2, 130
_BUNDLED = ("torch", "onnx", "megengine", "nnabla")
_COMMANDS = {
    "compare": "Tell whether two nets are the same and, if not, which layer differs.",
    "view": "Open a net, or two side by side, in Model Explorer.",
}
_REPORT = "Report what a net costs and, with --log, write its graph for TensorBoard."
_USAGE = f"""graphconv [{"|".join(_BUNDLED)}] MODEL [options]
       graphconv compare A B [options]
       graphconv view MODEL [MODEL2] [options]"""
_EPILOG = """examples:
  graphconv model.mge --log runs/
  graphconv model.onnx --shape input_ids=1,128 --html report.html
  graphconv model.py:Net --shape 1,3,224,224 --json -
  graphconv compare model.py:Net port.nnp --weights model.safetensors

exit codes: 0 done (for compare: same), 1 different, 2 error, 3 undecided"""


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    debug = "--debug" in words
    words = [word for word in words if word != "--debug"]
    code = 0
    try:
        code = _run(words or ["--help"])
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:  # an unforeseen failure must not exit with 1, which means "different"
        _complain(error, debug)
        return _ERROR
    return code


def _run(words: list[str]) -> int:
    command = words.pop(0) if words[0] in _COMMANDS else "report"
    module = importlib.import_module(f"graphconv.cli.{command}")
    if command == "report":
        framework = words.pop(0) if _is_framework(words) else None
        parser = argparse.ArgumentParser(
            "graphconv", _USAGE, _REPORT, _EPILOG, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        parser.set_defaults(framework=framework)
        module.add_arguments(parser, framework)
    else:
        parser = argparse.ArgumentParser(f"graphconv {command}", description=_COMMANDS[command])
        module.add_arguments(parser)
    parser.add_argument("--debug", action="store_true", help="show the traceback of an error")
    parser.add_argument("--version", action="version", version=f"graphconv {__version__}")
    code: int = module.run(parser.parse_intermixed_args(words))
    return code


def _is_framework(words: Sequence[str]) -> bool:
    if words[0] in _BUNDLED or len(words) < 2 or not words[0].replace("-", "_").isidentifier():
        return words[0] in _BUNDLED
    if words[0].startswith("-"):
        return False
    from graphconv import registry

    return words[0] in registry.frameworks()


def _complain(error: Exception, debug: bool) -> None:
    import traceback

    from graphconv.ir.names import printable

    if debug:
        print(*(printable(line, "?") for line in traceback.format_exc().splitlines()), sep="\n", file=sys.stderr)
    message = str(error)
    if not isinstance(error, GraphconvError):
        message = f"unexpected {type(error).__name__}: {message} (--debug shows where)"
    print("graphconv: error:", printable(" ".join(message.split()), "?"), file=sys.stderr)
