"""`graphconv transfer A B OUT`"""

from argparse import ArgumentParser, Namespace
from functools import partial

from graphconv.cli.export import show_verdict
from graphconv.cli.loading import add_loading_arguments, input_files, load_two
from graphconv.cli.streams import notice
from graphconv.errors import GraphconvError


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "exit codes: 0 same (or not checked, with --no-check), 1 different, 2 error, 3 undecided"
    parser.add_argument("a", metavar="A", help="the net that has the weights")
    parser.add_argument("b", metavar="B", help="its port, such as file.py:Name, in any framework")
    parser.add_argument("out", metavar="OUT", help="a .safetensors or .npz file, or a weights file of B's framework")
    parser.add_argument("--no-check", action="store_true", help="do not compare B, with its new weights, with A")
    parser.add_argument("--force", action="store_true", help="replace an existing file")
    add_loading_arguments(parser, sides=True)


def run(args: Namespace) -> int:
    from graphconv.compare import diff
    from graphconv.display.progress import progress
    from graphconv.export.transfer.transferring import complete_weights, move_weights, weights_writer, with_weights
    from graphconv.export.values import untrained_caveats
    from graphconv.files import PathLike, Replace, check_outputs, local_path, write_files

    spared, replace = input_files([args.a, args.b], args), Replace.ANYTHING if args.force else Replace.NOTHING
    check_outputs([args.out], inputs=spared, replace=replace)
    if args.weights and not args.weights_a:  # it is A that has the weights
        args.weights, args.weights_a = None, args.weights
    with progress("Pairing"):
        a, b, inputs = load_two(args.a, args.b, args)
        write = weights_writer(local_path(args.out), b)
        moved = move_weights(a, b)
        weights = complete_weights(moved, b)
        sources: list[PathLike] = [*spared, *a.source.files, *b.source.files]
        write_files({args.out: partial(write, weights)}, inputs=sources, replace=replace)
    kept = ["Those keep the values that B had."] if moved.unfilled else []
    notice(f"Wrote {len(weights)} tensors to {args.out}.")
    for sentence in (*moved.notes, *moved.problems(), *kept, *untrained_caveats(a, args.a, args.weights_a)):
        notice(sentence)
    if args.no_check:
        return 0
    with progress("Checking"):
        args.weights_b = args.out
        try:
            a, b, inputs = load_two(args.a, args.b, args)
        except GraphconvError:  # B's format holds its own weights, or takes no file of this format
            notice(f"{b.title} does not load {args.out}, so the check puts the same arrays into its graph.")
            b = with_weights(b, weights)
        comparison = diff(a, b, inputs=inputs)
    return show_verdict(comparison)
