"""Brings the stored inputs of an op of B into the layout of its partner's, for the two to be compared."""

import numpy as np

from graphconv.compare import constants
from graphconv.compare.constants import Constant
from graphconv.compare.context import Relation
from graphconv.compare.findings import Finding
from graphconv.compare.form import LAYERS, Edge, is_elementwise, joined
from graphconv.compare.layout import KEPT, Layout, Sizes, channel_moves, squeezed, transposition
from graphconv.compare.rules.layers import channel_axis
from graphconv.compare.tensors import numbers, room_for
from graphconv.compare.weights import WeightCheck
from graphconv.compare.wiring import Stored, Wiring
from graphconv.compare.wording import arranged, input_name, sizes


class Operands:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring, self.a, self.b = wiring, wiring.a, wiring.b
        self.layouts: dict[int, Layout | None] = {}
        """By the input's place in A, how B's must be rearranged, given how the other inputs are."""

    def check(self, relation: Relation, alike: bool) -> None:
        """`relation` is that of the outputs, and `alike` whether the attributes agree."""
        a, b, context = self.a, self.b, self._wiring.context
        if not (self._wiring.stored or a.stages or b.stages) or (a.kind != b.kind and a.kind not in LAYERS):
            return
        check = WeightCheck(a, b, context.options, context.parameters, lambda weight: context.whose(weight, a))
        for stored in self._wiring.stored:
            theirs = self._in_layout_of_a(stored, relation, alike)
            if theirs is not None and a.kind in LAYERS and stored.i == 1:
                shape = tuple(-1 if axis == channel_axis(a) else 1 for axis in range(len(a.shape)))
                check.layer((stored.a, theirs), [x.mapped(lambda c, to=shape: _reshaped(c, to)) for x in b.stages])  # type: ignore[misc]
                if theirs.layout != stored.b.layout:
                    self._explain_order(check.findings, stored)
            elif theirs is not None:
                check.constant(input_name(a, stored.i), stored.a, theirs)
        if a.kind == "affine":
            self._affine(check, relation.layout)
        for finding in check.causes():
            finding.text = f"in A's channels {a.part}, {finding.text}" if a.part and finding.text else finding.text
            self._wiring.findings.append(finding)
        context.weights_agreed += check.agreed

    def _affine(self, check: WeightCheck, layout: Layout | None) -> None:
        a, b = self.a, self.b
        if layout is not None:
            check.layer(None, [stage.mapped(lambda x: self._broadcast(x, layout)) for stage in b.stages])
        elif len(shapes := {x.shape for x in a.constants}) == 1 == len({x.size for x in a.constants + b.constants}):
            check.layer(None, [stage.mapped(lambda x: x.viewed(KEPT, *shapes)) for stage in b.stages])

    def _broadcast(self, theirs: Constant, layout: Layout) -> Constant:
        """A constant that broadcasts against B's output, as one that does against A's."""
        a, b = self.a.shape, self.b.shape
        if -1 in a + b:
            return theirs
        if (pulled := theirs.pulled_back(layout, a, b)) is not None:
            return pulled
        return constants.derived("expand", lambda x: np.broadcast_to(x, b), [theirs], b).viewed(layout.inverse, a)

    def _in_layout_of_a(self, stored: Stored, relation: Relation, alike: bool) -> Constant | None:
        slot, _, ours, theirs = stored
        if is_elementwise(self.a.kind) and relation.layout is not None and -1 not in self.a.shape + self.b.shape:
            return self._broadcast(theirs, relation.layout)
        layout = None if self._wiring.guessed and ours.shape == theirs.shape else self.layouts.get(slot)
        if layout is None and self.layouts.get(slot, KEPT) is None and squeezed(ours.shape) == squeezed(theirs.shape):
            text = f"the {input_name(self.a, slot)} goes along other axes in B than in A"
            if alike and not self._wiring.guessed:
                self._wiring.report("wiring", text).sure = False
        if layout is not None or squeezed(ours.shape) == squeezed(theirs.shape):
            return theirs.viewed((layout or KEPT).inverse, ours.shape)
        follows = self._wiring.adrift and (self.a.kind not in LAYERS or self._same_but_for_inputs(ours, theirs))
        if alike and not follows:
            shapes = [x.shape if len(ours.shape) == len(theirs.shape) else _as_saved(x) for x in (ours, theirs)]
            text = f"the {input_name(self.a, slot)} is {sizes(shapes[0])} in A and {sizes(shapes[1])} in B"
            self._wiring.report("shape", text)
        return None

    def _same_but_for_inputs(self, ours: Constant, theirs: Constant) -> bool:
        outputs = int(self.a.kind == "conv_transpose")
        grouped = self.a.attrs.get("groups", 1) > 1
        return ours.shape[2:] == theirs.shape[2:] and (
            grouped or ours.shape[outputs:][:1] == theirs.shape[outputs:][:1]
        )

    def _explain_order(self, findings: list[Finding], weights: Stored) -> None:
        """The weight would be right if the layer's input came in A's order."""
        wrong = next((finding for finding in findings if finding.kind == "weight" and finding.text), None)
        if wrong is None or not self._wiring.links or weights.a.shape != weights.b.shape:
            return
        room = room_for(self._wiring.context.options.tolerance, weights.a, weights.b)
        if not room.fits(numbers(weights.a), numbers(weights.b)):
            return
        _, _, a, b, relation = self._wiring.links[0]
        wrong.kind, wrong.topic = "wiring", ""
        wrong.a, wrong.b = joined(wrong.a, relation.since[0]), joined(wrong.b, relation.since[1])
        wrong.text = f"{arranged(self.a, a, b)}, yet their weights are in the same order"
        orders = ["channels-last" if _has_channels_last(edge) else "channels-first" for edge in (a, b)]
        if self.a.kind == "linear" and orders[0] != orders[1]:
            wrong.text = (
                f"A flattens its input {orders[0]} and B {orders[1]}, yet their weights are in the same order: "
                "transpose before flattening, or reorder the weight's columns"
            )


def _has_channels_last(edge: Edge) -> bool:
    shape = edge.op.shape
    return len(shape) > 2 and edge.layout.moves and edge.layout == transposition(shape, channel_moves(len(shape))[0])


def _as_saved(constant: Constant) -> Sizes:
    weight = constant.weight
    return constants.sizes_of(weight) if weight and weight.size == constant.size else constant.shape


def _reshaped(constant: Constant, shape: Sizes) -> Constant:
    return constant.viewed(KEPT, tuple(constant.size if size < 0 else size for size in shape))
