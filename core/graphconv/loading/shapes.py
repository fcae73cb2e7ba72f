"""Works out how the inputs of one net, or the shapes that a user gave, fit the inputs of another net."""

from collections.abc import Iterator, Sequence

from graphconv.convert import InputSpec
from graphconv.errors import GraphconvError
from graphconv.ir import Graph, Shape, TensorType, Value, conflict, is_static, most_specific
from graphconv.ir.dtypes import is_float


def input_values(graph: Graph) -> list[Value]:
    return [node.outputs[0] for node in graph.inputs]


def layouts(shape: Shape) -> list[Shape]:
    """A shape as it is, with its last axis moved to the channels, and with its channels moved to the end."""
    if len(shape) < 3:
        return [shape] * 3
    return [shape, (shape[0], shape[-1], *shape[1:-1]), (shape[0], *shape[2:], shape[1])]


def specs_of(graph: Graph) -> tuple[InputSpec, ...]:
    """A net's inputs as shapes for another net, which may name them otherwise and has its own precision."""
    return tuple(
        InputSpec(x.name, x.dims, None if is_float(x.dtype) else x.dtype, name_is_hint=True)
        for x in input_values(graph)
        if is_static(x.shape)
    )


def fitted_specs(specs: Sequence[InputSpec], graph: Graph) -> tuple[InputSpec, ...]:
    """Shapes that were given for two nets, each under this net's name for its input and in that input's layout.

    A shape goes to the input of its name, or else to the free input that it agrees with best.
    """
    free = {value.name: value for value in input_values(graph)}
    fitted = []
    for spec in sorted(specs, key=lambda spec: spec.name not in free):
        candidates = [free[spec.name]] if spec.name in free else list(free.values())
        shapes = layouts(spec.shape) if spec.array is None else [spec.shape]
        options = [(value, shape) for value in candidates for shape in shapes]
        if not options:
            continue
        value, shape = min(options, key=lambda option: _disagreement(option[0].shape, option[1]))
        fitted.append(spec._replace(name=value.name, shape=shape))
        del free[value.name]
    return tuple(fitted)


def _disagreement(own: Shape | None, given: Shape) -> int:
    """How many sizes besides the batch differ."""
    if own is None:
        return 0
    return sum(map(conflict, own[1:], given[1:])) if len(own) == len(given) else len(own) + len(given)


def match_shapes(a: Graph, b: Graph) -> tuple[Graph, Graph]:
    """Read one net again with the other's batch size and open dimensions, where it allows that."""
    if _openness(a) > _openness(b):
        a, b = _one_takes_the_others(a, b)
    else:
        b, a = _one_takes_the_others(b, a)
    return a, b


def _one_takes_the_others(first: Graph, second: Graph) -> tuple[Graph, Graph]:
    if reshaped := _with_shapes_of(first, second):
        return reshaped, second
    return first, _with_shapes_of(second, first) or second


def _with_shapes_of(graph: Graph, other: Graph) -> Graph | None:
    """None if the net has those shapes already, or cannot take them."""
    if graph.source.read_again is None or _openness(graph) < 0:
        return None
    types = list(_borrowed_types(input_values(graph), input_values(other)))
    if types == [value.type for value in input_values(graph)] or not all(is_static(each.shape) for each in types):
        return None
    try:
        reshaped = graph.source.read_again(types)
    except GraphconvError:  # a size is built into the net
        return None
    reshaped.title = graph.title
    return reshaped


def _openness(graph: Graph) -> int:
    """How readily a net takes other shapes. One that has the user's shapes, and is so below 0, keeps them."""
    if not all(is_static(value.shape) for value in input_values(graph)):
        return 3
    if graph.shapes_given:
        return -1
    if graph.open_batch:
        return 2
    return 0 if graph.source.example else 1


def _borrowed_types(values: Sequence[Value], others: Sequence[Value]) -> Iterator[TensorType]:
    """Each input's type, completed from the other net's input of its name, or else from the next that fits."""
    free = {other: other.shape for other in others if other.shape is not None}
    by_name = {other.name: other for other in free}
    for value in values:
        namesake = by_name.get(value.name)
        fit = _first_fit(value, {namesake: free[namesake]}) if namesake in free else None
        other, shape = fit or _first_fit(value, free) or (None, value.shape)
        if other is not None:
            del free[other]
        yield TensorType(shape, value.dtype)


def _first_fit(value: Value, others: dict[Value, Shape]) -> tuple[Value, Shape] | None:
    for other, other_shape in others.items():
        for layout in layouts(other_shape):
            if (shape := _completed(value.shape, layout)) is not None:
                return other, shape
    return None


def _completed(own: Shape | None, other: Shape) -> Shape | None:
    """A shape with the other's batch size, and with the other's sizes where its own are open."""
    if own is None:
        return other
    if len(own) != len(other) or any(map(conflict, own[1:], other[1:])):
        return None
    return (*map(most_specific, other[:1], own[:1]), *map(most_specific, own[1:], other[1:]))
