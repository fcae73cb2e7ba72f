"""What graphs hold besides ATen ops: arithmetic on numbers, collectives, and the marks of what a trace cannot see."""

from collections.abc import Sequence

from graphconv.convert import Emitter, UnknownError, Value
from graphconv_torch.ops import elementwise  # noqa: F401  (its rules serve for numbers too)
from graphconv_torch.ops.table import OPS, counted, per_result, rule
from graphconv_torch.program import ALL_GATHER, UNPACK, UNSEEN

ON_NUMBERS = {
    **{name: name for name in ("add", "sub", "mul", "neg", "pow", "eq", "ne", "lt", "le", "gt", "ge")},
    "truediv": "div",
    "floordiv": "floor_divide",
    "mod": "remainder",
}
"""Python's operators, each with its ATen op."""

OPS.add({f"operator.{name}": OPS[op] for name, op in ON_NUMBERS.items()})
OPS.add(
    {
        "item _local_scalar_dense": lambda emit, x: emit.reshape(x, ()),
        "sym_size": lambda emit, x, dim: emit.select(emit("shape", x), 0, dim),
        "_c10d_functional.wait_tensor": lambda emit, x: x,
        ALL_GATHER: lambda emit, x: x,
    }
)
counted(f"collective {UNPACK} flatten_dense_tensors unflatten_dense_tensors")
counted("write_to_view", per_result(1))


@rule(UNSEEN, runs=False)
def _unseen(emit: Emitter, *, inputs: Sequence[Value], reason: str) -> Value:
    raise UnknownError(reason)
