"""The flags of the tools that graphconv replaces: pytorch_analyser.py and MegEngine's network_visualize."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path

from graphconv.errors import GraphconvError

_MEGENGINE_SECTIONS = ("cal_params", "cal_flops", "cal_activations", "logging_to_stdout")
_MODEL_SUFFIXES = (".onnx", ".py", ".pt", ".pt2", ".pth", ".mge", ".nnp", ".tflite", ".safetensors", ".caffemodel")


def add_arguments(parser: ArgumentParser, framework: str | None) -> None:
    parser.set_defaults(path=None, name=None, out=None, log_path=None, load_input_data=None, all=False, bars=None)
    if framework in (None, "torch"):
        group = parser.add_argument_group("as pytorch_analyser.py", "Also: graphconv torch F.py Net 1,3,224,224")
        group.add_argument("--path", metavar="F.py", help="the Python file")
        group.add_argument("--name", metavar="NAME", help="a class, an instance or a factory in it")
        group.add_argument("--out", metavar="F", help="its CSV (default: pytorch_analyse.csv in the temporary folder)")
    if framework == "megengine":
        sections = ", ".join(f"--{flag}" for flag in _MEGENGINE_SECTIONS)
        group = parser.add_argument_group("as network_visualize", f"{sections} are accepted; all is always printed.")
        group.add_argument("--log_path", metavar="DIR", help="write the event file into DIR itself")
        group.add_argument("--load_input_data", metavar="F", help="a pickled array, or a dict of them, to run on")
        group.add_argument("--bar_length_max", dest="bars", type=int, metavar="N", help="the length of a full bar")
        group.add_argument("--all", action="store_true", help="also write the event file, by default into ./log")
        for flag in _MEGENGINE_SECTIONS:
            group.add_argument(f"--{flag}", action="store_true", help=SUPPRESS)


def resolve_model(args: Namespace) -> str:
    """Turn those flags into graphconv's own, and return the model to load."""
    if args.all and not args.log:
        args.log_path = args.log_path or "log"
    words: list[str] = args.model
    names_file_and_net = len(words) > 1 and words[0].lower().endswith(".py")
    if args.path or args.name or names_file_and_net:
        return _analyser_model(args)
    if not words:
        raise GraphconvError("give a MODEL: a file, file.py:Name or package.module:Name")
    if len(words) > 1 and words[0].isalpha() and not Path(words[0]).exists():
        raise GraphconvError(f"there is no command {words[0]}; `graphconv {words[1]}` measures and draws a net")
    if len(words) > 1:
        raise GraphconvError(f"give one MODEL, not {' and '.join(words)}; `graphconv compare A B` takes two")
    return words[0]


def _analyser_model(args: Namespace) -> str:
    """pytorch_analyser.py takes the file, the net and the shapes by flag or in this order, and always writes a CSV."""
    import tempfile

    words = iter(args.model)
    path = args.path or next(words, None)
    name = args.name or next(words, None)
    if not path or not name:
        raise GraphconvError("give both the file and the net in it, as in --path F.py --name Net")
    args.shape = [*words, *(args.shape or ())]
    args.out = args.out or str(Path(tempfile.gettempdir(), "pytorch_analyse.csv"))
    return f"{path}:{name}"


def out_notice(path: str) -> str:
    """What `--out` wrote. Someone who names a model file there expects a conversion."""
    notice = f"Wrote a CSV of the layers to {path}."
    if path.lower().endswith(_MODEL_SUFFIXES):
        notice += " --out always writes a CSV; `graphconv export MODEL OUT` converts a net."
    return notice
