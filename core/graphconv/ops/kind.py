"""What a canonical kind is, and the table that holds them all."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Flag, auto
from functools import cached_property
from typing import Any, NamedTuple

from graphconv.ir import Dim, Step, TensorType, Value
from graphconv.ops.schema import REQUIRED, Attribute, StepError


class Cost(NamedTuple):
    macs: Dim = 0
    other: Dim = 0
    """The arithmetic besides the multiply-accumulates."""


class Trait(Flag):
    """What other code may rely on, without knowing the kind by name."""

    NONE = 0
    VIEW = auto()
    """Its output is its first input's memory, seen another way."""
    MOVES_DATA = auto()
    """Each element of its output is an element of an input, or padding."""
    ELEMENTWISE = auto()
    """Each element of its output depends on the same element of each input, after broadcasting."""
    COMMUTATIVE = auto()
    """Its two inputs can change places."""
    ACTIVATION = auto()
    """It is an activation function."""
    COMPARISON = auto()
    """It compares its two inputs."""
    CONVERTS = auto()
    """It gives its first input's numbers in another dtype."""
    PRODUCT = auto()
    """It has MACs."""
    WINDOW = auto()
    """A window slides over the axes after batch and channels."""
    NORMALISATION = auto()
    RANDOM = auto()
    """The native op draws random numbers, so two runs of it differ."""
    CONTROL = auto()
    """It runs regions."""
    OPAQUE = auto()
    """Nothing is known of its values."""


_NEVER_FOLDED = Trait.PRODUCT | Trait.WINDOW | Trait.RANDOM | Trait.CONTROL | Trait.OPAQUE


@dataclass(frozen=True)
class Kind:
    """One canonical op: its schema and its rules.

    Each rule takes the op's inputs by position and its attributes by keyword. All but `run` may look at the shapes
    and dtypes of the inputs alone, since their results are remembered by those.
    """

    name: str
    summary: str
    inputs: Sequence[str]
    """Their names. `bias?` may be None or left out, and `*parts` stands for any number."""
    shape: Callable[..., TensorType | list[TensorType]]
    """Takes Values, and gives the type of each output."""
    run: Callable[..., Any] | None
    """Takes arrays, and gives an array or a tuple of them."""
    cost: Callable[..., Cost] | None = None
    """Takes the first output and then the Values. A kind that does no arithmetic has none."""
    attributes: Mapping[str, Attribute] = field(default_factory=dict)
    normalise: Callable[..., dict[str, Any]] | None = None
    """Takes Values, and gives the attributes in their one normal spelling."""
    shorthands: Mapping[str, Any] = field(default_factory=dict)
    """Further keywords, with their defaults, that `normalise` turns into attributes."""
    regions: Sequence[str] = ()
    """The names of its regions, which `shape` and `run` get as the keyword `regions`."""
    traits: Trait = Trait.NONE

    @cached_property
    def defaults(self) -> dict[str, Any]:
        given = {name: each.default for name, each in self.attributes.items() if each.default is not REQUIRED}
        return {**given, **self.shorthands}

    @cached_property
    def folds(self) -> bool:
        """Whether it gives a constant on constants. What is random, or may be far more work than output, does not."""
        return not self.traits & _NEVER_FOLDED

    def check_inputs(self, inputs: Sequence[Value | None]) -> None:
        names = list(self.inputs)
        if names and names[-1].startswith("*"):
            names += [names[-1]] * (len(inputs) - len(names))
        if len(inputs) > len(names):
            raise StepError(f"{self.name} takes the inputs ({', '.join(self.inputs)}), but got {len(inputs)}")
        for place, name in enumerate(names):
            if not name.endswith("?") and (place >= len(inputs) or inputs[place] is None):
                raise StepError(f"{self.name} lacks its input {name}")

    def check_names(self, attrs: Mapping[str, Any]) -> None:
        for name in attrs:
            if name not in self.attributes and name not in self.shorthands:
                raise StepError(f"{self.name} has no attribute {name}; it has: {', '.join(self.attributes) or 'none'}")
        for name in self.attributes:
            if name not in attrs:
                raise StepError(f"{self.name} lacks its attribute {name}")

    def check_values(self, attrs: Mapping[str, Any]) -> None:
        for name, attribute in self.attributes.items():
            if not attribute.accepts(attrs[name]):
                raise StepError(f"the {name} of {self.name} must be {attribute.description}, not {attrs[name]!r}")


KINDS: dict[str, Kind] = {}


def define(*kinds: Kind) -> None:
    for kind in kinds:
        if KINDS.setdefault(kind.name, kind) is not kind:
            raise ValueError(f"the kind {kind.name} is defined twice")


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise StepError(f"there is no kind named {name}")
    return KINDS[name]


def has_trait(step: Step, traits: Trait) -> bool:
    """Whether the step's kind has any of `traits`."""
    return bool(KINDS[step.kind].traits._value_ & traits._value_)


def same_type(x: Value, *_: Value | None, **__: Any) -> TensorType:
    """The shape rule of a kind whose output is like its first input."""
    return x.type


def per_output(flops: int) -> Callable[..., Cost]:
    """The cost rule of a kind that spends `flops` on each element of its output."""
    return lambda out, *_, **__: Cost(0, out.size * flops)


def per_input(flops: int) -> Callable[..., Cost]:
    """The cost rule of a kind that spends `flops` on each element of its first input."""
    return lambda _out, x, *_, **__: Cost(0, x.size * flops)


def bias_flops(out: Value, bias: Value | None) -> Dim:
    return 0 if bias is None else out.size
