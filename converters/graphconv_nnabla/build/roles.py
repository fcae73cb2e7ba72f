"""Describes a network to the kit's rule for parameters and buffers. nnabla calls all stored state a parameter."""

from collections.abc import Mapping, Sequence

from graphconv.convert import OpUses, Origin, Role, Roles, StoredTensor, Use
from graphconv_nnabla.read import usage
from graphconv_nnabla.read.network import Function, Variable


def parameter_roles(parameters: Mapping[str, Variable], functions: Sequence[Function]) -> dict[str, Role]:
    """State that is no weight is a buffer, even if it only holds indices. `functions` are in data-flow order."""
    layers = [function for function in functions if len(function.inputs) > 1 and function.type != "Embed"]
    state, weights = usage.used_at(layers, usage.state_places), usage.used_at(layers, usage.weight_places)
    if parameters.keys() <= state | weights:  # in most nets the layers read them all directly
        return {name: Role.BUFFER if name in state else Role.PARAMETER for name in parameters}
    stored = {name: StoredTensor(each.shape or (), "float32", name, Origin.STATE) for name, each in parameters.items()}
    ops = [
        OpUses(index, list(zip(function.inputs, _uses(function), strict=True)), function.outputs)
        for index, function in enumerate(functions)
    ]
    roles = Roles(stored, ops)
    return {name: Role.PARAMETER if roles.role(name) is Role.PARAMETER else Role.BUFFER for name in stored}


def _uses(function: Function) -> list[Use]:
    uses = dict.fromkeys(usage.weight_places(function), Use.TABLE if function.type == "Embed" else Use.WEIGHT)
    uses.update(dict.fromkeys(usage.state_places(function), Use.STATISTIC))
    uses.update(dict.fromkeys(usage.index_places(function), Use.SETTING))
    if function.type in ("Sub2", "Div2"):
        uses[1] = Use.OFFSET
    default = Use.PASSED if function.type in usage.REARRANGING else Use.OTHER
    return [uses.get(place, default) for place in range(len(function.inputs))]
