"""`graphconv compare A B`"""

from argparse import ArgumentParser, Namespace

from graphconv.cli import outputs
from graphconv.cli.loading import add_loading_arguments, input_files, load_two
from graphconv.cli.streams import notice

_OPTIONS = ("static", "ignore_weights", "rtol", "atol", "map", "allow", "counterexample")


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
    output.add_argument("--counterexample", metavar="F.npz", help="save an input on which the outputs differ")
    add_loading_arguments(parser, sides=True)


def run(args: Namespace) -> int:
    import json

    from graphconv.compare import EXIT_CODES, diff
    from graphconv.compare.render.terminal import lines
    from graphconv.display.progress import progress
    from graphconv.files import Replace, check_outputs

    models = [args.a, args.b]
    outputs.check_reports([args.json, args.html], models, args)
    if args.counterexample:
        files = [file for file in (args.counterexample, args.json, args.html) if file and file != "-"]
        check_outputs(files, inputs=input_files(models, args), replace=Replace.ANYTHING)
    with progress("Comparing"):
        a, b, inputs = load_two(args.a, args.b, args)
        result = diff(a, b, inputs=inputs, **{name: getattr(args, name) for name in _OPTIONS})
    if result.counterexample:
        notice(f"Wrote the counterexample {args.counterexample}. To run both nets on it, give it as --input.")
    if args.log:
        outputs.log_comparison(args.log, models, result)
    reports = {args.json: json.dumps(result.to_dict(), indent=1) + "\n"} if args.json else {}
    if args.html:
        reports[args.html] = result.to_html()
    outputs.write_reports(reports, lambda screen: lines(result, screen))
    return EXIT_CODES[result.verdict]
