"""A comparison from start to end: examine the nets, decide, apply what is allowed, and then put it into words."""

import filecmp
import math
import os
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from graphconv.collector import collector_paused
from graphconv.compare.allow import Allowance
from graphconv.compare.beyond import branches, sizes
from graphconv.compare.beyond.conditions import depends_on_data
from graphconv.compare.beyond.counterexample import find_counterexample, refutation
from graphconv.compare.beyond.unread import unread_weights
from graphconv.compare.check.context import WeightPair
from graphconv.compare.check.evidence import Cause, Finding
from graphconv.compare.comparison import Comparison
from graphconv.compare.examination import Examination, Request
from graphconv.compare.explain.report import Case, report, report_on_copies
from graphconv.compare.explain.statements import Explainer
from graphconv.compare.numeric.inputs import inputs_for_both
from graphconv.compare.options import Options
from graphconv.compare.verdict import decide, verdict_of, verdict_of_copies
from graphconv.convert import LoadOptions
from graphconv.convert.options import array_specs, merge_specs, shape_specs
from graphconv.errors import GraphconvError
from graphconv.files import PathLike, Replace, check_outputs, local_path, write_files
from graphconv.ir import Array, Graph, Node
from graphconv.loading import load_pair, match_shapes, prepare

_COUNTEREXAMPLE_MARK = b"graphconv counterexample"
_MANY_NODES = 2000
"""A smaller net is examined in full even if it is a copy, since that is quick and gives the errors of a run."""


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
    counterexample: str | os.PathLike[str] | None = None,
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
    `counterexample` names a .npz file for an input on which the outputs differ.
    `input` is `inputs` as the command line spells it, and the rest serve whichever net needs them to load.
    """
    for name, value in (("rtol", rtol), ("atol", atol)):
        if value is not None and not 0 <= value < math.inf:
            raise GraphconvError(f"{name} must be a number from 0 up, not {value}")
    if counterexample is not None and (static or ignore_weights):
        raise GraphconvError("a counterexample needs a run with the weights: leave out --static and --ignore-weights")
    names = _name_pairs(map)
    inputs = input if inputs is None else inputs
    specs = merge_specs(shape_specs(shapes), () if inputs is None else array_specs(inputs))
    shared = LoadOptions(specs, Path(weights) if weights else None, network, trust)
    graphs, given = _with_inputs(load_pair((a, b), shared, (LoadOptions(), LoadOptions())), inputs)
    sources = [file for graph in graphs for file in graph.source.files]
    if counterexample is not None:
        check_outputs([counterexample], inputs=sources, replace=_replaceable(counterexample))
    request = Request(Options(static, ignore_weights, rtol, atol), names, a is b or _are_one_file(*graphs))
    with collector_paused():
        patterns = [allow] if isinstance(allow, str) else list(allow)
        result = _compare(graphs, given, request, patterns, wants_counterexample=counterexample is not None)
    if counterexample is not None and (found := result.counterexample):
        content = {counterexample: lambda file: _write_arrays(file, found.inputs)}
        write_files(content, inputs=sources, replace=_replaceable(counterexample))
    return result


def pair_weights(a: Graph, b: Graph) -> list[WeightPair]:
    """The constants of each pair of ops, going by the architectures alone. B's are laid out as A's are."""
    graphs, _ = sizes.with_all_sizes(match_shapes(a, b))
    examination = Examination(graphs, Request(Options(ignore_weights=True), {}))
    examination.check()
    return examination.context.weights


def _compare(
    graphs: Sequence[Graph],
    given: Mapping[Node, Array],
    request: Request,
    patterns: list[str],
    wants_counterexample: bool,
) -> Comparison:
    graphs, notes = sizes.with_all_sizes(graphs)
    is_large = len(graphs[0].nodes) > _MANY_NODES and not (given or request.names or patterns)
    if is_large and (verdict := verdict_of_copies(*graphs)) == "same":
        return Comparison((graphs[0], graphs[1]), verdict=verdict, **report_on_copies(graphs, notes))
    allowance = Allowance(patterns, graphs)
    examinations = [_examine(graphs, request, given)]
    first, paths, conditions = examinations[0], None, []
    if any(map(depends_on_data, first.graphs)):
        paths = branches.Paths(first)
        examinations += [] if request.options.static or not first.inputs else paths.others()
        branches.doubt_path_effects(examinations)
        first.general += paths.one_sided()
        conditions = [each for examination in examinations for each in branches.conditions_of(examination)]
    if not request.options.ignore_weights:
        first.general += unread_weights(examinations, request.options)
    if not any(_case(each, allowance).decision.differences for each in examinations):
        resized = sizes.at_other_sizes(first)
        if isinstance(resized, Finding):
            first.general.append(resized)
        elif resized:
            examinations.append(_examine(resized, request, {}, "at other sizes"))

    cases = [_case(each, allowance) for each in (*examinations, *conditions)]
    if verdict_of([case.decision for case in cases]) == "undecided":
        cases = _settled_by_outputs(cases, allowance)
    verdict = verdict_of([case.decision for case in cases])
    notes += (f"no difference matches the allowed pattern {pattern}" for pattern in allowance.unused)
    result = Comparison(first.graphs, verdict=verdict, **report(cases, paths, notes))
    if wants_counterexample and verdict != "same":
        found = find_counterexample([(x.examination, x.decision.differences + x.decision.doubts) for x in cases])
        missing = [] if found else ["no input was found on which the outputs differ, so no counterexample was written"]
        result = replace(result, counterexample=found, notes=result.notes + missing)
    return result


def _examine(graphs: Sequence[Graph], request: Request, given: Mapping[Node, Array], when: str = "") -> Examination:
    examination, inputs, failure = Examination(graphs, request, when), [], None
    if examination.can_run or any(map(depends_on_data, graphs)):
        try:
            inputs = inputs_for_both(examination.nets, examination.context.partner, given)
            examination = branches.on_its_path(examination, inputs)
        except GraphconvError as error:
            inputs, failure = [], Finding(Cause.RUN_FAILED, (), (), facts={"reason": str(error)}, is_shown=False)
    examination.check(inputs, is_given=bool(given) or any(graph.source.example for graph in graphs))
    if failure:
        examination.general.append(failure)
    return examination


def _case(examination: Examination, allowance: Allowance) -> Case:
    explainer = Explainer(examination)

    def is_allowed(finding: Finding) -> bool:
        statement = explainer.statement(finding) if allowance else None
        return statement is not None and allowance.allows(finding, statement.kind, statement.message)

    return Case(examination, explainer, decide(examination, is_allowed))


def _settled_by_outputs(cases: list[Case], allowance: Allowance) -> list[Case]:
    """Outputs that differ say nothing once a difference has been allowed, since that may be their cause."""
    for place, case in enumerate([] if any(each.decision.allowed for each in cases) else cases):
        if finding := refutation(case.examination, case.decision.doubts):
            case.examination.general.append(finding)
            return [*cases[:place], _case(case.examination, allowance), *cases[place + 1 :]]
    return cases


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


def _with_inputs(graphs: Sequence[Graph], inputs: Any) -> tuple[list[Graph], dict[Node, Array]]:
    """The graphs, read again for the arrays' shapes if need be, and the array of each input. One net must take them."""
    fitted, errors = list(graphs), []
    given: dict[Node, Array] = {}
    for side, graph in enumerate([] if inputs is None else graphs):
        try:
            fitted[side], arrays = prepare(graph, inputs)
        except GraphconvError as error:
            errors.append(error)
            continue
        given.update(zip(fitted[side].inputs, arrays, strict=True))
        if fitted[side] is graph:  # the other net takes them from this one, in its own order and layout
            break
    if len(errors) == len(graphs):
        raise errors[0]
    return fitted, given


def _are_one_file(a: Graph, b: Graph) -> bool:
    """Whether both graphs were read from the same bytes."""
    ours, theirs = a.source.files, b.source.files
    if (
        a.source.trace_again
        or b.source.trace_again
        or not ours
        or len(ours) != len(theirs)
        or len(a.nodes) != len(b.nodes)
    ):
        return False
    pairs = zip(ours, theirs, strict=True)
    return all(x.is_file() and y.is_file() and filecmp.cmp(x, y, shallow=False) for x, y in pairs)


def _replaceable(path: PathLike) -> Replace:
    """A counterexample replaces an earlier one, but no other archive, which may hold weights."""
    if not local_path(path).is_file() or not zipfile.is_zipfile(local_path(path)):
        return Replace.REPORTS
    with zipfile.ZipFile(local_path(path)) as archive:
        return Replace.ANYTHING if archive.comment == _COUNTEREXAMPLE_MARK else Replace.REPORTS


def _write_arrays(file: IO[bytes], arrays: Mapping[str, Array]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = _COUNTEREXAMPLE_MARK
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
