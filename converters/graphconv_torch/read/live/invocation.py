"""A module or function with the arguments to call it with, and the names of the tensors among those."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch

from graphconv.convert import Array
from graphconv_torch.internals import script_parameters
from graphconv_torch.trees import tensors_in, with_tensors

_WRAPPED = {"_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"}
"""The names under which PyTorch's wrappers hold the module that they pass their arguments to."""
_PARALLEL = (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)


class Signature(NamedTuple):
    names: list[str]
    positional: list[str]
    required: list[str]
    takes_more: bool = False
    takes_keywords: bool = False


def signature_of(function: Any) -> Signature:
    while _is_wrapper(function):
        function = next(function.children())
    if isinstance(function, torch.jit.ScriptModule):
        arguments = script_parameters(function)
        names = [each.name for each in arguments]
        return Signature(names, names, [each.name for each in arguments if not each.has_default_value()])
    if isinstance(function, torch.nn.Module):
        function = function.forward
    try:
        parameters = inspect.signature(function).parameters.values()
    except (ValueError, TypeError):  # a built-in function
        return Signature([], [], [], takes_more=True)
    kinds = {each.kind for each in parameters}
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return Signature(
        [each.name for each in named],
        [each.name for each in named if each.kind is not each.KEYWORD_ONLY],
        [each.name for each in named if each.default is each.empty],
        inspect.Parameter.VAR_POSITIONAL in kinds,
        inspect.Parameter.VAR_KEYWORD in kinds,
    )


def _is_wrapper(thing: Any) -> bool:
    if not isinstance(thing, torch.nn.Module):
        return False
    return isinstance(thing, _PARALLEL) or any(name in _WRAPPED for name, _ in thing.named_children())


@dataclass(frozen=True)
class Invocation:
    function: Any
    """A module, or any other callable."""
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    train: bool | None = None
    """The mode to call a module in; None for the one that it is in."""
    quiet: bool = False
    """What it prints goes to stderr."""
    autograd: bool = False
    """It takes gradients itself, so the ops are seen as autograd breaks them up."""
    random_state: torch.Tensor | None = None
    """The state to draw from, for a module that draws weights when it is called. None for PyTorch's current one."""
    weights: Callable[[str], Array] | None = None
    """Gives the values of a parameter or buffer by its name, for a module on the meta device."""
    input_names: Mapping[str, str] = field(default_factory=dict)
    """What the graph calls some of the parameters instead."""
    notes: Sequence[str] = ()

    def arguments(self) -> dict[str, Any]:
        """Each argument under the name of its parameter, in the order of those."""
        names = signature_of(self.function).positional
        by_position = {names[i] if i < len(names) else f"input{i or ''}": each for i, each in enumerate(self.args)}
        return {self.input_names.get(name, name): each for name, each in (by_position | self._keywords()).items()}

    def inputs(self) -> list[tuple[str, torch.Tensor]]:
        """Each tensor among the arguments, named after its place in them."""
        return [(".".join(path), tensor) for path, tensor in tensors_in(self.arguments())]

    def changed(self, change: Callable[[torch.Tensor], torch.Tensor], open_wrappers: bool = True) -> "Invocation":
        """The same call with each input changed, in the order of `inputs`."""
        args, kwargs = with_tensors((tuple(self.args), self._keywords()), lambda _, x: change(x), open_wrappers)
        return replace(self, args=args, kwargs=kwargs)

    def _keywords(self) -> dict[str, Any]:
        order = (*signature_of(self.function).names, *self.kwargs)
        return {name: self.kwargs[name] for name in order if name in self.kwargs}
