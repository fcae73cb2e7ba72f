"""How the user wants a net loaded, and how given shapes and arrays find their inputs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphconv.errors import GraphconvError, UnusedOptionError
from graphconv.ir import Array
from graphconv.ir.dtypes import bits
from graphconv.ir.names import clean_segment

_DTYPE_ALIASES = {"float": "float32", "half": "float16", "double": "float64", "int": "int32", "long": "int64"}
_DTYPE_ALIASES |= {"fp16": "float16", "fp32": "float32", "fp64": "float64", "bf16": "bfloat16"}


class InputSpec(NamedTuple):
    """What the user said of one input."""

    name: str | None
    shape: tuple[Any, ...]
    """Whole numbers, and symbols where graphconv itself opens a dimension."""
    dtype: str | None = None
    array: Array | None = None
    """Its values, if they were given."""
    name_is_hint: bool = False
    """If no input has this name, it goes to the next input in order. So it is with the name of an array, too."""


@dataclass(frozen=True)
class LoadOptions:
    inputs: tuple[InputSpec, ...] = ()
    weights: Path | None = None
    network: str | None = None
    trust: bool = False
    train: bool = False
    class_args: str | None = None
    """Arguments for a class or factory, as typed on the command line."""
    cache: int | None = None
    """Build a language model as one decoding step after this many cached tokens."""
    keep_open: bool = False
    """Leave the batch size and the other open dimensions as symbols."""

    def refuse(self, *options: str, why: str) -> None:
        """Raise if the user gave one of these options, which this source has no use for."""
        for option in options:
            if not self.lacks(option):
                raise UnusedOptionError(f"{why}; leave --{option} out", option)

    def choose_network(self, names: Sequence[str], default: str | None = None) -> str:
        """The one of a file's networks that the user named, or else `default`, or else the first."""
        if self.network and self.network not in names:
            raise UnusedOptionError(f"there is no network {self.network}; there are: {', '.join(names)}", "network")
        return self.network or default or names[0]

    def lacks(self, option: str) -> bool:
        return bool(getattr(self, option) == getattr(LoadOptions, option))

    def without(self, option: str) -> "LoadOptions":
        return replace(self, **{option: getattr(LoadOptions, option)})

    def bind(self, names: Sequence[str]) -> list[InputSpec | None]:
        """What was said of each of a net's inputs: by name where the names match, else in order."""
        return bind_inputs(self.inputs, names)


def bind_inputs(specs: Sequence[InputSpec], names: Sequence[str]) -> list[InputSpec | None]:
    places = {spelling: i for i, name in enumerate(names) for spelling in (clean_segment(name, True), name)}
    listed = ", ".join(names) or "none"
    bound: list[InputSpec | None] = [None] * len(names)
    in_order = []
    for spec in specs:
        if spec.name in places:
            if bound[places[spec.name]] is not None:
                raise GraphconvError(f"the input {spec.name} is given twice")
            bound[places[spec.name]] = spec
        elif spec.name and spec.array is None and not spec.name_is_hint:
            raise GraphconvError(f"the net has no input named {spec.name}; its inputs are: {listed}")
        else:
            in_order.append(spec)
    # A file of arrays often holds labels or expected outputs too, after the inputs.
    if any(not spec.name for spec in in_order[bound.count(None) :]):
        raise GraphconvError(f"{len(specs)} inputs are given, but the net has {len(names)}: {listed}")
    rest = iter(in_order)
    return [spec or next(rest, None) for spec in bound]


def parse_shape(text: str) -> InputSpec:
    """`[NAME=]1,3,224,224[:DTYPE]`; also `1x3x224x224` and `(1, 3, 224, 224)`."""
    name, _, rest = text.rpartition("=")
    dims, _, dtype = rest.partition(":")
    words = re.sub(r"[,xX×*()\[\]]", " ", dims).split()
    if not all(re.fullmatch(r"0*[1-9][0-9]{0,17}|0", word) for word in words) or not dims.strip() or ",," in dims:
        raise GraphconvError(
            f"cannot read the shape {text!r}: write whole numbers, as in 1,3,224,224 or ids=1,128:int64"
        )
    dtype = dtype.strip().lower().removeprefix("torch.")
    dtype = _DTYPE_ALIASES.get(dtype, dtype)
    if dtype and bits(dtype) is None:
        raise GraphconvError(f"the shape {text!r} has an unknown dtype: use a name such as float32, int64 or bool")
    return InputSpec(name.strip() or None, tuple(map(int, words)), dtype or None)


def shape_specs(shapes: Any) -> tuple[InputSpec, ...]:
    """One shape, a list of them or a dict by input name. A shape is a tuple, or text as for `--shape`."""
    if shapes is None:
        return ()
    if isinstance(shapes, Mapping):
        return tuple(_shape_spec(shape)._replace(name=name) for name, shape in shapes.items())
    if isinstance(shapes, str) or not isinstance(shapes, Sequence) or any(isinstance(d, Integral) for d in shapes):
        return (_shape_spec(shapes),)
    return tuple(map(_shape_spec, shapes))


def _shape_spec(shape: Any) -> InputSpec:
    if isinstance(shape, InputSpec):
        return shape
    if isinstance(shape, Sequence) and not isinstance(shape, str):
        return parse_shape(str([_plain(dim) for dim in shape]))
    return parse_shape(str(shape))


def _plain(dim: Any) -> Any:
    return int(dim) if isinstance(dim, Integral) else dim


def array_specs(inputs: Any) -> tuple[InputSpec, ...]:
    """An array, a list of arrays or a mapping of them, as what was said of each input."""
    if isinstance(inputs, Mapping):
        named = list(inputs.items())
    else:
        named = [(None, each) for each in (inputs if isinstance(inputs, list | tuple) else [inputs])]
    arrays = [(name, np.asarray(each.detach().cpu() if hasattr(each, "detach") else each)) for name, each in named]
    return tuple(InputSpec(name, array.shape, array.dtype.name, array) for name, array in arrays)


def merge_specs(shapes: Sequence[InputSpec], arrays: Sequence[InputSpec]) -> tuple[InputSpec, ...]:
    """Arrays have their own shapes, so a shape that is given as well must be that of one of them."""
    for spec in shapes if arrays else ():
        if all(spec.shape != array.shape for array in arrays):
            raise GraphconvError(f"--shape {list(spec.shape)} fits no array of --input; leave --shape out")
    return tuple(arrays or shapes)
