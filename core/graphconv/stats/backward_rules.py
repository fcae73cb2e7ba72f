"""For each kind: the MACs of its backward step, and what that step needs from the forward pass.

What is kept follows PyTorch's autograd, whose choices the other frameworks mostly share.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from graphconv.ir import UNKNOWN, Dim, Step, Value, product
from graphconv.ops import KINDS, Trait, has_trait

_INDEX_BYTES = 8
_STATISTIC_BYTES = 4
_FIRST_STATE, _PROJECTION = slice(5, 6), slice(7, 8)
"""Places among the inputs of `recurrent`."""


class StepBackward(NamedTuple):
    macs: Dim = 0
    keeps: Sequence[Value | None] = ()
    """The inputs and outputs that the backward step reads."""
    own_bytes: Dim = 0
    """What the forward step computes just for the backward one, such as a mask."""


_Wanted: TypeAlias = Sequence[bool]
"""For each input of a step, whether it needs a gradient."""
_Rule: TypeAlias = Callable[[Step, _Wanted], StepBackward]


def step_backward(step: Step, wanted: _Wanted) -> StepBackward:
    if step.kind in _BY_KIND:
        return _BY_KIND[step.kind](step, wanted)
    rule = next((rule for traits, rule in _BY_TRAIT if has_trait(step, traits)), _keeps_inputs)
    return rule(step, wanted)


def _operands(step: Step) -> list[Value]:
    return [value for value in step.inputs if value is not None]


def _forward_macs(step: Step) -> Dim:
    cost = KINDS[step.kind].cost
    return cost(step.outputs[0], *step.inputs, **step.attrs).macs if cost else 0


def _keeps_nothing(_step: Step, _wanted: _Wanted) -> StepBackward:
    return StepBackward()


def _keeps_inputs(step: Step, _wanted: _Wanted) -> StepBackward:
    return StepBackward(keeps=step.inputs)


def _keeps_output(step: Step, _wanted: _Wanted) -> StepBackward:
    return StepBackward(keeps=step.outputs[:1])


def _keeps_indices(step: Step, _wanted: _Wanted) -> StepBackward:
    """To send gradients back to where the elements came from, only indices and masks are needed."""
    values = (*_operands(step), *step.outputs[1:])
    return StepBackward(keeps=[x for x in values if x.dtype and x.dtype.startswith(("int", "uint", "bool"))])


def _product(step: Step, wanted: _Wanted) -> StepBackward:
    """The gradient of each factor is a product of the forward one's size, with the other factor."""
    a, b = step.inputs[:2]
    keeps = [other for other, is_wanted in zip((b, a), wanted, strict=False) if is_wanted]
    return StepBackward(len(keeps) * _forward_macs(step), keeps)


def _division(step: Step, wanted: _Wanted) -> StepBackward:
    return StepBackward(keeps=step.inputs if wanted[1] else step.inputs[1:])


def _einsum(step: Step, wanted: _Wanted) -> StepBackward:
    """Operands are contracted in pairs, left to right, so each pair is a product of its own."""
    operands = _operands(step)
    left, output = step.attrs["equation"].split("->")
    terms = left.split(",")
    cost = KINDS["einsum"].cost
    assert cost is not None
    macs: Dim = 0
    macs_before: Dim = 0
    for count in range(2, len(operands) + 1):
        letters = set("".join(terms[:count])) & set(output + "".join(terms[count:]))
        equation = f"{','.join(terms[:count])}->{''.join(sorted(letters))}"
        macs_so_far = cost(None, *operands[:count], equation=equation).macs
        macs += (macs_so_far - macs_before) * sum([any(wanted[: count - 1]), wanted[count - 1]])
        macs_before = macs_so_far
    keeps = [x for place, x in enumerate(operands) if any(wanted[:place]) or any(wanted[place + 1 :])]
    return StepBackward(macs, keeps)


def _attention(step: Step, wanted: _Wanted) -> StepBackward:
    """A fused kernel keeps one statistic per query and no scores. Computing those again is not counted."""
    q, k, v = _operands(step)[:3]
    wants_q, wants_k, wants_v, *wants_mask = wanted
    out = step.outputs[0]
    queries = product(out.dims[:-1])
    scores = queries * k.dims[-2]
    wants_scores = wants_q or wants_k or any(wants_mask)
    macs = scores * (q.dims[-1] * sum([wants_q, wants_k]) + v.dims[-1] * sum([wants_v, wants_scores]))
    if any(has_trait(other, Trait.RANDOM) for node in step.nodes for other in node.steps):
        # With dropout, PyTorch on a CPU fuses nothing: it keeps the weights, their mask and the dropped weights.
        return StepBackward(macs, step.inputs, Value((3, scores), q.dtype).nbytes)
    return StepBackward(macs, [*step.inputs, out], queries * _STATISTIC_BYTES)


def _recurrent(step: Step, wanted: _Wanted) -> StepBackward:
    """The gradient goes back through the state at each step. At the first it does so only for a learned state."""
    x, w, r = _operands(step)[:3]
    wants_x, wants_w, wants_r = wanted[:3]
    steps, batch, _ = x.dims
    macs = steps * batch * (w.size * sum([wants_x, wants_w]) + r.size * sum([wants_r, True]))
    if not any(wanted[_FIRST_STATE]):
        macs -= batch * r.size
    for projection, wants_projection in zip(step.inputs[_PROJECTION], wanted[_PROJECTION], strict=True):
        macs += steps * batch * (projection.size if projection else 0) * sum([wants_projection, True])
    gates_and_cells = steps * batch * (r.dims[0] + step.outputs[2].dims[-1])
    return StepBackward(macs, [*step.inputs, step.outputs[0]], Value((gates_and_cells,), x.dtype).nbytes)


def _normalisation(step: Step, _wanted: _Wanted) -> StepBackward:
    """It keeps its input, and a mean and a deviation for each group of elements."""
    x = _operands(step)[0]
    groups: Dim = 0
    if "axes" in step.attrs:
        groups = product(dim for axis, dim in enumerate(x.dims) if axis not in step.attrs["axes"])
    elif "groups" in step.attrs:
        groups = x.dims[0] * step.attrs["groups"]
    elif step.attrs.get("training"):
        groups = x.dims[1]
    return StepBackward(keeps=step.inputs, own_bytes=2 * groups * _STATISTIC_BYTES)


def _max_pool(step: Step, _wanted: _Wanted) -> StepBackward:
    return StepBackward(keeps=step.inputs, own_bytes=step.outputs[0].size * _INDEX_BYTES)


def _adaptive_pool(step: Step, wanted: _Wanted) -> StepBackward:
    if step.attrs["mode"] == "max":
        return _max_pool(step, wanted)
    is_global = all(size == 1 for size in step.attrs["sizes"])
    return StepBackward(keeps=() if is_global else step.inputs)


def _reduction(step: Step, _wanted: _Wanted) -> StepBackward:
    is_linear = step.attrs["mode"] in ("sum", "mean")
    return StepBackward(keeps=() if is_linear else (*step.inputs, *step.outputs))


def _dropout(step: Step, _wanted: _Wanted) -> StepBackward:
    return StepBackward(own_bytes=step.outputs[0].nbytes)


def _opaque(step: Step, _wanted: _Wanted) -> StepBackward:
    return StepBackward(0 if _forward_macs(step) == 0 else UNKNOWN, own_bytes=UNKNOWN)


_LINEAR = ("add", "sub", "neg", "sum_pool", "resize", "unfold", "fft", "complex", "real", "imag", "conj")
_PACKING = ("pack", "unpack")
_STEPWISE = ("sign", "floor", "ceil", "round", "trunc", "floor_div", "trunc_div")
_DERIVATIVE_FROM_OUTPUT = ("relu", "sigmoid", "tanh", "exp", "expm1", "sqrt", "rsqrt", "reciprocal", "tan")
_BY_KIND: dict[str, _Rule] = {
    **dict.fromkeys((*_LINEAR, *_PACKING, *_STEPWISE), _keeps_nothing),
    **dict.fromkeys((*_DERIVATIVE_FROM_OUTPUT, "softmax", "log_softmax", "inverse"), _keeps_output),
    **dict.fromkeys(("where", "top_k", "index_put", "scatter_elements", "scatter_nd"), _keeps_indices),
    **dict.fromkeys(("reduce", "scan"), _reduction),
    "mul": _product,
    "div": _division,
    "einsum": _einsum,
    "attention": _attention,
    "recurrent": _recurrent,
    "packed_recurrent": _opaque,
    "max_pool": _max_pool,
    "adaptive_pool": _adaptive_pool,
    "dropout": _dropout,
}
# A kind that neither table has keeps its inputs, as most functions must.
_BY_TRAIT: list[tuple[Trait, _Rule]] = [
    (Trait.OPAQUE, _opaque),
    (Trait.PRODUCT, _product),
    (Trait.NORMALISATION, _normalisation),
    (Trait.MOVES_DATA, _keeps_indices),
    (Trait.CONVERTS | Trait.CONTROL, _keeps_nothing),
]
