"""What the nets' own values say of a pair whose structure agrees."""

from collections.abc import Iterator

from graphconv.compare import evaluation
from graphconv.compare.constants import spacing
from graphconv.compare.context import Context
from graphconv.compare.findings import Finding, Hold
from graphconv.compare.form import Op
from graphconv.compare.layout import KEPT
from graphconv.compare.native import distance
from graphconv.compare.probing import region
from graphconv.compare.wording import describe
from graphconv.errors import GraphconvError
from graphconv.ir import Array

_NOISE_STEPS = 1000
_JUMP = 10
"""How many times the error that reaches an op may grow in it, before the op is suspected."""
_QUANTISED = 2.0**-7
_MOST_PARTS = 12


def _noise(context: Context, a: Op, b: Op) -> float:
    """The share of its largest value by which an op's result may be off through rounding alone."""
    stored = [_QUANTISED if x.quantum else x.spacing for op in (a, b) for x in op.constants]
    return context.options.tolerance.relative(4 * max(spacing(a.dtype), spacing(b.dtype), *stored), _NOISE_STEPS)


def inputs_agree(context: Context, a: Op, b: Op, drift: float) -> bool:
    """`drift` is the share by which the inputs of the two ops already differ."""
    return drift <= _JUMP * _noise(context, a, b)


def check_values(context: Context, a: Op, b: Op, drift: float, error: tuple[float, float] | None) -> Finding | None:
    """The values must bear the structure out, and must vouch for an op that has no rule."""
    if a.kind in ("random", "dropout") or (error is None and evaluation.is_known(a)):
        return None
    noise = _noise(context, a, b)
    if error and error[1] > max(noise, _JUMP * drift) and error[0] > (context.options.tolerance.atol or 0):
        if evaluation.is_known(a) and not _rule_parts_from_values(context, a, b, _JUMP * noise):
            return None
        text = f"the inputs agree, but the results of {describe(a)} differ by up to {error[0]:.3g}"
        return Finding("value", a.nodes, b.nodes, text, Hold.FIRM)
    if evaluation.is_known(a) or (error and inputs_agree(context, a, b, drift)):
        return None
    why = "its inputs already differ" if error else "it was not run"
    return Finding("value", a.nodes, b.nodes, f"there is no rule for {describe(a)}, and {why}", Hold.FIRM, False)


def _rule_parts_from_values(context: Context, a: Op, b: Op, room: float) -> bool:
    """Whether A's rule, run on either net's inputs, misses that net's result. If not, rounding was magnified."""
    arrays, partner = context.native.arrays, context.partner

    def has_values(op: Op) -> bool:
        related = op in context.relations and context.relations[op].layout is not None
        return op is not a and related and op in arrays and partner[op] in arrays

    def of_b(op: Op) -> Array:
        return (context.relations[op].layout or KEPT).inverse.apply(arrays[partner[op]], arrays[op].shape)

    found = region(a, has_values, _MOST_PARTS)
    if found is None or not all(map(evaluation.is_runnable, found.ops)) or not all(map(has_values, found.leaves)):
        return False
    try:
        results = [
            (evaluation.run(found.ops, {leaf: read(leaf) for leaf in found.leaves})[a], read(a))
            for read in (arrays.__getitem__, of_b)
        ]
    except (GraphconvError, ValueError, IndexError, TypeError):
        return True
    return any(ours.shape != theirs.shape or distance(ours, theirs)[1] > room for ours, theirs in results)


def check_outputs(context: Context) -> Iterator[Finding]:
    """The last guard, for when nothing else was found: nets whose outputs are far apart are not called the same."""
    form = context.alignment.forms[0]
    if not context.native.arrays or any(op.kind in ("random", "dropout") for op in form.ops):
        return
    noise = max((_noise(context, *pair) for pair in context.alignment.pairs), default=0.0)
    for a in form.outputs:
        b = context.partner[a]
        error = context.native.error(a, b, context.relations[a].layout)
        if error and error[1] > _JUMP**2 * noise and error[0] > (context.options.tolerance.atol or 0):
            text = f"no layer was found at fault, yet this output differs by up to {error[0]:.3g}"
            yield Finding("value", a.nodes, b.nodes, text, Hold.FIRM, False)
