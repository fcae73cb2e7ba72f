"""Words for two weights that differ."""

import numpy as np

from graphconv.compare.check.evidence import Finding
from graphconv.compare.check.tensors import Mismatch
from graphconv.compare.explain.attributes import arranged_differently
from graphconv.compare.explain.words import describe, input_name, shown, sizes, stage_words, told_apart
from graphconv.compare.view.axes import other_orders
from graphconv.compare.view.constants import Constant, sizes_of
from graphconv.compare.view.ops import Edge
from graphconv.compare.view.stages import folded
from graphconv.passes.layout import Sizes, transposition

_REARRANGED = {
    "transposed": "transposed",
    "reshaped": "reshaped where it should be transposed",
    "reversed": "with its inputs in reverse order",
    "bgr": "with its inputs in reverse order (as for BGR against RGB)",
    "flipped": "with its kernel flipped",
    "channels last": "in channels-last order",
    "height for width": "with its kernel's height and width swapped",
    "hwio": "in height, width, in, out order",
    "rounded": "rounded to float16",
}


def mismatch_words(what: str, found: Mismatch, is_recurrent: bool = False) -> str:
    how, figures, _ = found
    if how in _REARRANGED:
        return f"B's {what} is A's, {_REARRANGED[how]}"
    if how == "gates" and is_recurrent:
        return f"B's {what} has the gates in another order than A's: frameworks order them differently"
    if how in ("gates", "order"):
        return f"B's {what} has A's elements in another order"
    if how == "number":
        return "the {} is {} in A and {} in B".format(what, *told_apart(*figures))
    if how == "factor":
        return f"B's {what} is A's times {shown(figures[0])}"
    if how == "channels":
        return f"the {what}s agree but for a factor on each channel, as from another scale or variance"
    if how == "nan":
        return f"{'AB'[figures[0]]}'s {what} holds NaN"
    if how == "unloaded":
        return f"{'AB'[figures[0]]}'s {what} is all {shown(figures[1])}, as if it had never been loaded"
    if how == "element":
        return "one element of the {} differs: {} is {} in A and {} in B".format(
            what, figures[0], *told_apart(*figures[1:])
        )
    if how == "row":
        row, rows, largest, is_zero = figures
        way = f"is all zeros in {'AB'[is_zero.index(True)]}" if any(is_zero) else f"differs by up to {largest:.3g}"
        return f"one row of the {what}'s {rows:,} differs: row {row} {way}"
    if how == "text":
        return f"the {what}s hold other strings"
    wrong, size, largest = figures
    share = f"{wrong:,} of its {size:,} elements" if wrong < size else f"all its {size:,} elements"
    return f"the {what} differs in {share}, by up to {largest:.3g}"


def part_name(finding: Finding) -> str:
    """`weight`, `bias`, `table`, `running mean`"""
    assert finding.ops is not None
    op, part, stage = finding.ops[0], finding.facts.get("part", "operand"), finding.facts.get("stage")
    if part == "operand":
        constant = finding.facts["constants"][0]
        return input_name(op, next((slot for slot, each in enumerate(op.inputs) if each is constant), 1))
    return stage_words(op, stage) if stage and stage.kind != "batch_norm" else str(part)


def scale_words(finding: Finding) -> tuple[str, str] | None:
    """For ops whose constants are plain numbers, the kind of difference and its words."""
    assert finding.ops is not None
    a, b = finding.ops
    if a.kind == b.kind == "rescale" or (
        a.kind == b.kind and describe(a).startswith("the test") and describe(a) != describe(b)
    ):
        return "attribute", f"A uses {describe(a)} and B uses {describe(b)}"
    if a.kind != "matmul" or finding.facts.get("part") == "weight":
        return None
    scales = [float(folded(op.stages).scale.flat[0]) for op in (a, b)]
    if 1 not in scales:
        return "attribute", "the scale of the product is {} in A and {} in B".format(*told_apart(*scales))
    has, lacks = "BA" if scales[0] == 1 else "AB"
    return "attribute", f"{has} scales this product by {shown(scales[0] * scales[1])} and {lacks} does not scale it"


def weight_words(finding: Finding) -> str:
    assert finding.ops is not None
    found, constants, what = finding.facts["mismatch"], finding.facts.get("constants"), part_name(finding)
    if found.how == "transposed" and constants and _are_stored_alike(*constants):
        return f"B reads its {what} transposed, but holds the same stored array as A: transpose it when you copy it"
    text = mismatch_words(what, found, finding.ops[0].kind == "recurrent")
    if finding.facts.get("unfolded") is not None and found.how not in _REARRANGED:
        text += f", once {'AB'[finding.facts['unfolded']]}'s batch normalisation is folded in"
    return text


def _are_stored_alike(a: Constant, b: Constant) -> bool:
    if a.weight is None or b.weight is None or a.weight.shape != b.weight.shape:
        return False
    return bool(np.allclose(a.weight.array(), b.weight.array()))


def shape_words(finding: Finding) -> str:
    ours, theirs = finding.facts["constants"]
    shapes = [each.shape if len(ours.shape) == len(theirs.shape) else _as_saved(each) for each in (ours, theirs)]
    return f"the {part_name(finding)} is {sizes(shapes[0])} in A and {sizes(shapes[1])} in B"


def _as_saved(constant: Constant) -> Sizes:
    weight = constant.weight
    return sizes_of(weight) if weight and weight.size == constant.size else constant.shape


def order_words(finding: Finding) -> str:
    """The weight would be right if the layer's input came in A's order."""
    assert finding.ops is not None
    link = finding.facts["link"]
    orders = ["channels-last" if _has_channels_last(edge) else "channels-first" for edge in (link.a, link.b)]
    if finding.ops[0].kind == "linear" and orders[0] != orders[1]:
        return (
            f"A flattens its input {orders[0]} and B {orders[1]}, yet their weights are in the same order: "
            "transpose before flattening, or reorder the weight's columns"
        )
    return f"{arranged_differently(finding.ops[0], link.a, link.b)}, yet their weights are in the same order"


def _has_channels_last(edge: Edge) -> bool:
    shape = edge.op.shape
    return len(shape) > 2 and edge.layout.moves and edge.layout == transposition(shape, other_orders(len(shape))[0])
