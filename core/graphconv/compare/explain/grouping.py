"""Tells one cause once. Each rule takes statements in data-flow order, and merges those that have one cause."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TypeAlias

from graphconv.compare.check.evidence import Cause, Finding
from graphconv.compare.explain import weights
from graphconv.compare.explain.statements import WEIGHT_OPTIONS, Explainer, Statement
from graphconv.compare.explain.words import describe, listed, sizes, stage_words
from graphconv.compare.view.ops import LAYERS, Net, Op, Stage
from graphconv.display.numbers import plural

Statements: TypeAlias = list[Statement]

_FEWEST_REPEATS = 3
_RELATED = 0.3
_EFFECTS = (Cause.SHAPE, Cause.WEIGHT_SHAPE, Cause.ARRANGEMENT)


def grouped(statements: Statements, explainer: Explainer, are_differences: bool) -> Statements:
    is_plain = len(statements) == 1 and _finding(statements[0]).cause is not Cause.SHAPE
    if are_differences and statements and not is_plain and are_unrelated(explainer):
        return [_unrelated(statements, explainer)]
    statements = _merge(statements, lambda each: (each.message, _finding(each).ops or each.a[:1]), _first)
    for rule in (_effects_within_a_pair, _padding_apart, _parts_of_a_layer, _moved_stages):
        statements = rule(statements, explainer)
    statements = _no_weight_matches(statements, explainer)
    statements = _merge(statements, _port_key, _missing_ports)
    return _merge(statements, lambda each: (each.kind, each.text), _repeated)


def _finding(statement: Statement) -> Finding:
    return statement.findings[0]


def _kind_of_pair(statement: Statement) -> str:
    ops = _finding(statement).ops
    return ops[0].kind if ops else ""


def _together(group: Sequence[Statement], **changes: str) -> Statement:
    a, b = (tuple(dict.fromkeys(node for each in group for node in (each.a, each.b)[side])) for side in (0, 1))
    findings = tuple(finding for each in group for finding in each.findings)
    return replace(group[0], a=a, b=b, findings=findings, **changes)


def _first(group: Statements) -> Statements:
    return [_together(group)]


def _merge(
    statements: Statements, key: Callable[[Statement], Hashable], tell: Callable[[Statements], Statements]
) -> Statements:
    """What `tell` makes of each group takes the place of its first. A key of None keeps a statement apart."""
    groups: defaultdict[Hashable, Statements] = defaultdict(list)
    for statement in statements:
        groups[key(statement) or id(statement)].append(statement)
    places = {id(statement): place for place, statement in enumerate(statements)}
    told = [
        (places.get(id(each), places[id(group[0])]), each)
        for group in groups.values()
        for each in (tell(group) if len(group) > 1 else group)
    ]
    return [each for _, each in sorted(told, key=lambda entry: entry[0])]


def _effects_within_a_pair(statements: Statements, explainer: Explainer) -> Statements:
    """Another stride gives another shape, and another number of heads another scale."""

    def tell(group: Statements) -> Statements:
        causes = [each for each in group if _finding(each).cause in (Cause.KIND, Cause.ATTRIBUTE)]
        causes = causes or [each for each in group if _finding(each).cause in (Cause.ARRANGEMENT, Cause.WEIGHT_SHAPE)]
        if not causes:
            return group
        is_product = _kind_of_pair(group[0]) == "matmul"
        is_other_op = any(_finding(each).cause is Cause.KIND for each in causes)
        following = (*_EFFECTS, Cause.OPERAND) if is_other_op else _EFFECTS
        effects = [x for x in group if x not in causes and (is_product or _finding(x).cause in following)]
        text = "; ".join(dict.fromkeys(each.text for each in causes))
        return [_together([*causes, *effects], text=text), *(x for x in group if x not in causes and x not in effects)]

    return _merge(statements, lambda each: _finding(each).cause is not Cause.GAP and _finding(each).ops, tell)


def _padding_apart(statements: Statements, explainer: Explainer) -> Statements:
    """One side pads in an op of its own, with something else than the window would."""

    def tell(group: Statements) -> Statements:
        window = next(
            (each for each in group if _finding(each).facts.get("key") == "pads" or "padding is" in each.text), None
        )
        for gap in group:
            ops = _gap_ops(_finding(gap))
            if window and gap is not window and [op.kind for _, op in ops] == ["pad"]:
                ((side, pad),) = ops
                usual = "minus infinity" if _kind_of_pair(window) == "max_pool" else "zeros"
                text = f"{'AB'[side]} has {describe(pad)}, where {'BA'[side]} pads with {usual}"
                return [_together([window, gap], text=text), *(x for x in group if x is not window and x is not gap)]
        return group

    return _merge(statements, lambda each: _finding(each).ops, tell)


def _gap_ops(finding: Finding) -> list[tuple[int, Op]]:
    regions = finding.facts["regions"] if finding.cause is Cause.GAP else ()
    return [(side, op) for side, each in enumerate(regions) for op in each.ops]


def _parts_of_a_layer(statements: Statements, explainer: Explainer) -> Statements:
    def key(statement: Statement) -> Hashable:
        finding = _finding(statement)
        if finding.cause is Cause.UNREAD_WEIGHT:
            return statement.title.rpartition(".")[0]
        return finding.cause is Cause.WEIGHT and statement.kind == "weight" and (finding.ops, statement.title)

    def tell(group: Statements) -> Statements:
        others = [x.title if _finding(x).ops is None else weights.part_name(_finding(x)) for x in group[1:]]
        return [
            _together(group, text=f"{group[0].text}; the {listed(others)} differ{'s' if len(others) == 1 else ''} too")
        ]

    return _merge(statements, key, tell)


def _last_stage(finding: Finding) -> tuple[int, Stage, list[Op]] | None:
    """The side that has a stage too many, that stage, and the other ops that it has too many before it."""
    if finding.cause is Cause.STAGE:
        return finding.facts["side"], finding.facts["stage"], []
    ops = _gap_ops(finding)
    if ops and len({side for side, _ in ops}) == 1 and ops[-1][1].kind == "affine":
        return ops[0][0], ops[-1][1].stages[0], [op for _, op in ops[:-1]]
    return None


def _moved_stages(statements: Statements, explainer: Explainer) -> Statements:
    """A normalisation that is extra here and missing just after has moved, or the op before it has gone."""
    result = list(statements)
    for first, second in pairwise(statements):
        early, late = _last_stage(_finding(first)), _last_stage(_finding(second))
        if not early or not late or early[0] == late[0] or early[2] or first not in result:
            continue
        ops = _finding(first).ops
        if ops is None or not _hold_the_same(early[1], late[1]):
            continue
        has, lacks = "AB"[late[0]], "BA"[late[0]]
        if late[2]:
            text = f"{has} has {explainer.gaps.summary(late[0], late[2])} here and {lacks} does not"
            told = replace(second, text=text)
        else:
            text = f"the order differs: {lacks} has its {stage_words(ops[early[0]], early[1])} earlier than {has}"
            told = _together([second, first], kind="wiring", text=text)
        result[result.index(second)] = told
        result.remove(first)
    return result


def _hold_the_same(a: Stage, b: Stage) -> bool:
    ours, theirs = a.constants[0], b.constants[0]
    if a.kind != b.kind or ours.size != theirs.size:
        return False
    return not (ours.is_readable and theirs.is_readable) or bool(
        abs(ours.read().ravel() - theirs.read().ravel()).max() < 1e-4
    )


def _no_weight_matches(statements: Statements, explainer: Explainer) -> Statements:
    wrong = [each for each in statements if each.kind == "weight" and _finding(each).cause is Cause.WEIGHT]
    faulty = {op for each in wrong for finding in each.findings for op in finding.ops or ()}
    layers = [pair.a for pair in explainer.examination.context.weights if pair.a.kind in (*LAYERS, "recurrent")]
    strangers = [
        x for x in wrong if _finding(x).facts["mismatch"].how in ("most", "unloaded") and "the one that" not in x.text
    ]
    if len(strangers) < 2 or not faulty.issuperset(layers):
        return statements
    whole = _together(wrong, title="", text=f"no weight of A matches its counterpart in B: {WEIGHT_OPTIONS}")
    merged = set(map(id, wrong))
    return [whole if each is wrong[0] else each for each in statements if each is wrong[0] or id(each) not in merged]


def _port_key(statement: Statement) -> Hashable:
    finding = _finding(statement)
    return finding.cause is Cause.PORT_MISSING and (finding.facts["side"], finding.facts["op"].kind)


def _missing_ports(group: Statements) -> Statements:
    side, kind = _finding(group[0]).facts["side"], _finding(group[0]).facts["op"].kind
    names = listed(_finding(each).facts["op"].nodes[0].name for each in group)
    return [_together(group, text=f"{'BA'[side]} lacks {'AB'[side]}'s {kind}s {names}")]


def _repeated(group: Statements) -> Statements:
    """The same words for many layers come from one line of code."""
    first = group[0]
    if not first.title:
        return [_together(group)]
    is_systematic = (
        _finding(first).cause in (Cause.MASK, Cause.MASKED_ROWS, Cause.UNCHECKED) or "training mode" in first.text
    )
    titles = {each.title for each in group}
    if len(titles) == 1:
        return [_together(group)]
    if len(titles) < _FEWEST_REPEATS and not is_systematic:
        return group
    return [_together(group, text=f"{first.text} (here and in {plural(len(titles) - 1, 'later layer')})")]


def are_unrelated(explainer: Explainer) -> bool:
    """Whether few of the nets' layers, or else of their ops, have a partner of their own kind and size."""
    partner = explainer.examination.context.partner
    ops = [op for net in explainer.examination.nets for op in net.ops if op.kind not in ("input", "output")]
    layers = [op for op in ops if op.is_weighted]
    ours, theirs = ([op.kind for op in net.ops if op.is_weighted] for net in explainer.examination.nets)
    if len(ours) > 4 and ours == theirs:
        return False
    counted = layers if len(layers) > 4 else ops
    alike = sum(op in partner and _outline(op) == _outline(partner[op]) for op in counted)
    paired = sum(op in partner for op in ops)
    return len(ops) >= 8 and paired < 0.85 * len(ops) and alike < _RELATED * len(counted)


def _outline(op: Op) -> Hashable:
    return op.kind, op.size, max((constant.size for constant in op.constants), default=0)


def _unrelated(statements: Iterable[Statement], explainer: Explainer) -> Statement:
    def sketch(net: Net) -> str:
        inputs, outputs = (listed(sizes(op.shape) for op in ops) for ops in (net.inputs, net.outputs))
        return f"turns {inputs} into {outputs} with {plural(sum(op.is_weighted for op in net.ops), 'layer')}"

    ours, theirs = explainer.examination.nets
    a, b = (tuple(net.graph.outputs[:1] or net.graph.nodes[:1]) for net in (ours, theirs))
    text = f"these are unrelated nets, with few layers in common: A {sketch(ours)}, and B {sketch(theirs)}"
    return Statement("operator", text, a, b, findings=tuple(map(_finding, statements)))
