"""One traced call of a layer, a function or an operator, with the rule that gives it meaning."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from graphconv.convert.readers.pickles import Record
from graphconv.ir import Value
from graphconv.ops import Emitter
from graphconv_megengine.ops import RULES
from graphconv_megengine.ops.quantization import Scales
from graphconv_megengine.ops.support import Rule
from graphconv_megengine.ops.traced import fake_quantization, tensors
from graphconv_megengine.ops.traced.functions import FUNCTIONS
from graphconv_megengine.ops.traced.modules import MODULES
from graphconv_megengine.read.pickled import module_class, setting, text
from graphconv_megengine.read.tensors import DType, Quantization

_NO_SETTINGS = {
    "type",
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


class Call(NamedTuple):
    op: str
    rule: Rule | None
    args: Sequence[Any]
    kwargs: dict[str, Any]
    layer: dict[str, Any] | None = None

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

    def spell(self, emit: Emitter, scales: Scales, dtypes: Sequence[DType | None]) -> Sequence[Value | None]:
        """The results in their traced types. Quantised operands are read as real numbers, unless only moved."""
        assert self.rule is not None
        wanted = dtypes[0].quantization if dtypes and dtypes[0] else None
        given = {scales[x] for x in self.operands() if x in scales}
        if given == {wanted} and self.op in tensors.RULES:
            return _listed(self.rule(emit, *self.args, **self.kwargs))
        unit = wanted.scale if wanted and given == {wanted} and "pool" in self.op.lower() else 1.0
        args = [self._with_rounded_bias(emit, scales), *self.args] if self.layer else self.args
        results = self.rule(
            emit, *(_mapped(args, lambda x: scales.real(emit, x, unit)) if given else args), **self.kwargs
        )
        pairs = zip(_listed(results), dtypes, strict=False)
        return [scales.stored_as(emit, y, dtype, unit) if y and dtype else y for y, dtype in pairs]

    def _with_rounded_bias(self, emit: Emitter, scales: Scales) -> dict[str, Any]:
        """A quantised layer keeps its bias in floats, and rounds it to the scale of its products when called."""
        layer = self.layer or {}
        if not layer.get("bias") or layer.get("weight") not in scales:
            return layer
        levels = Quantization(scales[layer["weight"]].scale * scales[self.args[0]].scale)
        return {**layer, "bias": scales.stored_as(emit, layer["bias"], DType("int32", levels))}


def of_layer(
    expression: Record, module: Record, layer: dict[str, Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> Call:
    origin = module_class(module)
    rule = MODULES.get(origin.name) if origin.module.startswith("megengine.module") else None
    if rule and ".qat." in origin.module:
        rule = fake_quantization.rule_for(module, expression)
    return Call(origin.name, rule, args, kwargs, layer)


def of_function(expression: Record, args: Sequence[Any], kwargs: dict[str, Any]) -> Call:
    """A tensor's methods count as functions."""
    if expression.kind == "CallMethod":
        return Call(text(expression["method"]), FUNCTIONS.get(expression["method"]), args, kwargs)
    module, name = map(text, expression["func"])
    if (module, name) == ("megengine.functional.quantized", "conv_transpose2d"):  # it also takes a dtype
        args = [*args[:3], *args[4:]]
    return Call(name, FUNCTIONS.get(name) if module.startswith("megengine.functional") else None, args, kwargs)


def of_operator(expression: Record, inputs: Sequence[Any]) -> Call:
    """An operator that was applied directly has the settings that it has in a dump."""
    state = expression.attributes.get("opdef_state") or expression["opdef"]  # the latter in early releases
    name = text(state.get("opdef_type", state.get("type")).name)
    settings = {text(key): setting(value) for key, value in state.items() if key not in _NO_SETTINGS}
    return Call(name, RULES.get(name, RULES.get(f"{name}Forward")), inputs, settings)


def _listed(results: Value | Sequence[Value | None]) -> Sequence[Value | None]:
    return [results] if isinstance(results, Value) else results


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
