"""Holds the weights of two paired ops against each other, allowing for what one side has folded into them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from graphconv.compare.constants import FLOAT32_SPACING, Constant
from graphconv.compare.evaluation import folded
from graphconv.compare.findings import Finding, Hold, Options
from graphconv.compare.form import LAYERS, Nodes, Op, Stage, joined
from graphconv.compare.parameters import ParameterMap
from graphconv.compare.tensors import Room, how_it_differs, is_gross, numbers, room_for, row_ratios
from graphconv.compare.wording import a_or_an, listed, shown, sizes, stage_words
from graphconv.ir import Array

_PARTS = {"shift": ("bias",), "scale": ("scale",), "batch_norm": ("scale", "bias", "running mean", "running variance")}
_FEWEST_CHANNELS = 8
_BETTER_FIT = 16
"""Taken over whole channels, a wrong epsilon stands out even where float16 rounds each element by more."""
_USUAL_EPSILONS = 3
"""The significant digits to which a fitted epsilon is tried, the fewest first."""


@dataclass
class WeightCheck:
    """The check of one pair. Constants and stages of B come already in the layout of A's."""

    a: Op
    b: Op
    options: Options
    parameters: ParameterMap
    whose: Callable[[Constant], str | None]
    """The layer of A that has this weight of B."""
    findings: list[Finding] = field(default_factory=list)
    agreed: bool = False
    """Whether a weight that is not all one number was found equal."""

    def _report(
        self, kind: str, text: str, hold: Hold, nodes: tuple[Nodes, Nodes] | None = None, topic: str = ""
    ) -> None:
        self.findings.append(Finding(kind, *(nodes or (self.a.nodes, self.b.nodes)), text, hold, topic=topic))

    def causes(self) -> list[Finding]:
        """The findings, with those on the tensors of one layer told as one."""
        groups: dict[object, list[Finding]] = {}
        for finding in self.findings:
            groups.setdefault(finding.a[0] if finding.kind == "weight" and finding.subject else finding, []).append(
                finding
            )
        for first, *rest in groups.values():
            if rest:
                first.text += f"; the {listed(x.subject for x in rest)} differ{'s' * (len(rest) == 1)} too"
                first.hold = Hold.FIRM if any(x.hold is Hold.FIRM for x in rest) else first.hold
                first.topic = "" if first.topic == "bias" else first.topic
        return [group[0] for group in groups.values()]

    def _can_read(self, constants: Sequence[Constant]) -> bool:
        if self.options.ignore_weights and (self.a.kind in LAYERS or any(constant.weight for constant in constants)):
            return False
        if not all(constant.available for constant in constants):
            self.findings.append(Finding("weight", self.a.nodes, self.b.nodes, "", Hold.FIRM, False, "no weights"))
            return False
        return True

    def constant(self, what: str, ours: Constant, theirs: Constant, nodes: tuple[Nodes, Nodes] | None = None) -> None:
        self.parameters.add(ours, theirs)
        if self._can_read((ours, theirs)):
            self._arrays(what, numbers(ours), numbers(theirs), room_for(self.options.tolerance, ours, theirs), nodes)

    def _arrays(self, what: str, a: Array, b: Array, room: Room, nodes: tuple[Nodes, Nodes] | None = None) -> None:
        if room.fits(a, b):
            self.agreed = self.agreed or (a.size > 1 and bool((a.flat[:64] != a.flat[0]).any()))
            return
        text, topic = how_it_differs(what, a, b, room)
        hold = Hold.SOFT if is_gross(a, b) and self.a.kind != "gather" else Hold.FIRM
        self._report("weight" if self.a.is_weighted or self.b.is_weighted else "attribute", text, hold, nodes, topic)
        self.findings[-1].subject = what
        if what == "bias" and self.a.kind in LAYERS:
            self.findings[-1].topic = "bias"

    def layer(self, weights: tuple[Constant, Constant] | None, theirs: Sequence[Stage]) -> None:
        """A layer's weight, if it has one, and the scales and shifts after it."""
        ours = self.a.stages
        same_plan = [stage.kind for stage in ours] == [stage.kind for stage in theirs]
        self._map(weights, ours, theirs, same_plan)
        constants = [*(weights or ()), *(x for stage in (*ours, *theirs) for x in stage.constants)]
        if not constants or not self._can_read(constants):
            self._plans(ours, theirs, read=False)
            return
        raw = weights and (numbers(weights[0]), numbers(weights[1]))
        room = room_for(self.options.tolerance, *(weights or constants))
        if same_plan or (raw is None or room.fits(*raw)):
            before = len(self.findings)
            if raw and weights:
                self._weight(*raw, room, weights[1])
            self._plans(ours, theirs, read=True)
            fresh = self.findings[before:]
            only_epsilon = all(finding.kind == "attribute" and finding.hold is Hold.FIRM for finding in fresh)
            if not only_epsilon and not self._folded_misses(raw, ours, theirs, constants, room):
                del self.findings[before:]
        elif raw and weights:
            self._folded(raw, ours, theirs, constants, room, weights[1])

    def _weight(self, a: Array, b: Array, room: Room, theirs: Constant) -> None:
        before = len(self.findings)
        self._arrays("weight", a, b, room)
        if self.findings[before:] and self.findings[-1].topic == "other weights" and (owner := self.whose(theirs)):
            self.findings[-1].text, self.findings[-1].topic = f"B's weight is the one that A has in {owner}", ""

    def _map(
        self, weights: tuple[Constant, Constant] | None, ours: Sequence[Stage], theirs: Sequence[Stage], same_plan: bool
    ) -> None:
        scaled = [any(stage.kind != "shift" for stage in stages) for stages in (ours, theirs)]
        step = "fold" if scaled[0] else "unfold"
        if weights:
            self.parameters.add(*weights, *[step] * (scaled[0] != scaled[1]))
        if scaled[0] == scaled[1] or same_plan:
            return
        more, fewer = (ours, theirs) if scaled[0] else (theirs, ours)
        for stage in more:
            for part, constant in zip(_PARTS[stage.kind], stage.constants, strict=True):
                shifts = part in ("bias", "running mean")
                for target in [x.constants[0] for x in fewer] if shifts else (weights or ())[scaled[0] :][:1]:
                    self.parameters.add(*((constant, target) if scaled[0] else (target, constant)), step)

    def _plans(self, ours: Sequence[Stage], theirs: Sequence[Stage], read: bool) -> None:
        """Stage by stage. With no values to go by, a bias may be what is left of a folded normalisation."""
        left = list(theirs)
        partners: dict[int, Stage] = {}
        for alike in (self._hold_alike, lambda x, y: True)[not read or len(ours) == len(theirs) :]:
            for place, stage in enumerate(ours):
                other = next((each for each in left if each.kind == stage.kind and alike(stage, each)), None)
                if other is not None and place not in partners:
                    partners[place], left = other, [each for each in left if each is not other]
        for place in sorted(partners):
            self._stage(ours[place], partners[place], read)
        alone = [(0, stage) for place, stage in enumerate(ours) if place not in partners] + [(1, x) for x in left]
        kinds = [{stage.kind for stage in stages} for stages in (ours, theirs)]
        spelled_apart = "batch_norm" in kinds[0] ^ kinds[1] and all(each & {"shift", "batch_norm"} for each in kinds)
        if not read and spelled_apart and (self.a.kind in LAYERS or {"scale", "shift"} in kinds):
            return
        for side, stage in alone:
            self._one_sided(side, stage, read)

    def _hold_alike(self, ours: Stage, theirs: Stage) -> bool:
        a, b = ours.constants[0], theirs.constants[0]
        return room_for(self.options.tolerance, a, b).fits(numbers(a), numbers(b))

    def _one_sided(self, side: int, stage: Stage, read: bool) -> None:
        has, lacks = "AB"[side], "BA"[side]
        what = stage_words((self.a, self.b)[side], stage)
        nodes = (self.a.nodes, stage.nodes) if side else (stage.nodes, self.b.nodes)
        text = f"{has} has {a_or_an(what)} here and {lacks} has none"
        like_a_bias = self.a.kind in LAYERS and (stage.kind == "shift" or not read)
        self._report(("missing", "extra")[side], text, Hold.SOFT, nodes, "bias" * like_a_bias)
        self.findings[-1].subject, self.findings[-1].stages = what, (stage,)

    def _stage(self, ours: Stage, theirs: Stage, read: bool) -> None:
        nodes = (ours.nodes, theirs.nodes)
        if not np.isclose(ours.epsilon, theirs.epsilon, 1e-5, 0):
            self._report("attribute", _epsilons(ours.epsilon, theirs.epsilon), Hold.FIRM, nodes)
        before = len(self.findings)
        for what, a, b in zip(_PARTS[ours.kind], ours.constants, theirs.constants, strict=True):
            self.parameters.add(a, b)
            if a.shape != b.shape and a.weight and b.weight and not read:
                self._report(
                    "shape", f"the {what} is {sizes(a.shape)} in A and {sizes(b.shape)} in B", Hold.FIRM, nodes
                )
            elif read:
                plain = what if ours.kind == "batch_norm" else stage_words(self.a, ours)
                self._arrays(plain, numbers(a), numbers(b), room_for(self.options.tolerance, a, b), nodes)
        if ours.kind == "batch_norm":
            for finding in self.findings[before:]:
                finding.topic = "" if finding.topic == "bias" else finding.topic

    def _scaled(self, op: Op, weight: Array, scale: Array) -> Array:
        """The weight with a scale on each output channel."""
        if not scale.ndim:
            return weight
        scale = scale.astype(weight.dtype).ravel()
        if op.kind != "conv_transpose":
            return np.asarray(weight * scale.reshape(-1, *[1] * (weight.ndim - 1)))
        groups = op.attrs["groups"] if scale.size > 1 else 1
        grouped = weight.reshape(groups, -1, *weight.shape[1:])
        return np.asarray(grouped * scale.reshape(groups, 1, -1, *[1] * (weight.ndim - 2))).reshape(weight.shape)

    def _folded_misses(
        self,
        raw: tuple[Array, Array] | None,
        ours: Sequence[Stage],
        theirs: Sequence[Stage],
        constants: Sequence[Constant],
        room: Room,
    ) -> list[tuple[str, Array, Array, Room]]:
        """What differs once each side is one weight and one bias."""
        (scale_a, shift_a, terms_a), (scale_b, shift_b, terms_b) = folded(ours), folded(theirs)
        rtol = room_for(self.options.tolerance, *constants).rtol
        stages = [x for stage in (*ours, *theirs) for x in stage.constants]
        floor = room_for(self.options.tolerance, *(stages or constants)).atol
        parts = [("bias", shift_a, shift_b, Room(0, rtol * np.maximum(terms_a, terms_b) + floor))]
        if raw:
            most = max(1.0, *(float(np.abs(scale).max()) for scale in (scale_a, scale_b)))
            weights = self._scaled(self.a, raw[0], scale_a), self._scaled(self.a, raw[1], scale_b)
            parts.insert(0, ("weight", *weights, Room(rtol, room.atol * most)))
        else:
            parts.insert(0, ("scale", scale_a, scale_b, Room(rtol, room.atol)))
        return [part for part in parts if not part[3].fits(part[1], part[2])]

    def _folded(
        self,
        raw: tuple[Array, Array],
        ours: Sequence[Stage],
        theirs: Sequence[Stage],
        constants: Sequence[Constant],
        room: Room,
        weight: Constant,
    ) -> None:
        """One side has folded its normalisation into the weight."""
        misses = self._folded_misses(raw, ours, theirs, constants, room)
        self.agreed = self.agreed or not misses or misses[0][0] == "bias"
        norms = [(side, x) for side, stages in enumerate((ours, theirs)) for x in stages if x.kind == "batch_norm"]
        coarse = max(constant.spacing for constant in constants) > FLOAT32_SPACING and not any(self.options.tolerance)
        for side, norm in norms if (misses or (coarse and len(raw[0]) >= _FEWEST_CHANNELS)) and len(norms) == 1 else ():
            for epsilon in self._epsilons_that_fit(norm, raw[side], raw[1 - side]):
                plans = [[x._replace(epsilon=epsilon) if x is norm else x for x in plan] for plan in (ours, theirs)]
                if not self._folded_misses(raw, plans[0], plans[1], constants, room):
                    text = _epsilons(*((epsilon, norm.epsilon) if side else (norm.epsilon, epsilon)))
                    nodes = (self.a.nodes, norm.nodes) if side else (norm.nodes, self.b.nodes)
                    self._report("attribute", f"{text} (going by {'BA'[side]}'s folded weights)", Hold.FIRM, nodes)
                    self.findings[-1].lead = side
                    return
        before = len(self.findings)
        for what, a, b, own_room in misses[:1]:
            if what == "weight":
                self._weight(a, b, own_room, weight)
            else:
                self._arrays(what, a, b, own_room)
        for finding in self.findings[before:] if norms else ():
            if not finding.topic and finding.text.startswith("B's weight is"):
                continue
            finding.a, finding.b = joined(finding.a, self.a.all_nodes), joined(finding.b, self.b.all_nodes)
            finding.text += f", once {'AB'[norms[0][0]]}'s batch normalisation is folded in"

    def _epsilons_that_fit(self, norm: Stage, bare: Array, scaled: Array) -> list[float]:
        """From the factor that folding put on each channel, which is scale / sqrt(variance + epsilon)."""
        if self.a.kind == "conv_transpose":
            groups = self.a.attrs["groups"]
            bare, scaled = (x.reshape(groups, -1, *x.shape[1:]).swapaxes(1, 2) for x in (bare, scaled))
            bare, scaled = (x.reshape(groups * x.shape[1], -1) for x in (bare, scaled))
        scale, _, _, variance = (numbers(constant).ravel().astype(np.float64) for constant in norm.constants)
        ratios = row_ratios(bare, scaled)
        with np.errstate(all="ignore"):
            estimates = (scale / ratios) ** 2 - variance
            estimates = estimates[np.isfinite(estimates)]
            middle = max(float(np.median(estimates)), 0.0) if estimates.size else 0.0

            def misfit(epsilon: float) -> float:
                return float(np.nanmean(np.nan_to_num(ratios * np.sqrt(variance + epsilon) / scale - 1) ** 2))

            tried = (float(f"{middle:.{digits}g}") for digits in range(1, _USUAL_EPSILONS + 1))
            return [x for x in tried if _BETTER_FIT * misfit(x) < misfit(norm.epsilon)]


def _epsilons(a: float, b: float) -> str:
    return f"epsilon is {shown(a)} in A and {shown(b)} in B"
