"""Words for two paired ops whose kinds, attributes or axes differ."""

from collections.abc import Sequence
from typing import Any

from graphconv.compare.check.evidence import Cause, Finding
from graphconv.compare.check.proof import Link
from graphconv.compare.explain.words import arrangement, bare, describe, listed, shown, sizes, told_apart, written_step
from graphconv.compare.view.axes import acting_axes
from graphconv.compare.view.ops import LAYERS, Edge, Op
from graphconv.passes import scalar
from graphconv.passes.layout import KEPT

_WORDS = {
    "strides": "the stride",
    "pads": "the padding",
    "dilations": "the dilation",
    "kernel": "the kernel size",
    "groups": "the number of groups",
    "alpha": "alpha",
    "beta": "beta",
    "epsilon": "epsilon",
    "coordinates": "the coordinate convention",
    "cubic_a": "the cubic coefficient",
    "sizes": "the output size",
    "port": "the output that is used",
    "to": "the target type",
}
_WORDS_BY_KIND = {
    ("leaky_relu", "alpha"): "the leaky ReLU's slope",
    ("top_k", "k"): "the number of elements kept",
    ("slice", "start"): "the start of the slice",
    ("slice", "stop"): "the end of the slice",
    ("hardsigmoid", "alpha"): "the hard sigmoid's slope",
    ("hardsigmoid", "beta"): "the hard sigmoid's offset",
}
_SWITCHES = {
    "count_pad": "the average pooling counts the padding in {on} and leaves it out in {off}",
    "overhang": "{on} rounds the output size up (ceil mode) and {off} rounds it down",
    "reverse": "{on} runs backwards and {off} forwards",
    "repeats_output": "at a masked step {on} repeats its last output, as Keras does, and {off} gives zeros",
    "last": "on a tie {on} picks the last element and {off} the first",
}
_GOES_WITH = {"count_pad": "pads", "rounding": "mode", "cubic_a": "mode", "coordinates": "mode", "scales": "sizes"}
"""Attributes that are no news when another differs."""
_KERAS_DEFAULTS = {"epsilon": (0.001,), "the leaky ReLU's slope": (0.3, 0.2), "the hard sigmoid's slope": (0.2,)}
_WINDOWS = ("conv", "conv_transpose", "max_pool", "avg_pool", "sum_pool", "resize")


def attribute_sentence(kind: str, key: str, a: Any, b: Any, frameworks: Sequence[str]) -> str:
    if key in _SWITCHES:
        return _SWITCHES[key].format(on="A" if a else "B", off="B" if a else "A")
    if key == "cell" and {a, b} == {"gru", "gru_reset_first"}:
        after, before = "AB" if a == "gru" else "BA"
        return (
            f"the GRU applies its reset gate after the product with the state in {after} (reset_after=True, "
            f"as in PyTorch) and before it in {before} (reset_after=False)"
        )
    subject = _WORDS_BY_KIND.get((kind, key)) or _WORDS.get(key, f"the {key.replace('_', ' ')}")
    ours, theirs = (_value(key, a), _value(key, b)) if isinstance(a, tuple) else told_apart(a, b)
    return f"{subject} is {ours} in A and {theirs} in B{_hint(subject, key, (a, b), frameworks)}"


def _hint(subject: str, key: str, values: tuple[Any, Any], frameworks: Sequence[str]) -> str:
    """The usual reason for the mistake, where there is one."""
    if key == "pads":
        is_one_sided = [any(low != high for low, high in pads or ()) for pads in values]
        if sum(is_one_sided) != 1:
            return ""
        at_the_end = all(high - low in (0, 1) for low, high in values[is_one_sided.index(True)])
        reason = ": at a stride of 2, TensorFlow's 'same' padding puts the odd row and column at the end"
        return " (one-sided against symmetric)" + (reason if at_the_end else "")
    if key == "coordinates" and "half_pixel" in values:
        return ": half-pixel centres are align_corners=False in PyTorch and half_pixel_centers=True in TensorFlow"
    for value, framework in zip(values, frameworks, strict=True):
        if framework == "tensorflow" and any(shown(value) == shown(x) for x in _KERAS_DEFAULTS.get(subject, ())):
            return f" ({shown(value)} is a default of TensorFlow or Keras, and not of PyTorch)"
    return ""


def _value(key: str, value: Any) -> str:
    if isinstance(value, tuple) and len(set(value)) == 1 and key != "sizes":
        value = value[0]
        if key == "pads":
            return f"{value[0]} on both sides" if value[0] == value[1] else f"{value[0]} before and {value[1]} after"
    return shown(value)


def _as_written(op: Op) -> tuple[str, dict[str, Any]] | None:
    """The kind and the attributes of a window or a resize as its author wrote them, which the passes simplify."""
    step = written_step(op, *_WINDOWS)
    if step is None:
        return None
    attrs = dict(step.attrs)
    if step.kind in LAYERS:
        attrs["kernel"] = step.reads[1].dims[2:]
    if "overhang" in attrs:
        attrs["overhang"] = any(attrs["overhang"])
    if (pad := written_step(op, "pad")) and "pads" in attrs:
        widths = pad.attrs["pads"][1:-1] if any(pad.attrs["pads"][1]) else pad.attrs["pads"][2:]
        attrs["pads"] = tuple((a + c, b + d) for (a, b), (c, d) in zip(attrs["pads"], widths, strict=False))
    return step.kind, attrs


def _window_kind(kind: str, attrs: dict[str, Any]) -> tuple[str, int]:
    return kind, len(attrs.get("strides", ()))


def _bounds_a_length(op: Op) -> bool:
    """Whether it is the clip in an L2 normalisation, which is `x / max(sqrt(sum(x ** 2)), epsilon)`."""
    if op.kind != "clip" or op.attrs["max"] is not None or not op.edges:
        return False
    root = op.edges[0].op
    is_root = root.kind == "pow" and root.step is not None and scalar(root.step.reads[1]) == 0.5
    return is_root and root.edges[0].op.kind == "reduce"


def unlike_ops(finding: Finding, frameworks: Sequence[str]) -> tuple[str, str]:
    """The kind of difference and its words, for two ops of other kinds or with other attributes."""
    assert finding.ops is not None
    a, b = finding.ops
    ours, theirs = _as_written(a), _as_written(b)
    if ours and theirs and _window_kind(*ours) == _window_kind(*theirs):
        keys = [key for key in ours[1] if shown(ours[1][key]) != shown(theirs[1][key])]
        told = [key for key in keys if _GOES_WITH.get(key) not in keys]
        if told:
            return "attribute", "; ".join(
                attribute_sentence(a.kind, x, ours[1][x], theirs[1][x], frameworks) for x in told
            )
    if a.kind == "opaque" and finding.cause is Cause.KIND:
        return "operator", f"A has {describe(a)} and B has {describe(b)}"
    if _bounds_a_length(a) and _bounds_a_length(b) and a.attrs != b.attrs:
        least = told_apart(a.attrs["min"], b.attrs["min"])
        return "attribute", f"epsilon, the least length to divide by, is {least[0]} in A and {least[1]} in B"
    is_other_op = a.kind in ("clip", "gelu", "reduce", "cast", "arg_reduce") and describe(a) != describe(b)
    if finding.cause is Cause.KIND or is_other_op:
        return "operator", f"A uses {describe(a)} and B uses {describe(b)}"
    value_a, value_b = finding.facts["values"]
    return "attribute", attribute_sentence(a.kind, finding.facts["key"], value_a, value_b, frameworks)


def misarranged(finding: Finding) -> tuple[str, str]:
    """The kind of difference and its words, for two ops that get the same elements and use them along other axes."""
    assert finding.ops is not None
    a, b = finding.ops
    links: Sequence[Link] = finding.facts["links"]
    link = next((each for each in links if each.a.key[1:] != each.b.key[1:]), links[0])
    ours, theirs = link.a, link.b
    along = acting_axes(a), acting_axes(b)
    is_grouped = any(written_step(op, "group_norm") for op in (a, b)) and len(ours.shape) == len(theirs.shape) == 3
    if is_grouped and ours.shape[1] != theirs.shape[1]:
        return "attribute", f"the number of groups is {ours.shape[1]} in A and {theirs.shape[1]} in B"
    if link.relation.layout == KEPT and a.kind not in LAYERS and along[0] != along[1]:
        words = [_axes(x, edge, ours.shape != theirs.shape) for x, edge in zip(along, (ours, theirs), strict=True)]
        return "attribute", f"the {bare(a)} runs over {words[0]} in A and over {words[1]} in B"
    if a.kind == "matmul" and (heads := _head_counts(ours, theirs)):
        return "wiring", f"A splits the attention into {heads[0]} heads and B into {heads[1]}"
    if ours.key[1:] == theirs.key[1:] and any(finding.facts["since"]):
        places = [listed(node.name for node in nodes) for nodes in finding.facts["since"]]
        return "wiring", f"the elements come in another order: A has {places[0]} where B has {places[1]}"
    return "wiring", arranged_differently(a, ours, theirs)


def arranged_differently(reader: Op, a: Edge, b: Edge) -> str:
    what = "output" if reader.kind == "output" else f"input of the {bare(reader)}"
    if arrangement(a) == arrangement(b):
        return f"the {what} has the same shape, but its axes mean other things in B than in A"
    return f"the {what} is arranged differently: A takes {arrangement(a)}, and B {arrangement(b)}"


def _head_counts(a: Edge, b: Edge) -> tuple[int, int] | None:
    """If the two cut the last axis of one tensor into pieces of other sizes."""
    if not (a.op.size and b.op.size and a.op.shape):
        return None
    width, parts = a.op.shape[-1], (a.shape[-1], b.shape[-1])
    is_split = width == b.op.shape[-1] and parts[0] != parts[1] and not any(width % part for part in parts)
    return (width // parts[0], width // parts[1]) if is_split else None


def _axes(along: Sequence[int], edge: Edge, with_shape: bool) -> str:
    text = f"axis {along[0]}" if len(along) == 1 else f"axes {listed(map(str, along))}"
    return f"{text} of {sizes(edge.shape)}" if with_shape else text
