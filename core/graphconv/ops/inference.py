"""Checks a step against its kind, and works out its normal attributes and its output types.

Nets repeat a few layers many times, so each result is remembered by the kind, the attributes and the input types.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

from graphconv.ir import Attributes, Program, TensorType, Value
from graphconv.ir.attributes import frozen
from graphconv.ops.kind import Kind, kind_named
from graphconv.ops.schema import AXES, AXIS, StepError
from graphconv.ops.shapes import axis_of

_Inferred: TypeAlias = tuple[Attributes, tuple[TensorType, ...]]


def infer(
    kind: str, inputs: Sequence[Value | None], attrs: Mapping[str, Any], regions: Sequence[Program] = ()
) -> _Inferred:
    """Raises StepError for a step that does not fit its kind, and ShapeError for inputs that do not fit the step."""
    if regions:
        return _infer(kind_named(kind), inputs, attrs, regions)
    types = tuple([x and (x.shape, x.dtype) for x in inputs])
    # The types of the attributes are part of the key, since 1, 1.0 and True are equal to a dict.
    return _remembered(kind, types, **attrs)


@lru_cache(maxsize=8192, typed=True)
def _remembered(kind: str, types: tuple[Any, ...], /, **attrs: Any) -> _Inferred:
    return _infer(kind_named(kind), [each and Value(*each) for each in types], attrs, ())


def _infer(
    kind: Kind, inputs: Sequence[Value | None], given: Mapping[str, Any], regions: Sequence[Program]
) -> _Inferred:
    attrs = {**kind.defaults, **given}
    kind.check_inputs(inputs)
    kind.check_names(attrs)
    if len(regions) != len(kind.regions):
        raise StepError(f"{kind.name} takes {len(kind.regions)} regions, but got {len(regions)}")
    if inputs and inputs[0] is not None:
        attrs |= _axes_from_the_front(kind, inputs[0], attrs)
    if kind.normalise:
        attrs = {name: frozen(value) for name, value in kind.normalise(*inputs, **attrs).items()}
    kind.check_values(attrs)
    types = kind.shape(*inputs, **attrs, **({"regions": regions} if regions else {}))
    return Attributes(attrs), (types,) if isinstance(types, TensorType) else tuple(types)


def _axes_from_the_front(kind: Kind, first: Value, attrs: Mapping[str, Any]) -> dict[str, Any]:
    """An attribute of another type is left as it is, for the check of its value to refuse."""
    if "axis" in kind.attributes and AXIS.accepts(attrs["axis"]):
        return {"axis": axis_of(attrs["axis"], first.rank)}
    if "axes" in kind.attributes and AXES.accepts(attrs["axes"]):
        return {"axes": tuple(sorted(axis_of(axis, first.rank) for axis in attrs["axes"]))}
    return {}
