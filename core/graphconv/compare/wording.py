"""Names and descriptions in the words of the nets' authors."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import Any

from graphconv.compare.form import LAYERS, Edge, Nodes, Op, Stage
from graphconv.compare.layout import factorise
from graphconv.convert.scopes import common_scope
from graphconv.ir import Graph, Node, Place, Role, Scope

_KINDS = {
    "conv": "convolution",
    "conv_transpose": "transposed convolution",
    "linear": "linear layer",
    "max_pool": "max pooling",
    "avg_pool": "average pooling",
    "sum_pool": "sum pooling",
    "layer_norm": "layer normalisation",
    "rms_norm": "RMS normalisation",
    "batch_norm": "batch normalisation",
    "group_norm": "group normalisation",
    "matmul": "matrix product",
    "concat": "concatenation",
    "add": "addition",
    "sub": "subtraction",
    "mul": "multiplication",
    "div": "division",
    "silu": "SiLU",
    "elu": "ELU",
    "selu": "SELU",
    "celu": "CELU",
    "prelu": "PReLU",
    "quick_gelu": "quick GELU",
    "hardswish": "hard-swish",
    "hardsigmoid": "hard sigmoid",
    "leaky_relu": "leaky ReLU",
    "recurrent": "recurrent layer",
}
_INPUTS = {
    "recurrent": ("input", "input weight", "state weight", "bias", "state bias", "first h", "first c", "projection"),
    "gather": ("table", "index"),
    "prelu": ("input", "slope"),
    "pow": ("base", "exponent"),
    **dict.fromkeys(LAYERS, ("input", "weight", "bias")),
}
_CLIPS = {(0, None): "ReLU", (0, 6): "ReLU6"}
_STAGES = {"shift": "bias", "scale": "scale", "batch_norm": "batch normalisation"}
_LISTED = 4


def shown(value: Any) -> str:
    """An attribute's value. Pads, which are pairs, read as `(0, 1)`; one value for all axes is given once."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, tuple | list):
        return f"({', '.join(map(shown, value))})"
    return "none" if value is None else str(value)


def sizes(shape: Sequence[int]) -> str:
    return "x".join("?" if size < 0 else str(size) for size in shape) or "a scalar"


def listed(items: Iterable[str], last: str = "and") -> str:
    *rest, final = [*items] or ["nothing"]
    if len(rest) > _LISTED:
        rest, final = rest[:_LISTED], f"{len(rest) - _LISTED + 1:,} more"
    return f"{', '.join(rest)} {last} {final}" if rest else final


def a_or_an(words: str) -> str:
    if words.startswith(("the ", "a ", "exact ", "scaling", "clipping", "padding")):
        return words
    return f"{'an' if words.startswith((*'aeio', 'ELU', 'RMS')) else 'a'} {words}"


def uses_batch_statistics(op: Op) -> bool:
    return op.kind == "layer_norm" and op.step is not None and op.step.kind == "batch_norm"


def stage_words(op: Op, stage: Stage) -> str:
    """A layer's or a normalisation's bias is a bias. Any other added weight goes by its name."""
    constant = stage.constants[0]
    if stage.is_mask:
        return "attention mask"
    whole_layer = any(step.kind.endswith("norm") for node in stage.nodes for step in node.steps)
    if stage.kind == "batch_norm" or whole_layer or (op.kind in LAYERS and stage.kind == "shift"):
        return _STAGES[stage.kind]
    name = (constant.weight.name or constant.weight.source_name) if constant.weight else "constant"
    return f"added {name}" if stage.kind == "shift" else f"scale ({name})"


def describe(op: Op) -> str:
    """`ReLU6`, `max pooling`, `scaling by 0.5`"""
    attrs, spelled = op.attrs, op.step.kind if op.step else op.kind
    if op.kind == "clip":
        low, high = attrs["min"], attrs["max"]
        return _CLIPS.get((low, high), f"clipping to {shown((low, high))}")
    if op.kind == "gelu":
        return "the tanh form of GELU" if attrs["approximate"] == "tanh" else "exact GELU"
    if op.kind == "rescale":
        parts = (("scaling", attrs["scale"], 1), ("a shift", attrs["shift"], 0))
        return " and ".join(f"{what} by {shown(x)}" for what, x, neutral in parts if x != neutral) or "scaling by 1"
    if op.kind == "pad":
        return f"padding with {shown(attrs['value'])}" if attrs["mode"] == "constant" else f"{attrs['mode']} padding"
    if op.kind == "affine":
        return listed(dict.fromkeys(stage_words(op, stage) for stage in op.stages))
    if op.kind == "reduce":
        return _KINDS.get(spelled) or f"the {attrs['mode']}"
    if op.kind == "opaque":
        return str(op.nodes[0].op)
    if uses_batch_statistics(op):
        return "batch normalisation in training mode"
    kind = spelled if op.kind in (*LAYERS, "layer_norm") and spelled in _KINDS and spelled != "matmul" else op.kind
    return _KINDS.get(kind, kind.replace("_", " "))


def input_name(op: Op, slot: int) -> str:
    named = _INPUTS.get(op.kind, ())
    return named[slot] if slot < len(named) else "weight" if op.is_weighted else "constant"


def arranged(reader: Op, a: Edge, b: Edge) -> str:
    def words(edge: Edge) -> str:
        if not edge.layout.moves:
            return sizes(edge.op.shape) + (" as it is" if edge.is_plain else f" reshaped to {sizes(edge.shape)}")
        groups = factorise(edge.layout, edge.op.shape, edge.shape) or ()
        order = tuple(digit.axis for group in groups for digit in group)
        if sorted(order) == list(range(len(edge.op.shape))):
            shape, perm = edge.op.shape, order
        else:
            shape, perm = edge.layout
        reshaped = tuple(shape[axis] for axis in perm) != edge.shape
        return f"{sizes(shape)} transposed by {shown(perm)}" + f" and reshaped to {sizes(edge.shape)}" * reshaped

    what = "output" if reader.kind == "output" else f"input of the {describe(reader).removeprefix('the ')}"
    return f"the {what} is arranged differently: A takes {words(a)}, and B {words(b)}"


class Names:
    """What the author of a net would call the layer that some nodes belong to."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    @cached_property
    def _layers(self) -> set[Scope]:
        """The scopes that hold one layer and nothing else."""
        nodes = [node for node in self._graph.nodes if not node.is_constant]
        counts = Counter(node.scope for node in nodes if node.place is Place.OP)
        weights = Counter(node.scope for node in nodes if node.place is Place.SOURCE)
        parents = {scope[:depth] for scope in counts for depth in range(len(scope))} | {()}
        products = Counter(node.scope for node in nodes for step in node.steps if step.kind in (*LAYERS, "matmul"))
        alone = (scope for scope, count in counts.items() if count == 1 or (weights[scope] and products[scope] < 2))
        return set(alone) - parents

    def layer(self, nodes: Nodes) -> str | None:
        """The name of the layer, if the author made one of them."""
        return next(("/".join(node.scope) for node in nodes if node.scope in self._layers), None)

    def title(self, nodes: Nodes) -> str:
        return self.layer(nodes) or nodes[-1].name

    def located(self, nodes: Nodes) -> str:
        """The title and, for an op that has no name of its own, the layer before it."""
        if name := self.layer(nodes):
            return name
        node: Node | None = nodes[0]
        for _ in range(_LISTED):
            sources = [x.producer for x in node.inputs if x.role is Role.ACTIVATION] if node else []
            node = sources[0] if len(sources) == 1 else None
            if node and nodes[-1].place is Place.OP and (before := self.layer((node,))):
                return f"{nodes[-1].name} (after {before})"
        return nodes[-1].name


def shared_scope(nodes: Nodes) -> str:
    return "/".join(reduce(common_scope, (node.scope for node in nodes)))
