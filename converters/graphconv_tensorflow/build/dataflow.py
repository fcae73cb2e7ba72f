"""Feeds the ops of a TensorFlow graph or a TFLite file to the graph builder."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from graphconv.convert import (
    UNKNOWN,
    Dim,
    Emitter,
    GraphBuilder,
    GraphconvError,
    Lowering,
    Node,
    Results,
    TensorType,
    UnknownError,
    Value,
    common_shape,
    items,
    literal,
)
from graphconv_tensorflow.build.recurrence import LOOP_COUNTERS, add_recurrence
from graphconv_tensorflow.build.roles import StoredRoles
from graphconv_tensorflow.build.trips import Counters
from graphconv_tensorflow.build.weights import Weights
from graphconv_tensorflow.ops import graph, tflite
from graphconv_tensorflow.ops.graph.lists import is_blank
from graphconv_tensorflow.ops.tflite.lowering import Port
from graphconv_tensorflow.ops.tflite.recurrent import Call
from graphconv_tensorflow.read.model import Body, Net, Op
from graphconv_tensorflow.read.scheduling import WHILE

_WIDENINGS = 4
"""How often a loop's state is widened before nothing is assumed of its shapes."""


@dataclass
class Walk:
    """One pass over the ops of a net."""

    builder: GraphBuilder
    net: Net
    weights: Weights
    resolve: Callable[[TensorType], TensorType]
    """Gives what still holds of a declared type, for the inputs that the net now has."""
    roles: StoredRoles
    values: ChainMap[str, Value] = field(default_factory=ChainMap)
    ops: dict[Node, Op] = field(default_factory=dict)
    """The op behind each node."""
    is_trial: bool = False

    def value(self, key: str) -> Value:
        if key not in self.values:
            tensor = self.net.stored[key]
            if not self.weights.has(tensor):
                scope, label, name = (None, "", "") if self.is_trial else self.roles.place(key)
                self.weights.add(tensor, self.roles.role(key), name, scope, label)
            return self.weights[tensor]
        return self.values[key]

    def run(self, body: Body, inputs: Sequence[Value] = ()) -> list[Value]:
        self.values.update(zip(body.inputs, inputs, strict=True))
        for op in body.ops:
            reads = [self.value(key) if key else None for key in op.inputs]
            while reads and reads[-1] is None:
                reads.pop()
            if not op.bodies:
                results = self._plain(op, reads)
            elif None in reads or (op.type not in WHILE and len(reads) != 1):
                raise GraphconvError(f"{op.name} ({op.type}) lacks an input")
            else:
                results = (self._while if op.type in WHILE else self._if)(op, list(filter(None, reads)))
            self.values.update(zip(op.outputs, results, strict=False))
        return [self.value(key) for key in body.outputs]

    def _declared(self, op: Op) -> list[TensorType]:
        return [self.resolve(self.net.types.get(key, TensorType())) for key in op.outputs]

    def _add(self, op: Op, inputs: Sequence[Value | None], lowering: Lowering | None) -> Sequence[Value]:
        declared = self._declared(op)
        results = self.builder.op(
            op.type, inputs, lowering, outputs=declared, attrs=op.attrs, scope=op.scope, name=op.label
        )
        self.ops.update((value.producer, op) for value in results if value.producer)
        return results

    def _plain(self, op: Op, inputs: Sequence[Value | None]) -> Sequence[Value]:
        if not self.net.is_tflite:
            return self._add(op, inputs, graph.OPS.lowering(op.type, inputs, op.attrs))
        ins = [self._port(key) for key in op.inputs[: len(inputs)]]
        outs = [self._port(key) for key in op.outputs]
        if op.type in tflite.RECURRENT:
            describe = partial(tflite.RECURRENT[op.type], Call(inputs, ins, outs, op.attrs))
            node = {"outputs": self._declared(op), "attrs": op.attrs, "name": op.label}
            scope = (op.label,) if op.scope is None else op.scope
            results = add_recurrence(self.builder, op.type, inputs, describe, scope=scope, **node)
            self.ops.update((value.producer, op) for value in results if value.producer)
            return results
        return self._add(op, inputs, _omitted if None in inputs else tflite.lowering(op, inputs, ins, outs))

    def _port(self, key: str) -> Port:
        return Port(self.net.types.get(key, TensorType()).dtype, self.net.quantisation.get(key))

    def _if(self, op: Op, inputs: Sequence[Value]) -> Sequence[Value]:
        (condition,) = inputs
        if any(len(body.outputs) != len(op.outputs) for body in op.bodies):
            raise GraphconvError(f"the branches of {op.name} do not fit its outputs")
        if condition.const is not None and condition.const.size == 1 and condition.const.dtype != object:
            return self.run(op.bodies[0 if items(condition)[0] else 1])
        results, regions = [], []
        for branch in op.bodies:
            with self.builder.region(repeats=UNKNOWN) as region:
                outputs = self.run(branch)
            results += outputs
            regions.append(region.program(outputs))

        def lower(emit: Emitter) -> Results:
            return emit.several("if", _flag(emit, condition), regions=regions)

        return self._add(op, [condition, *results], lower)

    def _while(self, op: Op, first: Sequence[Value]) -> Sequence[Value]:
        condition, body = op.bodies
        types, trips = self._try_loop(op, first)
        starts = self.run(condition, first)[0] if trips is UNKNOWN else None
        with self.builder.region([*LOOP_COUNTERS, *types], repeats=trips) as region:
            _, going, *state = region.inputs
            entered = self.builder.op(
                f"{op.type}State", first, lambda _: state, outputs=types, scope=op.scope, label="state"
            )
            after = self.run(body, entered)
            if starts is not None:
                (goes_on,) = self.run(condition, after)
                (going,) = self.builder.op("LoopCond", [goes_on], lambda emit: _flag(emit, goes_on), scope=op.scope)

        def lower(emit: Emitter) -> Results:
            start = [
                emit("fill", shape=shape, value=0, dtype=dtype) if is_blank(value.shape) and shape else value
                for value, (shape, dtype) in zip(first, types, strict=True)
            ]
            bounds = (None, _flag(emit, starts)) if starts else (literal(trips, "int64"), None)
            return emit.several("loop", *bounds, *start, regions=[region.program([going, *after])], trips=trips)

        return self._add(op, [starts, *first, *(value for value in after if value.producer)], lower)

    def _try_loop(self, op: Op, first: Sequence[Value]) -> tuple[list[TensorType], Dim]:
        """The types that a loop's state has in every round, and the number of rounds.

        Within another loop's trial there is only one attempt, or the work would multiply with each level.
        """
        condition, body = op.bodies
        counters, types = Counters(first), [value.type for value in first]
        for _ in range(1 if self.is_trial else _WIDENINGS):
            builder = GraphBuilder("tensorflow")
            trial = replace(
                self, builder=builder, weights=Weights(builder), values=self.values.new_child(), ops={}, is_trial=True
            )
            state = counters.stand_ins(types)
            with builder.region(repeats=0):
                after = trial.run(body, state)
            with builder.region(repeats=0) as test:
                (goes_on,) = trial.run(condition, state)
            before, types = types, list(map(_widened, types, after))
            if types == before or self.is_trial:
                return types, counters.trips(after, goes_on, test.program([]).steps)
        return [TensorType(None, each.dtype) for each in types], UNKNOWN


def _widened(before: TensorType, after: Value) -> TensorType:
    shape = after.shape if is_blank(before.shape) and after.shape else common_shape(before.shape, after.shape)
    return TensorType(shape, before.dtype or after.dtype)


def _flag(emit: Emitter, condition: Value) -> Value:
    return emit.cast(emit.reshape(condition, ()), "bool")


def _omitted(_emit: Emitter) -> Results:
    raise UnknownError("its rule does not cover an omitted input")
