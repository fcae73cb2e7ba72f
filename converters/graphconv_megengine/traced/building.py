"""From a pickled traced module to a Graph: its expressions are followed in order, into each sub-module."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from graphconv.convert import GraphBuilder, LoadOptions
from graphconv.errors import GraphconvError, ShapeError
from graphconv.ir import Graph, Role, Scope, TensorType, Value
from graphconv.ir.limits import MAX_NESTING, MAX_NODES, check_limit
from graphconv.ops import Emitter
from graphconv_megengine.content import DType, Quantization, Tensor, damaged, misfit
from graphconv_megengine.operators import RULES
from graphconv_megengine.operators.quantization import Scales
from graphconv_megengine.operators.rule import Rule
from graphconv_megengine.traced import fake_quantization, objects, tensors
from graphconv_megengine.traced.functions import FUNCTIONS
from graphconv_megengine.traced.modules import MODULES, Layer
from graphconv_megengine.traced.objects import is_a, is_module, is_tensor, members, module_class, setting, text
from graphconv_megengine.traced.unpickling import Record, unpickle

WRAPPED = "graphconv_wrapped"
"""The attribute under which a lone layer is traced. It is no part of a path."""

_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)
_NOT_SETTINGS = {
    "name",
    "training",
    "comp_node",
    "scope",
    "strategy",
    "workspace_limit",
    "handle",
    "ndim",
    "opdef_type",
}


class _Module(NamedTuple):
    record: Record
    path: Scope


def read(content: memoryview, options: LoadOptions, unused: Sequence[Tensor] = ()) -> Graph:
    """`unused` are parameters that the trace lacks, named by their paths."""
    try:
        return _Translation().run(_traced_module(unpickle(content)), options, unused)
    except _MALFORMED as error:
        raise damaged(f"{type(error).__name__}: {str(error)[:80]}") from error


def _traced_module(saved: Any) -> Record:
    """It may lie in a checkpoint, beside other things."""
    inside = saved.values() if isinstance(saved, dict) else saved if isinstance(saved, list | tuple) else ()
    found: Record | None = next((each for each in (saved, *inside) if is_a(each, "TracedModule")), None)
    if found is None:
        holds = "a module that was not traced" if is_module(saved) else "weights or other data"
        raise GraphconvError(
            f"this MegEngine pickle holds {holds}, but no graph; save the net with "
            "megengine.save(megengine.traced_module.trace_module(net, x), ...), or dump it with megengine.jit.trace"
        )
    return found


def _graph_for(module: Record, call: Record | None) -> Record:
    """A module has one graph for each way in which it was called."""
    graphs: dict[Record, Record] = module["argdef_graph_map"]
    if call is None or len(graphs) == 1:
        return next(iter(graphs.values()), None) or graphs[module]
    wanted = objects.signature(call["arg_def"])
    return {objects.signature(tree): graph for tree, graph in graphs.items()}[wanted]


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
        nodes = graph["_inputs"][1:]
        names = [text(node["_name"]) for node in nodes]
        traced = [(name, objects.shape_of(node["_shape"])) for name, node in zip(names, nodes, strict=True)]
        inputs = []
        for (name, shape), node, spec in zip(traced, nodes, options.bind(names), strict=True):
            dtype = objects.dtype_of(node["_dtype"]) or DType("float32")
            self._reshaped |= spec is not None and spec.shape != shape
            inputs.append(
                self._scales.note(self._builder.input(name, spec.shape if spec else shape, dtype.name), dtype)
            )
        try:
            outputs = self._follow(graph, [_Module(root, ()), *inputs], (), 0)
        except ShapeError as error:
            raise misfit(error, traced if self._reshaped else None) from error
        for index, value in enumerate(outputs):
            self._builder.output(value, f"output{index}" if len(outputs) > 1 else "output")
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
            self._stored[record] = self._add_stored(objects.tensor_of(record), role, path)
        return self._stored[record]

    def _add_stored(self, tensor: Tensor, role: Role, path: Scope | None) -> Value:
        scope, label = (path[:-1], path[-1]) if path else (None, "const" if role is Role.CONSTANT else "weight")
        value = self._builder.stored(role, ".".join(path or ()), tensor.type, tensor.data, scope=scope, label=label)
        return self._scales.note(value, tensor.dtype)

    def _layer(self, module: _Module, depth: int = 0) -> dict[str, Any]:
        """What observers have seen is no part of the net."""
        self._count_work(len(members(module.record)))
        layer: dict[str, Any] = {}
        for name, member in members(module.record).items():
            path = (*module.path, text(name))
            if is_tensor(member) and (
                member.kind == "Parameter" or not module.path[-1:] or "_fake_quant" not in module.path[-1]
            ):
                layer[name] = self._tensor(member, path)
            elif not is_module(member):
                layer[name] = setting(member)
            elif depth < 2 and not name.endswith("_observer"):
                layer[name] = self._layer(_Module(member, path), depth + 1)
        return layer

    def _arguments(self, call: Record, inputs: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Tensors and plain values are stored apart, the latter with their places."""
        leaves = list(inputs)
        for place, value in call["const_val"]:
            leaves.insert(place, self._tensor(value, None) if is_tensor(value) else setting(value))
        self._count_work(len(leaves))
        leaves.reverse()
        args, kwargs = objects.unflatten(call["arg_def"], lambda _: leaves.pop())
        return tuple(args), dict(kwargs)

    def _add_call(self, call: Record, inputs: Sequence[Any], scope: Scope, trusted: bool) -> Sequence[Value]:
        rule: Rule | None
        if call.kind == "Apply":
            op, rule, args, kwargs = _operator_call(call["opdef_state"], inputs)
            attrs = kwargs
        else:
            args, kwargs = self._arguments(call, inputs)
            if isinstance(args[0] if args else None, _Module):
                module, scope = args[0].record, args[0].path
                op, rule = module_class(module).name, _layer_rule(module, call)
                if op == "Identity":
                    return args[1:]
                args = (self._layer(args[0]), *args[1:])
                attrs = {key: value for key, value in args[0].items() if key[0] != "_" and key not in _NOT_SETTINGS}
            else:
                op, rule = _function_rule(call)
                attrs = {f"arg{place}": value for place, value in enumerate(args)} | kwargs
        dtypes = [objects.dtype_of(node["_dtype"]) for node in call["outputs"]]
        shapes = [objects.shape_of(node["_shape"]) if trusted else None for node in call["outputs"]]

        def meaning(emit: Emitter) -> Sequence[Value | None]:
            assert rule is not None
            return self._typed_results(emit, op, rule, args, kwargs, dtypes)

        values = self._builder.op(
            op.strip("_"),
            list(_values_in((args[1:], args[:1], kwargs) if args and isinstance(args[0], dict) else (args, kwargs))),
            rule and meaning,
            outputs=[TensorType(shape, dtype and dtype.name) for shape, dtype in zip(shapes, dtypes, strict=True)],
            attrs={key: value for key, value in attrs.items() if _is_plain(value)},
            scope=scope,
        )
        return [self._scales.note(value, dtype) for value, dtype in zip(values, dtypes, strict=True)]

    def _typed_results(
        self,
        emit: Emitter,
        op: str,
        rule: Rule,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        dtypes: Sequence[DType | None],
    ) -> Sequence[Value | None]:
        """Quantised operands are read as real numbers, unless the call only moves them."""
        wanted = dtypes[0].quantization if dtypes and dtypes[0] else None
        given = {self._scales[x] for x in _values_in(args) if x in self._scales}
        computes = bool(given) and not (op in tensors.RULES and given == {wanted})
        if computes:
            args = _mapped(self._with_rounded_bias(emit, args), lambda x: self._scales.real(emit, x))
        results = rule(emit, *args, **kwargs)
        return [
            y if y is None or dtype is None or (given and not computes) else self._scales.stored_as(emit, y, dtype)
            for y, dtype in zip([results] if isinstance(results, Value) else results, dtypes, strict=False)
        ]

    def _with_rounded_bias(self, emit: Emitter, args: Sequence[Any]) -> Sequence[Any]:
        """A quantised layer keeps its bias in floats, and rounds it to the scale of its products when called."""
        layer = args[0]
        if not isinstance(layer, dict) or not layer.get("bias") or layer["weight"] not in self._scales:
            return args
        scale = self._scales[layer["weight"]].scale * self._scales[args[1]].scale
        bias = self._scales.stored_as(emit, layer["bias"], DType("int32", Quantization(scale)))
        return [{**layer, "bias": bias}, *args[1:]]


def _layer_rule(module: Record, call: Record) -> Rule | None:
    origin = module_class(module)
    if not origin.module.startswith("megengine.module") or origin.name not in MODULES:
        return None
    return fake_quantization.rule_for(module, call) if ".qat." in origin.module else MODULES[origin.name]


def _function_rule(call: Record) -> tuple[str, Rule | None]:
    if call.kind == "CallMethod":
        return text(call["method"]), FUNCTIONS.get(call["method"])
    module, name = map(text, call["func"])
    if (module, name) == ("megengine.functional.quantized", "conv_transpose2d"):  # it has its dtype fourth
        return name, lambda emit, *args: FUNCTIONS[name](emit, *args[:3], *args[4:])
    return name, FUNCTIONS.get(name) if module.startswith("megengine.functional") else None


def _operator_call(
    state: Mapping[str, Any], inputs: Sequence[Any]
) -> tuple[str, Rule | None, tuple[Any, ...], dict[str, Any]]:
    """An operator that was applied directly has the settings that it has in a dump."""
    name = text(state["opdef_type"].name)
    settings = {text(key): setting(value) for key, value in state.items() if key not in _NOT_SETTINGS}
    return name, RULES.get(name, RULES.get(f"{name}Forward")), tuple(inputs), settings


def _values_in(thing: Any) -> Iterator[Value]:
    if isinstance(thing, Value):
        yield thing
    elif isinstance(thing, slice):
        yield from _values_in((thing.start, thing.stop, thing.step))
    elif isinstance(thing, dict | list | tuple):
        for each in thing.values() if isinstance(thing, dict) else thing:
            yield from _values_in(each)


def _mapped(thing: Any, change: Callable[[Value], Value]) -> Any:
    if isinstance(thing, dict):
        return {key: _mapped(each, change) for key, each in thing.items()}
    if isinstance(thing, list | tuple):
        return [_mapped(each, change) for each in thing]
    return change(thing) if isinstance(thing, Value) else thing


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, list | tuple) else isinstance(value, int | float | str)
