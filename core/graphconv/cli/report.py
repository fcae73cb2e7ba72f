"""`graphconv MODEL`: measures a net and writes its reports."""

from __future__ import annotations

import io
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from graphconv.cli import replaced
from graphconv.cli.loading import add_loading_arguments, load_one
from graphconv.errors import GraphconvError

if TYPE_CHECKING:
    from graphconv.stats import Report

_SORTS: tuple[str, ...] = ("params", "macs", "flops", "activations", "buffers")
_SORTS += ("param_bytes", "activation_bytes", "bytes_read", "bytes_written")


def add_arguments(parser: ArgumentParser, framework: str | None) -> None:
    parser.add_argument("model", metavar="MODEL", nargs="*", help="a model file, file.py:Name or package.module:Name")
    add_loading_arguments(parser)
    files = parser.add_argument_group("files", "For F, - means stdout, which then holds nothing else.")
    files.add_argument("--log", metavar="DIR", help="write the graph for TensorBoard, as the run DIR/<file name>")
    files.add_argument("--run", metavar="NAME", help="another name for that run")
    files.add_argument("--json", metavar="F", help="every figure of every node and scope")
    files.add_argument("--csv", metavar="F", help="one row per layer")
    files.add_argument("--html", metavar="F", help="a page to explore, which works offline")
    shown = parser.add_argument_group("report")
    shown.add_argument("--depth", type=_count, metavar="N", help="levels of scopes (default: what fits the screen)")
    shown.add_argument("--sort", type=str.lower, choices=_SORTS, metavar="BY", help=f"one of {', '.join(_SORTS)}")
    shown.add_argument("--top", type=_count, metavar="N", help="list the N costliest layers, or scopes at --depth")
    shown.add_argument("--values", action="store_true", help="run the net, describe its tensors, find the first NaN")
    replaced.add_arguments(parser, framework)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)


def run(args: Namespace) -> int:
    model = replaced.settle(args)
    files = {kind: path for kind in ("json", "csv", "html", "out") if (path := getattr(args, kind))}
    if len(set(files.values())) < len(files):
        raise GraphconvError("two reports would go to one place: give each a file of its own")
    if args.run and not args.log:
        raise GraphconvError("--run names a run inside --log DIR: give that too")
    with redirect_stdout(sys.stderr):  # a model's own code may print
        report = _measure(model, args)
    _write_logs(report, model, args)
    _write_files(report, files)
    if "-" not in files.values():
        from graphconv.display.terminal import Screen, show
        from graphconv.stats.terminal import View, render

        show(render(report, Screen.of(sys.stdout), View(args.depth, args.sort, args.top, args.bars)))
    return 0


def _measure(model: str, args: Namespace) -> Report:
    from graphconv.display.progress import progress
    from graphconv.stats import measure

    with progress(f"Reading {model}"):
        graph, arrays = load_one(model, args, args.framework)
    if args.load_input_data:
        from graphconv.cli.pickled import read_pickled

        arrays = read_pickled(args.load_input_data)
    try:
        return measure(graph, arrays, values=args.values)
    except GraphconvError as error:
        raise GraphconvError(f"{model}: {error}") from error


def _write_logs(report: Report, model: str, args: Namespace) -> None:
    if not (args.log or args.log_path):
        return
    from graphconv.display.progress import progress
    from graphconv.tensorboard import logs

    with progress("Writing the graph"):
        if args.log:
            logs.log_graph(logs.run_folder(args.log, model, args.run), report.graph, report)
        if args.log_path:
            logs.log_graph(args.log_path, report.graph, report)


def _write_files(report: Report, files: dict[str, str]) -> None:
    from graphconv.files import write_text

    for kind, path in sorted(files.items(), key=lambda file: file[1] == "-"):  # a closed pipe must not cost a file
        text = _text(report, kind)
        if path == "-":
            if isinstance(sys.stdout, io.TextIOWrapper):
                sys.stdout.reconfigure(encoding="utf-8")
            sys.stdout.write(text)
        else:
            write_text(path, text)
        if kind == "out" and path != "-":
            print(f"Wrote {path}", file=sys.stderr)


def _text(report: Report, kind: str) -> str:
    if kind == "json":
        import json

        return json.dumps(report.to_dict(), allow_nan=False) + "\n"
    if kind == "out":
        from graphconv.stats.analyser import analyser_csv

        return analyser_csv(report)
    return report.to_csv() if kind == "csv" else report.to_html()
