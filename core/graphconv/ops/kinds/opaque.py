"""Ops that the other kinds cannot express."""

from typing import Any

from graphconv.ir import Dim, TensorType, Value
from graphconv.ops.kind import Cost, Kind, Trait, define
from graphconv.ops.schema import DIM, TEXT, TYPES


def _given_types(*_: Value | None, types: tuple[TensorType, ...], **__: Any) -> list[TensorType]:
    return list(types)


def _given_cost(*_: Value | None, macs: Dim, flops: Dim, **__: Any) -> Cost:
    return Cost(macs, flops)


define(
    Kind(
        "opaque",
        "An op whose output types and cost its converter knows, but not its values. `what` names it.",
        inputs=["*inputs?"],
        attributes={"what": TEXT, "types": TYPES, "macs": DIM.defaulting_to(0), "flops": DIM.defaulting_to(0)},
        shape=_given_types,
        cost=_given_cost,
        run=None,
        traits=Trait.OPAQUE,
    )
)
