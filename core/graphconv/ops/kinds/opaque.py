"""The kind for an op whose output types and cost its converter knows, but which has no NumPy rule."""

from graphconv.ops.kind import Cost, Kind, define

define(
    Kind(
        "opaque",
        lambda *_, types, **__: list(types),
        lambda *_, macs, flops, **__: Cost(macs, flops),
        None,
        {"macs": 0, "flops": 0},
        folds=False,
    )
)
