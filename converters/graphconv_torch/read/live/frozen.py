"""Undoes what `torch.jit.freeze` and `optimize_for_inference` hide: which constants are weights, and oneDNN's ops."""

from collections.abc import Collection, Iterator
from typing import Any

import torch

from graphconv.convert import OpUses, Roles, StoredTensor, Use, known
from graphconv_torch.program import Call, Program, Slot, slots_in

_ATEN_OPS = {
    "prim::MKLDNNHardSwish": "aten::hardswish",
    "prim::MKLDNNHardSigmoid": "aten::hardsigmoid",
    "prim::MKLDNNHardTanh": "aten::hardtanh",
    "prim::MKLDNNClamp": "aten::clamp",
    "prim::MKLDNNScalarMul": "aten::mul",
    "prim::MKLDNNLayerNorm": "aten::layer_norm",
}
_PRODUCTS = frozenset({"matmul", "mm", "addmm"})
_USES_BY_OP = {"add": Use.ADDED, "mul": Use.MULTIPLIED, **dict.fromkeys(("expand", "to", "clone", "cat"), Use.PASSED)}
_USES_BY_ARGUMENT = {"weight": Use.WEIGHT, "params": Use.WEIGHT, "bias": Use.BIAS, "running": Use.STATISTIC}


def script_nodes(block: Any) -> Iterator[Any]:
    for node in block.nodes():
        yield node
        for inner in node.blocks():
            yield from script_nodes(inner)


def replace_mkldnn_ops(graph: Any) -> None:
    """An optimised script calls oneDNN without the dispatcher. Put the ATen ops that it was made from back."""
    nodes = list(script_nodes(graph))
    if not any(node.kind() == "prim::ConstantMKLDNNTensor" for node in nodes):
        return
    for node in nodes:
        graph.setInsertPoint(node)
        results = _dense_results(graph, node)
        graph.setInsertPoint(graph.block())
        if results is not None:
            for old, new in zip(node.outputs(), results, strict=True):
                old.replaceAllUsesWith(new)
            node.destroy()


def _dense_results(graph: Any, node: Any) -> list[Any] | None:
    kind, inputs = node.kind().removesuffix("_"), list(node.inputs())
    if kind == "prim::ConstantMKLDNNTensor":
        return [graph.insertConstant(node.t("value").to_dense())]
    if kind in ("aten::to_mkldnn", "aten::to_dense"):
        return inputs[:1]
    if kind == "prim::BroadcastMKLDNNTensors":
        both = graph.insert("aten::broadcast_tensors", [_tensor_list(graph, inputs)])
        copies = [graph.insert("aten::__getitem__", [both, graph.insertConstant(index)]) for index in (0, 1)]
        return [graph.insert("aten::contiguous", [copy]) for copy in copies]
    if kind == "prim::mkldnn_convolution":
        return [graph.insert(f"aten::conv{inputs[1].toIValue().ndim - 2}d", inputs)]
    if kind in _ATEN_OPS:
        bounds = [graph.insertConstant(node.f(name)) for name in ("min_val", "max_val") if node.hasAttribute(name)]
        return [graph.insert(_ATEN_OPS[kind], inputs + bounds)]
    return None


def _tensor_list(graph: Any, tensors: list[Any]) -> Any:
    return graph.insertNode(graph.create("prim::ListConstruct", tensors)).output().setType(torch.ListType.ofTensors())


def restore_roles(program: Program, constants: Collection[Slot]) -> None:
    """Freezing turns a script's weights into constants. Tell the weights among `constants` by their use."""
    tensors = {slot: StoredTensor(tuple(known(dim) or 0 for dim in slot.shape or ()), slot.dtype) for slot in constants}
    roles = Roles(tensors, [_uses(call) for call in program.calls])
    for slot in constants:
        program.stored[slot] = program.stored[slot]._replace(role=roles.role(slot), trainable=False)


def _uses(call: Call) -> OpUses:
    op = call.op.removesuffix("_")
    usual = Use.PASSED if call.views else _USES_BY_OP.get(op, Use.OTHER)
    inputs = []
    for name, argument in call.args.items():
        use = next((use for word, use in _USES_BY_ARGUMENT.items() if word in name.split("_")), usual)
        if op in _PRODUCTS and name in ("other", "mat2"):
            use = Use.WEIGHT
        elif op == "addmm" and name == "self":
            use = Use.BIAS
        inputs += [(slot, use) for slot in slots_in([argument])]
    shape = call.results[0].shape
    return OpUses(call, inputs, call.results, features=known(shape[-1]) if op in _PRODUCTS and shape else None)
