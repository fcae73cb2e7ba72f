"""What a rule is given, and the table of rules."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from graphconv.errors import UnknownError
from graphconv.ir import UNKNOWN, Dim, Shape, Symbol, TensorType, Value
from graphconv.ir.limits import MAX_RANK
from graphconv.ops import Emitter, items, number
from graphconv_onnx.ops.attributes import WITHOUT_EFFECT, is_well_typed
from graphconv_onnx.read.model import Op
from graphconv_onnx.read.tensors import DTYPES

CONTRIB = "com.microsoft."


@dataclass(slots=True)
class Context:
    """What the ops of one net share."""

    opsets: Mapping[str, int]
    sequences: dict[Value, list[TensorType]] = field(default_factory=dict)
    """The members of each sequence, where they are known."""


class Call:
    """One op, as its rule sees it. `op[0]` is its first input.

    An attribute that the rule has not read may change the result, so the op is then counted but its steps are not
    trusted to give its values. A rule says the same of anything else with `approximate`.
    """

    __slots__ = ("_attrs", "context", "doubts", "emit", "inputs", "outputs", "type")

    def __init__(self, context: Context, op: Op, inputs: Sequence[Value | None], emit: Emitter) -> None:
        self.context, self.type, self.inputs, self.outputs, self.emit = context, op.type, inputs, op.outputs, emit
        self._attrs: Mapping[str, Any] = op.attrs
        self.doubts = {name: value for name, value in op.attrs.items() if name not in WITHOUT_EFFECT}

    @property
    def opset(self) -> int:
        return self.context.opsets[""]

    @property
    def given(self) -> list[Value]:
        return [value for value in self.inputs if value is not None]

    def __getitem__(self, port: int) -> Value:
        value = self.optional(port)
        if value is None:
            raise UnknownError(f"it lacks its input {port}")
        return value

    def optional(self, port: int) -> Value | None:
        return self.inputs[port] if port < len(self.inputs) else None

    def wants(self, port: int) -> bool:
        """Whether the file names this output."""
        return port < len(self.outputs) and bool(self.outputs[port])

    def get(self, name: str, default: Any = None) -> Any:
        if name not in self._attrs:
            return default
        value = self._attrs[name]
        if not is_well_typed(name, value):
            raise UnknownError(f"its attribute {name} has the wrong type")
        self.doubts.pop(name, None)
        return value

    def need(self, name: str) -> Any:
        if name not in self._attrs:
            raise UnknownError(f"it lacks its attribute {name}")
        return self.get(name)

    def allow(self, **values: Any) -> None:
        """The rule is right where these attributes have these values."""
        for name, value in values.items():
            if self._attrs.get(name) == value:
                self.ignore(name)

    def ignore(self, *names: str) -> None:
        for name in names:
            self.doubts.pop(name, None)

    def approximate(self, what: str) -> None:
        self.doubts[what] = None

    def dtype(self, name: str, default: str | None) -> str | None:
        return DTYPES.get(self.get(name), default)

    def numbers(self, name: str, port: int) -> Any:
        """A list that older opsets hold in an attribute, and newer ones in a constant input. None if absent."""
        value = self.optional(port)
        return self.get(name) if value is None else items(value)

    def scalar(self, name: str, port: int, default: Any) -> Any:
        value = self.optional(port)
        return self.get(name, default) if value is None else items(value)[0]

    def sizes(self, name: str, port: int) -> Shape:
        """Like `numbers`, for sizes, which may be open or depend on the data."""
        value = self.optional(port)
        return tuple(self.need(name)) if value is None else self.sizes_in(value)

    def sizes_in(self, value: Value) -> Shape:
        if value.const is None and number(value.size) > 2 * MAX_RANK:
            raise UnknownError("it depends on values that are not known before the net runs")
        sizes = (UNKNOWN,) * number(value.size) if value.const is None else tuple(items(value))
        if not all(type(size) in (int, Symbol) for size in sizes):
            raise UnknownError("its sizes are no whole numbers")
        if UNKNOWN in sizes:
            self.approximate("sizes from the data")
        return sizes

    def opaque(self, *types: TensorType, macs: Dim = 0, flops: Dim = 0) -> tuple[Value, ...]:
        """Results that the kinds cannot spell. Attributes are part of the step, so that compare sees them."""
        what = _with(self.type, self._attrs)
        self.doubts.clear()
        return self.emit.opaque(what, self.given, types, macs=macs, flops=flops)

    def side_output(self, port: int, shape: Shape | None, dtype: str | None) -> Value | None:
        """A by-product, such as a mask or a statistic, that the kinds do not give."""
        if not self.wants(port):
            return None
        return self.emit.opaque(f"output {port} of {self.type}", self.given, [TensorType(shape, dtype)])[0]


Results: TypeAlias = Value | Sequence[Value | None]
Rule: TypeAlias = Callable[[Call], Results]
RULES: dict[str, Rule] = {}
"""By op type, which follows its domain unless that is ONNX's own."""
_Rule = TypeVar("_Rule", bound=Rule)


def rule(*keys: str) -> Callable[[_Rule], _Rule]:
    def register(function: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(keys, function))
        return function

    return register


def _with(op_type: str, details: Mapping[str, Any]) -> str:
    listed = ", ".join(name if value is None else f"{name}={value}" for name, value in sorted(details.items()))
    return f"{op_type} with {listed}" if listed else op_type


def spell(
    context: Context, function: Rule, op: Op, inputs: Sequence[Value | None], emit: Emitter
) -> Sequence[Value | None]:
    call = Call(context, op, inputs, emit)
    results = function(call)
    results = (results,) if isinstance(results, Value) else results
    if not call.doubts:
        return results
    made = [value for value in results if value is not None]
    types = [TensorType(value.shape, value.dtype) for value in made]
    veiled = iter(emit.opaque(_with(op.type, call.doubts), [*made, *call.given], types))
    return [None if value is None else next(veiled) for value in results]
