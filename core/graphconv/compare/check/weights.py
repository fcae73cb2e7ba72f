"""Holds the weights of two paired ops against each other, allowing for what one side has folded into them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from graphconv.compare.check.context import WeightPair
from graphconv.compare.check.evidence import Cause, Finding, Offset
from graphconv.compare.check.tensors import Tolerance, mismatch, row_ratios, tolerance_for
from graphconv.compare.options import Options
from graphconv.compare.view.constants import FLOAT32_SPACING, Constant
from graphconv.compare.view.ops import AFFINE, LAYERS, Nodes, Op, Stage, has_trait
from graphconv.compare.view.stages import folded
from graphconv.ir import Array
from graphconv.ops import Trait

PARTS = {"shift": ("bias",), "scale": ("scale",), "batch_norm": ("scale", "bias", "running mean", "running variance")}
_SUMS = ("reduce", "resize", "grid_sample", "avg_pool", "adaptive_pool", "fft")
"""Like a product or a normalisation, these add up terms in an order that differs between runtimes."""
_FEWEST_CHANNELS = 8
_BETTER_FIT = 16
"""Taken over whole channels, a wrong epsilon stands out even where float16 rounds each element by more."""


class _Miss(NamedTuple):
    part: str
    a: Array
    b: Array
    tolerance: Tolerance


class WeightCheck:
    def __init__(self, pair: WeightPair, options: Options) -> None:
        self._a, self._b, self._options = pair.a, pair.b, options
        self._pair = pair
        self._findings: list[Finding] = []

    def run(self) -> list[Finding]:
        operands = self._pair.operands
        if self._a.kind in (*LAYERS, *AFFINE, "matmul") and len(operands) < 2:
            self._layer(operands[0] if operands else None, *self._pair.stages)
            return self._findings
        for ours, theirs in operands:
            if self._can_read((ours, theirs)):
                self._constants("operand", ours, theirs)
        return self._findings

    def _report(self, cause: Cause, offset: Offset, nodes: tuple[Nodes, Nodes] | None = None, **facts: Any) -> None:
        a, b = nodes or (self._a.nodes, self._b.nodes)
        is_shown = cause is not Cause.NO_WEIGHTS
        self._findings.append(Finding(cause, a, b, (self._a, self._b), facts, is_shown, offset))

    def _can_read(self, constants: Sequence[Constant]) -> bool:
        if self._options.ignore_weights and (self._a.kind in LAYERS or any(each.weight for each in constants)):
            return False
        if not all(constant.is_readable for constant in constants):
            self._report(Cause.NO_WEIGHTS, Offset.NOTHING)
            return False
        return True

    def _constants(
        self, part: str, a: Constant, b: Constant, nodes: tuple[Nodes, Nodes] | None = None, **facts: Any
    ) -> None:
        if self._options.is_rounded(a.number, b.number):
            return
        miss = self._read(part, a, b)
        if not miss.tolerance.fits(miss.a, miss.b):
            self._report_miss(miss, nodes, constants=(a, b), **facts)

    def _read(self, part: str, a: Constant, b: Constant) -> _Miss:
        """A sum is off by a share of its terms, however small it comes out. A cell's two biases count as a sum."""
        ours, (rtol, atol) = a.read(), tolerance_for(self._options, a, b)
        kinds = {step.kind for step in a.origin.steps + b.origin.steps}
        is_a_sum = any(kind in _SUMS or has_trait(kind, Trait.PRODUCT | Trait.NORMALISATION) for kind in kinds)
        if is_a_sum or (self._a.kind == "recurrent" and ours.ndim == 1):
            atol += rtol * float(np.abs(ours).max(initial=0, where=np.isfinite(ours)))
        return _Miss(part, ours, b.read(), Tolerance(rtol, atol))

    def _report_miss(self, miss: _Miss, nodes: tuple[Nodes, Nodes] | None = None, **facts: Any) -> None:
        found = mismatch(miss.a, miss.b, miss.tolerance)
        offset = Offset.ANY if found.is_gross else Offset.NOTHING
        self._report(Cause.WEIGHT, offset, nodes, part=miss.part, mismatch=found, **facts)

    def _layer(self, weights: tuple[Constant, Constant] | None, ours: Sequence[Stage], theirs: Sequence[Stage]) -> None:
        """A layer's weight, if it has one, and the scales and shifts after it."""
        constants = [*(weights or ()), *(each for stage in (*ours, *theirs) for each in stage.constants)]
        if not constants or not self._can_read(constants):
            self._stages(ours, theirs, can_read=False)
            return
        raw = weights and self._read("weight", *weights)
        weights_fit = raw is None or raw.tolerance.fits(raw.a, raw.b)
        same_plan = [stage.kind for stage in ours] == [stage.kind for stage in theirs]
        if raw and not weights_fit and not same_plan:
            self._folded(raw, ours, theirs, constants)
            return
        if raw and not weights_fit:
            self._report_miss(raw, constants=weights)
        self._stages(ours, theirs, can_read=True)
        only_epsilons = all(finding.cause is Cause.EPSILON for finding in self._findings)
        if not only_epsilons and not self._folded_misses(raw, ours, theirs, constants):
            self._findings.clear()

    def _stages(self, ours: Sequence[Stage], theirs: Sequence[Stage], can_read: bool) -> None:
        """Stage by stage. With no values to go by, a bias may be what is left of a folded normalisation."""
        left, alone = list(theirs), []
        by_values = can_read and len(ours) != len(theirs)
        equal = {id(x): y for x in ours for y in theirs if by_values and x.kind == y.kind and self._start_alike(x, y)}
        for stage in ours:
            free = (each for each in left if each.kind == stage.kind and not any(each is y for y in equal.values()))
            other = equal.get(id(stage)) or next(free, None)
            if other is None or not any(other is each for each in left):
                alone.append((0, stage))
            else:
                left = [each for each in left if each is not other]
                self._stage(stage, other, can_read)
        kinds = [{stage.kind for stage in stages} for stages in (ours, theirs)]
        one_has_folded = "batch_norm" in kinds[0] ^ kinds[1] and all(each & {"shift", "batch_norm"} for each in kinds)
        if not can_read and one_has_folded and (self._a.kind in LAYERS or {"scale", "shift"} in kinds):
            return
        for side, stage in (*alone, *((1, each) for each in left)):
            nodes = ((), stage.nodes) if side else (stage.nodes, ())
            self._report(Cause.STAGE, Offset.ANY, nodes, side=side, stage=stage)

    def _start_alike(self, ours: Stage, theirs: Stage) -> bool:
        a, b = ours.constants[0], theirs.constants[0]
        return tolerance_for(self._options, a, b).fits(a.read(), b.read())

    def _stage(self, ours: Stage, theirs: Stage, can_read: bool) -> None:
        nodes = (ours.nodes, theirs.nodes)
        is_rounded = self._options.is_rounded(ours.epsilon, theirs.epsilon)
        if abs(ours.epsilon - theirs.epsilon) > 1e-5 * ours.epsilon and not is_rounded:
            self._report(Cause.EPSILON, Offset.NOTHING, nodes, values=(ours.epsilon, theirs.epsilon))
        for part, a, b in zip(PARTS[ours.kind], ours.constants, theirs.constants, strict=True):
            if can_read or (a.number is not None and b.number is not None):
                self._constants(part, a, b, nodes, stage=ours)
            elif a.shape != b.shape and a.weight and b.weight:
                self._report(Cause.WEIGHT_SHAPE, Offset.NOTHING, nodes, part=part, constants=(a, b))

    def _folded_misses(
        self, raw: _Miss | None, ours: Sequence[Stage], theirs: Sequence[Stage], constants: Sequence[Constant]
    ) -> list[_Miss]:
        """What differs once each side is one weight and one bias."""
        a, b = folded(ours), folded(theirs)
        rtol = tolerance_for(self._options, *constants).rtol
        of_stages = [each for stage in (*ours, *theirs) for each in stage.constants]
        floor = tolerance_for(self._options, *(of_stages or constants)).atol
        if raw:
            largest_scale = max(1.0, float(np.abs(a.scale).max()), float(np.abs(b.scale).max()))
            weights = _scaled(self._a, raw.a, a.scale), _scaled(self._a, raw.b, b.scale)
            first = _Miss("weight", *weights, Tolerance(rtol, raw.tolerance.atol * largest_scale))
        else:
            first = _Miss("scale", a.scale, b.scale, Tolerance(rtol, floor))
        bias = _Miss("bias", a.shift, b.shift, Tolerance(0, rtol * np.maximum(a.terms, b.terms) + floor))
        return [miss for miss in (first, bias) if not miss.tolerance.fits(miss.a, miss.b)]

    def _folded(
        self, raw: _Miss, ours: Sequence[Stage], theirs: Sequence[Stage], constants: Sequence[Constant]
    ) -> None:
        """One side has folded its normalisation into the weight."""
        misses = self._folded_misses(raw, ours, theirs, constants)
        norms = [(side, x) for side, stages in enumerate((ours, theirs)) for x in stages if x.kind == "batch_norm"]
        is_coarse = max(each.origin.spacing for each in constants) > FLOAT32_SPACING and len(raw.a) >= _FEWEST_CHANNELS
        has_own_tolerance = self._options.rtol is not None or self._options.atol is not None
        if len(norms) == 1 and (misses or (is_coarse and not has_own_tolerance)):
            ((side, norm),) = norms
            bare, scaled = (raw.b, raw.a) if side else (raw.a, raw.b)
            for epsilon in _epsilons_that_fit(self._a, norm, bare, scaled):
                plans = [[x._replace(epsilon=epsilon) if x is norm else x for x in plan] for plan in (ours, theirs)]
                if not self._folded_misses(raw, plans[0], plans[1], constants):
                    nodes = (self._a.nodes, norm.nodes) if side else (norm.nodes, self._b.nodes)
                    values = (epsilon, norm.epsilon) if side else (norm.epsilon, epsilon)
                    self._report(Cause.EPSILON, Offset.NOTHING, nodes, values=values, unfolded=side)
                    return
        unfolded = norms[0][0] if norms else None
        for miss in misses:
            nodes = (self._a.all_nodes, self._b.all_nodes)
            weights = self._pair.operands[0] if miss.part == "weight" else None
            self._report_miss(miss, nodes, unfolded=unfolded, constants=weights)


def _scaled(layer: Op, weight: Array, scale: Array) -> Array:
    """The weight with a scale on each output channel."""
    if not scale.ndim:
        return weight
    scale = scale.astype(np.result_type(weight, np.float32)).ravel()
    if layer.kind != "conv_transpose":
        return np.asarray(weight * scale.reshape(-1, *[1] * (weight.ndim - 1)))
    groups = layer.attrs["groups"] if scale.size > 1 else 1
    grouped = weight.reshape(groups, -1, *weight.shape[1:])
    return np.asarray(grouped * scale.reshape(groups, 1, -1, *[1] * (weight.ndim - 2))).reshape(weight.shape)


def _epsilons_that_fit(layer: Op, norm: Stage, bare: Array, scaled: Array) -> list[float]:
    """From the factor that folding put on each channel, which is scale / sqrt(variance + epsilon)."""
    if layer.kind == "conv_transpose":
        groups = layer.attrs["groups"]
        bare, scaled = (x.reshape(groups, -1, *x.shape[1:]).swapaxes(1, 2) for x in (bare, scaled))
        bare, scaled = (x.reshape(groups * x.shape[1], -1) for x in (bare, scaled))
    scale, _, _, variance = (constant.read().ravel().astype(np.float64) for constant in norm.constants)
    ratios = row_ratios(bare, scaled)
    with np.errstate(all="ignore"):
        estimates = (scale / ratios) ** 2 - variance
        estimates = estimates[np.isfinite(estimates)]
        middle = max(float(np.median(estimates)), 0.0) if estimates.size else 0.0

        def misfit(epsilon: float) -> float:
            return float(np.mean(np.nan_to_num(ratios * np.sqrt(variance + epsilon) / scale - 1) ** 2))

        roundest_first = (float(f"{middle:.{digits}g}") for digits in (1, 2, 3))
        return [epsilon for epsilon in roundest_first if _BETTER_FIT * misfit(epsilon) < misfit(norm.epsilon)]


def biases_add_up(ours: Sequence[Op], theirs: Sequence[Op], options: Options) -> bool:
    """For layers that are only ever added up, which may share out their biases in any way."""
    constants = [each for op in (*ours, *theirs) for stage in op.stages for each in stage.constants]
    if len({each.shape for each in constants if each.size > 1}) > 1:
        return False
    if options.ignore_weights or not all(constant.is_readable for constant in constants):
        return options.ignore_weights and all(any(op.stages for op in ops) for ops in (ours, theirs))
    parts = [[folded(op.stages) for op in ops] for ops in (ours, theirs)]
    a, b = (np.asarray(sum(each.shift for each in side)) for side in parts)
    rtol, atol = tolerance_for(options, *constants)
    return Tolerance(rtol, rtol * sum(each.terms for each in parts[0]) + atol).fits(a, b)
