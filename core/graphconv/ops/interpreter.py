"""Runs steps, programs and graphs through the kinds' NumPy rules."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from graphconv.errors import GraphconvError
from graphconv.ir import Array, Graph, Node, Place, Program, Role, Step, Value, is_unknown
from graphconv.ir.attributes import symbols_in
from graphconv.ir.dtypes import is_complex, is_float, round_to
from graphconv.ir.limits import check_tensor
from graphconv.ir.programs import runs_at_top_level
from graphconv.ops.kind import KINDS
from graphconv.ops.kinds.control import Region
from graphconv.ops.sizes import Sizes

Fetch: TypeAlias = Callable[[Value], Array]

_REFUSALS = (GraphconvError, ValueError, IndexError, TypeError, ArithmeticError, MemoryError)
"""How NumPy and the kinds refuse arrays, such as an index that is out of range."""

_NOT_COMPUTED = np.empty(0, np.float32)
"""Stands for a side output that no step makes, such as a normalisation's scratch space."""


class RunError(GraphconvError):
    """A step could not be run. The message names its node."""


class Interpreter:
    """One run. It remembers the sizes that it has met, so use a new one for inputs of other shapes.

    With `wide`, floats are held as float64 whatever their type, and only a `cast` rounds them.
    `observe` is called with each step that has run and its outputs, in regions too.
    """

    def __init__(self, *, wide: bool = False, observe: Callable[[Step, list[Array]], None] | None = None) -> None:
        self.sizes = Sizes()
        self._wide = wide
        self._observe = observe

    def run(self, program: Program, arrays: Sequence[Array], outer: Fetch | None = None) -> list[Array]:
        """The outputs of a program. `outer` gives the values around a region."""
        live = self._with_inputs(program.inputs, arrays)
        for _ in self._run_steps(program, live, outer or self.stored):
            pass
        return [live[value] if value in live else (outer or self.stored)(value) for value in program.outputs]

    def steps(self, program: Program, arrays: Sequence[Array]) -> Iterator[tuple[Step, list[Array]]]:
        """Yield each step of a program with its outputs. An array is dropped after its last use."""
        return self._run_steps(program, self._with_inputs(program.inputs, arrays), self.stored)

    def step(self, step: Step, fetch: Fetch) -> list[Array]:
        """The outputs of one step. `fetch` gives the array of each value in `step.reads`."""
        try:
            results = self.evaluate(step, [value and fetch(value) for value in step.inputs], fetch)
            with np.errstate(all="ignore"):
                results = [self._held(array, value) for value, array in zip(step.outputs, results, strict=True)]
            for value, array in zip(step.outputs, results, strict=True):
                self.sizes.learn(value, array)
        except RunError:
            raise
        except _REFUSALS as error:
            raise RunError(f"cannot run {_describe(step)}: {error}") from error
        if self._observe:
            self._observe(step, results)
        return results

    def evaluate(self, step: Step, arrays: Sequence[Any], outer: Fetch | None = None) -> list[Array]:
        """What the kind's rule gives for one array per input, before that is rounded to the outputs' types."""
        kind = KINDS[step.kind]
        if kind.run is None:
            reason = step.nodes[0].inexact if len(step.nodes) == 1 else None
            raise GraphconvError(reason or f"there is no NumPy rule for {step.attrs.get('what', step.kind)}")
        attrs = self._resolved(step, arrays)
        for output in step.outputs:
            check_tensor(Value(self.sizes.resolve(output.shape), output.dtype) if self.sizes.numbers else output)
        if self._wide or kind.cost is not None:
            arrays = [None if array is None else self._widened(array) for array in arrays]
        if step.regions:
            runs = [partial(self.run, region, outer=outer) for region in step.regions]
            attrs = {**attrs, "regions": list(map(Region, step.regions, runs))}
        with np.errstate(all="ignore"):
            result = kind.run(*arrays, **attrs)
        return [np.asarray(array) for array in (result if isinstance(result, tuple) else (result,))]

    def stored(self, value: Value) -> Array:
        """The elements of a value that no step makes."""
        if value.role is Role.ACTIVATION and value.const is None and value.data is None:
            raise GraphconvError(f"it reads a side output of {value.source_name}, which has no NumPy rule")
        return self.sizes.constant(value)

    def _with_inputs(self, inputs: Sequence[Value], arrays: Sequence[Array]) -> dict[Value, Array]:
        live = dict(zip(inputs, arrays, strict=True))
        for value, array in live.items():
            self.sizes.learn(value, array)
        return live

    def _run_steps(
        self, program: Program, live: dict[Value, Array], outer: Fetch
    ) -> Iterator[tuple[Step, list[Array]]]:
        last_reader: dict[Value, Step | None] = {value: step for step in program.steps for value in step.reads}
        last_reader.update(dict.fromkeys(program.outputs))
        for step in program.steps:
            if step.kind == "opaque" and last_reader.keys().isdisjoint(step.outputs):
                continue
            results = self.step(step, lambda value: live[value] if value in live else outer(value))
            for value in step.reads:
                if last_reader[value] is step:
                    live.pop(value, None)
            live.update(pair for pair in zip(step.outputs, results, strict=True) if pair[0] in last_reader)
            yield step, results

    def _resolved(self, step: Step, arrays: Sequence[Array | None]) -> dict[str, Any]:
        symbols = symbols_in(step.attrs)
        if not symbols:
            return step.attrs
        for value, array in zip(step.inputs, arrays, strict=True):
            if value is not None and array is not None:
                self.sizes.learn(value, array)
        attrs = {name: self.sizes.resolve(value) for name, value in step.attrs.items()}
        for dim in symbols_in(attrs):
            if not is_unknown(dim):
                raise GraphconvError(f"no input gives the dimension {dim}")
        return attrs

    def _widened(self, array: Array) -> Array:
        if array.dtype.kind not in "fc":
            return array
        return array.astype(np.result_type(array, np.float64 if self._wide else np.float32), copy=False)

    def _held(self, array: Array, value: Value) -> Array:
        if self._wide and (is_float(value.dtype) or is_complex(value.dtype)):
            return array.astype(np.complex128 if is_complex(value.dtype) else np.float64, copy=False)
        return round_to(array, value.dtype)


def _describe(step: Step) -> str:
    return f"{step.nodes[0].name} ({step.nodes[0].op})" if step.nodes else f"a step of the kind {step.kind}"


def evaluate(step: Step, arrays: Sequence[Array | None]) -> list[Array]:
    """The outputs of one step, in the precision of `arrays`, and in float32 at least."""
    return Interpreter().evaluate(step, arrays)


def run_program(program: Program, arrays: Sequence[Array]) -> list[Array]:
    """The outputs of a program, for one array per input."""
    return Interpreter().run(program, arrays)


def interpret(
    graph: Graph, inputs: Sequence[Array], interpreter: Interpreter | None = None
) -> Iterator[tuple[Node, list[Array]]]:
    """Yield each op and output node with its values. The nodes of a region run within the node that holds it."""
    nodes = [node for node in graph.nodes if node.place is not Place.SOURCE and runs_at_top_level(node)]
    program = Program(tuple(node.outputs[0] for node in graph.inputs), [x for node in nodes for x in node.steps], ())
    steps = (interpreter or Interpreter()).steps(program, inputs)
    for node in nodes:
        if not node.runs:
            raise RunError(f"cannot run {node.name} ({node.op}): {node.inexact}")
        made: dict[Value, Array] = {}
        for _ in node.steps:
            step, results = next(steps)
            made.update(zip(step.outputs, results, strict=True))
        yield node, [made.get(value, _NOT_COMPUTED) for value in node.outputs]
