"""`graphconv export MODEL OUT`"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from graphconv.cli import outputs
from graphconv.cli.loading import add_loading_arguments, input_files, load_one
from graphconv.cli.streams import notice

if TYPE_CHECKING:
    from graphconv.compare import Comparison


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "exit codes: 0 same (or not checked, with --no-check), 1 different, 2 error, 3 undecided"
    parser.add_argument("model", metavar="MODEL", help="a model file, file.py:Name or package.module:Name")
    parser.add_argument("out", metavar="OUT", help="model.onnx, or model.py, which also writes model.safetensors")
    parser.add_argument("--opset", type=int, metavar="N", help="the ONNX opset (default: 21, or 20 for int8)")
    parser.add_argument("--no-check", action="store_true", help="do not run the result and compare it with MODEL")
    parser.add_argument("--force", action="store_true", help="replace existing files")
    add_loading_arguments(parser)


def run(args: Namespace) -> int:
    from graphconv.display.progress import progress
    from graphconv.export.exporting import planned_files, write_export
    from graphconv.export.preparation import caveats
    from graphconv.export.values import untrained_caveats

    spared = input_files([args.model], args)
    # Whether OUT exists is asked later. With the two names swapped, --force would be the wrong advice.
    planned_files(args.out, args.opset, force=True, spared=spared)
    with progress("Exporting"):
        graph, inputs = load_one(args.model, args)
        written = write_export(graph, args.out, args.opset, force=args.force, spared=spared)
    notice(f"Wrote {' and '.join(map(str, written))}.")
    for sentence in caveats(graph) + untrained_caveats(graph, args.model, args.weights):
        notice(sentence)
    if args.no_check:
        return 0
    from graphconv.export.checking import check_export

    with progress("Checking"):
        comparison = check_export(graph, written, inputs)
    return show_verdict(comparison)


def show_verdict(comparison: Comparison) -> int:
    """Print the result of a check, and return the exit code that `compare` would."""
    from graphconv.compare import EXIT_CODES
    from graphconv.compare.render.terminal import lines

    outputs.write_reports({}, lambda screen: lines(comparison, screen))
    return EXIT_CODES[comparison.verdict]
