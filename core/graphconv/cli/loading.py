"""The loading options that all commands share."""

from __future__ import annotations

import re
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphconv.cli.streams import notice
from graphconv.errors import GraphconvError

if TYPE_CHECKING:
    from graphconv.convert import LoadOptions
    from graphconv.ir import Array, Graph

MODEL_HELP = "a model file, file.py:Name, package.module:Name, a Hugging Face folder or hf://ORG/NAME"
_OPTIONS: dict[str, dict[str, Any]] = {
    "shape": {
        "action": "append",
        "metavar": "[NAME=]1,3,224,224[:DTYPE]",
        "help": "an input's shape; once per input, in order or by name",
    },
    "input": {"metavar": "F", "help": "a .npy or .npz file with the arrays to run the net on"},
    "weights": {"metavar": "F", "help": "a separate weights file: .pt, .safetensors, .npz, .h5 or .protobuf"},
    "network": {"metavar": "NAME", "help": "which of a file's several networks to read"},
    "class_args": {"metavar": "ARGS", "help": 'arguments for a PyTorch class or factory: "10 width=64"'},
    "train": {"action": "store_true", "help": "put a PyTorch module in train mode, not in eval mode"},
    "cache": {"type": int, "metavar": "N", "help": "one decoding step of a language model, after N cached tokens"},
    "trust": {"action": "store_true", "help": "open a file whose loading could run its code"},
}
_SIDES = ("", "_a", "_b")
_SHAPE_FLAGS = ("--shape", "--shape-a", "--shape-b")
_MORE_SIZES = re.compile(r"(,|-?\d+|[x×])+[])]?(:\w+)?")
_OPEN_SIZE = r"(?:-1|\?|None|N|B|batch(?:_size)?)"
_OPEN_BATCH = re.compile(rf"^((?:.*=)?[([]?\s*){_OPEN_SIZE}(?=\s*[,x×])")
_OTHER_OPEN_SIZE = re.compile(rf"[,x×]\s*{_OPEN_SIZE}\s*(?:[],x×):]|$)")


def add_loading_arguments(parser: ArgumentParser, sides: bool = False) -> None:
    aiming = "Each serves whichever model needs it; a suffix aims it at one, as in --weights-a and --shape-b."
    group = parser.add_argument_group("loading", aiming if sides else None)
    for name, spec in _OPTIONS.items():
        flags = dict.fromkeys((f"--{name}", f"--{name.replace('_', '-')}"))
        group.add_argument(*flags, **spec)
        for side in "ab" if sides else "":
            group.add_argument(*(f"{flag}-{side}" for flag in flags), **{**spec, "help": SUPPRESS})


def join_shapes(words: Sequence[str]) -> list[str]:
    """Make one word of `--shape 1, 3, 224, 224` and of `--shape -1,3,224,224`, which argparse would take apart."""
    joined: list[str] = []
    for word in words:
        flag, has_value, _ = joined[-1].partition("=") if joined else ("", "", "")
        if flag in _SHAPE_FLAGS and not has_value and not word.startswith("--"):
            joined[-1] += f"={word}"
        elif flag in _SHAPE_FLAGS and _continues_shape(joined[-1], word):
            joined[-1] += f" {word}"
        else:
            joined.append(word)
    return joined


def _continues_shape(start: str, word: str) -> bool:
    if not _MORE_SIZES.fullmatch(word) or Path(word).exists():
        return False
    is_whole_shape = re.search(r"\d[,x×]\d", word) is not None
    return start.endswith(",") or not is_whole_shape


def input_files(models: Sequence[str], args: Namespace) -> list[str]:
    """The files that the command line names as inputs."""
    files = [*models, *(model.rpartition(":")[0] for model in models)]  # the second is for file.py:Name
    files += [getattr(args, option + side, None) or "" for option in ("input", "weights") for side in _SIDES]
    files.append(getattr(args, "load_input_data", None) or "")
    return ["/dev/stdin" if file == "-" else file for file in files if file]


def load_one(model: str, args: Namespace, framework: str | None = None) -> tuple[Graph, dict[str, Array] | None]:
    """The graph, and the arrays of `--input`."""
    from graphconv.loading import load_with

    options = _options(args)
    with _reading(model) as (source,):
        return load_with(source, options, framework), _arrays(options)


def load_two(model_a: str, model_b: str, args: Namespace) -> tuple[Graph, Graph, dict[str, Array] | None]:
    """Both graphs, and the arrays of `--input`. Two files of one name get their folders into their titles."""
    from graphconv.display.titles import distinct_titles
    from graphconv.loading import load_pair

    shared, only_a, only_b = (_options(args, side) for side in _SIDES)
    with _reading(model_a, model_b) as sources:
        a, b = load_pair(sources, shared, (only_a, only_b))
    if a.title == b.title:
        a.title, b.title = distinct_titles(model_a, model_b, a.title)
    return a, b, _arrays(shared) or _arrays(only_a) or _arrays(only_b)


@contextmanager
def _reading(*models: str) -> Iterator[list[str]]:
    """Yield each model as the loader takes it. What a model's own code prints meanwhile goes to stderr."""
    if models.count("-") > 1:
        raise GraphconvError("only one of the two models can come from stdin")
    sources = [_copy_of_pipe(model) if model == "-" or Path(model).is_fifo() else model for model in models]
    try:
        with redirect_stdout(sys.stderr):
            yield sources
    except GraphconvError as error:
        message = str(error)
        for model, source in zip(models, sources, strict=True):
            message = message.replace(source, "stdin" if model == "-" else model)
        raise GraphconvError(message) from error


def _copy_of_pipe(model: str) -> str:
    """Readers seek in a file and fetch its weights later, so a pipe is saved until the process ends."""
    import atexit
    import shutil
    import tempfile

    if model == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise GraphconvError("- reads the model from stdin, but nothing is piped in")
    folder = tempfile.mkdtemp(prefix="graphconv-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    copy = Path(folder, "stdin" if model == "-" else Path(model).name)
    with copy.open("wb") as target, sys.stdin.buffer if model == "-" else Path(model).open("rb") as pipe:
        shutil.copyfileobj(pipe, target)
    return str(copy)


def _options(args: Namespace, side: str = "") -> LoadOptions:
    from graphconv.convert.options import LoadOptions, array_specs, merge_specs, shape_specs
    from graphconv.files import read_arrays

    given = {name: getattr(args, name + side) for name in _OPTIONS}
    shapes, arrays, weights = given.pop("shape"), given.pop("input"), given.pop("weights")
    shape_inputs = shape_specs([_with_batch_of_one(shape) for shape in shapes or ()])
    array_inputs = array_specs(read_arrays(arrays)) if arrays else ()
    return LoadOptions(
        merge_specs(shape_inputs, array_inputs), Path(weights).expanduser() if weights else None, **given
    )


def _with_batch_of_one(shape: str) -> str:
    """Other tools write an open size as -1, ? or None. An open batch counts as 1, as it does in a file."""
    if _OTHER_OPEN_SIZE.search(shape.rpartition("=")[2]):
        raise GraphconvError(f"the shape {shape} leaves a size open; write the number to count at in its place")
    bound = _OPEN_BATCH.sub(r"\g<1>1", shape)
    if bound != shape:
        notice(f"The shape {shape} leaves the batch size open, so it counts as 1.")
    return bound


def _arrays(options: LoadOptions) -> dict[str, Array] | None:
    return {spec.name or "": spec.array for spec in options.inputs if spec.array is not None} or None
