"""Finds the one cause behind several findings, or sees that they cancel."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from graphconv.compare.context import Context
from graphconv.compare.evaluation import folded
from graphconv.compare.findings import Finding, Hold
from graphconv.compare.form import LAYERS, Op, Stage, joined
from graphconv.compare.tensors import numbers, room_for
from graphconv.compare.wording import uses_batch_statistics
from graphconv.ir import Node

Findings: TypeAlias = dict[Op, list[Finding]]
"""By the op of A at which they were made."""


def spread_doubt(findings: list[Finding], static: bool) -> None:
    """What lies next to an unsettled spelling may be part of it. Unprobed, so may two changes that could cancel."""
    factors = {finding.kind for finding in findings if finding.topic == "factor"}
    orders = {finding.a for finding in findings if finding.topic == "order"}
    biases = {finding.kind for finding in findings if finding.topic == "bias"}
    cancelling = static and (len(factors) > 1 or len(biases) > 1 or len(orders) > 1)
    if cancelling or any(not finding.sure and finding.topic != "no weights" for finding in findings):
        for finding in findings:
            finding.sure &= finding.hold is not Hold.SOFT or finding.kind == "shape"


def doubt_neighbours(here: list[Finding], before: list[Finding]) -> None:
    """Unprobed, other ops in two places in a row may be one thing in other words, as a scaled ELU is a SELU."""
    here, before = ([x for x in found if _is_about_ops(x)] for found in (here, before))
    if (here and before) or (len(here) > 1 and any(finding.kind == "operator" for finding in here)):
        for finding in here + before:
            finding.sure = False


def _is_about_ops(finding: Finding) -> bool:
    plain = finding.hold is Hold.SOFT and finding.topic != "explained" and not finding.is_about_weights
    return plain and finding.kind in ("operator", "missing", "extra", "attribute")


def join_moved(findings: list[Finding], context: Context) -> None:
    """A normalisation that is extra here and missing just after has moved, or the op before it has gone."""
    for first, second in pairwise(findings):
        if {first.kind, second.kind} != {"missing", "extra"} or len(first.stages) != 1:
            continue
        if not any(_is_same_stage(first.stages[0], stage, context) for stage in second.stages):
            continue
        first.topic = "explained"
        if second.shorter:
            second.text = second.shorter
        else:
            early, late = "AB" if first.kind == "missing" else "BA"
            second.a, second.b = (first.a, second.b) if early == "A" else (second.a, first.b)
            second.kind, second.topic = "wiring", ""
            second.text = f"the order differs: {early} has its {first.subject} earlier than {late}"


def _is_same_stage(a: Stage, b: Stage, context: Context) -> bool:
    if a.kind != b.kind or not math.isclose(a.epsilon, b.epsilon, rel_tol=1e-5):
        return False
    pairs = list(zip(a.constants, b.constants, strict=True))
    if context.options.ignore_weights or not all(x.available and y.available for x, y in pairs):
        return True
    tolerance = context.options.tolerance
    return all(
        x.size == y.size and room_for(tolerance, x, y).fits(numbers(x).ravel(), numbers(y).ravel()) for x, y in pairs
    )


def allow_for_merged_biases(findings: Findings, context: Context) -> None:
    """Layers that are only ever added up may share out their biases in any way."""
    readers, partner = context.alignment.a.readers, context.partner
    biased = [op for op, found in findings.items() if any(finding.topic == "bias" for finding in found)]
    for total in {readers[op][0][0] for op in biased if readers[op]}:
        terms = (x.op for x in total.edges if x.op.kind in LAYERS and x.is_plain and x.op in partner)
        layers = [op for op in terms if len(readers[op]) == 1 == len(context.alignment.b.readers[partner[op]])]
        if total.kind == "add" and len(layers) > 1 and _biases_add_up(layers, [partner[op] for op in layers], context):
            for op in layers:
                findings[op] = [finding for finding in findings.get(op, ()) if finding.topic != "bias"]


def _biases_add_up(ours: list[Op], theirs: list[Op], context: Context) -> bool:
    constants = [x for op in ours + theirs for stage in op.stages for x in stage.constants]
    if len({x.shape for x in constants if x.size > 1}) > 1:
        return False
    if context.options.ignore_weights or not all(constant.available for constant in constants):
        return all(any(op.stages for op in ops) for ops in (ours, theirs))
    parts = [[folded(op.stages) for op in ops] for ops in (ours, theirs)]
    a, b = (np.asarray(sum(shift for _, shift, _ in side)) for side in parts)
    room = room_for(context.options.tolerance, *constants)
    return room._replace(atol=room.rtol * sum(terms for _, _, terms in parts[0]) + room.atol).fits(a, b)


def explain_training_mode(findings: Findings, context: Context) -> None:
    """Batch statistics on one side show as a normalisation too many, and as a layer that lacks one."""
    for side, form in enumerate(context.alignment.forms):
        naming: dict[Node, list[Finding]] = {}
        for finding in (finding for found in findings.values() for finding in found):
            for node in (finding.a, finding.b)[side]:
                naming.setdefault(node, []).append(finding)
        for norm in filter(uses_batch_statistics, form.ops):
            involved = naming.get(norm.nodes[0], [])
            if not involved or (norm in context.partner and uses_batch_statistics(context.partner[norm])):
                continue
            source = context.of_a(norm.edges[0].op)
            if source and source.kind in LAYERS:
                involved = [*involved, *filter(_may_be_a_norm, findings.get(source, ()))]
            for finding in involved:
                finding.topic = "explained"
            first, other = involved[0], joined(*((x.b, x.a)[side] for x in involved[::-1]))
            first.a, first.b = (other, norm.nodes) if side else (norm.nodes, other)
            first.kind, first.sure, first.topic, first.titled, first.lead = "attribute", True, "training", True, side
            first.text = (
                f"{'AB'[side]}'s batch normalisation is in training mode: it uses the batch's own statistics, "
                f"where {'BA'[side]} uses stored ones"
            )


def _may_be_a_norm(finding: Finding) -> bool:
    return finding.kind in ("missing", "extra") or finding.topic in ("bias", "channels")


def unpaired_ends(context: Context) -> Iterator[Finding]:
    alignment = context.alignment
    for side, (form, other) in enumerate((alignment.forms, alignment.forms[::-1])):
        readers = (alignment.a, alignment.b)[side].readers
        for op in (*form.inputs, *form.outputs):
            if op not in context.partner and (op.kind == "output" or readers[op]):
                ends = other.inputs if op.kind == "input" else other.outputs
                nodes = (op.nodes, ends[0].nodes if ends else tuple(other.graph.nodes[:1]))
                text = f"{'BA'[side]} lacks {'AB'[side]}'s {op.kind} {op.nodes[0].name}"
                yield Finding(("missing", "extra")[side], nodes[side], nodes[1 - side], text, titled=False)
