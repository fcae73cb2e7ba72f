"""Loop and Scan, which both lower to the kind `loop`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from graphconv.convert import (
    UNKNOWN,
    Dim,
    Emitter,
    GraphBuilder,
    Program,
    Symbol,
    TensorType,
    Value,
    axis_of,
    common_shape,
    literal,
    maximum,
)
from graphconv_onnx.build.control import add_entry, body_runs, region_of, scalar
from graphconv_onnx.build.walk import Inputs, Walk
from graphconv_onnx.ops.attributes import is_list_of
from graphconv_onnx.read.model import Body, Op
from graphconv_onnx.run.observing import BodyRun

_COUNTERS = (TensorType((), "int64"), TensorType((), "bool"))
"""The first two inputs of a loop's region: the number of the trip, and the condition."""
_WIDENINGS = 4
"""How often a loop's state is widened before nothing is assumed of its shapes."""
_MOST_UNROLLED_OPS = 200_000


class _Loop(ABC):
    """What Loop and Scan share: a state that each trip updates, and values that each trip adds to a stack."""

    def __init__(self, op: Op, body: Body, inputs: Inputs, state: list[Value]) -> None:
        self.op, self.body, self.inputs, self.state = op, body, inputs, state

    @abstractmethod
    def body_inputs(self, emit: Emitter, trip: Value, state: Sequence[Value]) -> list[Value]:
        """The values of the ONNX body's inputs."""

    @abstractmethod
    def region_outputs(self, results: list[Value]) -> list[Value]:
        """The ONNX body's results as the next condition, the next state and the values to stack."""

    @abstractmethod
    def trips(self, next_condition: Value) -> Dim:
        """How often the body runs, if shapes and constants decide that."""

    @abstractmethod
    def bounds(self, emit: Emitter) -> tuple[Value | None, Value | None]:
        """The most trips, and the first condition."""

    def arranged(self, emit: Emitter, stacks: Sequence[Value]) -> list[Value]:
        """The stacks, which have the trips first, as the op gives them."""
        return list(stacks)

    def add_to(self, walk: Walk) -> None:
        runs = body_runs(walk, self.op, "body")
        first = [value.type for value in self.state]
        types, outputs = self._steady_state(walk, first, runs)
        if (
            runs
            and not walk.in_region
            and (types != first or _sizes_vary(runs))
            and _ops_run(runs) <= _MOST_UNROLLED_OPS
        ):
            self._add_unrolled(walk, runs)
            return
        counts = {len(run.bodies["body"]) for run in walk.runs_of(self.op)}
        trips = counts.pop() if len(counts) == 1 else self.trips(outputs[0])
        if walk.is_trial:  # the trial has told all, and another pass would double the work with each level of loops
            program = Program(tuple(Value(*each) for each in (*_COUNTERS, *types)), [], tuple(outputs))
            results: list[Value] = []
        else:
            program, results = self._add_region(walk, types, trips, runs)

        def lowering(emit: Emitter) -> list[Value]:
            ends = emit.several("loop", *self.bounds(emit), *self.state, trips=trips, regions=[program])
            return [*ends[: len(types)], *self.arranged(emit, ends[len(types) :])]

        walk.add(self.op, results, lowering)

    def _add_region(
        self, walk: Walk, types: Sequence[TensorType], trips: Dim, runs: Sequence[BodyRun] | None
    ) -> tuple[Program, list[Value]]:
        """The region for a state of these types, and the results of the ONNX body."""
        with region_of(walk, (*_COUNTERS, *types), trips, runs) as (inner, region):
            trip, _, *state = region.inputs
            add_entry(inner, self.op, self.body, self.inputs, partial(self.body_inputs, trip=trip, state=state))
            results = inner.body(self.body)
            return region.program(self.region_outputs(results)), results

    def _steady_state(
        self, walk: Walk, types: list[TensorType], runs: Sequence[BodyRun] | None
    ) -> tuple[list[TensorType], Sequence[Value]]:
        """The types that the state has on every trip, and the region's outputs for them.

        A state that grows makes the first trip's cost no measure of the others.
        """
        for _ in range(1 if walk.is_trial else _WIDENINGS):
            trial = replace(walk, builder=GraphBuilder("onnx"), taken={}, is_trial=True)
            outputs = self._add_region(trial, types, 0, runs)[0].outputs  # with no trips, a misfit is no error
            pairs = zip(types, outputs[1:], strict=False)
            widened = [TensorType(common_shape(old.shape, new.shape), old.dtype or new.dtype) for old, new in pairs]
            if widened == types:
                return types, outputs
            types = widened
        return [TensorType(None, each.dtype) for each in types], [Value(None, each.dtype) for each in outputs]

    def _add_unrolled(self, walk: Walk, runs: Sequence[BodyRun]) -> None:
        """Add each trip of one run as ops of its own, since the trips differ in their sizes."""
        state, collected = self.state, []
        for index, run in enumerate(runs):
            inner = replace(walk, runs=[run], in_region=True)
            values = partial(self.body_inputs, trip=literal(index, "int64"), state=state)
            add_entry(inner, self.op, self.body, state if index else self.inputs, values)
            outputs = self.region_outputs(inner.body(self.body))[1:]
            state = outputs[: len(state)]
            collected.append(outputs[len(state) :])

        def lowering(emit: Emitter) -> list[Value]:
            stacks = [emit.stack(values, 0) for values in zip(*collected, strict=True)]
            return [*state, *self.arranged(emit, stacks)]

        walk.add(self.op, [*state, *(value for values in collected for value in values)], lowering)


def _sizes_vary(runs: Sequence[BodyRun]) -> bool:
    for op in runs[0] if runs else {}:
        op_runs = [run[op] for run in runs if op in run]
        if len({run.shapes for run in op_runs}) > 1:
            return True
        if any(_sizes_vary([each for run in op_runs for each in run.bodies[part]]) for part in op.bodies):
            return True
    return False


def _ops_run(runs: Sequence[BodyRun]) -> int:
    inner = (_ops_run(each) for run in runs for op_run in run.values() for each in op_run.bodies.values())
    return sum(map(len, runs)) + sum(inner)


class _WhileLoop(_Loop):
    def body_inputs(self, emit: Emitter, trip: Value, state: Sequence[Value]) -> list[Value]:
        return [trip, literal(True), *state]  # the body runs only while its condition holds

    def region_outputs(self, results: list[Value]) -> list[Value]:
        return results

    def trips(self, next_condition: Value) -> Dim:
        limit = scalar(self.inputs[0])
        starts = True if self.inputs[1] is None else scalar(self.inputs[1])
        if starts is False:
            return 0
        runs_to_the_limit = starts is True and scalar(next_condition) is True
        return maximum(limit, 0) if runs_to_the_limit and isinstance(limit, int | Symbol) else UNKNOWN

    def bounds(self, emit: Emitter) -> tuple[Value | None, Value | None]:
        return self.inputs[0], self.inputs[1]


def add_loop(walk: Walk, op: Op, inputs: Inputs) -> bool:
    """Return False for an op that lacks the parts of a Loop."""
    body, state = op.bodies.get("body"), list(filter(None, inputs[2:]))
    if not body or not len(body.inputs) == len(inputs) == len(state) + 2 or len(body.outputs) <= len(state):
        return False
    _WhileLoop(op, body, inputs, state).add_to(walk)
    return True


class _Scan(_Loop):
    """It runs once for each slice of its last inputs."""

    def __init__(self, op: Op, body: Body, inputs: list[Value], count: int) -> None:
        super().__init__(op, body, inputs, inputs[:-count])
        self.scanned = inputs[-count:]
        stacks = len(body.outputs) - len(self.state)
        self.input_axes = op.attrs.get("scan_input_axes", (0,) * count)
        self.inputs_reversed = op.attrs.get("scan_input_directions", (0,) * count)
        self.output_axes = op.attrs.get("scan_output_axes", (0,) * stacks)
        self.outputs_reversed = op.attrs.get("scan_output_directions", (0,) * stacks)
        lengths = zip(
            (self.input_axes, self.inputs_reversed, self.output_axes, self.outputs_reversed),
            (count, count, stacks, stacks),
            strict=True,
        )
        self.is_whole = stacks >= 0 and all(is_list_of(int, each) and len(each) == size for each, size in lengths)

    def body_inputs(self, emit: Emitter, trip: Value, state: Sequence[Value]) -> list[Value]:
        slices = []
        for x, axis, is_reversed in zip(self.scanned, self.input_axes, self.inputs_reversed, strict=True):
            slices.append(emit("gather", x, emit("sub", -1, trip) if is_reversed else trip, axis=axis))
        return [*state, *slices]

    def region_outputs(self, results: list[Value]) -> list[Value]:
        return [literal(True), *results]

    def trips(self, next_condition: Value) -> Dim:
        x = self.scanned[0]
        return x.dims[axis_of(self.input_axes[0], x.rank)] if x.shape else UNKNOWN

    def bounds(self, emit: Emitter) -> tuple[Value | None, Value | None]:
        return emit.select(emit("shape", self.scanned[0]), 0, self.input_axes[0]), None

    def arranged(self, emit: Emitter, stacks: Sequence[Value]) -> list[Value]:
        results = []
        for stack, axis, is_reversed in zip(stacks, self.output_axes, self.outputs_reversed, strict=True):
            stack = emit.flip(stack, [0]) if is_reversed else stack
            results.append(emit.move_axis(stack, 0, axis) if axis else stack)
        return results


def add_scan(walk: Walk, op: Op, inputs: Inputs) -> bool:
    """Return False for an op that lacks the parts of a Scan, and for opset 8's, which also ran over a batch."""
    body, count, values = op.bodies.get("body"), op.attrs.get("num_scan_inputs"), list(filter(None, inputs))
    if not body or not isinstance(count, int) or not 0 < count <= len(values) == len(body.inputs):
        return False
    scan = _Scan(op, body, values, count)
    if walk.net.opsets[""] < 9 or not scan.is_whole:
        return False
    scan.add_to(walk)
    return True
