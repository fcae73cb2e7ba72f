"""Short descriptions of each op and its surroundings, which tell the aligner what resembles what."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from graphconv.compare.view.axes import settings
from graphconv.compare.view.constants import Constant
from graphconv.compare.view.families import family
from graphconv.compare.view.names import Names, part_of
from graphconv.compare.view.ops import LAYERS, Net, Op, has_trait, is_elementwise
from graphconv.compare.view.stages import folded
from graphconv.ops import Trait
from graphconv.passes.layout import whole_axes

_SAMPLE = 48
_FEWEST_ELEMENTS = 12
_MOST_MASKS = 3


def main_weight(op: Op) -> Constant | None:
    weights = [constant for constant in op.constants if constant.weight or op.kind in LAYERS]
    return max(weights, key=lambda constant: constant.size, default=None)


def fingerprint(weight: Constant | None, by_rows: bool) -> Hashable:
    """The signs of a weight's first elements, and where they rise and fall.

    Rounding, and folding a scale into each row, leave those as they are.
    """
    if weight is None or not weight.is_readable or weight.size < _FEWEST_ELEMENTS:
        return None
    array = weight.read()
    if by_rows and weight.size > 2 * weight.shape[0]:
        width = min(weight.size // weight.shape[0], _SAMPLE)
        sample = array[: _SAMPLE // width]
        sample = sample.reshape(len(sample), -1)[:, :width]
    else:
        sample = np.asarray(array.flat[:_SAMPLE])[None]
    if sample.dtype.kind not in "biufc":
        return None
    with np.errstate(all="ignore"):
        sample = sample.real.astype(np.float64)
        signs = np.sign(np.concatenate([sample[:, 1:] - sample[:, :-1], sample[:, 2:] - sample[:, :-2], sample], 1))
        return (weight.size, (signs * signs[:, :1] > 0).tobytes()) if signs[:, 0].any() else None


def _rounded(value: Any) -> Hashable:
    if isinstance(value, float):
        return f"{value:.3g}"
    return value if isinstance(value, str | int | tuple) else None


def _own_signature(op: Op, weight: Constant | None) -> int:
    attrs = {} if op.kind == "opaque" else settings(op)
    if op.kind in ("rescale", "matmul"):
        scale, shift, _ = folded(op.stages)
        attrs = {"scale": float(scale.flat[0]), "shift": float(shift.flat[0])}
    rounded = sorted((key, _rounded(value)) for key, value in attrs.items())
    return hash((op.kind, str(rounded), op.size, weight.size if weight and op.kind in LAYERS else 0))


def _names_of(net: Net, names: Names) -> dict[Op, str | None]:
    """An op goes by its layer. The one sum of a residual block goes by that block."""
    sums = Counter(op.nodes[0].scope for op in net.ops if op.kind == "add")
    found: dict[Op, str | None] = {}
    for op in net.ops:
        scope, layer = op.nodes[0].scope, names.layer(op.nodes)
        block = "/".join(scope) if op.kind == "add" and scope and sums[scope] == 1 else None
        found[op] = layer + part_of(op) if layer else block
    return found


def _roles(net: Net, op: Op) -> Sequence[int]:
    """A number for each computed input of an op. Inputs that another spelling may swap have the same one."""
    places = range(len(op.edges))
    if op.kind == "matmul" and (axis := _softmax_axis(net, op)) is not None:  # the keys are what the softmax runs over
        return places if axis == len(op.shape) - 1 else places[::-1]
    return [0] * len(places) if op.kind == "matmul" or has_trait(op.kind, Trait.COMMUTATIVE) else places


def _softmax_axis(net: Net, scores: Op) -> int | None:
    """The axis of `scores` along which a softmax runs, if one follows them after their masks."""
    op = scores
    for _ in range(_MOST_MASKS + 1):
        if len(net.readers[op]) != 1 or not op.has_all_sizes:
            return None
        (reader,) = net.readers[op]
        edge = next(each for each in reader.edges if each.op is op)
        if reader.kind == "softmax":
            axes = whole_axes(edge.layout, op.shape, edge.shape, [reader.attrs["axis"]])
            return axes[0] if axes else None
        if not (edge.is_plain and is_elementwise(reader.kind) and reader.shape == op.shape):
            return None
        op = reader
    return None


class Signatures:
    def __init__(self, net: Net, names: Names, with_weights: bool) -> None:
        self.net = net
        self.family = {op: family(op) for op in net.ops}
        self.name = _names_of(net, names)
        self.own: dict[Op, int] = {}
        self.fingerprint: dict[Op, Hashable] = {}
        self.depth: dict[Op, int] = {}
        self.behind: dict[Op, int] = {}
        """Of everything between the inputs and the op."""
        for op in net.ops:
            weight, sources = main_weight(op), [edge.op for edge in op.edges]
            self.own[op] = _own_signature(op, weight)
            self.fingerprint[op] = fingerprint(weight, op.kind in LAYERS) if with_weights else None
            self.depth[op] = 1 + max((self.depth[source] for source in sources), default=0)
            self.behind[op] = hash((self.own[op], sum(self.behind[source] for source in sources)))
        self._roles = {op: _roles(net, op) for op in net.ops}
        self.next = self._ahead(self.own)
        """Of the ops that read it."""
        self.near = self._ahead(self._ahead(self.next))
        """Of the ops up to three steps further on."""
        self.ahead = self._ahead(None)
        """Of everything between the op and the outputs."""

    def _ahead(self, further: dict[Op, int] | None) -> dict[Op, int]:
        found = dict.fromkeys(self.net.ops, 0)
        source = found if further is None else further
        for reader in reversed(self.net.ops):
            for edge, role in zip(reader.edges, self._roles[reader], strict=True):
                found[edge.op] += hash((self.own[reader], source[reader], role))
        return found
