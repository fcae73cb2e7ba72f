"""`graphconv compare A B`"""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from graphconv.cli.loading import add_loading_arguments, load_two

_EXIT_CODES = {"same": 0, "different": 1, "undecided": 3}


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "exit codes: 0 same, 1 different, 2 error, 3 undecided"
    parser.add_argument("a", metavar="A", help="a model file, file.py:Name or package.module:Name")
    parser.add_argument("b", metavar="B", help="the net to hold against it, of any framework")
    judging = parser.add_argument_group("comparing")
    judging.add_argument("--static", action="store_true", help="go by structure and weights, and run nothing")
    judging.add_argument("--ignore-weights", action="store_true", help="compare the architectures alone")
    judging.add_argument("--rtol", type=float, metavar="X", help="relative tolerance (default: by dtype)")
    judging.add_argument("--atol", type=float, metavar="X", help="absolute tolerance (default: by magnitude)")
    judging.add_argument(
        "--map", action="append", default=[], metavar="NAME_A=NAME_B", help="pair two inputs, outputs or layers"
    )
    judging.add_argument(
        "--allow",
        action="append",
        default=[],
        metavar="PATTERN",
        help="accept the differences in these layers, of this kind, or with these words",
    )
    output = parser.add_argument_group("output")
    output.add_argument("--json", metavar="F", help="write the result and the parameter map; - for stdout")
    output.add_argument("--html", metavar="F", help="write a page with a plot of the error along depth")
    output.add_argument("--log", metavar="DIR", help="write both graphs for TensorBoard, with the differences marked")
    add_loading_arguments(parser, sides=True)


def run(args: Namespace) -> int:
    import json

    from graphconv.compare import diff
    from graphconv.compare.terminal import lines
    from graphconv.display.progress import progress
    from graphconv.display.terminal import Screen, show
    from graphconv.files import write_text

    with progress("Comparing"):
        a, b, inputs = load_two(args.a, args.b, args)
        options = {name: getattr(args, name) for name in ("static", "ignore_weights", "rtol", "atol", "map", "allow")}
        result = diff(a, b, inputs=inputs, **options)
    if args.log:
        from graphconv.tensorboard.logs import log_graph, run_folders

        folders = run_folders(args.log, args.a, args.b)
        for folder, graph, marks in zip(folders, result.graphs, result.marks(), strict=True):
            log_graph(folder, graph, marks=marks)
    texts = [(args.json, json.dumps(result.to_dict(), indent=1) + "\n")] if args.json else []
    texts += [(args.html, result.to_html())] if args.html else []
    for target, text in texts:
        if target != "-":
            write_text(target, text)
    with suppress(BrokenPipeError):  # a reader that has left must not change the verdict
        piped = [text for target, text in texts if target == "-"]
        if piped:
            sys.stdout.write("".join(piped))
        else:
            show(lines(result, Screen.of(sys.stdout)))
    return _EXIT_CODES[result.verdict]
