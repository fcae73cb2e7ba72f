"""`graphconv view MODEL [MODEL2]`"""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from graphconv.cli.loading import MODEL_HELP, add_loading_arguments, load_one, load_two
from graphconv.cli.streams import write_result, writing_result
from graphconv.errors import GraphconvError

if TYPE_CHECKING:
    from graphconv.explorer.scene import Scene


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument(
        "other", metavar="MODEL2", nargs="?", help="a second one, to show beside it with the differences"
    )
    parser.add_argument("--port", type=int, metavar="N", help="where to listen (default: the first free one from 8080)")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    parser.add_argument("--static", action="store_true", help="compare the two without running them")
    parser.add_argument("--ignore-weights", action="store_true", help="compare the two architectures alone")
    parser.add_argument("--profile", action="store_true", help="add an overlay of one net's measured times")
    parser.add_argument("--backward", action="store_true", help="add overlays of one net's cost in training")
    add_loading_arguments(parser, sides=True)


def run(args: Namespace) -> int:
    from graphconv.explorer.server import choose_port, require_model_explorer
    from graphconv.explorer.viewing import serve

    require_model_explorer()
    port = choose_port(args.port)
    scenes = _one_net(args) if args.other is None else _two_nets(args)
    with writing_result():
        serve(scenes, port, open_in_browser=not args.no_browser)
    return 0


def _one_net(args: Namespace) -> list[Scene]:
    from graphconv.explorer.page import single_scene
    from graphconv.stats import measure

    for name, value in vars(args).items():
        if value and (name in ("static", "ignore_weights") or name.endswith(("_a", "_b"))):
            raise GraphconvError(f"--{name.replace('_', '-')} applies to two models, but only one is given")
    graph, inputs = load_one(args.model, args)
    with redirect_stdout(sys.stderr):  # a model's own code may print
        return [single_scene(measure(graph, inputs, profile=args.profile, backward=args.backward))]


def _two_nets(args: Namespace) -> list[Scene]:
    from graphconv.compare import diff
    from graphconv.explorer.page import paired_scenes

    if args.profile or args.backward:
        raise GraphconvError("--profile and --backward apply to one model, but two are given")
    a, b, inputs = load_two(args.model, args.other, args)
    with redirect_stdout(sys.stderr):
        comparison = diff(a, b, inputs=inputs, static=args.static, ignore_weights=args.ignore_weights)
    write_result(f"{comparison}\n\n")
    return paired_scenes(comparison)
