"""The loading options that all commands share."""

from __future__ import annotations

from argparse import SUPPRESS, ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphconv.convert import LoadOptions
    from graphconv.ir import Array, Graph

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
    "trust": {"action": "store_true", "help": "open a file whose loading could run its code"},
}


def add_loading_arguments(parser: ArgumentParser, sides: bool = False) -> None:
    aiming = "Each serves whichever model needs it; a suffix aims it at one, as in --weights-a and --shape-b."
    group = parser.add_argument_group("loading", aiming if sides else None)
    for name, spec in _OPTIONS.items():
        flags = dict.fromkeys((f"--{name}", f"--{name.replace('_', '-')}"))
        group.add_argument(*flags, **spec)
        for side in "ab" if sides else "":
            group.add_argument(*(f"{flag}-{side}" for flag in flags), **{**spec, "help": SUPPRESS})


def load_one(model: str, args: Namespace, framework: str | None = None) -> tuple[Graph, dict[str, Array] | None]:
    """The graph, and the arrays of `--input`."""
    from graphconv.loading import load_with

    options = _options(args)
    return load_with(model, options, framework), _arrays(options)


def load_two(model_a: str, model_b: str, args: Namespace) -> tuple[Graph, Graph, dict[str, Array] | None]:
    """Both graphs, and the arrays of `--input`."""
    from graphconv.pairing import load_pair

    shared, a, b = (_options(args, suffix) for suffix in ("", "_a", "_b"))
    return (*load_pair((model_a, model_b), shared, (a, b)), _arrays(shared) or _arrays(a) or _arrays(b))


def _options(args: Namespace, suffix: str = "") -> LoadOptions:
    from pathlib import Path

    from graphconv.convert.options import LoadOptions, merge_specs, shape_specs
    from graphconv.files import read_arrays
    from graphconv.running import array_specs

    given = {name: getattr(args, name + suffix) for name in _OPTIONS}
    shapes, arrays, weights = given.pop("shape"), given.pop("input"), given.pop("weights")
    inputs = merge_specs(shape_specs(shapes), array_specs(read_arrays(arrays)) if arrays else ())
    return LoadOptions(inputs, Path(weights).expanduser() if weights else None, **given)


def _arrays(options: LoadOptions) -> dict[str, Array] | None:
    return {spec.name or "": spec.array for spec in options.inputs if spec.array is not None} or None
