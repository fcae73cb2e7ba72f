"""Nets for the reports' tests."""

from graphconv.convert import GraphBuilder
from graphconv.ir import Role, TensorType
from tests.graphs import apply, dense, weight


def start(*shape, dtype="float32"):
    builder = GraphBuilder("test")
    return builder, builder.input("x", shape, dtype)


def finish(builder, *outputs):
    for value in outputs:
        builder.output(value)
    return builder.finish()


def stored(builder, array, label="weight", role=Role.PARAMETER):
    return builder.stored(role, label, TensorType(array.shape, array.dtype.name), lambda: array, scope=())


def conv(builder, x, *kernel, name=None, scope=(), kind="conv", **window):
    """As many channels out as in, and weights of one."""
    w = weight(builder, scope, (x.dims[1], x.dims[1], *kernel))
    return apply(builder, kind, x, w, scope=scope, name=name, **window)


def mystery(builder, x, scope=(), shape=None):
    """An op that has no rule."""
    return builder.op("Mystery", [x], None, outputs=[TensorType(shape, x.dtype)], scope=scope)[0]


def stack(blocks=12, head="head"):
    """8 features to 16; blocks of 16 to 64 and back; then a head to 4. At batch 2, MACs are twice the params."""
    builder, x = start(2, 8)
    x = dense(builder, x, ("stem",), 16)
    for index in range(blocks):
        scope = ("body", str(index))
        y = apply(builder, "relu", dense(builder, x, (*scope, "up"), 64), scope=scope)
        x = apply(builder, "add", x, dense(builder, y, (*scope, "down"), 16), scope=scope)
    return finish(builder, dense(builder, x, (head,), 4))


def by_name(report):
    return {node["name"]: node for node in report.to_dict()["nodes"]}
