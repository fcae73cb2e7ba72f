"""`graphconv MODEL`: measures a net and writes its reports."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from graphconv.cli import outputs
from graphconv.cli.loading import MODEL_HELP, add_loading_arguments, load_one
from graphconv.cli.streams import notice
from graphconv.compat import flags
from graphconv.errors import GraphconvError

if TYPE_CHECKING:
    from graphconv.stats import Report

_SORTS: tuple[str, ...] = ("params", "macs", "flops", "activations", "buffers")
_SORTS += ("param_bytes", "activation_bytes", "bytes_read", "bytes_written")
_SORTS += ("backward_macs", "saved_activation_bytes", "seconds")
_OVER_BUDGET, _UNDECIDED = 1, 3


def add_arguments(parser: ArgumentParser, framework: str | None) -> None:
    parser.add_argument("model", metavar="MODEL", nargs="*", help=MODEL_HELP)
    add_loading_arguments(parser)
    measured = parser.add_argument_group("measuring")
    measured.add_argument(
        "--values", action="store_true", help="run the net: count what data decides, and find the first NaN"
    )
    measured.add_argument("--profile", action="store_true", help="time each layer")
    measured.add_argument("--backward", action="store_true", help="add the MACs and the memory of training")
    measured.add_argument(
        "--max", action="append", default=[], metavar="FIGURE=N", help="exit 1 over a budget such as macs=4.1G"
    )
    files = parser.add_argument_group("files", "For F, - means stdout, which then holds nothing else.")
    files.add_argument("--log", metavar="DIR", help="write the graph for TensorBoard, as the run DIR/<file name>")
    files.add_argument("--run", metavar="NAME", help="another name for that run")
    files.add_argument("--json", metavar="F", help="every figure of every node and scope")
    files.add_argument("--csv", metavar="F", help="one row per layer")
    files.add_argument("--html", metavar="F", help="a page to explore, which works offline")
    files.add_argument("--picture", metavar="F", help="a drawing at --depth: .svg, .png, .dot or .mmd")
    shown = parser.add_argument_group("report")
    shown.add_argument("--depth", type=_count, metavar="N", help="levels of scopes (default: what fits the screen)")
    shown.add_argument(
        "--sort", type=str.lower, choices=_SORTS, metavar="BY", help="params, macs, seconds or another figure"
    )
    shown.add_argument("--top", type=_count, metavar="N", help="list the N costliest layers, or scopes at --depth")
    flags.add_arguments(parser, framework)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)


def run(args: Namespace) -> int:
    from graphconv.stats.render.terminal import View, render

    model = flags.resolve_model(args)
    targets = {kind: path for kind in ("json", "csv", "html", "out", "picture") if (path := getattr(args, kind))}
    outputs.check_reports(targets.values(), [model], args)
    if args.run and not args.log:
        raise GraphconvError("--run names a run inside --log DIR: give that too")
    if args.picture:
        from graphconv.stats.picture import check_format

        check_format(_picture_format(args.picture))
    with redirect_stdout(sys.stderr):  # a model's own code may print
        report = _measure(model, args)
    reports = {target: _content(report, kind, args) for kind, target in targets.items()}
    runs = _write_runs(report, model, args)
    view = View(args.depth, args.sort, args.top, args.bars)
    outputs.write_reports(reports, lambda screen: render(report, screen, view, report.budgets))
    for folder, replaced in runs.items():
        outputs.announce_run(folder, replaced)
    if runs:
        outputs.announce_tensorboard(args.log or args.log_path)
    if args.out and args.out != "-":
        notice(flags.out_notice(args.out))
    return _budget_verdict(report, is_printed="-" not in reports)


def _budget_verdict(report: Report, is_printed: bool) -> int:
    """The exit code. Where a file has taken the report's place on stdout, stderr says what failed."""
    from graphconv.stats.render.wording import budget_remarks

    failed = [check for check in report.budgets if check.verdict != "within"]
    if not is_printed:
        for check in failed:
            for remark in budget_remarks(check):
                notice(f"  {remark.text}" if remark.is_detail else remark.text)
    if any(check.verdict == "over" for check in failed):
        return _OVER_BUDGET
    return _UNDECIDED if failed else 0


def _budgets(texts: list[str]) -> dict[str, str]:
    from graphconv.stats.budgets import parse_budgets

    budgets = {}
    for text in texts:
        figure, equals, limit = text.partition("=")
        if not equals:
            raise GraphconvError(f"cannot read --max {text}: write a figure and its limit, as in macs=4.1G")
        if figure in budgets:
            raise GraphconvError(f"--max is given twice for {figure}")
        budgets[figure] = limit
    parse_budgets(budgets)  # a mistake shows before the model is read
    return budgets


def _measure(model: str, args: Namespace) -> Report:
    from graphconv.display.progress import progress
    from graphconv.stats import measure
    from graphconv.stats.figures import BACKWARD_AMOUNTS

    budgets = _budgets(args.max)
    with progress(f"Reading {model}"):
        graph, arrays = load_one(model, args, args.framework)
    if args.load_input_data:
        from graphconv.compat.network_visualize import read_pickled_inputs

        arrays = read_pickled_inputs(args.load_input_data)
    try:
        backward = args.backward or args.sort in BACKWARD_AMOUNTS
        profile = args.profile or args.sort == "seconds"
        return measure(graph, arrays, values=args.values, profile=profile, backward=backward, budgets=budgets)
    except GraphconvError as error:
        raise GraphconvError(f"{model}: {error}") from error


def _write_runs(report: Report, model: str, args: Namespace) -> dict[Path, bool]:
    """Return the folder of each run, and whether it held a graph before."""
    if not (args.log or args.log_path):
        return {}
    from graphconv.display.progress import progress
    from graphconv.files import local_path
    from graphconv.tensorboard.logs import log_graph, run_folder

    folders = []
    if args.log:
        folders.append(run_folder(args.log, model, args.run))
    if args.log_path:
        folders.append(local_path(args.log_path))
    with progress("Writing the graph"):
        return {folder: log_graph(folder, report.graph, report) for folder in folders}


def _picture_format(path: str) -> str:
    return "svg" if path == "-" else Path(path).suffix.lstrip(".")


def _content(report: Report, kind: str, args: Namespace) -> str | bytes:
    if kind == "picture":
        return report.to_picture(_picture_format(args.picture), depth=args.depth, colour=args.sort)
    if kind == "json":
        import json

        return json.dumps(report.to_dict(), allow_nan=False) + "\n"
    if kind == "out":
        from graphconv.compat.analyser import analyser_csv

        return analyser_csv(report)
    return report.to_csv() if kind == "csv" else report.to_html()
