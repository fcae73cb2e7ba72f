"""Sentences that say what a verdict covers, and notes for whoever calls the two nets."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from graphconv.compare.beyond.branches import Paths
from graphconv.compare.check.evidence import Evidence, behind
from graphconv.compare.examination import Examination
from graphconv.compare.explain.statements import source_line
from graphconv.compare.explain.words import listed, sizes
from graphconv.compare.view.constants import FLOAT32_SPACING, spacing
from graphconv.compare.view.ops import has_trait
from graphconv.display.numbers import plural
from graphconv.ops import Trait


def scope(examinations: Sequence[Examination], paths: Paths | None) -> Iterator[str]:
    first = examinations[0]
    options = first.request.options
    shapes = dict.fromkeys(", ".join(sizes(op.shape) for op in each.nets[0].inputs) for each in examinations)
    noun = "shapes" if len(first.nets[0].inputs) > 1 else "shape"
    yield f"The nets were compared for inputs of the {noun} {', and of '.join(shapes)}."
    if options.ignore_weights:
        yield "The values of the weights were not compared."
    elif options.static:
        yield "Neither net was run."
    yield from _precision(first)
    if options.rtol is not None or options.atol is not None:
        given = listed(
            f"{name} {value:g}" for name, value in (("rtol", options.rtol), ("atol", options.atol)) if value is not None
        )
        yield f"Numbers count as equal within {given}."
    if sampled := sum(check.evidence is Evidence.SAMPLED for check in behind(first.roots)):
        yield f"{plural(sampled, 'part')} that could not be proved equal agreed on samples."
    if masks := {op.nodes[0].name for each in examinations for op in each.context.assumed_binary}:
        yield f"The nets agree for masks of 0 and 1 in {listed(sorted(masks))}, and not for other values there."
    ops = [op for each in examinations for op in each.nets[0].ops]
    if any(op.kind == "mask" for op in ops):
        yield "Queries whose keys are all masked were compared only where the input had some."
    if any(has_trait(op.kind, Trait.RANDOM) for op in ops):
        yield "Random ops were compared by their settings, and not by the numbers that they draw."
    if paths:
        yield from _branches(paths)


def _precision(first: Examination) -> Iterator[str]:
    prepared = first.prepared
    if prepared.quantised is not None:
        yield f"{'AB'[prepared.quantised]} is quantised, so it was compared as the float net that it was made from."
    coarse = [
        (side, dtype) for side, dtype in zip("AB", prepared.precisions, strict=True) if spacing(dtype) > FLOAT32_SPACING
    ]
    if coarse:
        types = listed(f"{side} computes in {dtype}" for side, dtype in coarse)
        yield f"{types}, so the nets were compared at that precision."
    elif prepared.quantised is None and first.spacing > FLOAT32_SPACING:
        origins = (each.origin for net in first.nets for op in net.ops for each in op.constants)
        stored = {
            each.weight.dtype or ""
            for each in origins
            if each.weight and (each.quanta or each.spacing > FLOAT32_SPACING)
        }
        yield f"Weights that were kept in a lower precision ({listed(sorted(stored))}) were compared at that precision."


def _branches(paths: Paths) -> Iterator[str]:
    places: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
    for key, branch in paths.branches.items():
        if branch.seen.dtype != bool:
            sentence = (
                "{} reads numbers from the data at {}. What its code does with them was compared on a few inputs."
            )
        elif paths.is_settled(key):
            sentence = "{} branches on the data at {}. Both ways were compared."
        else:
            sentence = "{} branches on the data at {}. Only the way that the example took was compared."
        places[key[0], sentence].append(source_line(branch.location) or branch.value.source_name)
    yield from (sentence.format("AB"[side], listed(dict.fromkeys(own))) for (side, sentence), own in places.items())
    if not paths.branches:
        yield "The data decides the size of some tensors, so the code was traced on several inputs."


def notes_on_ports(first: Examination) -> Iterator[str]:
    """Where the caller of B must do otherwise than the caller of A."""
    a, b = first.nets
    partner = first.context.partner
    for ours, theirs in ((a.inputs, b.inputs), (a.outputs, b.outputs)):
        places = {op: place for place, op in enumerate(theirs)}
        pairs = [(op, partner[op]) for op in ours if op in partner]
        if any(places[x[1]] > places[y[1]] for x, y in pairwise(pairs)):
            named = listed(f"{x.nodes[0].name} is B's {y.nodes[0].name}" for x, y in pairs)
            yield f"the {ours[0].kind}s come in another order: A's {named}"
        for x, y in pairs:
            if x.shape != y.shape and x.size and x.size == y.size:
                yield f"the {x.kind} {x.nodes[0].name} is {sizes(x.shape)} in A and {sizes(y.shape)} in B"
            if x.dtype != y.dtype and x.dtype and y.dtype:
                yield f"the {x.kind} {x.nodes[0].name} has the type {x.dtype} in A and {y.dtype} in B"
