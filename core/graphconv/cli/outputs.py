"""Where a command's reports go: into files, to stdout, and into TensorBoard runs."""

from __future__ import annotations

import io
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from graphconv.cli.loading import input_files
from graphconv.cli.streams import notice, writing_result
from graphconv.errors import GraphconvError

if TYPE_CHECKING:
    from graphconv.compare import Comparison
    from graphconv.display.terminal import Line, Screen


def check_reports(targets: Iterable[str | None], models: Sequence[str], args: Namespace) -> None:
    """Refuse, before any work, a report that would replace an input or a model. None is a report not asked for."""
    from graphconv.files import check_outputs, local_path

    wanted = [target for target in targets if target]
    files = [target for target in wanted if not _is_stdout(target)]
    if len(wanted) - len(files) > 1:
        raise GraphconvError("two reports would go to stdout: give each a file of its own")
    check_outputs(files, inputs=input_files(models, args))
    for file in files:
        if framework := _framework_of(local_path(file)):
            raise GraphconvError(f"cannot write {file}: it holds a {framework} model, which a report never replaces")
    if getattr(args, "log", None):
        local_path(args.log)


def write_reports(reports: Mapping[str, str | bytes], lines: Callable[[Screen], Iterable[Line]]) -> None:
    """Write each report to its target, which `check_reports` has passed. Print `lines` unless a report takes stdout."""
    from graphconv.display.terminal import Screen, show
    from graphconv.files import write_files

    write_files({target: report for target, report in reports.items() if not _is_stdout(target)})
    piped = next((report for target, report in reports.items() if _is_stdout(target)), None)
    shown = list(lines(Screen.of(sys.stdout))) if piped is None else []
    with writing_result():
        if piped is None:
            show(shown)
        elif isinstance(piped, bytes):
            sys.stdout.buffer.write(piped)
        else:
            if isinstance(sys.stdout, io.TextIOWrapper):
                sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
            sys.stdout.write(piped)


def announce_run(folder: Path, replaced: bool) -> None:
    replacing = ", in place of its earlier graph" if replaced else ""
    notice(f"Wrote the TensorBoard run {folder}{replacing}.")


def announce_tensorboard(log_dir: str) -> None:
    notice(f"To see it: tensorboard --logdir {shlex.quote(str(Path(log_dir).expanduser()))}")


def log_comparison(log_dir: str, models: Sequence[str], comparison: Comparison) -> None:
    """`compare --log`: one run for each net, with the differences marked and the verdict as text."""
    from graphconv.tensorboard.logs import log_graph, run_folders

    for side, folder in enumerate(run_folders(log_dir, *models)):
        announce_run(folder, log_graph(folder, comparison.graphs[side], comparison=comparison, side=side))
    announce_tensorboard(log_dir)
    if comparison.verdict != "same":
        notice('In the Graphs tab, choose "Color by: Device" to see the marks. The Text tab lists them.')


def _is_stdout(target: str) -> bool:
    """`/dev/stdout` must not be replaced as a file where stdout is redirected to one."""
    return target in ("-", "/dev/stdout", "/dev/fd/1")


def _framework_of(path: Path) -> str | None:
    """The converter that reads this text file, if any. `check_outputs` has refused the binary ones."""
    from graphconv import sniffing
    from graphconv.loading import registry

    if not path.is_file() or not path.stat().st_size or sniffing.is_report(path):
        return None
    head = sniffing.read_head(path)
    return registry.find(lambda converter: converter.recognises(path, head))
