"""`graphconv view MODEL [MODEL2]`"""

from argparse import ArgumentParser, Namespace
from functools import partial

from graphconv.cli.loading import add_loading_arguments, load_one, load_two


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file, file.py:Name or package.module:Name")
    parser.add_argument(
        "other", metavar="MODEL2", nargs="?", help="a second one, to show beside it with the differences"
    )
    parser.add_argument("--port", type=int, metavar="N", help="where to listen (default: the first free one from 8080)")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    parser.add_argument("--static", action="store_true", help="compare the two without running them")
    parser.add_argument("--ignore-weights", action="store_true", help="compare the two architectures alone")
    add_loading_arguments(parser, sides=True)


def run(args: Namespace) -> int:
    from graphconv.explorer import view
    from graphconv.explorer.server import choose_port, require_model_explorer

    require_model_explorer()
    show = partial(view, port=choose_port(args.port), open_in_browser=not args.no_browser, reuse_server=False)
    if args.other is None:
        show(load_one(args.model, args)[0])
    else:
        a, b, inputs = load_two(args.model, args.other, args)
        show(a, b, inputs=inputs, static=args.static, ignore_weights=args.ignore_weights)
    return 0
