"""`graphconv MODEL`: measures a net and writes its reports."""

import argparse
import json

from graphconv.cli.loading import add_loading_arguments, load_one
from graphconv.files import write_text


def add_arguments(parser: argparse.ArgumentParser, framework: str | None) -> None:
    parser.add_argument("model", metavar="MODEL")
    add_loading_arguments(parser)
    parser.add_argument("--log", metavar="DIR")
    parser.add_argument("--run", metavar="NAME")
    parser.add_argument("--json", metavar="F")


def run(args: argparse.Namespace) -> int:
    from graphconv.stats import measure

    graph, _ = load_one(args.model, args, args.framework)
    report = measure(graph)
    if args.log:
        from graphconv.tensorboard import logs

        logs.log_graph(logs.run_folder(args.log, args.model, args.run), graph, report)
    if args.json and args.json != "-":
        write_text(args.json, json.dumps(report.to_dict()))
    print(json.dumps(report.to_dict()) if args.json == "-" else report)
    return 0
