"""What values an op can give. Two spellings need only agree on those."""

import math

from graphconv.compare.form import Op

ANY = (-math.inf, math.inf)
_FIXED = {
    **dict.fromkeys(("sigmoid", "hardsigmoid", "softmax"), (0.0, 1.0)),
    **dict.fromkeys(("tanh", "sin", "cos", "erf", "softsign", "sign"), (-1.0, 1.0)),
    **dict.fromkeys(("abs", "exp", "softplus"), (0.0, math.inf)),
    **dict.fromkeys(("gelu", "quick_gelu", "silu", "mish", "hardswish"), (-0.375, math.inf)),
}
_FARTHEST = 8


def _stays_within_its_input(op: Op) -> bool:
    if op.kind == "reduce":
        return op.attrs["mode"] in ("mean", "max", "min")
    return op.kind in ("max_pool", "slice", "expand", "identity") or (
        op.kind == "avg_pool" and not op.attrs["count_pad"]
    )


def bounds(op: Op) -> tuple[float, float]:
    """Bounds that hold whatever the inputs and the weights."""
    for _ in range(_FARTHEST):
        if not _stays_within_its_input(op) or not op.edges:
            break
        op = op.edges[0].op
    if op.kind == "clip":
        low, high = op.attrs["min"], op.attrs["max"]
        return -math.inf if low is None else low, math.inf if high is None else high
    return _FIXED.get(op.kind, ANY)
