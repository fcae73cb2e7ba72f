"""Reads live exported graphs: ExportedPrograms, graph modules of ATen ops, and ExecuTorch's edge and final stages."""

import importlib
import operator
from collections.abc import Hashable, Mapping
from functools import reduce
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from graphconv.convert import Array, Role, Scope
from graphconv_torch.internals import has_schema, output_layout, schema_of
from graphconv_torch.program import Stored
from graphconv_torch.read.exported.listing import (
    NUMBER_DTYPES,
    Described,
    Entry,
    Export,
    Formula,
    Listing,
    Name,
    last_location,
    module_frame,
)
from graphconv_torch.read.exported.subclasses import Part, open_subclass
from graphconv_torch.tensors import dtype_name, leaf_parts, plain, stored, to_array
from graphconv_torch.trees import tensors_in

_ROLES = {InputKind.PARAMETER: Role.PARAMETER, InputKind.BUFFER: Role.BUFFER, InputKind.CONSTANT_TENSOR: Role.CONSTANT}
_PLANNED = "executorch.exir.memory"
"""The module of `alloc` and `view`, with which ExecuTorch plans its buffers."""


def read_program(program: ExportedProgram, graph_module: fx.GraphModule | None = None) -> Export:
    """`graph_module` stands in for the program's own, as the result of a pass does."""

    def example() -> list[Array]:
        return [to_array(tensor) for _, tensor in tensors_in(program.example_inputs)]

    ranges = {str(name): (_bound(x.lower), _bound(x.upper)) for name, x in program.range_constraints.items()}
    return Export(
        _program_listing(program, graph_module or program.graph_module), output_layout(program), ranges, example
    )


def is_described(module: fx.GraphModule) -> bool:
    """Whether it needs no run: it calls ATen ops, no module but those that check its inputs, and knows their types."""
    nodes = module.graph.nodes
    return (
        any(has_schema(node.target) for node in nodes)
        and all("val" in node.meta for node in nodes if node.op == "placeholder")
        and not any(node.op == "call_method" or (node.op == "call_module" and node.users) for node in nodes)
    )


def node_modules(node: fx.Node) -> list[tuple[Scope | None, str]]:
    """The scope and the class of each module that the node was called in, the innermost last."""
    stack = node.meta.get("nn_module_stack") or {}
    return [module_frame(*entry[:2]) for entry in stack.values() if isinstance(entry, tuple)]


def _bound(limit: Any) -> int | None:
    return int(limit) if type(limit).__name__ in ("Integer", "Zero", "One") else None


def _program_listing(program: ExportedProgram, module: fx.GraphModule) -> Listing:
    listing, signature = read_module(module), program.graph_signature
    state = {**program.constants, **program.state_dict}
    specs = {spec.arg.name: spec for spec in signature.input_specs}
    names, listing.inputs = listing.inputs, []
    for name in names:
        spec = specs.get(name)
        if spec is None or spec.kind is InputKind.USER_INPUT:
            listing.inputs.append(name)
        elif spec.kind in _ROLES and spec.target:
            listing.stored[name] = _stored(_ROLES[spec.kind], spec.target, state[spec.target])
            listing.tensors[name] = _described(state[spec.target])
            _open_if_subclass(listing, name, state[spec.target])
    if len(listing.outputs) == len(signature.output_specs):
        kept = (OutputKind.USER_OUTPUT, OutputKind.LOSS_OUTPUT)
        listing.outputs = [
            x for x, spec in zip(listing.outputs, signature.output_specs, strict=True) if spec.kind in kept
        ]
    return listing


def _open_if_subclass(listing: Listing, name: str, tensor: torch.Tensor) -> None:
    parts = {
        path: Part(tuple(part.shape), dtype_name(part.dtype), stored(Role.CONSTANT, "", part).data)
        for path, part in leaf_parts(tensor).items()
    }
    if parts:
        open_subclass(listing, name, parts)


def _stored(role: Role, name: str, tensor: torch.Tensor) -> tuple[Hashable, Stored]:
    plain_tensor = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    address = tensor.data_ptr() if plain_tensor else 0
    return (address, tensor.shape, tensor.stride()) if address else id(tensor), stored(role, name, tensor)


def read_module(module: fx.GraphModule) -> Listing:
    listing = Listing()
    values: dict[fx.Node, Any] = {}
    for node in module.graph.nodes:
        if node.op == "get_attr":
            values[node] = _attribute(module, node, listing)
        elif node.op == "output":
            listing.outputs = _flat(_argument(node.args[0], values))
        elif node.target is operator.getitem and isinstance(values[node.args[0]], list):
            values[node] = values[node.args[0]][node.args[1]]
        elif _function_name(node.target) == f"{_PLANNED}.alloc":
            values[node] = None
        else:
            values[node] = _declare(node.name, _example(node), listing)
            if node.op == "placeholder":
                listing.inputs.append(node.name)
            else:
                listing.entries.append(_entry(node, values))
    return listing


def _example(node: fx.Node) -> Any:
    """What the node gave during the export. A pass may have added nodes that do not say."""
    if "val" in node.meta:
        return node.meta["val"]
    parts: dict[Any, Any] = {user.args[1]: _example(user) for user in node.users if user.target is operator.getitem}
    if parts:
        return [parts.get(index) for index in range(max(parts) + 1)]
    return Described(None, None) if node.users else None


def _declare(name: str, example: Any, listing: Listing) -> Any:
    if isinstance(example, torch.Tensor | Described):
        listing.tensors[name] = example if isinstance(example, Described) else _described(example)
    elif isinstance(example, list | tuple):
        return [_declare(f"{name}.{index}", each, listing) for index, each in enumerate(example)]
    elif example is None:
        return None
    else:
        listing.numbers[name] = _size(example)
        listing.number_dtypes[name] = NUMBER_DTYPES.get(type(example).__name__.removeprefix("Sym").lower(), "int64")
    return Name(name)


def _described(tensor: torch.Tensor) -> Described:
    strides = tensor.stride() if tensor.layout == torch.strided else ()
    return Described(
        list(map(_size, tensor.shape)),
        dtype_name(tensor.dtype),
        list(map(_size, strides)),
        "sparse" in str(tensor.layout),
    )


def _size(size: Any) -> Any:
    if isinstance(size, torch.SymInt | torch.SymFloat | torch.SymBool):
        return Formula(importlib.import_module("sympy").srepr(size.node.expr), size.node.hint)
    return plain(size)


def _attribute(module: fx.GraphModule, node: fx.Node, listing: Listing) -> Any:
    path = str(node.target)
    thing = reduce(getattr, path.split("."), module)
    if isinstance(thing, fx.GraphModule):
        return read_module(thing)
    if hasattr(thing, "backend_id"):  # a delegate, which keeps the program that it was compiled from
        partition = _program_listing(thing.original_module, thing.original_module.graph_module)
        partition.label = thing.backend_id
        return partition
    if not isinstance(thing, torch.Tensor):
        return plain(thing)
    owner, _, leaf = path.rpartition(".")
    is_buffer = leaf in dict(module.get_submodule(owner).named_buffers(recurse=False))
    role = Role.PARAMETER if isinstance(thing, torch.nn.Parameter) else Role.BUFFER if is_buffer else Role.CONSTANT
    listing.stored[node.name] = _stored(role, path, thing)
    return _declare(node.name, thing, listing)


def _entry(node: fx.Node, values: Mapping[fx.Node, Any]) -> Entry:
    target, results = node.target, [each.name for each in _flat(values[node]) if each]
    outs: frozenset[str] = frozenset()
    if has_schema(target):
        schema = schema_of(target)
        op, overload, names, outs = schema.op, "" if schema.outs else schema.overload, schema.names, schema.outs
    elif _function_name(target) == f"{_PLANNED}.view":
        op, overload, names = "view_copy", "default", ("self", "size")
    else:
        op, overload, names = _op_name(target), "", tuple(f"arg{index}" for index in range(len(node.args)))
    given = dict(zip(names, node.args, strict=False), **node.kwargs)
    args = {name: _argument(given[name], values) for name in dict.fromkeys((*names, *given)) if name in given}
    written = [x for name in list(args) if name in outs for x in _flat(args.pop(name)) if isinstance(x, Name)]
    return Entry(op, overload, args, results, node_modules(node), written, last_location(node.meta.get("stack_trace")))


def _function_name(target: Any) -> str:
    return f"{getattr(target, '__module__', '')}.{getattr(target, '__name__', target)}"


def _op_name(target: Any) -> str:
    """Of a target without a schema: a higher-order op, or a Python function."""
    name = str(getattr(target, "__name__", target))
    return f"{getattr(target, 'namespace', None) or str(getattr(target, '__module__', 'python')).lstrip('_')}.{name}"


def _argument(argument: Any, values: Mapping[fx.Node, Any]) -> Any:
    if isinstance(argument, fx.Node):
        return values[argument]
    if isinstance(argument, list | tuple):
        return [_argument(each, values) for each in argument]
    if isinstance(argument, dict):
        return _argument(list(argument.values()), values)
    return _size(argument)


def _flat(nested: Any) -> list[Any]:
    return [leaf for each in nested for leaf in _flat(each)] if isinstance(nested, list) else [nested]
