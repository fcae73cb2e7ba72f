"""One traced call of a layer, a function or an operator, with the rule that lowers it."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from graphconv.convert import Emitter, OpTable, Value
from graphconv.convert.readers.pickles import Record
from graphconv_megengine.ops import OPERATORS, lower, lower_operator
from graphconv_megengine.ops.quantization import Scales
from graphconv_megengine.ops.traced import fake_quantization, tensors
from graphconv_megengine.ops.traced.functions import FUNCTIONS
from graphconv_megengine.ops.traced.modules import MODULES, Layer
from graphconv_megengine.read.pickled import members, module_class, setting, text
from graphconv_megengine.read.tensors import DType, Quantization

_NO_SETTINGS = {"type", "opdef_type", "name", "scope", "training", "ndim"}
_NO_SETTINGS |= {"comp_node", "handle", "strategy", "workspace_limit"}


_Lower: TypeAlias = Callable[[Emitter, Sequence[Any]], Sequence[Value | None]]
"""Lowers a call, given its positional arguments."""


class Call(NamedTuple):
    op: str
    rule: _Lower | None
    args: Sequence[Any]
    kwargs: dict[str, Any]
    layer: Layer | None = None
    has_hooks: bool = False

    def operands(self) -> list[Value]:
        return list(_values_in((self.args, self.kwargs, self.layer)))

    def settings(self) -> dict[str, Any]:
        """A trace does not keep the names of a function's arguments."""
        given = {f"arg{place}": value for place, value in enumerate(self.args)} | self.kwargs | (self.layer or {})
        return {
            name: value
            for name, value in given.items()
            if _is_plain(value) and not name.startswith("_") and name not in _NO_SETTINGS
        }

    def lower(self, emit: Emitter, scales: Scales, dtypes: Sequence[DType | None]) -> Sequence[Value | None]:
        """The results in their traced types. Quantised operands are read as real numbers, unless only moved."""
        assert self.rule is not None
        if self.has_hooks:
            emit.approximate("it has a forward hook, and the trace does not show what the hook does")
        wanted = dtypes[0].quantization if dtypes and dtypes[0] else None
        given = {scales[x] for x in self.operands() if x in scales}
        if given == {wanted} and self.op in tensors.RULES:
            return self.rule(emit, self.args)
        unit = wanted.scale if wanted and given == {wanted} and "pool" in self.op.lower() else 1.0
        args = [self._with_rounded_bias(emit, scales), *self.args] if self.layer else self.args
        if given:
            args = _mapped(args, lambda x: scales.real(emit, x, unit))
        pairs = zip(self.rule(emit, args), dtypes, strict=False)
        return [scales.stored_as(emit, y, dtype, unit) if y and dtype else y for y, dtype in pairs]

    def _with_rounded_bias(self, emit: Emitter, scales: Scales) -> Layer:
        """A quantised layer keeps its bias in floats, and rounds it to the scale of its products when called."""
        layer = self.layer or Layer()
        if not layer.get("bias") or layer.get("weight") not in scales:
            return layer
        levels = Quantization(scales[layer["weight"]].scale * scales[self.args[0]].scale)
        return Layer(layer, bias=scales.stored_as(emit, layer["bias"], DType("int32", levels)))


def of_layer(expression: Record, module: Record, layer: Layer, args: Sequence[Any], kwargs: dict[str, Any]) -> Call:
    origin = module_class(module)
    rule = _rule(MODULES, origin.name, kwargs) if origin.module.startswith("megengine.module") else None
    if rule and ".qat." in origin.module:
        rule = fake_quantization.quantised(rule, module, expression)
    hooks = [members(module).get(name) for name in ("_forward_pre_hooks", "_forward_hooks")]
    has_hooks = any(isinstance(each, Record) and each.entries for each in hooks)
    return Call(origin.name, rule, args, kwargs, layer, has_hooks)


def of_function(expression: Record, args: Sequence[Any], kwargs: dict[str, Any]) -> Call:
    """A tensor's methods count as functions."""
    if expression.kind == "CallMethod":
        return Call(text(expression["method"]), _rule(FUNCTIONS, expression["method"], kwargs), args, kwargs)
    module, name = map(text, expression["func"])
    if (module, name) == ("megengine.functional.quantized", "conv_transpose2d"):  # it also takes a dtype
        args = [*args[:3], *args[4:]]
    return Call(
        name, _rule(FUNCTIONS, name, kwargs) if module.startswith("megengine.functional") else None, args, kwargs
    )


def of_operator(expression: Record, inputs: Sequence[Any]) -> Call:
    """An operator that was applied directly has the settings that it has in a dump."""
    state = expression.attributes.get("opdef_state") or expression["opdef"]  # the latter in early releases
    name = text(state.get("opdef_type", state.get("type")).name)
    settings = {text(key): setting(value) for key, value in state.items() if key not in _NO_SETTINGS}
    op = name if name in OPERATORS else f"{name}Forward"

    def rule(emit: Emitter, operands: Sequence[Value]) -> Sequence[Value | None]:
        return lower_operator(emit, op, operands, settings)

    return Call(name, rule if op in OPERATORS else None, inputs, settings)


def _rule(table: OpTable, op: str, kwargs: dict[str, Any]) -> _Lower | None:
    def rule(emit: Emitter, args: Sequence[Any]) -> Sequence[Value | None]:
        """The table takes arguments by position, so one that the caller passed by name goes to its place."""
        args, keywords = list(args), dict(kwargs)
        parameters = list(inspect.signature(table[op]).parameters.values()) if keywords else []
        for parameter in parameters[1 + len(args) :]:
            is_known = parameter.name in keywords or parameter.default is not parameter.empty
            if parameter.kind is not parameter.POSITIONAL_OR_KEYWORD or not is_known:
                break
            args.append(keywords.pop(parameter.name, parameter.default))
        return lower(emit, table, op, args, keywords)

    return rule if op in table else None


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
        return Layer({key: _mapped(each, change) for key, each in thing.items()})
    if isinstance(thing, list | tuple):
        return [_mapped(each, change) for each in thing]
    return change(thing) if isinstance(thing, Value) else thing


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, list | tuple) else isinstance(value, int | float | str)
