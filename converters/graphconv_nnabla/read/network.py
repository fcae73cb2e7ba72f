"""A net in nnabla's own terms. Files, graph definitions and live variables are all decoded into this."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

from graphconv.convert import Array, GraphconvError, LoadOptions, Scope

Sizes: TypeAlias = tuple[int, ...]
Fetch: TypeAlias = Callable[[], Array]
Weights: TypeAlias = Callable[[str, Sizes], Fetch | None]
"""From a parameter's name and shape to what fetches its elements; None if it is known to be absent."""


def no_weights(_name: str, _shape: Sizes) -> None:
    return None


class Variable(NamedTuple):
    shape: Sizes | None
    """A -1 stands for the batch size."""
    is_parameter: bool = False
    loops: tuple[str, ...] = ()
    dtype: str | None = None
    """Only live variables have one."""
    data: Fetch | None = None
    """The elements of a live leaf, or of a buffer that is filled instead of fed."""
    trainable: bool = True
    """False for a live parameter that needs no gradient."""


class Function(NamedTuple):
    name: str
    type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    args: dict[str, Any]
    loops: tuple[str, ...] = ()
    scope: Scope = ()
    """The module that called it, where that was watched."""


class Port(NamedTuple):
    """An input or an output of a net."""

    variable: str
    alias: str = ""
    """What the datasets of a project call it."""
    label: str = ""
    """The name that the caller wants for it."""


class Executor(NamedTuple):
    network: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    fills: dict[str, float]
    """The buffers that it fills with one number."""


@dataclass
class Network:
    name: str
    variables: dict[str, Variable]
    functions: list[Function]
    batch_size: int = 0
    loops: dict[str, int] = field(default_factory=dict)
    """The number of turns of each loop."""
    executor: Executor | None = None
    weights: Weights = no_weights
    exact: bool = False
    """Whether the variables' shapes are what nnabla computed. Those of a file may contradict each other."""
    mode: str | None = None
    notes: tuple[str, ...] = ()
    classes: dict[Scope, str] = field(default_factory=dict)
    """The class of each live module."""


@dataclass
class Project:
    """The networks of one file. They share their parameters by name."""

    networks: list[Network]
    executors: list[Executor] = field(default_factory=list)

    def choose(self, options: LoadOptions) -> Network:
        """The one that the user named, or else the first executor's: the first network is usually for training."""
        networks = {network.name: network for network in self.networks}
        if not networks:
            raise GraphconvError(
                "this nnabla file holds no network; if it holds weights, name the model and pass it with --weights"
            )
        default = next((each.network for each in self.executors if each.network in networks), None)
        name = options.choose_network(list(networks), default)
        others = ", ".join(other for other in networks if other != name)
        return replace(
            networks[name],
            executor=next((each for each in self.executors if each.network == name), networks[name].executor),
            notes=(f"This is the network {name}. Choose another with --network: {others}.",) if others else (),
        )
