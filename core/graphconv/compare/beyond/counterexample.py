"""Searches for an input on which the nets' outputs differ, by running both."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from graphconv.compare.beyond.conditions import traced_on
from graphconv.compare.check.evidence import Cause, Finding
from graphconv.compare.check.values import distance
from graphconv.compare.examination import Examination
from graphconv.compare.numeric.boundaries import numbers_in
from graphconv.compare.numeric.inputs import Variation, inputs_for_both, variations
from graphconv.compare.records import Counterexample
from graphconv.compare.view.axes import likely_layout
from graphconv.compare.view.ops import Op
from graphconv.errors import GraphconvError
from graphconv.ir import Array, Graph, Place
from graphconv.ir.dtypes import cast
from graphconv.loading import execute

_MOST_TRIES = 64
_PLAIN = 1e-2
"""A share of the output by which a difference is large enough to stop searching."""


def find_counterexample(cases: Sequence[tuple[Examination, Sequence[Finding]]]) -> Counterexample | None:
    """The first input that shows a plain difference, or else the one that shows the largest beyond rounding."""
    best, best_share = None, 0.0
    for examination, findings in cases:
        if not findings or not examination.inputs or not all(net.is_readable for net in examination.nets):
            continue
        partner = _as_callers_pair(examination, findings)
        best_share = max(best_share, min(200 * examination.spacing, _PLAIN / 2))
        for variation in islice(_candidates(examination, findings), _MOST_TRIES):
            if variation.is_extreme and best is not None:
                break
            for name, largest, share in _differences(examination, partner, variation.arrays):
                if share > best_share:
                    names = (node.outputs[0].name or node.name for node in examination.graphs[0].inputs)
                    best = Counterexample(
                        dict(zip(names, variation.arrays, strict=True)), variation.words, name, largest
                    )
                    best_share = share
            if best_share > _PLAIN:
                return best
    return best


def _as_callers_pair(examination: Examination, findings: Sequence[Finding]) -> dict[Op, Op]:
    """Where the order of the inputs or outputs is the difference, a caller still goes by that order."""
    partner = dict(examination.context.partner)
    for finding in findings:
        for a, _, b in finding.facts["moved"] if finding.cause is Cause.PORT_ORDER else []:
            partner[a], partner[b] = b, a
    return partner


def _candidates(examination: Examination, findings: Sequence[Finding]) -> Iterator[Variation]:
    net, arrays = examination.nets[0], list(examination.inputs[0])
    yield Variation(examination.when.removeprefix("for ") or "the input that the nets were compared on", arrays)
    numbers: list[float] = []
    for finding in findings:
        probe = finding.counterexample
        if probe and all(op in net.inputs for op in probe.inputs):
            with np.errstate(all="ignore"):
                yield Variation(
                    "a probe",
                    [cast(probe.inputs.get(op, x), op.dtype) for op, x in zip(net.inputs, arrays, strict=True)],
                )
        ops = [*(finding.ops or ()), *(op for each in finding.facts.get("regions", ()) for op in each.ops)]
        found = finding.facts.get("mismatch")
        if found and found.how in ("row", "element"):
            numbers.append(np.ravel(found.figures[0])[0])
        numbers += (abs(x) if abs(x) > 100 else x for op in ops for x in numbers_in(op))
    yield from variations(net, arrays, range(len(arrays)), numbers)


def _differences(
    examination: Examination, partner: dict[Op, Op], arrays: Sequence[Array]
) -> Iterator[tuple[str, float, float]]:
    """For each output, its name, the largest difference, and that as a share of the output."""
    nets = examination.nets
    inputs = inputs_for_both(nets, partner, dict(zip(nets[0].graph.inputs, arrays, strict=True)))
    try:
        ours, theirs = (_outputs(net.graph, own) for net, own in zip(nets, inputs, strict=True))
    except GraphconvError:  # the input lies outside what one of the nets takes
        return
    if (len(ours), len(theirs)) != (len(nets[0].outputs), len(nets[1].outputs)):
        return
    for op, a in zip(nets[0].outputs, ours, strict=True):
        b = theirs[nets[1].outputs.index(partner[op])] if op in partner else None
        if b is None or a.dtype.kind not in "biufc" or b.dtype.kind not in "biufc":
            continue
        layout = likely_layout(a.shape, b.shape)
        if layout is None:
            yield op.nodes[0].name, np.inf, np.inf
        else:
            with np.errstate(all="ignore"):
                yield op.nodes[0].name, *distance(layout.apply(a, b.shape), b)[:2]


def _outputs(graph: Graph, arrays: Sequence[Array]) -> list[Array]:
    graph = traced_on(graph, arrays)
    results = {node: own[0] for node, own in execute(graph, arrays) if node.place is Place.OUTPUT}
    return [results[node] for node in graph.outputs]
