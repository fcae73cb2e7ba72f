"""What TensorBoard's page needs of NodeDefs, as its parser and its layout behave."""

import re
from collections import Counter, defaultdict

_JAVASCRIPT = {"constructor", "__proto__", "toString", "valueOf", "hasOwnProperty", "__root__"}


def scopes_of(name):
    parts = name.split("/")
    return ["/".join(parts[:depth]) for depth in range(1, len(parts))]


def check_drawable(node_defs):
    names = [node.name for node in node_defs]
    assert len(set(names)) == len(names)
    assert not {scope for name in names for scope in scopes_of(name)} & set(names)
    ports = {node.name: len(node.attr["_output_shapes"].list.shape) for node in node_defs}
    for node in node_defs:
        assert all(node.name.split("/"))
        assert not re.search(r"""[:"'\\\n]|^\^|^__function_library__""", node.name)
        assert node.name.split("/")[0] not in _JAVASCRIPT
        assert node.op == "Const" or not re.search(r"Const|^[a-zA-Z]+Summary$|^NoOp$", node.op)
        assert not (node.op == "Const" and node.input)
        for edge in node.input:
            name, _, port = edge.partition(":")
            assert int(port or 0) < ports[name]
    assert not _stacked(node_defs)
    assert max(children(node_defs).values(), default=0) <= 150


def children(node_defs):
    """How many boxes each open group shows."""
    boxes = {box for node in node_defs if node.op != "Const" for box in (*scopes_of(node.name), node.name)}
    return Counter(box.rpartition("/")[0] for box in boxes)


def _stacked(node_defs):
    families = defaultdict(set)
    for node in node_defs:
        if node.input and node.op != "Output":
            scope, _, label = node.name.rpartition("/")
            match = re.fullmatch(r"(\D*)(\d+)", label, re.ASCII)
            families[scope, node.op, match[1] if match else label].add(int(match[2]) if match else 0)
    return [key for key, ids in families.items() if any(ids >= set(range(i, i + 5)) for i in ids)]
