"""Reads the author's hierarchy out of nnabla's names.

Parameters are `SCOPE/KIND/LEAF`. Functions are `@NETWORK/Type_3`, or `@root/@child/Type_3` from modules, or have
the names that their author gave them in Neural Network Console.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from graphconv.convert import MAX_NESTING, Scope
from graphconv_nnabla.read.network import Function

# The scope that each parametric function opens for itself.
_KIND = re.compile(
    r"(\w+_)?(affine|conv|deconv)|bn|(layer|instance|group)_normalization|embed|prelu|rnn|lstm|gru"
    r"|mean_subtraction|min_max_quantize|multi_head_attention|transformer(_encode|_decode)?"
)
_TURNS = re.compile(r"(_[A-Z][^/\[]*\[\d+\])+\Z")
"""What unrolling appends to a name, such as `_RepeatStart[2]`."""


def _segments(name: str) -> Scope:
    return tuple(filter(None, f"/{name}".replace("/@", "/").split("/"))) or (name,)


def short_name(name: str) -> str:
    """`Affine_out` for `@net/Affine_out`."""
    return name.rpartition("/")[2] if name.startswith("@") else name


def parameter_places(names: Iterable[str]) -> dict[str, tuple[Scope, str]]:
    """The scope and the label of each parameter.

    A layer that has its scope to itself needs no KIND: `layer1/conv1/conv/W` lies in `layer1/conv1`. Layers that
    share a scope, as `stem/conv/W` and `stem/bn/gamma` do, stay apart.
    """
    paths = {name: _turns_first(_segments(name)) for name in names}
    children: defaultdict[Scope, set[str]] = defaultdict(set)
    for path in paths.values():
        for depth in range(1, min(len(path), MAX_NESTING + 2)):
            children[path[:depth]].add(path[depth])
    places = {}
    for name, path in paths.items():
        at = next((depth for depth in range(len(path) - 2, 0, -1) if _KIND.fullmatch(path[depth])), 0)
        scope = path[:at] + path[at + 1 : -1] if at and len(children[path[:at]]) == 1 else path[:-1]
        places[name] = scope, path[-1]
    return places


def _turns_first(path: Scope) -> Scope:
    """`Layer/affine/W_Loop[2]` is the W of `Layer_Loop[2]`: each turn is a layer of its own."""
    turns = _TURNS.search(path[-1][-200:]) if len(path) > 1 and path[-1].endswith("]") else None
    return (path[0] + turns[0], *path[1:-1], path[-1].removesuffix(turns[0])) if turns else path


def function_scopes(functions: Sequence[Function]) -> list[Scope | None]:
    """The module that called each function. Without nested modules, names say nothing."""
    paths = [each.scope or _scope_in(each.name) for each in functions]
    from_modules = any(each.scope or (each.name.startswith("@") and each.name.count("/") > 1) for each in functions)
    return [path if path or from_modules else None for path in paths]


def _scope_in(name: str) -> Scope:
    """A name that nnabla made up begins with that of the network, which is no scope."""
    if "/" not in name:
        return ()
    return _segments(name)[1:-1] if name.startswith("@") else _segments(name)[:-1]


def authored_name(function: Function, scope: Scope | None) -> str | None:
    """What the author called the function, unless nnabla made the name up or the layer's scope already bears it."""
    if function.name.startswith("@") or (scope and scope[-1] == function.name):
        return None
    return function.name.rpartition("/")[2] or None
