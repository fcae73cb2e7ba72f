"""Recovers the author's hierarchy from what each exporter leaves of it, and gives each stored tensor a place in it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce

from graphconv.convert import MAX_NESTING, Namespace, Role, Scope, Use, common_scope
from graphconv_onnx.build.roles import StoredRoles
from graphconv_onnx.read.linking import Net
from graphconv_onnx.read.model import Op

_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_NO_MODULE = "_empty_nn_module_stack"
"""What the dynamo exporter writes for an op that one of its passes made."""
_FUSION = re.compile(r"/\w*(Fusion|Transformer)\w*/?(_token_\d+)?$")
"""What onnxruntime appends to the name of a node that it replaces."""
_GENERATED = re.compile(r"\d*|node_.*|p2o\..*")
"""The names that the dynamo exporter and Paddle2ONNX give."""
_CALL = re.compile(r"(.+)_\d+")


def _split(path: str, separator: str) -> Scope:
    return tuple(filter(None, path.split(separator, MAX_NESTING // 2)))


def _path(name: str) -> Scope:
    """The segments of a name that is written with slashes, or else with dots."""
    return _split(name, "/" if "/" in name else ".") or (name,)


def _with_outer_scopes(scopes: set[Scope]) -> set[Scope]:
    return {scope[:depth] for scope in scopes for depth in range(1, len(scope) + 1)}


def _is_numbered(name: str, op: Op) -> bool:
    """Whether the name only holds the op's type and a number, as `Conv_0` does."""
    return name.rstrip("_.0123456789") == op.type


class Scopes:
    """Sets the scope and the label of each op. An op of which the file says nothing keeps the scope None."""

    def __init__(self, net: Net, roles: StoredRoles) -> None:
        self._net = net
        self._roles = roles
        self._weights = {name for name in net.stored if roles.of(name) is not Role.CONSTANT}
        self._origins = {name: name for name in self._weights}
        for op in net.ops:  # the legacy exporter stores equal weights once, and names each use with an Identity
            if op.type == "Identity" and op.inputs and op.outputs and op.inputs[0] in self._origins:
                self._origins[op.outputs[0]] = self._origins[op.inputs[0]]
        self._weight_homes = {name: _path(name)[:-1] for name in self._origins if roles.is_authored(name)}
        is_nested = any(op.parent for op in net.ops)
        ops = list(_with_calls(net.ops)) if is_nested else net.ops
        traced = {op: path for op in ops if not op.modules and (path := _traced_path(op)) is not None}
        for op in ops:
            if op.modules:
                self._from_modules(op)
        self._from_traced(traced)
        _from_plain([op for op in ops if not op.modules and op not in traced], whole=not traced)
        self._known = _with_outer_scopes({op.scope for op in ops if op.scope})
        homes = [_path(name)[:-1] for name in self._weights if "/" in name]
        self._wrapper = reduce(common_scope, homes) if homes and not self._known else ()
        _place_splits(ops)
        if is_nested:
            _nest(ops)
        for op in net.ops:
            if op.scope is None and op.outputs and op.outputs[0] in roles.readers:
                op.scope = roles.readers[op.outputs[0]].op.scope
        self.classes = _classes(ops)
        """The class of each scope's module, as far as the file records it."""
        self._lookups = {name: op.scope for op in reversed(net.ops) if op.type == "Gather" for name in op.inputs[:1]}

    def of_stored(self, name: str) -> tuple[Scope | None, str]:
        """The scope and the label of a stored tensor. Its name counts where that agrees with the ops' scopes."""
        if name not in self._weights:
            return None, "Constant"
        reader = self._roles.readers.get(name)
        scope = reader.op.scope if reader else None
        if not self._roles.is_authored(name) or ("/ReadVariableOp" in name and scope is not None):
            is_added = reader is not None and (reader.use in (Use.BIAS, Use.SHIFT) or reader.op.type == "Add")
            return scope, "bias" if is_added else "weight"
        path = _path(name.removesuffix("_quantized").replace(".weight_bias", ".bias"))  # from a folded batch norm
        if "/" in name:
            path = path[len(self._wrapper) :] or path
        home, label = path[:-1], path[-1]
        lookup = self._lookups.get(name)
        if lookup and common_scope(home, lookup) not in (home, lookup):  # tied to a head, and named after that
            return lookup, label
        if home in self._known or (home and scope is None):
            return home, label
        if scope is not None and home[: len(scope)] == scope:
            label = ".".join((*home[len(scope) :], label))
        return scope, label

    def _homes(self, op: Op) -> list[Scope]:
        """The modules that own the op's weights, as far as their names tell."""
        return [self._weight_homes[name] for name in op.inputs if name in self._weight_homes]

    def _from_modules(self, op: Op) -> None:
        """The dynamo exporter lists full module paths, then the op."""
        *paths, native = ["", *_listed(op.modules)]
        op.scope = _split(paths[-1], ".") if paths and _NO_MODULE not in op.modules else None
        if "batch_norm" in native and op.type != "BatchNormalization" and op.type.startswith(("Conv", "Gemm", "Fused")):
            op.scope = next(iter(self._homes(op)), op.scope)

    def _from_traced(self, paths: dict[Op, Scope]) -> None:
        """The legacy exporter writes `/layer1/layer1.0/relu_1/Relu` for the second call of `layer1.0.relu`."""
        distinct = set(paths.values())
        first_calls = self._first_calls(paths, distinct)
        scopes = {path: _module_path(first_calls.get(path, path)) for path in distinct}
        for op, path in paths.items():
            op.scope = scopes[path]
        self._restore_skipped(list(paths))

    def _first_calls(self, paths: dict[Op, Scope], distinct: set[Scope]) -> dict[Scope, Scope]:
        """For each path that is a further call of a module, the path of the first. `fc_1` may also be a module."""
        numbered = {path: match[1] for path in distinct if path and (match := _CALL.fullmatch(path[-1]))}
        if not numbered:
            return {}
        authored = {segment for name in self._origins for segment in _path(name)}
        kernels: defaultdict[Scope, set[str]] = defaultdict(set)
        for op, path in paths.items():
            if op.type.endswith("Conv") and len(op.inputs) > 1:
                kernels[path].add(self._origins.get(op.inputs[1], ""))
        fused_away = {_value_path(name) or () for op in paths for name in op.outputs}
        called = _with_outer_scopes(distinct | fused_away)
        first_calls = {}
        for path, stem in numbered.items():
            first = (*path[:-1], stem)
            is_child = stem.rpartition(".")[2].isdigit()
            has_same_weights = first in called and kernels[path] <= kernels[first]
            if path[-1].rpartition(".")[2] not in authored and (is_child or has_same_weights):
                first_calls[path] = first
        return first_calls

    def _restore_skipped(self, ops: Sequence[Op]) -> None:
        """A module that was never called, such as a ModuleDict, is missing from the path, but its weights name it."""
        full: dict[Scope, Scope] = {}
        for op in ops:
            for home in self._homes(op):
                if op.scope and op.scope not in full:
                    for short, long in _aligned(op.scope, home):
                        full.setdefault(short, long)
        if all(short == long for short, long in full.items()):
            return
        for op in ops:
            scope = op.scope or ()
            depth = next((depth for depth in range(len(scope), 0, -1) if scope[:depth] in full), 0)
            op.scope = full.get(scope[:depth], ()) + scope[depth:]


def _classes(ops: Sequence[Op]) -> dict[Scope, str]:
    """A function's name is its class. The dynamo exporter lists the classes in step with the module paths."""
    classes = {}
    recorded: dict[str, Op] = {}  # one op of each module
    for op in ops:
        if op.parent and not op.part and op.parent.scope:
            classes[op.parent.scope] = op.parent.type
        elif op.classes and not op.parent and _NO_MODULE not in op.modules:
            recorded[op.modules.rpartition(",")[0]] = op
    for op in recorded.values():
        for path, name in zip(_listed(op.modules)[:-1], _listed(op.classes), strict=False):
            classes[_split(path, ".")] = name.rpartition(".")[2]
    return classes


def _listed(text: str) -> list[str]:
    """The strings in the text of a Python list."""
    return [single or double for single, double in _QUOTED.findall(text)]


def _with_calls(ops: Sequence[Op]) -> Iterator[Op]:
    """The ops and the inlined calls that they came from, each after its parent."""
    seen: set[Op] = set()
    for op in ops:
        line: list[Op] = []
        ancestor: Op | None = op
        while ancestor is not None and ancestor not in seen:
            line.append(ancestor)
            ancestor = ancestor.parent
        seen.update(line)
        yield from reversed(line)


def _value_path(name: str) -> Scope | None:
    """The legacy exporter names a value after the node that makes it."""
    return _split(name, "/")[:-1] if name.startswith("/") and "_output_" in name else None


def _traced_path(op: Op) -> Scope | None:
    """The module segments of a name like the legacy exporter's. A fused op may have kept only its output's name."""
    name = op.name.removeprefix("fused ")
    if not name.startswith("/"):
        return _value_path(op.outputs[0]) if op.outputs and "/" not in name else None
    if "Fusion" in name or "Transformer" in name:
        name = _FUSION.sub("", name)
    segments = _split(name, "/") or ("",)
    last = segments[-1]
    op.label = last if _is_numbered(last, op) or last[:1].islower() else ""
    return segments[:-1]


def _module_path(segments: Scope) -> Scope:
    """A numbered child repeats its container's name: `features/features.1/features.1.0`."""
    path: list[str] = []
    previous = ""
    for segment in segments:
        path += _split(segment.removeprefix(f"{previous}."), ".")
        previous = segment
    return tuple(path[: MAX_NESTING // 2])


def _aligned(short: Scope, long: Scope) -> list[tuple[Scope, Scope]]:
    """Each start of `short` with the start of `long` that it stands for, if `long` only has further segments."""
    pairs = []
    depth = len(short)
    for end in range(len(long), 0, -1):
        if depth and long[end - 1] == short[depth - 1]:
            pairs.append((short[:depth], long[:end]))
            depth -= 1
    return [] if depth else pairs


def _from_plain(ops: Sequence[Op], whole: bool) -> None:
    """Names such as `model/block1/conv` or `block1.conv`. With `whole`, these are all the ops of the net."""
    named: dict[Op, Scope] = {}
    for op in ops:
        if _is_numbered(op.name, op):
            op.label = op.name
        elif not _GENERATED.fullmatch(op.name):
            path = _path(op.name.partition(";")[0])  # TensorFlow Lite lists all that it fused
            op.scope, op.label = path[:-1] or None, path[-1]
            if op.parent is None:
                named[op] = path[:-1]
    if whole and named:
        wrapper = reduce(common_scope, (scope[:-1] for scope in named.values()))
        for op, scope in named.items():
            op.scope = scope[len(wrapper) :] or None


def _place_splits(ops: Sequence[Op]) -> None:
    """The dynamo exporter's optimiser remakes a Split without its module, which is the one that uses the parts."""
    splits = {name: op for op in ops if op.type == "Split" and op.scope is None for name in op.outputs}
    for op in ops:
        if op.modules and op.scope is not None:
            for split in filter(None, map(splits.get, op.inputs)):
                split.scope = op.scope if split.scope is None else common_scope(split.scope, op.scope)


def _nest(ops: Sequence[Op]) -> None:
    """Give each call and each op with bodies a scope of its own, and put what it holds in there."""
    parents = {op.parent for op in ops}
    spaces: defaultdict[Scope, Namespace] = defaultdict(Namespace)
    outer: dict[Op, Scope] = {}
    for op in ops:
        own = op.scope or ()
        if op.parent:
            inside = own[len(common_scope(own, outer[op.parent])) :]
            part = (op.part.removesuffix("_branch"),) if op.part else ()
            op.scope = (*(op.parent.scope or ()), *part, *inside)
        if op in parents:
            outer[op] = own
            op.scope = (*(op.scope or ()), spaces[op.scope or ()].claim(op.label or op.type))
            op.label = ""
