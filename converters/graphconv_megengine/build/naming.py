"""Recovers the author's module paths from the names that a dump keeps.

A var that a module made is called `layer1.0.RELU[1]`. One that MegEngine added or rewrote is called after its
operator and inputs, as `MAX(blocks.0.expand.ADD,const<0>[170])[172]`.
"""

import re
from collections.abc import Mapping
from functools import lru_cache, reduce
from typing import NamedTuple

from graphconv.convert import Scope, common_scope
from graphconv_megengine.read.model import Dump, Operator, Var
from graphconv_megengine.read.type_ids import REGISTERED

_PATH = re.compile(r"([^()<>{}]+?)(\[\d+\])?(:o\d+)?")
_CALLS = "AddAxis Fill FillLike MeshGrid OprAttr PixelShuffle RemoveAxis Stack"
"""Calls that become operators of other names."""
_OPERATOR_NAMES = {re.sub("Forward$|MGB$", "", name) for name in REGISTERED}.union(_CALLS.split())
_MODE_OR_HOLDER = re.compile(r"[A-Z][A-Z\d_]+|merged\d+")
_ARGUMENT = re.compile(r"[^(),]+")


class Name(NamedTuple):
    scope: Scope
    last: str

    @property
    def is_automatic(self) -> bool:
        """Whether the last segment names an operator, rather than being the author's choice."""
        return self.last in _OPERATOR_NAMES or bool(_MODE_OR_HOLDER.fullmatch(self.last))


@lru_cache(maxsize=1024)
def parse(text: str) -> Name | None:
    """None for a generated name, whose dots are no scopes."""
    match = _PATH.fullmatch(text)
    if match is None:
        return None
    *scope, last = match[1].split(".")
    return Name(tuple(filter(None, scope)), last)


def given_name(var: Var) -> Name | None:
    """The name of a tensor that is an attribute of a module. A shared literal may bear an operator's instead."""
    name = parse(var.name or var.owner.name)
    return None if name is None or name.is_automatic else name


def find_scopes(dump: Dump, weights: Mapping[Operator, list[Var]]) -> dict[Operator, Scope]:
    """The scope of each operator of which the file holds a trace. `weights` are those that each reads itself."""
    present = {parse(var.name) for operator in dump.operators for var in operator.outputs}
    outputs = {var for _, var in dump.outputs}
    scopes: dict[Operator, Scope] = {}
    for operator in reversed(dump.operators):
        if not operator.inputs or not operator.outputs:
            continue
        text = operator.name or operator.outputs[0].name
        name = parse(text)
        if name and not name.scope and not name.is_automatic and operator.outputs[0] in outputs:
            name = None  # renamed as an output
        owner = next((given.scope for var in weights.get(operator, ()) if (given := given_name(var))), None)
        if name is not None:
            fused = name.last != operator.label and name.is_automatic and operator.type == "ConvBiasForward"
            scope: Scope | None = owner if fused and owner is not None else name.scope
        else:
            scope = owner if owner is not None else _absorbed(text, present)
            scope = scope if scope is not None else _served(operator, scopes, weights)
        if scope is None:
            scope = next(filter(None, (_absorbed(var.name, present) for var in weights.get(operator, ()))), None)
        if scope is not None:
            scopes[operator] = scope
    return scopes


def _absorbed(text: str, present: set[Name | None]) -> Scope | None:
    """A fused operator's name may still list a var that is now part of it."""
    names = (parse(argument) for argument in _ARGUMENT.findall(text)[1:])
    return next((name.scope for name in names if name and name.scope and name not in present), None)


def _served(
    operator: Operator, scopes: Mapping[Operator, Scope], weights: Mapping[Operator, list[Var]]
) -> Scope | None:
    """Where a call became several operators, only the last has its name. A layer goes with its bias."""
    readers = [reader for var in operator.outputs for reader, _ in var.readers if reader.type != "GetVarShape"]
    if not operator.outputs[0].name:
        is_helper = operator in weights and all(reader.label == "ADD" and reader in weights for reader in readers)
    elif operator.label == "ADD":  # sums are reordered across layers, unless an activation ends them
        is_helper = all(reader.label.startswith("FUSE_ADD") for reader in readers)
    else:  # an activation is no part of the layer after it
        is_helper = operator.type != "Elemwise" or all(reader.type == "Elemwise" for reader in readers)
    found = [scopes[reader] for reader in readers if reader in scopes]
    return reduce(common_scope, found) if is_helper and found else None
