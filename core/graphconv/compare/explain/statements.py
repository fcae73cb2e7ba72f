"""One sentence for each finding."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath
from typing import Any

from graphconv.compare.check.evidence import Cause, Finding, Offset
from graphconv.compare.examination import Examination
from graphconv.compare.explain import attributes, weights
from graphconv.compare.explain.gaps import GapWords, mask_against_lengths, probe_words
from graphconv.compare.explain.words import (
    a_or_an,
    bare,
    describe,
    input_name,
    listed,
    sizes,
    stage_words,
    uses,
    uses_batch_statistics,
    written_step,
)
from graphconv.compare.match.signatures import fingerprint, main_weight
from graphconv.compare.view.constants import Constant, weight_name
from graphconv.compare.view.names import Names, part_of
from graphconv.compare.view.ops import LAYERS, Edge, Input, Nodes, Op
from graphconv.ir import Node
from graphconv.ops.kinds.layers.recurrent import RECURRENT_MASK
from graphconv.passes.layout import KEPT

WEIGHT_OPTIONS = "give the right ones with --weights, or compare the architectures alone with --ignore-weights"
_ONE_SIDED = ("missing", "extra")


@dataclass(frozen=True)
class Statement:
    kind: str
    text: str
    a: Nodes
    b: Nodes
    title: str = ""
    """The layer's name, unless the text has it."""
    findings: tuple[Finding, ...] = ()

    @property
    def message(self) -> str:
        return f"{self.title}: {self.text}" if self.title else self.text


def source_line(location: tuple[str, int] | None) -> str:
    return f"{PurePath(location[0]).name}:{location[1]}" if location else ""


class Explainer:
    def __init__(self, examination: Examination) -> None:
        self.examination = examination
        self.names = [Names(graph) for graph in examination.graphs]
        self.gaps = GapWords(examination.context.partner, self.names)
        self._frameworks = [graph.framework for graph in examination.graphs]
        self._statements: dict[Finding, Statement] = {}

    def statement(self, finding: Finding) -> Statement:
        if finding not in self._statements:
            self._statements[finding] = self._training_mode(finding) or _RULES[finding.cause](self, finding)
        return self._statements[finding]

    def told(self, finding: Finding, kind: str, text: str, titled: bool = True, lead: int | None = None) -> Statement:
        """The title is the name that the side which has the ops gives them, or else the more telling name."""
        sides = [(names, nodes) for names, nodes in zip(self.names, (finding.a, finding.b), strict=True) if nodes]
        if lead is not None and len(sides) == 2:
            sides = [sides[lead]]
        title = ""
        if titled and sides:
            names, nodes = min(sides, key=lambda side: (side[0].layer(side[1]) is None, not side[1][-1].scope))
            title = names.located(nodes)
        return Statement(
            kind,
            text,
            finding.a or self._nearest(finding, 0),
            finding.b or self._nearest(finding, 1),
            title,
            (finding,),
        )

    def _nearest(self, finding: Finding, side: int) -> Nodes:
        source = finding.facts["edges"][side].op if "edges" in finding.facts else None
        if source is not None and source.kind != "input":
            return source.all_nodes[-1:]  # type: ignore[no-any-return]
        if finding.ops:
            return finding.ops[side].nodes
        graph = self.examination.graphs[side]
        is_about_an_input = finding.cause is Cause.PORT_MISSING and finding.facts["op"].kind == "input"
        return tuple(((graph.inputs if is_about_an_input else graph.outputs) or graph.nodes)[:1])

    @cached_property
    def _training_norms(self) -> dict[Node | Op, tuple[int, Op]]:
        """The batch normalisations that only one side trains, by their nodes and by the layers before them."""
        partner = self.examination.context.partner
        found: dict[Node | Op, tuple[int, Op]] = {}
        for side, net in enumerate(self.examination.nets):
            for norm in filter(uses_batch_statistics, net.ops):
                if norm not in partner or not uses_batch_statistics(partner[norm]):
                    found.update(
                        dict.fromkeys([*norm.nodes, *(x.op for x in norm.edges if x.op.kind in LAYERS)], (side, norm))
                    )
        return found

    def _training_mode(self, finding: Finding) -> Statement | None:
        """Batch statistics on one side show as a normalisation too many, and as a layer that lacks one."""
        found = finding.facts.get("mismatch")
        is_folding = finding.cause is Cause.STAGE or (
            found and (found.how == "channels" or finding.facts.get("part") == "bias")
        )
        places: list[Node | Op] = [*finding.a, *finding.b, *(finding.ops if finding.ops and is_folding else ())]
        side, norm = next(filter(None, map(self._training_norms.get, places)), (0, None))
        if norm is None or finding.cause is Cause.UNCHECKED:
            return None
        text = (
            f"{'AB'[side]}'s batch normalisation is in training mode: it uses the batch's own statistics, "
            f"where {'BA'[side]} uses stored ones"
        )
        return replace(self.told(finding, "attribute", text), title=self.names[side].located(norm.nodes))

    def _unlike_ops(self, finding: Finding) -> Statement:
        kind, text = attributes.unlike_ops(finding, self._frameworks)
        return self.told(finding, kind, text + self._rare_case(finding))

    def _rare_case(self, finding: Finding) -> str:
        return probe_words(finding) if finding.offset is not Offset.ANY else ""

    def _dtype(self, finding: Finding) -> Statement:
        a, b = _ops(finding)
        return self.told(finding, "attribute", f"A computes this {bare(a)} in {a.dtype} and B in {b.dtype}")

    def _overflow(self, finding: Finding) -> Statement:
        side = finding.facts["side"]
        op = _ops(finding)[side]
        if written_step(op, "softmax") and written_step(op, "log"):
            how = "as the logarithm of a probability, which can round to 0"
        else:
            how = "with a bare exponential, which will overflow above 88"
        text = f"{'AB'[side]} spells the {bare(op)} out {how}; {'BA'[side]}'s does not"
        return self.told(finding, "operator", text, lead=side)

    def _nan_guard(self, finding: Finding) -> Statement:
        side = finding.facts["side"]
        text = f"{'AB'[side]} turns the softmax's NaN into 0, as on a row that is masked whole"
        return self.told(finding, _ONE_SIDED[side], f"{text}, and {'BA'[side]} does not", lead=side)

    def _gap(self, finding: Finding) -> Statement:
        if text := mask_against_lengths(finding):
            return self.told(finding, "operator", text)
        kind, text, titled = self.gaps.words(finding)
        statement = self.told(finding, kind, text + (self._rare_case(finding) if titled else ""), titled)
        for side, gap in enumerate(finding.facts["regions"]):
            if gap.ops and any(edge.op.kind == "mask" for edge in gap.ops[-1].edges) and kind in _ONE_SIDED:
                return replace(statement, title=self.names[side].located(gap.ops[-1].nodes))
        return statement

    def _region(self, finding: Finding) -> Statement:
        ours, theirs = (self.gaps.summary(side, each.ops) for side, each in enumerate(finding.facts["regions"]))
        text = f"{uses(ours, theirs)}; they nearly agree, but not on all inputs"
        return self.told(finding, "operator", text + probe_words(finding))

    def _mask(self, finding: Finding, masks: tuple[Op, Op] | None = None) -> Statement:
        text = "the attention masks do not leave out the same places"
        axes = [_mask_axis(op.edges[0]) for op in masks or _ops(finding)]
        if None not in axes and axes[0] != axes[1]:
            text += f": A masks the {axes[0]} and B the {axes[1]}"
        statement = self.told(finding, "operator", text)
        return replace(statement, title=self.names[0].located(_ops(finding)[0].nodes))

    def _input_words(self, side: int, each: Input) -> str:
        if isinstance(each, Edge):
            return self.gaps.title(side, each.op)
        return "none" if each is None else weight_name(each.weight) if each.weight else "a constant"

    def _operand(self, finding: Finding) -> Statement:
        inputs = finding.facts["inputs"]
        if None not in inputs:
            ours, theirs = (self._input_words(side, each) for side, each in enumerate(inputs))
            what = input_name(_ops(finding)[0], finding.facts["slot"], "input")
            return self.told(finding, "wiring", f"as its {what}, A has {ours} and B has {theirs}")
        side = 0 if inputs[1] is None else 1
        op, has, lacks = _ops(finding)[side], "AB"[side], "BA"[side]
        if isinstance(inputs[side], Constant):
            text = f"{has} has {a_or_an(input_name(op, finding.facts['slot']))} here and {lacks} has none"
        elif op.kind == "recurrent" and finding.facts["slot"] == RECURRENT_MASK:
            text = f"{has} skips the padded steps of a sequence, and {lacks} ignores the mask and reads them as data"
        elif inputs[side].op.kind == "mask":
            text = f"{has} masks the attention scores and {lacks} does not"
        else:
            text = (
                f"{has} also takes {self._input_words(side, inputs[side])} into this {bare(op)}, and {lacks} does not"
            )
        return self.told(finding, _ONE_SIDED[side], text, lead=side)

    def _input_order(self, finding: Finding) -> Statement:
        inputs = enumerate(finding.facts["inputs"])
        ours, theirs = (listed((self._input_words(side, each) for each in own), "then") for side, own in inputs)
        text = f"the inputs of the {bare(_ops(finding)[0])} are in another order: A has {ours}; B has {theirs}"
        return self.told(finding, "wiring", text)

    def _arrangement(self, finding: Finding) -> Statement:
        """Where a rearrangement has set the nets apart, it is named, and not the later op that shows its effect."""
        for link in finding.facts["links"]:
            if link.a.op.kind == link.b.op.kind == "mask" and link.relation.layout != KEPT:
                return self._mask(finding, (link.a.op, link.b.op))
        statement = self.told(finding, *attributes.misarranged(finding))
        causes = [
            names.located(nodes) for names, nodes in zip(self.names, finding.facts["since"], strict=True) if nodes
        ]
        is_layer = _ops(finding)[0].kind in (*LAYERS, "matmul")
        return replace(statement, title=causes[0]) if causes and not is_layer else statement

    def _shape(self, finding: Finding) -> Statement:
        a, b = _ops(finding)
        what = f"this {a.kind}" if a.kind in ("input", "output") else "the result"
        return self.told(finding, "shape", f"{what} is {sizes(a.shape)} in A and {sizes(b.shape)} in B")

    @cached_property
    def _owners(self) -> dict[Any, Op]:
        layers = (op for op in self.examination.nets[0].ops if op.kind in LAYERS)
        return {key: op for op in layers if (key := fingerprint(main_weight(op), True))}

    def _weight(self, finding: Finding) -> Statement:
        a, b = _ops(finding)
        if words := weights.scale_words(finding):
            return self.told(finding, words[0], words[1] + self._rare_case(finding))
        text = weights.weight_words(finding)
        if finding.facts["mismatch"].how == "most" and finding.facts["part"] == "weight" and a.kind in LAYERS:
            owner = self._owners.get(fingerprint(finding.facts["constants"][1], True))
            if owner and owner is not a:
                text = f"B's weight is the one that A has in {self.gaps.title(0, owner)}"
        text = f"in A's channels {part_of(a)}, {text}" if part_of(a) else text
        return self.told(finding, "weight" if a.is_weighted or b.is_weighted else "attribute", text)

    def _epsilon(self, finding: Finding) -> Statement:
        ours, theirs = finding.facts["values"]
        text = attributes.attribute_sentence("batch_norm", "epsilon", ours, theirs, self._frameworks)
        side = finding.facts.get("unfolded")
        text += "" if side is None else f" (going by {'BA'[side]}'s folded weights)"
        return self.told(finding, "attribute", text, lead=side)

    def _stage(self, finding: Finding) -> Statement:
        if words := weights.scale_words(finding):
            return self.told(finding, *words)
        side = finding.facts["side"]
        what = stage_words(_ops(finding)[side], finding.facts["stage"])
        return self.told(finding, _ONE_SIDED[side], f"{'AB'[side]} has {a_or_an(what)} here and {'BA'[side]} has none")

    def _rounding(self, finding: Finding) -> Statement:
        side = finding.facts["side"]
        return self.told(finding, _ONE_SIDED[side], f"{'AB'[side]} is quantised and {'BA'[side]} is not", titled=False)

    def _port_missing(self, finding: Finding) -> Statement:
        side, op = finding.facts["side"], finding.facts["op"]
        text = f"{'BA'[side]} lacks {'AB'[side]}'s {op.kind} {op.nodes[0].name}"
        return self.told(finding, _ONE_SIDED[side], text, titled=False)

    def _port_order(self, finding: Finding) -> Statement:
        moved = finding.facts["moved"]
        pairs = listed(f"{a.nodes[0].name} is B's {b.nodes[0].name}" for a, b, _ in moved)
        text = f"the {moved[0][0].kind}s come in another order, and have no names to tell them by: A's {pairs}"
        return self.told(finding, "wiring", f"{text}; --map pairs them so", titled=False)

    def _value(self, finding: Finding) -> Statement:
        what, largest = describe(_ops(finding)[0]), finding.facts["largest"]
        return self.told(finding, "value", f"the inputs agree, but the results of {what} differ by up to {largest:.3g}")

    def _outputs(self, finding: Finding) -> Statement:
        found, suspects = finding.facts["found"], finding.facts["suspects"]
        first = self.statement(suspects[0])
        others = "" if len(suspects) == 1 else ", though the cause may lie among the other doubts"
        text = f"for {found.description}, the outputs differ by up to {found.max_abs_error:.3g}{others}"
        return replace(self.told(finding, "value", f"{first.text}; {text}"), title=first.title)

    def _masked_rows(self, finding: Finding) -> Statement:
        text = (
            "the attention differs on queries whose keys are all masked, such as padding at the start of a causal "
            f"sequence, and the outputs differ by up to {finding.facts['largest']:.3g}; the other rows are the same"
        )
        return self.told(finding, "value", text)

    def _unread_weight(self, finding: Finding) -> Statement:
        text = weights.mismatch_words("weight", finding.facts["mismatch"]) + " (no input that was tried reaches it)"
        return replace(self.told(finding, "weight", text), title=finding.facts["name"])

    def _no_weights(self, finding: Finding) -> Statement:
        lacking = [side for side, net in zip("AB", self.examination.nets, strict=True) if not net.is_readable]
        if not lacking:
            return self.told(finding, "value", "this constant depends on sizes that only the data decides")
        text = f"{listed(lacking)} {'has' if len(lacking) == 1 else 'have'} no values for the weights: {WEIGHT_OPTIONS}"
        return self.told(finding, "weight", text, titled=False)

    def _no_rule(self, finding: Finding) -> Statement:
        op, check = _ops(finding)[0], self.examination.context.checks.get(_ops(finding)[0])
        why = "its inputs already differ" if check and check.measurement else "it was not run"
        return self.told(
            finding,
            "value",
            f"the steps of {describe(op)} are not known ({op.nodes[0].inexact or 'it has no rule'}), and {why}",
        )

    def _unchecked(self, finding: Finding) -> Statement:
        return self.told(finding, "value", "this could not be checked, because of a difference in it or before it")

    def _drift(self, finding: Finding) -> Statement:
        text = f"the layers are the same, yet this output differs by up to {finding.facts['largest']:.3g}"
        since = finding.facts["since"]
        return self.told(
            finding, "value", f"{text}; rounding errors grow most in {self.gaps.title(0, since)}" if since else text
        )

    def _run_failed(self, finding: Finding) -> Statement:
        failures = [
            f"{'AB'[side]} could not be run to its end ({why})"
            for side, why in finding.facts.get("failures", {}).items()
        ]
        return self.told(
            finding, "value", "; ".join(failures) or f"the nets could not be run ({finding.facts['reason']})"
        )

    def _branch(self, finding: Finding) -> Statement:
        side = finding.facts["side"]
        has, lacks = "AB"[side], "BA"[side]
        if finding.facts["has_counterpart"]:
            text = "both nets branch on the data, but their branches cannot be paired one to one"
        elif finding.facts["branch"].seen.dtype != bool:
            text = f"{has} reads numbers from the data here and {lacks} does not; a trace cannot see their use"
        elif self.examination.request.options.static:
            text = f"{has} branches on the data here and {lacks} does not, and --static tries no other input"
        else:
            text = f"{has} branches on the data here and {lacks} does not, and no input was found for the other way"
        return self.told(finding, _ONE_SIDED[side], text)

    def _sizes(self, finding: Finding) -> Statement:
        ((side, why),) = finding.facts["failures"].items()
        shapes = listed(map(sizes, finding.facts["shapes"][side]))
        return self.told(finding, "shape", f"{'AB'[side]} leaves dimensions open, but cannot take {shapes} ({why})")


def _ops(finding: Finding) -> tuple[Op, Op]:
    assert finding.ops is not None
    return finding.ops


def _mask_axis(mask: Edge) -> str | None:
    """Whether a mask of one row or one column goes along the queries or the keys."""
    rows, columns = (1, 1, *mask.shape)[-2:]
    return {(True, False): "keys", (False, True): "queries"}.get((rows == 1, columns == 1))


_RULES: dict[Cause, Callable[[Explainer, Finding], Statement]] = {
    Cause.KIND: Explainer._unlike_ops,
    Cause.ATTRIBUTE: Explainer._unlike_ops,
    Cause.WEIGHT_SHAPE: lambda self, finding: self.told(finding, "shape", weights.shape_words(finding)),
    Cause.WEIGHT_ORDER: lambda self, finding: self.told(finding, "wiring", weights.order_words(finding)),
}
_RULES.update({cause: getattr(Explainer, f"_{cause.name.lower()}") for cause in Cause if cause not in _RULES})
