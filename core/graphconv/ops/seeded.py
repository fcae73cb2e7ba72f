"""Makes up inputs that a net can run on."""

import numpy as np

from graphconv.errors import GraphconvError
from graphconv.ir import Array, Graph, Place, Value, is_static, known, shape_text
from graphconv.ir.dtypes import cast, is_complex, is_float
from graphconv.ir.limits import check_tensor
from graphconv.ops.kind import Trait, has_trait


def seeded_inputs(graph: Graph, seed: int = 0) -> list[Array]:
    """Standard normal floats, and indices within the tables that they look up. Masks are all ones."""
    random = np.random.default_rng(seed)
    limits = _index_limits(graph)
    arrays = []
    for node in graph.inputs:
        value = node.outputs[0]
        if not is_static(value.shape):
            raise GraphconvError(f"the input {value.name} is {shape_text(value.shape)}: give --shape or --input")
        check_tensor(value)
        shape = [known(dim) or 0 for dim in value.dims]
        if value in limits:
            arrays.append(cast(random.integers(limits[value], size=shape), value.dtype))
        elif value.dtype is None or is_float(value.dtype):
            arrays.append(cast(random.standard_normal(shape, np.float32), value.dtype))
        elif is_complex(value.dtype):
            arrays.append(cast(random.standard_normal(shape) + 1j * random.standard_normal(shape), value.dtype))
        elif value.dtype in ("uint8", "int8") and len(shape) > 2:  # an image
            arrays.append(random.integers(256, size=shape).astype(value.dtype))
        else:
            arrays.append(cast(np.ones(shape), value.dtype))
    return arrays


def _index_limits(graph: Graph) -> dict[Value, int]:
    """For each input that serves as indices, the length of the shortest axis that it indexes."""
    origin = {node.outputs[0]: node.outputs[0] for node in graph.inputs}
    limits: dict[Value, int] = {}
    for step in (step for node in graph.nodes if node.place is Place.OP for step in node.steps):
        first, second, *_ = (*step.inputs, None, None)
        if first is None:
            continue
        if first in origin and has_trait(step, Trait.VIEW | Trait.CONVERTS):
            origin[step.outputs[0]] = origin[first]
        elif step.kind == "one_hot" and first in origin:
            limits.setdefault(origin[first], known(step.attrs["depth"]) or 1)
        elif step.kind in ("gather", "gather_elements", "index") and second and second in origin and first.shape:
            length = known(first.shape[step.attrs.get("axis", 0)]) or 1
            limits[origin[second]] = min(length, limits.get(origin[second], length))
    return limits
