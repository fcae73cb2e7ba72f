"""From a pickled traced module to a Graph: its expressions are followed in order, into each sub-module."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from graphconv.convert import (
    MAX_NESTING,
    MAX_NODES,
    Graph,
    GraphBuilder,
    GraphconvError,
    LoadOptions,
    Role,
    Scope,
    TensorType,
    Value,
    check_limit,
    is_static,
)
from graphconv.convert.readers.pickles import Record, unpickle
from graphconv_megengine.build.inputs import Inputs
from graphconv_megengine.ops.quantization import Scales
from graphconv_megengine.ops.traced import calls
from graphconv_megengine.ops.traced.modules import Layer
from graphconv_megengine.read import pickled
from graphconv_megengine.read.pickled import is_a, is_module, is_tensor, members, setting, text
from graphconv_megengine.read.tensors import DType, Tensor

WRAPPED = "graphconv_wrapped"
"""The attribute under which a lone layer is traced. It is no part of a path."""

_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)
_SIZED_BY_DATA = ("__getitem__", "cond_take", "nms")


class _Module(NamedTuple):
    record: Record
    path: Scope


def read(content: memoryview, options: LoadOptions, unused: Sequence[Tensor] = ()) -> Graph:
    """`unused` are parameters that the trace lacks, named by their paths."""
    root = _traced_module(unpickle(content))
    try:
        return _Translation().run(root, options, unused)
    except _MALFORMED as error:
        raise GraphconvError(
            f"this traced module is not laid out as MegEngine 1.13 saves one ({type(error).__name__}: {error!s:.80}); "
            "load it in MegEngine and save it again"
        ) from error


def _traced_module(saved: Any) -> Record:
    """It may lie in a checkpoint, beside other things."""
    inside = saved.values() if isinstance(saved, dict) else saved if isinstance(saved, list | tuple) else ()
    found: Record | None = next((each for each in (saved, *inside) if is_a(each, "TracedModule")), None)
    if found is None:
        holds = "a module that was not traced" if is_module(saved) else "weights or other data"
        raise GraphconvError(
            f"this pickle holds {holds}, but no graph; for a MegEngine net, use "
            "megengine.save(megengine.traced_module.trace_module(net, x), ...), or dump it with megengine.jit.trace"
        )
    return found


def _graph_for(module: Record, call: Record | None) -> Record:
    """A module has one graph for each way in which it was called."""
    graphs: dict[Record, Record] = module["argdef_graph_map"]
    if call is None or len(graphs) == 1:
        return graphs[next(iter(graphs), module)]
    wanted = pickled.signature(call["arg_def"])
    return {pickled.signature(tree): graph for tree, graph in graphs.items()}[wanted]


def _described(node: Record) -> Tensor:
    dtype = pickled.dtype_of(node["_dtype"]) or DType("float32")
    return Tensor(text(node["_name"]), pickled.shape_of(node["_shape"]), dtype, None)


class _Translation:
    def __init__(self) -> None:
        self._builder = GraphBuilder("megengine")
        self._scales = Scales()
        self._stored: dict[Record, Value] = {}
        self._followed: set[Record] = set()
        self._work = 0
        self._reshaped = False

    def run(self, root: Record, options: LoadOptions, unused: Sequence[Tensor]) -> Graph:
        graph = _graph_for(root, None)
        inputs = Inputs(self._builder, self._scales, [_described(node) for node in graph["_inputs"][1:]], options)
        self._reshaped = inputs.reshaped
        with inputs.blamed():
            outputs = self._follow(graph, [_Module(root, ()), *inputs.values], (), 0)
        for index, value in enumerate(outputs):
            self._builder.output(value, f"output{index}" if len(outputs) > 1 else "output")
        for record, path in pickled.parameters(root):
            self._tensor(record, tuple(part for part in path if part != WRAPPED))
        for tensor in unused:
            self._add_stored(tensor, Role.PARAMETER, tuple(tensor.name.split(".")))
        return self._builder.finish()

    def _follow(self, graph: Record, arguments: Sequence[Any], scope: Scope, depth: int) -> list[Any]:
        """A graph that is followed twice holds only the shapes of its first call."""
        check_limit(depth, MAX_NESTING, "the nesting of modules")
        trusted = not self._reshaped and graph not in self._followed
        self._followed.add(graph)
        known: dict[Record, Any] = dict(zip(graph["_inputs"], arguments, strict=True))
        for expression in graph["_exprs"]:
            self._count_work(1 + len(expression["inputs"]))
            inputs = [known[node] for node in expression["inputs"]]
            results: Sequence[Any]
            if expression.kind == "GetAttr":
                results = [self._attribute(inputs[0], text(expression["name"]))]
            elif expression.kind == "Constant":
                value = expression["value"]
                results = [_Module(value, scope) if is_module(value) else self._tensor(value, None)]
            elif inputs and isinstance(inputs[0], _Module) and is_a(inputs[0].record, "TracedModule"):
                results = self._follow(_graph_for(inputs[0].record, expression), inputs, inputs[0].path, depth + 1)
            else:
                results = self._add_call(expression, inputs, scope, trusted)
            known.update(zip(expression["outputs"], results, strict=False))
        return [known[node] for node in graph["_outputs"]]

    def _count_work(self, amount: int) -> None:
        self._work += amount
        check_limit(self._work, 4 * MAX_NODES, "the number of expressions and their operands")

    def _attribute(self, module: _Module, name: str) -> _Module | Value:
        """A flattened module reaches its layers by dotted names."""
        found = module.record
        for part in name.split("."):
            found = members(found)[part]
        path = (*module.path, *(part for part in name.split(".") if part != WRAPPED))
        return self._tensor(found, path) if is_tensor(found) else _Module(found, path)

    def _tensor(self, record: Record, path: Scope | None) -> Value:
        """Without a path it is no attribute of a module."""
        if record not in self._stored:
            role = Role.PARAMETER if record.kind == "Parameter" else Role.BUFFER if path else Role.CONSTANT
            self._stored[record] = self._add_stored(pickled.tensor_of(record), role, path)
        return self._stored[record]

    def _add_stored(self, tensor: Tensor, role: Role, path: Scope | None) -> Value:
        scope, label = (path[:-1], path[-1]) if path else (None, "const" if role is Role.CONSTANT else "weight")
        value = self._builder.stored(role, ".".join(path or ()), tensor.type, tensor.data, scope=scope, label=label)
        return self._scales.note(value, tensor.dtype)

    def _layer(self, module: _Module, depth: int = 0) -> Layer:
        """What observers and quantisers have noted is no part of the net, unless they learn it."""
        self._count_work(len(members(module.record)))
        in_quantizer = depth > 0 and module.path[-1].endswith("_fake_quant")
        layer = Layer()
        for name, member in members(module.record).items():
            path = (*module.path, text(name))
            if is_tensor(member):
                if member.kind == "Parameter" or not in_quantizer:
                    layer[name] = self._tensor(member, path)
            elif not is_module(member):
                layer[name] = setting(member)
            elif depth < 2 and not name.endswith("_observer"):
                layer[name] = self._layer(_Module(member, path), depth + 1)
        return layer

    def _arguments(self, expression: Record, inputs: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Tensors and plain values are stored apart, the latter with their places."""
        check_limit(len(expression["const_val"]), pickled.MOST_ARGUMENTS, "the number of a call's arguments")
        leaves = list(inputs)
        for place, value in expression["const_val"]:
            leaves.insert(place, self._tensor(value, None) if is_tensor(value) else setting(value))
        self._count_work(len(leaves))
        leaves.reverse()
        args, kwargs = pickled.unflatten(expression["arg_def"], lambda _: leaves.pop())
        return tuple(args), {text(name): value for name, value in kwargs.items()}

    def _add_call(self, expression: Record, inputs: Sequence[Any], scope: Scope, trusted: bool) -> Sequence[Value]:
        """`trusted` says that the stored shapes are those of this call."""
        if expression.kind == "Apply":
            call = calls.of_operator(expression, inputs)
        else:
            args, kwargs = self._arguments(expression, inputs)
            if args and isinstance(module := args[0], _Module):
                call = calls.of_layer(expression, module.record, self._layer(module), args[1:], kwargs)
                scope = module.path
                self._builder.scope_class(scope, call.op)
            else:
                call = calls.of_function(expression, args, kwargs)
        operands = call.operands()
        if call.op == "Identity":
            return operands
        trusted = trusted and call.op not in _SIZED_BY_DATA and all(is_static(x.shape) for x in operands)
        dtypes = [pickled.dtype_of(node["_dtype"]) for node in expression["outputs"]]
        shapes = [pickled.shape_of(node["_shape"]) if trusted else None for node in expression["outputs"]]
        values = self._builder.op(
            call.op.strip("_") or call.op,
            operands,
            partial(call.lower, scales=self._scales, dtypes=dtypes) if call.rule else None,
            outputs=[TensorType(shape, dtype and dtype.name) for shape, dtype in zip(shapes, dtypes, strict=True)],
            attrs=call.settings(),
            scope=scope,
        )
        return [self._scales.note(value, dtype) for value, dtype in zip(values, dtypes, strict=True)]
