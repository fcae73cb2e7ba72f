"""What graphs hold besides ATen ops: the ends of branches and loops, arithmetic on numbers, and writes to views."""

from collections.abc import Sequence

from graphconv.convert import Emitter, UnknownError, Value
from graphconv_torch.ops import elementwise  # noqa: F401  (its rules serve for numbers too)
from graphconv_torch.ops.table import RULES, counted, per_result, rule, rules
from graphconv_torch.program import ALL_GATHER, UNPACK, UNSEEN

ON_NUMBERS = {
    **{name: name for name in ("add", "sub", "mul", "neg", "pow", "eq", "ne", "lt", "le", "gt", "ge")},
    "truediv": "div",
    "floordiv": "floor_divide",
    "mod": "remainder",
}
"""Python's operators, each with its ATen op."""

RULES.update({f"operator.{name}": RULES[op] for name, op in ON_NUMBERS.items()})
rules(
    {
        "item _local_scalar_dense": lambda emit, x, /: emit.reshape(x, ()),
        "sym_size": lambda emit, x, dim, /: emit.select(emit("shape", x), 0, dim),
    }
)
rules({f"{ALL_GATHER} _c10d_functional.wait_tensor": lambda emit, x, /: x})
counted(f"collective {UNPACK} flatten_dense_tensors unflatten_dense_tensors")
counted("write_to_view", per_result(1))
counted("higher_order.while_loop higher_order.map_impl higher_order.scan")


@rule("higher_order.cond")
def _cond(emit: Emitter, /, *, pred: Value, true: Sequence[Value], false: Sequence[Value]) -> list[Value]:
    return [emit("where", emit.reshape(pred, ()), a, b) for a, b in zip(true, false, strict=True)]


@rule(UNSEEN, runs=False)
def _unseen(emit: Emitter, /, *, inputs: Sequence[Value], reason: str) -> Value:
    raise UnknownError(reason)
