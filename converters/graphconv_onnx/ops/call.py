"""The table of rules, and the view of an op that each rule is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from graphconv.convert import (
    MAX_RANK,
    UNKNOWN,
    Dim,
    Emitter,
    Exactness,
    NativeAttributes,
    OpTable,
    Results,
    Shape,
    Symbol,
    TensorType,
    UnknownError,
    Value,
    items,
    number,
)
from graphconv_onnx.ops.attributes import WITHOUT_EFFECT, is_list_of, is_well_typed
from graphconv_onnx.read.model import Op
from graphconv_onnx.read.nchwc import WIDE_BLOCK
from graphconv_onnx.read.tensors import DTYPES

__all__ = ["CONTRIB", "OPS", "Call", "Context", "Results", "rule"]

CONTRIB = "com.microsoft."
OPS = OpTable(without_effect=WITHOUT_EFFECT)
"""By op type, which follows its domain unless that is ONNX's own."""


@dataclass(slots=True)
class Context:
    """What the ops of one net share."""

    opsets: Mapping[str, int]
    is_read: Callable[[str], bool]
    """Whether the net makes any use of the value of this name."""
    block_size: int = WIDE_BLOCK
    """What NCHWc ops pad the channels to a multiple of."""
    blocked: set[str] = field(default_factory=set)
    """The names of the values that NCHWc ops keep in blocks."""
    sequences: dict[Value, list[TensorType]] = field(default_factory=dict)
    """The members of each sequence, where they are known."""
    unpacked: dict[Value, int] = field(default_factory=dict)
    """The weights that the file packs into bytes, and how many elements each byte held."""
    attribute_weights: dict[Op, dict[str, Value]] = field(default_factory=dict)
    """The weights that ops keep in attributes, by the attribute's name."""


@dataclass(slots=True)
class Call:
    """One op, as its rule sees it. `op[0]` is its first input.

    An attribute or an input that the rule does not look at may change the result, so the op is then counted, but its
    steps are not trusted to give its values. A malformed op raises UnknownError, and so is left uncounted.
    """

    emit: Emitter
    inputs: Sequence[Value | None]
    attrs: NativeAttributes
    native: Op
    context: Context
    expected: Sequence[TensorType]
    """What the file or a run says of its outputs."""
    ports_read: set[int]

    @property
    def type(self) -> str:
        return self.native.type

    @property
    def outputs(self) -> Sequence[str]:
        return self.native.outputs

    @property
    def opset(self) -> int:
        return self.context.opsets[""]

    def require(self, condition: bool, otherwise: str) -> None:
        if not condition:
            raise UnknownError(otherwise)

    def __getitem__(self, port: int) -> Value:
        value = self.optional(port)
        if value is None:
            raise UnknownError(f"it lacks its input {port}")
        return value

    def optional(self, port: int) -> Value | None:
        self.ports_read.add(port)
        return self.inputs[port] if port < len(self.inputs) else None

    def ranked(self, port: int, *ranks: int) -> Value:
        """An input that must have one of these ranks."""
        self.require(self[port].rank in ranks, f"its input {port} has the rank {self[port].rank}")
        return self[port]

    @property
    def given(self) -> list[Value]:
        """All its inputs, of which there must be one at least."""
        return [self[0], *filter(None, map(self.optional, range(1, len(self.inputs))))]

    def weight(self, name: str) -> Value | None:
        """A weight that the op keeps in an attribute."""
        self.attrs.ignore(name)
        return self.context.attribute_weights.get(self.native, {}).get(name)

    def needed_weight(self, name: str) -> Value:
        weight = self.weight(name)
        if weight is None:
            raise UnknownError(f"it lacks its attribute {name}")
        return weight

    def has(self, name: str) -> bool:
        return name in self.attrs

    def get(self, name: str, default: Any = None) -> Any:
        return self.need(name) if name in self.attrs else default

    def need(self, name: str) -> Any:
        return self._typed(name, is_well_typed(name, self.attrs[name]))

    def get_number(self, name: str, default: float | None) -> Any:
        """For an attribute that is a list or a tensor in other ops."""
        return self._typed(name, type(self.attrs[name]) in (int, float)) if name in self.attrs else default

    def get_list(self, name: str, item_type: Any) -> tuple[Any, ...]:
        """An absent list is empty."""
        return tuple(self._typed(name, is_list_of(item_type, self.attrs[name]))) if name in self.attrs else ()

    def _typed(self, name: str, is_right: bool) -> Any:
        if not is_right:
            raise UnknownError(f"its attribute {name} has the wrong type")
        return self.attrs[name]

    def count(self, name: str, default: int | None = None) -> int:
        """An attribute that must be above 0. Without a default it must be there."""
        value: int = self.need(name) if default is None else self.get(name, default)
        self.require(value > 0, f"its attribute {name} is {value}")
        return value

    def choice(self, name: str, default: Any, *others: Any) -> Any:
        value = self.get(name, default)
        self.require(value == default or value in others, f"its attribute {name} is {value}")
        return value

    def dtype(self, name: str, default: str | None) -> str | None:
        return DTYPES.get(self.get(name), default)

    def allow(self, **values: Any) -> None:
        """The rule is right where these attributes have these values."""
        self.attrs.allow(**values)

    def ignore(self, *names: str) -> None:
        self.attrs.ignore(*names)

    def integers(self, name: str, port: int) -> Any:
        """A list that older opsets hold in an attribute, and newer ones in a constant input. None if absent."""
        value = self.optional(port)
        if value is None:
            return self.get(name)
        found = items(value)
        self.require(all(type(item) is int for item in found), f"its {name} are no whole numbers")
        return found

    def integer(self, name: str, port: int, default: int) -> int:
        found = [self.get(name, default)] if self.optional(port) is None else self.integers(name, port)
        self.require(len(found) == 1, f"its {name} is no scalar")
        return int(found[0])

    def sizes(self, name: str, port: int) -> Shape:
        """Like `integers`, for sizes. An open one is a symbol, and one that the data decides is UNKNOWN."""
        value = self.optional(port)
        return tuple(self.need(name)) if value is None else self.sizes_in(value)

    def size(self, name: str, port: int) -> Dim:
        found = (self.need(name),) if self.optional(port) is None else self.sizes_in(self[port])
        self.require(len(found) == 1, f"its {name} is no scalar")
        return found[0]

    def sizes_in(self, value: Value) -> Shape:
        if value.const is None:
            self.require(number(value.size) <= 2 * MAX_RANK, "it depends on values that are not known before it runs")
        sizes = tuple(_known_elements(value))
        self.require(all(type(size) in (int, Symbol) for size in sizes), "its sizes are no whole numbers")
        return sizes

    def expected_size(self, axis: int, port: int = 0) -> Dim:
        """What the file or a run says of a size of an output that the data decides."""
        shape = self.expected[port].shape if port < len(self.expected) else None
        return shape[axis] if shape and axis < len(shape) else UNKNOWN

    def wants(self, port: int) -> bool:
        """Whether the file names this output."""
        return port < len(self.outputs) and bool(self.outputs[port])

    def is_used(self, port: int) -> bool:
        """Whether the net reads this output. Exporters also name some that it does not."""
        return self.wants(port) and self.context.is_read(self.outputs[port])

    def side_output(self, port: int, shape: Shape | None, dtype: str | None) -> Value | None:
        """A by-product, such as a mask or a statistic, that the kinds do not give."""
        return self.emit.side_output(TensorType(shape, dtype)) if self.wants(port) else None

    def opaque(self, *types: TensorType, macs: Dim = 0, flops: Dim = 0) -> tuple[Value, ...]:
        """Results of which the rule knows the types and the cost, but not the values."""
        self.attrs.ignore(*self.attrs)
        return self.emit.opaque(self.type, list(filter(None, self.inputs)), types, macs=macs, flops=flops)

    def cost_only(self, feature: str) -> None:
        """The steps leave out a feature that changes the op's values, but hardly its cost."""
        self.emit.cost_only(f"there is no NumPy rule for {self.type} with {feature}")

    def approximate(self, reason: str) -> None:
        self.emit.approximate(reason)


def _known_elements(value: Value) -> list[Any]:
    """The elements of a short vector, with UNKNOWN for those that the data decides. Nets join fixed sizes to such."""
    if value.const is not None:
        return items(value)
    steps = value.producer.steps if value.producer else ()
    parts = [value]
    if len(steps) == 1 and steps[0].kind == "concat" and value.rank == 1:
        parts = list(filter(None, steps[0].inputs))
    return [item for part in parts for item in ([UNKNOWN] * number(part.size) if part.const is None else items(part))]


def _hidden(call: Call, results: Results) -> Results:
    """Put results whose values are not the op's behind an opaque step, so that nothing is folded from them."""
    if any(step.kind == "opaque" for step in call.emit.steps):
        return results
    ports = [results] if isinstance(results, Value) else results
    made = [value for value in ports if value is not None and value not in call.emit.side_outputs]
    hidden = dict(zip(made, call.emit.opaque(call.type, made, [value.type for value in made]), strict=True))
    return [value and hidden.get(value, value) for value in ports]


CallRule: TypeAlias = Callable[[Call], Results]
_CallRule = TypeVar("_CallRule", bound=CallRule)


def rule(*keys: str, runs: bool = True) -> Callable[[_CallRule], _CallRule]:
    """Enter a function of a Call into the table. `runs` is false for one that gives a cost but no values."""

    def enter(function: _CallRule) -> _CallRule:
        def lower(
            emit: Emitter,
            *inputs: Value | None,
            attrs: NativeAttributes,
            native: Op,
            context: Context,
            expected: Sequence[TensorType],
        ) -> Results:
            call = Call(emit, inputs, attrs, native, context, expected, set())
            results = function(call)
            for port, value in enumerate(inputs):
                if value is not None and port not in call.ports_read:
                    call.cost_only(f"an input {port}")
            return _hidden(call, results) if emit.exactness is Exactness.COST_ONLY else results

        OPS.rule(*keys, runs=runs)(lower)
        return function

    return enter
