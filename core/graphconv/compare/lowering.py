"""From a graph's steps to a first form: constants are set aside, and rearrangements move onto the edges."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from graphconv.compare import constants
from graphconv.compare.constants import Constant
from graphconv.compare.form import Edge, Form, Input, Op, Stage, place
from graphconv.compare.layout import KEPT, Sizes, chain, transposition
from graphconv.compare.splitting import SPLITS
from graphconv.ir import Array, Graph, Node, Place, Role, Step, Value, is_static
from graphconv.ir.dtypes import cast, is_float, is_integer
from graphconv.ops import KINDS, Emitter, evaluate


def shape_of(value: Value) -> Sizes:
    return (-1,) if value.shape is None else tuple(dim if isinstance(dim, int) else -1 for dim in value.shape)


def lower(graph: Graph, fixed: Mapping[Node, Array]) -> Form:
    """The inputs in `fixed` count as constants."""
    lowering = _Lowering(graph)
    for node in graph.nodes:
        if node in fixed:
            lowering.found[node.outputs[0]] = Constant(fixed[node].shape, fixed[node].copy)
        else:
            lowering.node(node)
    return lowering.form.pruned()


class _Lowering:
    def __init__(self, graph: Graph) -> None:
        self.form = Form(graph)
        self.found: dict[Value, Edge | Constant] = {}
        self._constants: dict[object, Constant] = {}

    def node(self, node: Node) -> None:
        first = node.outputs[0] if node.outputs else None
        if first is not None and first.role is Role.INPUT:
            self.found[first] = self.form.add(Op("input", (), {}, shape_of(first), first.dtype, (node,)))
        elif first is not None and node.place is Place.OUTPUT:
            source = self._input(node.inputs[0])
            self.form.add(Op("output", (source,), {}, shape_of(first), first.dtype, (node,), native=(first, KEPT)))
        elif node.place is Place.SOURCE:
            return
        elif not node.uncounted and node.repeats == 1:
            for step in node.steps:
                self._step(step, node, step)
        for value in node.outputs:
            result = self.found.get(value)
            if isinstance(result, Edge) and result.op.native is None:
                result.op.native = (value, result.layout)
            elif result is None and node.place is Place.OP and not self._is_literal(value):
                self.found[value] = self._opaque(node, value, node.inputs, value.port)

    def _is_literal(self, value: Value) -> bool:
        return value.const is not None and value.const.dtype != object and is_static(value.shape)

    def _input(self, value: Value | None) -> Input:
        if value is None:
            return None
        if value not in self.found:
            self.found[value] = self._stored(value) if is_static(value.shape) else _UNREADABLE
        return self.found[value]

    def _stored(self, value: Value) -> Constant:
        """Equal literals are one constant, so that equal ops on them are one op, as after an optimiser."""
        key = value if value.const is None or value.is_weight else (value.shape, value.dtype, value.const.tobytes())
        if key not in self._constants:
            self._constants[key] = constants.stored(value)
        return self._constants[key]

    def _opaque(self, node: Node, output: Value, inputs: tuple[Value | None, ...], port: int) -> Edge:
        attrs = {**node.attrs, "op": f"{self.form.graph.framework} {node.op}", "port": port}
        op = Op("opaque", tuple(map(self._input, inputs)), attrs, shape_of(output), output.dtype, (node,))
        op.native = (output, KEPT) if output.producer else None
        return self.form.add(op)

    def _step(self, step: Step, node: Node, spelled: Step) -> None:
        if all(map(self._is_literal, step.outputs)):
            return
        inputs = tuple(map(self._input, step.inputs))
        static = all(is_static(value.shape) for value in (*step.inputs, *step.outputs) if value is not None)
        if step.kind == "opaque":
            self.found.update((out, self._opaque(node, out, step.inputs, i)) for i, out in enumerate(step.outputs))
        elif static and step.kind not in ("random", "dropout") and not any(type(each) is Edge for each in inputs):
            for port, output in enumerate(step.outputs):
                key = (step.kind, inputs, repr(step.attrs), port)
                self.found[output] = self._constants.setdefault(key, _folded(step, inputs, port))
        elif not (static and self._split(step, node, spelled)):
            for port, output in enumerate(step.outputs):
                attrs = {**step.attrs, "port": port} if len(step.outputs) > 1 else dict(step.attrs)
                op = Op(step.kind, inputs, attrs, shape_of(output), output.dtype, (node,), step=spelled)
                self.found[output] = self._op(op, step, static)

    def _split(self, step: Step, node: Node, spelled: Step) -> bool:
        if step.kind not in SPLITS or 0 in shape_of(step.outputs[0]):
            return False
        emit = Emitter()
        result = SPLITS[step.kind](emit, *step.inputs, **step.attrs)
        if result is None:
            return False
        result = emit.reshape(result, step.outputs[0].dims)
        for part in emit.steps:
            self._step(part, node, spelled)
        self.found[step.outputs[0]] = self._input(result) or _UNREADABLE
        return True

    def _op(self, op: Op, step: Step, static: bool) -> Edge:
        first = op.inputs[0] if op.inputs else None
        if isinstance(first, Edge) and _changes_nothing(op, step, static):
            return first
        if isinstance(first, Edge) and static and op.kind in ("reshape", "transpose"):
            layout = transposition(first.shape, op.attrs["perm"]) if op.kind == "transpose" else KEPT
            return self.form.view(first, layout, op.shape, op.nodes)
        if op.kind == "matmul":
            op.attrs["scale"] = 1.0
        elif op.kind == "linear":
            op.attrs["axis"] = len(op.shape) - 1 if static else -1
        if not static or 0 in op.shape:
            return self.form.add(op)
        if op.kind in _RESPELLINGS:
            _RESPELLINGS[op.kind](op)
        return place(self.form, op)


_UNREADABLE = Constant((), np.zeros, available=False)


def _folded(step: Step, inputs: tuple[Any, ...], port: int) -> Constant:
    output = step.outputs[port]
    shape = shape_of(output)
    if step.kind in ("identity", "reshape", "transpose"):
        layout = transposition(inputs[0].shape, step.attrs["perm"]) if step.kind == "transpose" else KEPT
        viewed: Constant = inputs[0].viewed(layout, shape)
        return viewed

    def compute(*arrays: Array) -> Array:
        given = iter(arrays)
        return cast(evaluate(step, [each and next(given) for each in inputs])[port], output.dtype)

    result = constants.derived(step.kind, compute, list(filter(None, inputs)), shape, output.dtype)
    result.available &= KINDS[step.kind].run is not None
    if step.kind == "fill":
        result.number = float(step.attrs["value"])
    return result


def _changes_nothing(op: Op, step: Step, static: bool) -> bool:
    source = step.inputs[0]
    if op.kind == "cast" and source is not None:
        return source.dtype == op.dtype or _keeps_numbers(source.dtype, op.dtype)
    if op.kind in ("identity", "dropout"):
        return not op.attrs.get("ratio")
    if not static or source is None or shape_of(source) != op.shape:
        return False
    if op.kind == "slice":
        return bool(op.attrs["step"] > 0 or op.shape[op.attrs["axis"]] == 1)
    if op.kind == "pad":
        return not np.any(op.attrs["pads"])
    if op.kind == "reduce":
        return op.attrs["mode"] in ("sum", "mean", "max", "min", "prod")
    return op.kind in ("expand", "tile", "concat") or (op.kind == "resize" and not op.attrs["scales"])


def _keeps_numbers(source: str | None, target: str | None) -> bool:
    """A change of precision is a matter for the tolerances, and no op."""
    if is_float(target):
        return is_float(source) or is_integer(source)
    return is_integer(source) and target in ("int32", "int64")


def _become(op: Op, kind: str, x: Input, *rest: Input, **attrs: Any) -> None:
    op.spacing = max([op.spacing, *(each.spacing for each in op.constants if each.number is not None)])
    op.kind, op.inputs, op.attrs = kind, (x, *rest), attrs


def _one_constant(op: Op) -> tuple[Edge, Constant] | None:
    """The two inputs of a binary op, where one is constant and the other has the output's shape."""
    edges, known = op.edges, op.constants
    return (edges[0], known[0]) if len(edges) == len(known) == 1 and edges[0].shape == op.shape else None


def _arithmetic(op: Op) -> None:
    """Arithmetic with a number is a `rescale`, and with a tensor an `affine` op."""
    found = _one_constant(op)
    flipped = isinstance(op.inputs[0], Constant)
    if found and flipped and op.kind == "div" and found[1].number == 1:
        _become(op, "pow", found[0], constants.literal(-1.0))
        return
    if found is None or not is_float(op.dtype) or (op.kind == "div" and (flipped or found[1].number == 0)):
        return
    x, constant = found
    sign = -1.0 if op.kind == "sub" and flipped else 1.0
    inverse: Any = {"div": np.reciprocal, "sub": None if flipped else np.negative}.get(op.kind)
    role = "scale" if op.kind in ("mul", "div") else "shift"
    if constant.number is not None:
        number = float(inverse(constant.number)) if inverse else constant.number
        _become(op, "rescale", x, **{"scale": sign, "shift": 0.0, role: number})
        return
    if inverse:
        constant = constants.derived(inverse.__name__, lambda c: inverse(c * 1.0), [constant], constant.shape)
    stages = [("scale", constants.literal(sign))] * (sign < 0) + [(role, constant)]
    _become(op, "affine", x)
    op.stages = tuple(Stage(kind, (each.padded_to(len(op.shape)),), op.nodes) for kind, each in stages)


def _power(exponent: float, op: Op) -> None:
    _become(op, "pow", op.inputs[0], constants.literal(exponent))


def _bound(op: Op) -> None:
    found = _one_constant(op)
    if found and found[1].number is not None:
        low, high = (found[1].number, None) if op.kind == "max" else (None, found[1].number)
        _become(op, "clip", found[0], min=low, max=high)


def _clip(op: Op) -> None:
    """Exporters write "no bound" as the largest float."""
    op.attrs = {key: None if x is None or abs(x) > 1e38 else float(x) for key, x in op.attrs.items()}


def _prelu(op: Op) -> None:
    found = _one_constant(op)
    if found and found[0] is op.inputs[0] and found[1].number is not None:
        _become(op, "leaky_relu", found[0], alpha=found[1].number)


def _batch_norm(op: Op) -> None:
    x, *vectors = (*op.inputs, None, None, None, None)[:5]
    if isinstance(x, Edge) and not any(isinstance(vector, Edge) for vector in vectors):
        shape = (1, op.shape[1], *[1] * (len(op.shape) - 2))
        parts = [
            vector.viewed(KEPT, shape)
            if isinstance(vector, Constant)
            else constants.literal(default).padded_to(len(shape))
            for vector, default in zip(vectors, (1.0, 0.0, 0.0, 1.0), strict=True)
        ]
        stage = Stage("batch_norm", tuple(parts), op.nodes, op.attrs["epsilon"])
        op.kind, op.inputs, op.attrs, op.stages = "affine", (x,), {}, (stage,)


def _matmul(op: Op) -> None:
    """A product with one stored matrix is a linear layer, along whichever axis it sums."""
    left, right = op.inputs
    matrix = op.constants[0] if op.constants else None
    if matrix is None or set(matrix.shape[:-2]) - {1}:
        return
    rows, columns = matrix.shape[-2:]
    x = op.edges[0]
    x = x._replace(shape=(1,) * (len(op.shape) - len(x.shape)) + x.shape)
    if matrix is left:
        _become(op, "linear", x, matrix.viewed(KEPT, (rows, columns)), axis=len(op.shape) - 2)
    elif matrix is right:
        weight = matrix.viewed(transposition((rows, columns), (1, 0)), (columns, rows))
        _become(op, "linear", x, weight, axis=len(op.shape) - 1)


def _computed_weight(op: Op) -> None:
    """A linear layer whose weight depends on the input is a plain matrix product."""
    x, weight = op.inputs
    if isinstance(weight, Edge) and x is not None and len(x.shape) > 1:
        layout = chain(weight.layout, transposition(weight.shape, (1, 0)))
        if layout is not None:
            _become(op, "matmul", x, weight._replace(layout=layout, shape=weight.shape[::-1]), scale=1.0)


def _gather(op: Op) -> None:
    """Indices need no cast, whatever type they are kept in."""
    table, indices = op.inputs
    if isinstance(indices, Edge) and indices.op.kind == "cast" and is_integer(indices.op.dtype):
        op.inputs = (table, indices.onto(indices.op.edges[0]) or indices)


_RESPELLINGS: dict[str, Callable[[Op], None]] = {
    **dict.fromkeys(("add", "sub", "mul", "div"), _arithmetic),
    **dict.fromkeys(("max", "min"), _bound),
    "relu": lambda op: _become(op, "clip", *op.inputs, min=0.0, max=None),
    "neg": lambda op: _become(op, "rescale", *op.inputs, scale=-1.0, shift=0.0),
    **{kind: partial(_power, power) for kind, power in (("sqrt", 0.5), ("rsqrt", -0.5), ("reciprocal", -1.0))},
    "clip": _clip,
    "prelu": _prelu,
    "batch_norm": _batch_norm,
    "matmul": _matmul,
    "linear": _computed_weight,
    "gather": _gather,
}
