"""What the nets' own values say of a pair whose structure agrees."""

import numpy as np

from graphconv.compare import evaluation
from graphconv.compare.constants import spacing
from graphconv.compare.context import Context
from graphconv.compare.findings import Finding, Hold
from graphconv.compare.form import Op
from graphconv.compare.native import distance
from graphconv.compare.probing import region
from graphconv.compare.wording import describe
from graphconv.errors import GraphconvError

_NOISE_STEPS = 1000
_JUMP = 10
"""How many times the error that reaches an op may grow in it, before the op is suspected."""
_MOST_PARTS = 12


def _noise(context: Context, a: Op, b: Op) -> float:
    """The share of its largest value by which an op's result may be off through rounding alone."""
    return context.options.tolerance.relative(4 * max(spacing(a.dtype), spacing(b.dtype)), _NOISE_STEPS)


def inputs_agree(context: Context, a: Op, b: Op, drift: float) -> bool:
    """`drift` is the share by which the inputs of the two ops already differ."""
    return drift <= _JUMP * _noise(context, a, b)


def check_values(context: Context, a: Op, b: Op, drift: float, error: tuple[float, float] | None) -> Finding | None:
    """The values must bear the structure out, and must vouch for an op that has no rule."""
    if a.kind in ("random", "dropout") or (error is None and evaluation.is_known(a)):
        return None
    noise = _noise(context, a, b)
    if error and error[1] > max(noise, _JUMP * drift) and error[0] > (context.options.tolerance.atol or 0):
        if evaluation.is_known(a) and max(_own_error(context, a), _own_error(context, b)) <= _JUMP * noise:
            return None
        text = f"the inputs agree, but the results of {describe(a)} differ by up to {error[0]:.3g}"
        return Finding("value", a.nodes, b.nodes, text, Hold.FIRM)
    if evaluation.is_known(a) or (error and inputs_agree(context, a, b, drift)):
        return None
    why = "its inputs already differ" if error else "it was not run"
    return Finding("value", a.nodes, b.nodes, f"there is no rule for {describe(a)}, and {why}", Hold.FIRM, False)


def _own_error(context: Context, op: Op) -> float:
    """How far the framework's result lies from what the op's rule makes of the framework's inputs."""
    arrays = context.native.arrays
    found = region(op, lambda each: each is not op and each in arrays, _MOST_PARTS)
    if found is None or any(each.kind in ("random", "dropout") for each in found.ops):
        return 0.0
    try:
        result = evaluation.run(found.ops, {leaf: arrays[leaf] for leaf in found.leaves})[op]
    except (GraphconvError, KeyError, ValueError, IndexError, TypeError):
        return np.inf
    return distance(result, arrays[op])[1] if result.shape == arrays[op].shape else np.inf
