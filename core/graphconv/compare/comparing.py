"""The steps of a comparison: canonical forms, alignment, a run of both nets, the judge, the answer."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from graphconv.collector import collector_paused
from graphconv.compare import native, summary
from graphconv.compare.alignment import Alignment
from graphconv.compare.context import Context
from graphconv.compare.ends import align
from graphconv.compare.findings import Finding, Options, Tolerance
from graphconv.compare.form import Op
from graphconv.compare.judge import Judge
from graphconv.compare.native import Inputs
from graphconv.compare.result import Comparison, Difference, Pair
from graphconv.compare.rules import canonical
from graphconv.compare.wording import describe
from graphconv.convert import LoadOptions
from graphconv.convert.options import merge_specs, shape_specs
from graphconv.errors import GraphconvError
from graphconv.ir import Graph, TensorType, is_static, known, shape_text
from graphconv.ir.dtypes import cast
from graphconv.pairing import load_pair
from graphconv.running import array_specs

_ASSUMED_SIZE = 64
_FEW = 3


def diff(
    a: Any,
    b: Any,
    *,
    inputs: Any = None,
    input: Any = None,
    static: bool = False,
    ignore_weights: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    map: Mapping[str, str] | Iterable[str] = (),
    allow: str | Iterable[str] = (),
    shapes: Any = None,
    weights: str | os.PathLike[str] | None = None,
    network: str | None = None,
    trust: bool = False,
) -> Comparison:
    """Tell whether two nets are the same and, if not, which layers differ.

    `a` and `b` are graphs, or anything that `graphconv.load` takes. Both run on `inputs` (an array, a list or a dict
    of them), or else on a traced module's example or on seeded values; with `static` neither runs. `ignore_weights`
    compares the architectures alone. `rtol` and `atol` replace the tolerances that follow from the dtypes. `map` pairs
    inputs, outputs or layers of A with B's by name, and `allow` accepts the differences that its patterns match.
    `input` is `inputs` as the command line spells it, and the rest serve whichever net needs them to load.
    """
    for name, value in (("rtol", rtol), ("atol", atol)):
        if value is not None and not 0 <= value < math.inf:
            raise GraphconvError(f"{name} must be a number from 0 up, not {value}")
    options = Options(static, ignore_weights, Tolerance(rtol, atol))
    patterns, names = [allow] if isinstance(allow, str) else list(allow), _name_pairs(map)
    inputs = input if inputs is None else inputs
    specs = merge_specs(shape_specs(shapes), () if inputs is None else array_specs(inputs))
    shared = LoadOptions(specs, Path(weights) if weights else None, network, trust)
    graphs, given = native.bind(load_pair((a, b), shared, (LoadOptions(), LoadOptions())), inputs)
    with collector_paused():
        return _compare(graphs, given, options, names, patterns)


def _name_pairs(given: Mapping[str, str] | Iterable[str]) -> dict[str, str]:
    if isinstance(given, Mapping):
        return dict(given)
    pairs = {}
    for text in [given] if isinstance(given, str) else given:
        left, _, right = text.partition("=")
        if not left or not right:
            raise GraphconvError(f"cannot read the map {text!r}: write NAME_A=NAME_B")
        pairs[left] = right
    return pairs


def _with_all_sizes(graphs: tuple[Graph, Graph]) -> tuple[tuple[Graph, Graph], list[str]]:
    """A dimension that both nets leave open gets a size, since rewriting and running take numbers."""
    bound, notes = list(graphs), []
    for side, graph in enumerate(graphs):
        values = [node.outputs[0] for node in graph.inputs]
        if open_input := next((value for value in values if not is_static(value.shape)), None):
            problem = f"the input {open_input.name} of {'AB'[side]} is {shape_text(open_input.shape)}"
            if graph.reshaped is None or any(value.shape is None for value in values):
                raise GraphconvError(f"{problem}: give --shape or --input")
            sized = [TensorType(tuple(known(dim) or _ASSUMED_SIZE for dim in x.dims), x.dtype) for x in values]
            try:
                bound[side] = graph.reshaped(sized)
            except GraphconvError as error:
                raise GraphconvError(f"{problem}: give --shape or --input") from error
            notes = [f"open dimensions are taken as {_ASSUMED_SIZE}; --shape or --input sets others"]
    return (bound[0], bound[1]), notes


def _aligned(
    graphs: Sequence[Graph], options: Options, names: dict[str, str], notes: list[str]
) -> tuple[Alignment, Inputs]:
    """The alignment, and the inputs that it holds fixed."""
    forms = [canonical(graph) for graph in graphs]
    alignment = align(forms[0], forms[1], not options.ignore_weights, names)
    fixed: Inputs = {}
    for side, form in zip("AB", forms, strict=True):
        for op, array in native.branch_inputs(form):
            other = alignment.partner.get(op)
            if other is not None and other.size == op.size and op.nodes[0] not in fixed:
                fixed |= {op.nodes[0]: array, other.nodes[0]: cast(array.reshape(other.shape), other.dtype)}
                notes.append(
                    f"{side} took a branch because {op.nodes[0].name} was all ones, so the nets are compared for "
                    "that alone: give one that holds zeros to check how they mask"
                )
    if fixed:
        ends = {node.name for node in fixed}
        names = {left: right for left, right in names.items() if left not in ends}
        alignment = align(canonical(graphs[0], fixed), canonical(graphs[1], fixed), not options.ignore_weights, names)
    return alignment, fixed


def _compare(
    graphs: tuple[Graph, Graph], given: Inputs, options: Options, names: dict[str, str], allow: list[str]
) -> Comparison:
    graphs, notes = _with_all_sizes(graphs)
    alignment, fixed = _aligned(graphs, options, names, notes)
    context = Context(alignment, options)
    apart = summary.is_unrelated(context)

    def in_short(*findings: Finding) -> Comparison:
        return _answer(graphs, context, list(findings), [], notes, allow)

    if quantised := summary.quantised_on_the_fly(context):
        return in_short(*quantised)
    if apart and not summary.ends_fit(context):
        return in_short(summary.unrelated(context))
    if not options.static and not options.ignore_weights and all(form.is_readable for form in alignment.forms):
        context.native.run(alignment.forms, alignment.partner, given, fixed)
    judge = Judge(context)
    findings = judge.run()
    if apart and sum(finding.sure for finding in findings) > _FEW:
        return in_short(summary.unrelated(context))
    notes += [*context.native.failures, *summary.notes_on_ends(context)]
    pairs = [_pair(a, b, judge.errors.get(a), context) for a, b in alignment.pairs]
    return _answer(graphs, context, findings, pairs, notes, allow)


def _answer(
    graphs: tuple[Graph, Graph],
    context: Context,
    findings: list[Finding],
    pairs: list[Pair],
    notes: list[str],
    allow: list[str],
) -> Comparison:
    differences, undecided = summary.summarise(findings, context)
    allowed: list[Difference] = []
    for pattern in allow:
        allows = summary.allowance(pattern, graphs)
        if not any(allows(each) for each in (*differences, *allowed)):
            notes.append(f"no difference matches the allowed pattern {pattern}")
        allowed += filter(allows, differences)
        differences = [each for each in differences if not allows(each)]
    return Comparison(graphs, differences, undecided, pairs, list(context.parameters), allowed, notes)


def _pair(a: Op, b: Op, error: float | None, context: Context) -> Pair:
    ours, theirs = ([node.name for node in op.all_nodes] for op in (a, b))
    titles = context.names[0].title(a.nodes) + a.part, context.names[1].title(b.nodes) + b.part
    return Pair(ours, theirs, error, *titles, describe(a).removeprefix("the "))
