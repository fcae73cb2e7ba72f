"""Searches for an input of the whole nets on which their outputs differ."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from graphconv.compare.beyond.conditions import traced_on
from graphconv.compare.check.evidence import Cause, Finding, Offset
from graphconv.compare.check.values import distance
from graphconv.compare.examination import Examination
from graphconv.compare.numeric.boundaries import numbers_in
from graphconv.compare.numeric.inputs import Variation, extreme_variations, inputs_for_both, is_binary, variations
from graphconv.compare.records import Counterexample
from graphconv.compare.view.axes import likely_layout
from graphconv.compare.view.constants import FLOAT32_SPACING
from graphconv.compare.view.ops import Op, has_trait
from graphconv.errors import GraphconvError
from graphconv.ir import Array, Graph, Place
from graphconv.ir.dtypes import cast
from graphconv.loading import execute
from graphconv.ops import Trait
from graphconv.passes.engine import joined

_MOST_TRIES, _FEWEST_TRIES = 64, 4
_MOST_ELEMENTS = 2**27
"""Of all the runs that nobody asked for."""
_PLAIN = 1e-2
"""A share of the output by which a difference is large enough to stop searching."""
_JITTER = 1e-6
_BEYOND_JITTER = 30


class _Gap(NamedTuple):
    """How far the nets lie apart at one output."""

    output: Op
    largest: float
    share: float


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
            for gap in _gaps(examination, partner, variation.arrays):
                if gap.share > best_share:
                    best, best_share = _counterexample(examination, variation, gap), gap.share
            if best_share > _PLAIN:
                return best
    return best


def refutation(examination: Examination, doubts: Sequence[Finding]) -> Finding | None:
    """Where the layers leave doubts, an ordinary input on which the outputs lie far apart settles them."""
    doubts = [each for each in doubts if (each.a or each.b) and each.cause is not Cause.DRIFT]
    ops, options = [op for net in examination.nets for op in net.ops], examination.request.options
    runs = examination.context.runs
    if not doubts or runs is None or runs.failures or examination.spacing > FLOAT32_SPACING:
        return None
    if any(has_trait(op.kind, Trait.RANDOM) for op in ops):
        return None
    tries = min(max(_MOST_ELEMENTS // sum(op.size or 1 for op in ops), _FEWEST_TRIES), _MOST_TRIES)
    fair = (each for each in _candidates(examination, doubts) if _is_fair(examination, each))
    for variation in islice(fair, tries):
        for gap in _gaps(examination, examination.context.partner, variation.arrays):
            is_plain = gap.share > max(_PLAIN, options.rtol or 0) and gap.largest > (options.atol or 0)
            if is_plain and gap.largest > _BEYOND_JITTER * _sensitivity(examination, variation.arrays, gap.output):
                suspects = [each for each in doubts if each.cause is not Cause.UNCHECKED] or doubts
                a, b = joined(*(each.a for each in suspects)), joined(*(each.b for each in suspects))
                facts = {"found": _counterexample(examination, variation, gap), "suspects": suspects}
                return Finding(Cause.OUTPUTS, a, b, facts=facts, offset=Offset.NOTHING)
    return None


def _is_fair(examination: Examination, variation: Variation) -> bool:
    """Whether a user could give this input: its numbers are ordinary, and its masks hold only 0 and 1."""
    inputs = zip(examination.nets[0].inputs, examination.inputs[0], variation.arrays, strict=True)
    masks = [array for op, example, array in inputs if is_binary(example) or op in examination.context.assumed_binary]
    is_finite = all(np.isfinite(array).all() for array in variation.arrays if array.dtype.kind == "f")
    return not variation.is_extreme and is_finite and all(map(is_binary, masks))


def _sensitivity(examination: Examination, arrays: Sequence[Array], output: Op) -> float:
    """How far an output of A moves if its inputs change by little more than rounding."""
    random, net = np.random.default_rng(0), examination.nets[0]
    nudged = [
        np.asarray(x * random.normal(1, _JITTER, x.shape), x.dtype) if x.dtype.kind == "f" and not is_binary(x) else x
        for x in arrays
    ]
    try:
        before, after = (_outputs(net.graph, each)[net.outputs.index(output)] for each in (arrays, nudged))
    except (GraphconvError, IndexError):
        return np.inf
    with np.errstate(all="ignore"):
        return distance(before, after).largest if before.shape == after.shape else np.inf


def _counterexample(examination: Examination, variation: Variation, gap: _Gap) -> Counterexample:
    names = (node.outputs[0].name or node.name for node in examination.graphs[0].inputs)
    inputs = dict(zip(names, variation.arrays, strict=True))
    return Counterexample(inputs, variation.words, gap.output.nodes[0].name, gap.largest)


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
        if finding.cause is Cause.OUTPUTS:
            yield Variation(finding.facts["found"].description, list(finding.facts["found"].inputs.values()))
        probe = finding.counterexample
        if probe and all(op in net.inputs for op in probe.inputs):
            with np.errstate(all="ignore"):
                probed = [cast(probe.inputs.get(op, x), op.dtype) for op, x in zip(net.inputs, arrays, strict=True)]
            yield Variation("a probe", probed)
        ops = [*(finding.ops or ()), *(op for each in finding.facts.get("regions", ()) for op in each.ops)]
        found = finding.facts.get("mismatch")
        if found and found.how in ("row", "element"):
            numbers.append(np.ravel(found.figures[0])[0])
        numbers += (abs(x) if abs(x) > 100 else x for op in ops for x in numbers_in(op))
    yield from variations(net, arrays, range(len(arrays)), numbers)
    yield from extreme_variations(net, arrays, range(len(arrays)))


def _gaps(examination: Examination, partner: dict[Op, Op], arrays: Sequence[Array]) -> Iterator[_Gap]:
    nets = examination.nets
    inputs = inputs_for_both(nets, partner, dict(zip(nets[0].graph.inputs, arrays, strict=True)))
    try:
        ours, theirs = (_outputs(net.graph, own) for net, own in zip(nets, inputs, strict=True))
    except GraphconvError:  # the input lies outside what one of the nets takes
        return
    if (len(ours), len(theirs)) != (len(nets[0].outputs), len(nets[1].outputs)):
        return
    of_b = dict(zip(nets[1].outputs, theirs, strict=True))
    for op, a in zip(nets[0].outputs, ours, strict=True):
        b = of_b[partner[op]] if op in partner else None
        if b is None or a.dtype.kind not in "biufc" or b.dtype.kind not in "biufc":
            continue
        layout = likely_layout(a.shape, b.shape)
        if layout is None:
            yield _Gap(op, np.inf, np.inf)
        else:
            with np.errstate(all="ignore"):
                error = distance(layout.apply(a, b.shape), b)
            yield _Gap(op, error.largest, error.share)


def _outputs(graph: Graph, arrays: Sequence[Array]) -> list[Array]:
    graph = traced_on(graph, arrays)
    results = {node: own[0] for node, own in execute(graph, arrays) if node.place is Place.OUTPUT}
    return [results[node] for node in graph.outputs]
