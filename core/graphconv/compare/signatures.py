"""Short descriptions of each op and its surroundings, which tell the aligner what resembles what."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from graphconv.compare.axes import settings
from graphconv.compare.constants import Constant
from graphconv.compare.form import COMMUTATIVE, LAYERS, Form, Op, is_elementwise
from graphconv.compare.wording import Names

_FAMILIES = {
    **dict.fromkeys(LAYERS, "layer"),
    **dict.fromkeys(("max_pool", "avg_pool", "sum_pool", "adaptive_pool", "reduce"), "pooling"),
    **dict.fromkeys(("layer_norm", "rms_norm"), "norm"),
    **dict.fromkeys(("softmax", "log_softmax"), "softmax"),
    **{
        kind: kind
        for kind in ("affine", "rescale", "cast", "dropout", "quantize", "dequantize", "where", "identity", "mask")
    },
}
_SAMPLE = 48


def family(op: Op) -> str:
    """Ops of one family can stand in the same place, as a ReLU for a GELU."""
    if op.kind in _FAMILIES or not is_elementwise(op.kind):
        return _FAMILIES.get(op.kind, op.kind)
    return "activation" if len(op.edges) == 1 else "arithmetic"


def main_weight(op: Op) -> Constant | None:
    weights = [constant for constant in op.constants if constant.weight or op.kind in LAYERS]
    return max(weights, key=lambda constant: constant.size, default=None)


def fingerprint(weight: Constant | None, by_rows: bool) -> Hashable:
    """The signs of its first elements, and where they rise and fall.

    Rounding, and folding a scale into each row, leave those as they are.
    """
    if weight is None or not weight.available or weight.size < 12:
        return None
    rows = weight.shape[0] if by_rows and weight.size > 2 * weight.shape[0] else 1
    width = min(weight.size // rows, _SAMPLE)
    array = weight.read().reshape(rows, *weight.shape[rows > 1 :])[: _SAMPLE // width]
    sample = np.nan_to_num(np.array([row.flat[:width] for row in array]).real).clip(-1e30, 1e30).astype(np.float64)
    signs = np.sign(np.concatenate([np.diff(sample), sample[:, 2:] - sample[:, :-2], sample], 1))
    return (weight.size, (signs * signs[:, :1] > 0).tobytes()) if signs[:, 0].any() else None


def _rounded(value: Any) -> Hashable:
    if isinstance(value, float):
        return f"{value:.3g}"
    return value if isinstance(value, str | int | tuple) or value is None else None


class Signatures:
    def __init__(self, form: Form, with_weights: bool) -> None:
        self.readers = form.readers()
        names = Names(form.graph)
        self.family = {op: family(op) for op in form.ops}
        self.name = {op: (name := names.layer(op.nodes)) and name + op.part for op in form.ops}
        self.own: dict[Op, int] = {}
        self.prints: dict[Op, Hashable] = {}
        self.depth: dict[Op, int] = {}
        self.behind: dict[Op, int] = {}
        """Of everything between the inputs and the op."""
        for op in form.ops:
            weight, sources = main_weight(op), [edge.op for edge in op.edges]
            attrs = () if op.kind == "opaque" else sorted((key, _rounded(x)) for key, x in settings(op).items())
            self.own[op] = hash((op.kind, str(attrs), op.size, weight.size if weight and op.kind in LAYERS else 0))
            self.prints[op] = fingerprint(weight, op.kind in LAYERS) if with_weights else None
            self.depth[op] = 1 + max((self.depth[source] for source in sources), default=0)
            self.behind[op] = hash((self.own[op], sum(self.behind[source] for source in sources)))
        self.next = self._ahead(form, self.own)
        """Of the ops that read it."""
        self.near = self._ahead(form, self._ahead(form, self.next))
        self.ahead = self._ahead(form, None)
        """Of everything between the op and the outputs."""

    def _ahead(self, form: Form, further: dict[Op, int] | None) -> dict[Op, int]:
        found: dict[Op, int] = {}
        source = found if further is None else further
        for op in reversed(form.ops):
            found[op] = sum(
                hash((self.own[reader], source[reader], slot if _has_order(reader) else 0))
                for reader, slot in self.readers[op]
            )
        return found


def _has_order(op: Op) -> bool:
    return op.kind == "matmul" or op.kind not in COMMUTATIVE
