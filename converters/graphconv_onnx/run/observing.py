"""Finds out what a run did: the sizes, the branches and the trip counts that its data decided.

onnxruntime's profile lists each op as it ends, with the shapes of its results, inside loops and branches too.
"""

from __future__ import annotations

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from graphconv.convert import Array
from graphconv_onnx.read.linking import Net
from graphconv_onnx.read.model import Body, Op
from graphconv_onnx.read.tensors import Tensor
from graphconv_onnx.run.naming import node_name, output_copies
from graphconv_onnx.run.session import Kernel, Session


class OpRun(NamedTuple):
    """One time that an op ran."""

    shapes: tuple[tuple[int, ...], ...]
    """Of the tensors that it gave."""
    bodies: dict[str, list[BodyRun]]
    """For each of its bodies, every time that the body ran."""


BodyRun: TypeAlias = dict[Op, OpRun]
"""One time that a body ran. It lacks the ops that onnxruntime replaced by their definitions."""


def observe(net: Net, inputs: Sequence[Array]) -> BodyRun:
    """Run the net once, and give the run of its main graph."""
    # onnxruntime runs every op whatever is asked for, and a model must have an output.
    token = Op("Constant", [], ["the run:done"], {"value": Tensor("", (), "bool", computed=np.array(True).view)})
    with tempfile.TemporaryDirectory() as folder:
        session = Session(net, [*net.graph.ops, token], inputs, {token.outputs[0]: None}, folder=Path(folder))
        session.run()
        return _runs(net, session.recorded_runs()[0])


def _runs(net: Net, kernels: Sequence[Kernel]) -> BodyRun:
    ops = {node_name(op): op for op in net.ops}
    unclaimed: defaultdict[str, list[OpRun]] = defaultdict(list)  # by name, since the op that holds them last ended

    def claim(body: Body, times: int) -> list[BodyRun]:
        runs: list[BodyRun] = [{} for _ in range(times)]
        for inner in body.ops:
            for run, inner_run in zip(runs, unclaimed.pop(node_name(inner), ()), strict=False):
                run[inner] = inner_run
        return runs

    for name, _, shapes in kernels:
        bodies = {}
        if name in ops:
            for part, body in ops[name].bodies.items():
                # Each run of a body copies each of its outputs once.
                copies = [unclaimed.pop(node_name(copy), []) for copy in output_copies(body)]
                bodies[part] = claim(body, max(map(len, copies), default=0))
        unclaimed[name].append(OpRun(shapes, bodies))
    return claim(net.graph, 1)[0]
