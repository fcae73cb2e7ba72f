"""What every PyTorch source is read into: a list of ATen calls on tensors that may share memory and be overwritten."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from graphconv.convert import Array, Dim, Role, Scope, Shape, TensorType

Location: TypeAlias = tuple[str, int]
"""A source file and a line in it."""

UNSEEN = "graphconv.unseen"
"""The op that stands for work that a trace could not see. Its arguments are `inputs` and `reason`."""
ALL_GATHER = "fsdp.all_gather"
"""The op that stands for FSDP's gathering of one weight."""
UNPACK = "export.access_subclass_inner_tensor"
"""The op that takes one of its parts out of a tensor subclass."""


class Quantization(NamedTuple):
    """What a quantised tensor carries besides its integers. Both broadcast against it."""

    scale: Array
    zero_point: Array


@dataclass(eq=False, slots=True)
class Slot:
    """One tensor. Its contents change when it, or a tensor that shares its memory, is written to."""

    shape: Shape | None
    dtype: str | None
    quantization: Quantization | None = None
    entries: Dim | None = None
    """How many elements a sparse tensor stores. None for a dense one."""
    is_number: bool = False
    """It is a Python number that an exported program works out while it runs."""

    @property
    def type(self) -> TensorType:
        return TensorType(self.shape, self.dtype)


class TorchName(str):
    """An argument that is an attribute of `torch`: a dtype, a layout or a memory format."""

    __slots__ = ()


@dataclass(eq=False, slots=True)
class Call:
    op: str
    """`conv2d`, or `quantized.linear` outside ATen."""
    overload: str
    """Empty where the arguments choose it."""
    args: dict[str, Any]
    """By their names in the schema, in its order. Tensors are Slots, and trailing defaults may be missing."""
    results: list[Slot]
    scope: Scope | None
    writes: dict[Slot, Slot] | None = None
    """For each result that is written into an existing tensor, that tensor."""
    views: Slot | None = None
    """The argument whose memory the results share."""
    repeats: Dim = 1
    location: Location | None = None
    stops_gradients: bool = False
    """The code runs it under `torch.no_grad()`."""
    bodies: Sequence["Body"] = ()
    """The two branches of a `cond`, whose argument `pred` picks one. Or the body of a loop, which has the arguments
    `trips` and `state`. The argument `inputs` then lists the outer tensors that the bodies read."""


class Body(NamedTuple):
    """The calls of a branch or a loop.

    A branch has no inputs. A loop's body takes the number of the trip, the condition and the state. It gives the next
    condition, the next state, and the rows to collect.
    """

    inputs: list[Slot]
    calls: list[Call]
    outputs: list[Slot]
    scope: Scope | None


class DataRead(NamedTuple):
    """Python code read the values of a tensor that depends on the inputs."""

    slot: Slot
    taken: Array
    """The values that it got."""
    after: Call | None
    """The latest call before it that depends on the inputs."""
    scope: Scope | None
    location: Location | None


class Stored(NamedTuple):
    """A parameter, a buffer or a constant."""

    role: Role
    name: str
    """As in the state dict; empty for a literal."""
    data: Callable[[], Array] | None
    within: Scope = ()
    """The delegated partition that holds it."""
    trainable: bool = True
    nbytes: int | None = None
    """The memory that it takes, where its shape and dtype do not tell: if it is sparse, or packed with scales."""


@dataclass(eq=False)
class Program:
    inputs: dict[Slot, str] = field(default_factory=dict)
    stored: dict[Slot, Stored] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    outputs: list[tuple[str, Slot]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    reads: list[DataRead] = field(default_factory=list)
    classes: dict[Scope, str] = field(default_factory=dict)
    """The class of the module behind each scope."""

    @property
    def mode(self) -> str | None:
        """As far as the ops tell."""
        flags = {
            call.args[name] for call in all_calls(self.calls) for name in ("train", "training") if name in call.args
        }
        return ("train" if True in flags else "eval") if flags else None


def all_calls(calls: Iterable[Call]) -> Iterator[Call]:
    """The calls, and those in their bodies."""
    for call in calls:
        for body in call.bodies:
            yield from all_calls(body.calls)
        yield call


def slots_in(arguments: Iterable[Any]) -> Iterator[Slot]:
    for argument in arguments:
        if type(argument) is Slot:
            yield argument
        elif type(argument) is list:
            yield from slots_in(argument)


def substituted(argument: Any, replace: Callable[[Slot], Any]) -> Any:
    """An argument with something else in the place of each Slot."""
    if type(argument) is Slot:
        return replace(argument)
    return [substituted(each, replace) for each in argument] if type(argument) is list else argument


def op_name(qualified: str) -> str:
    """`aten::add` is `add`, and `quantized::add` is `quantized.add`."""
    return qualified.replace("::", ".").removeprefix("aten.")


def is_collective(op: str) -> bool:
    """Whether the op exchanges tensors with other processes."""
    return op.lstrip("_").startswith(("c10d", "dtensor."))


@lru_cache(maxsize=4096)
def scope_of(path: str) -> Scope:
    """The scope of a module's dotted path."""
    return tuple(part for part in path.split(".") if part not in _UNSCOPED)


_UNSCOPED = frozenset(
    {"", "_orig_mod", "_modules", "_packed_params", "_all_weight_values"}
    | {"_fsdp_wrapped_module", "_checkpoint_wrapped_module"}
)
"""What compiling, exporting, quantising and wrapping put into a path."""


def output_name(path: Sequence[str]) -> str:
    """Of the tensor that the keys and indices of `path` lead to, within what a module returns."""
    name = ".".join(path)
    return f"output{name}" if not name or name[0].isdigit() else name
