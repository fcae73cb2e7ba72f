"""The steps of a comparison: canonical forms, alignment, a run of both nets, the judge, the answer."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from graphconv.compare import native, summary
from graphconv.compare.ends import align
from graphconv.compare.findings import Options, Tolerance
from graphconv.compare.judge import Judge
from graphconv.compare.pairs import Context
from graphconv.compare.probing import Prober
from graphconv.compare.result import Comparison, Difference, Pair
from graphconv.compare.rules import canonical
from graphconv.compare.wording import Names, describe
from graphconv.convert import LoadOptions
from graphconv.errors import GraphconvError
from graphconv.ir import Graph
from graphconv.pairing import load_pair, match_shapes


def diff(
    a: Any,
    b: Any,
    *,
    inputs: Any = None,
    static: bool = False,
    ignore_weights: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    map: Mapping[str, str] | Iterable[str] = (),
    allow: str | Iterable[str] = (),
) -> Comparison:
    """Tell whether two nets are the same and, if not, which layers differ.

    `a` and `b` are graphs, or anything that `graphconv.load` takes. Both run on `inputs` (an array, a list or a dict
    of them), or else on a traced module's example or on seeded values; with `static` neither runs. `ignore_weights`
    compares the architectures alone. `rtol` and `atol` replace the tolerances that follow from the dtypes. `map` pairs
    inputs, outputs or layers of A with B's by name, and `allow` accepts the differences that its patterns match.
    """
    for name, value in (("rtol", rtol), ("atol", atol)):
        if value is not None and not 0 <= value < math.inf:
            raise GraphconvError(f"{name} must be a number from 0 up, not {value}")
    graphs = (a, b)
    if not isinstance(a, Graph) or not isinstance(b, Graph):
        graphs = load_pair((a, b), LoadOptions(), (LoadOptions(), LoadOptions()))
    (first, given_a), (second, given_b) = native.bind(graphs, inputs)
    graphs = (first, second) if given_a and given_b else match_shapes(first, second)
    given = [
        arrays if graph is bound else None
        for graph, bound, arrays in zip(graphs, (first, second), (given_a, given_b), strict=True)
    ]
    options = Options(static, ignore_weights, Tolerance(rtol, atol))
    return _compare(graphs, given, options, _name_pairs(map), [allow] if isinstance(allow, str) else list(allow))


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


def _compare(
    graphs: tuple[Graph, Graph], given: Any, options: Options, names: dict[str, str], allow: list[str]
) -> Comparison:
    forms = [canonical(graph) for graph in graphs]
    alignment = align(forms[0], forms[1], not options.ignore_weights, names)
    values = native.NativeValues()
    context = Context(
        alignment, Prober(alignment.partner, values, options), options, (Names(graphs[0]), Names(graphs[1]))
    )
    readable = all(constant.available for form in forms for op in form.ops for constant in op.constants)
    if readable and not options.static and not options.ignore_weights:
        values.run(forms, alignment.partner, given)
    judge = Judge(context, values)
    findings = judge.run()
    if summary.is_unrelated(context) and sum(finding.sure for finding in findings) > 2:
        findings = [summary.unrelated(context)]
    differences, undecided = summary.summarise(findings, context)
    notes = list(values.failures)
    allowed: list[Difference] = []
    for pattern in allow:
        allows = summary.allowance(pattern, graphs)
        if not any(allows(each) for each in (*differences, *allowed)):
            notes.append(f"no difference matches the allowed pattern {pattern}")
        allowed += filter(allows, differences)
        differences = [each for each in differences if not allows(each)]
    pairs = [
        Pair(
            [node.name for node in a.all_nodes],
            [node.name for node in b.all_nodes],
            judge.errors.get(a),
            context.names[0].title(a.nodes),
            context.names[1].title(b.nodes),
            describe(a),
        )
        for a, b in alignment.pairs
    ]
    return Comparison(graphs, differences, undecided, pairs, list(context.parameters), allowed, notes)
