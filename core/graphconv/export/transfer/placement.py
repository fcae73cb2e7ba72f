"""Decides what each constant of B must hold, for each pair of ops.

The two nets may part the work of a layer differently. One has a bias and a batch normalisation after a convolution,
where the other has all of it folded into the weight and the bias.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from graphconv.compare.check.context import WeightPair
from graphconv.compare.view.constants import Constant, literal
from graphconv.compare.view.ops import LAYERS, Op, Stage
from graphconv.compare.view.stages import folded
from graphconv.export.transfer.solving import Solver
from graphconv.ir import Array, Role, Value
from graphconv.passes import sources

_GAMMA, _BETA, _MEAN = 0, 1, 2
"""The places of these among the constants of a batch normalisation."""


class Placement:
    def __init__(self, pairs: Iterable[WeightPair]) -> None:
        self.solver = Solver()
        self.used: set[str] = set()
        """The weights of A that have found a place, by the names of their nodes."""
        self.identities: list[str] = []
        """The batch normalisations of B that A has folded away."""
        self.folded: list[str] = []
        """The layers of B whose weights took in a scale that A keeps apart."""
        for pair in pairs:
            self._place(pair)

    def _place(self, pair: WeightPair) -> None:
        ours, theirs = pair.stages
        can_scale_weight = pair.b.kind in LAYERS and len(pair.operands) == 1
        scale = self._place_stages(ours, theirs, can_scale_weight)
        for source, target in pair.operands:
            if scale is None:
                self._copy(source, target)
            elif self.solver.put(_scaled(source.read(), scale, pair.a), target):
                self._mark_used([source])
                self.folded.append(_name_of(pair.b.nodes[0].scope, pair.b.nodes[0].name))

    def _copy(self, source: Constant, target: Constant) -> None:
        if target.weight is None:
            is_placed = source.is_readable and target.is_readable and np.allclose(source.read(), target.read())
        else:
            is_placed = self.solver.copy(source, target)
        if is_placed:
            self._mark_used([source])

    def _mark_used(self, constants: Iterable[Constant]) -> None:
        self.used.update(weight.source_name for constant in constants for weight in sources(constant.value))

    def _place_stages(self, ours: Sequence[Stage], theirs: Sequence[Stage], can_scale_weight: bool) -> Array | None:
        """Set what follows an op in B. The result is a scale that is left for the op's own weight, if any."""
        for a, b in ((ours, theirs), (_with_weights(ours), _with_weights(theirs))):
            if [stage.kind for stage in a] == [stage.kind for stage in b]:
                for source, target in zip(a, b, strict=True):
                    self._copy_stage(source, target)
                return None
        kinds = {tuple(stage.kind for stage in stages) for stages in (ours, theirs)}
        if kinds == {("batch_norm",), ("shift", "batch_norm")}:
            self._move_bias_across_batch_norm(ours, theirs)
            return None
        return self._refold(ours, theirs, can_scale_weight)

    def _copy_stage(self, source: Stage, target: Stage) -> None:
        for pair in zip(source.constants, target.constants, strict=True):
            self._copy(*pair)

    def _move_bias_across_batch_norm(self, ours: Sequence[Stage], theirs: Sequence[Stage]) -> None:
        """A bias before a batch normalisation is the same as a lower mean in it."""
        if len(theirs) == 2:
            self.solver.put(np.zeros(()), theirs[0].constants[0])
        else:
            bias, mean = ours[0].constants[0], ours[1].constants[_MEAN]
            if self.solver.put(mean.read() - bias.read(), theirs[0].constants[_MEAN]):
                self._mark_used([bias])
        self._copy_stage(ours[-1], theirs[-1])

    def _refold(self, ours: Sequence[Stage], theirs: Sequence[Stage], can_scale_weight: bool) -> Array | None:
        """Make B's stages neutral. Then give A's one scale and one shift to the first of them that can take each."""
        scale, shift, _ = folded(ours)
        values = {
            constant: np.asarray(neutral, np.float64)
            for stage in theirs
            for constant, neutral in zip(stage.constants, _neutral(stage), strict=True)
            if constant.weight
        }
        lacking_scale = scale / folded(_holding(theirs, values)).scale
        is_scaled = not np.allclose(lacking_scale, 1, rtol=1e-7, atol=0)
        scale_slot = _slot(theirs, "scale", _GAMMA)
        if is_scaled and scale_slot:
            values[scale_slot] = lacking_scale

        offset = folded(_holding(theirs, values)).shift
        if shift_slot := _slot(theirs, "shift", _BETA):
            gain = folded(_holding(theirs, {**values, shift_slot: np.ones(())})).shift - offset
            values[shift_slot] = np.divide(shift - offset, gain, out=np.zeros_like(shift + gain), where=gain != 0)

        are_put = [self.solver.put(array, constant) for constant, array in values.items()]
        has_room = (not is_scaled or scale_slot or can_scale_weight) and (shift_slot or np.allclose(shift, offset))
        if has_room and all(are_put):
            self._mark_used(constant for stage in ours for constant in stage.constants)
        norms = (stage.nodes[0] for stage in theirs if stage.kind == "batch_norm")
        self.identities += [_name_of(node.scope, node.name) for node in norms]
        return lacking_scale if is_scaled and not scale_slot and can_scale_weight else None


def _name_of(scope: Sequence[str], name: str) -> str:
    return "/".join(scope) or name


def _with_weights(stages: Sequence[Stage]) -> list[Stage]:
    return [stage for stage in stages if any(constant.weight for constant in stage.constants)]


def _neutral(stage: Stage) -> tuple[float, ...]:
    if stage.kind == "batch_norm":
        return 1, 0, 0, 1 - stage.epsilon
    return (1,) if stage.kind == "scale" else (0,)


def _slot(stages: Sequence[Stage], kind: str, place_in_batch_norm: int) -> Constant | None:
    """The first weight that scales, or that shifts."""
    constants = [stage.constants[0] for stage in stages if stage.kind == kind]
    constants += [stage.constants[place_in_batch_norm] for stage in stages if stage.kind == "batch_norm"]
    return next((constant for constant in constants if constant.weight), None)


def _holding(stages: Sequence[Stage], values: dict[Constant, Array]) -> list[Stage]:
    """The stages as they would be with these values in their constants."""

    def holding(constant: Constant) -> Constant:
        if constant not in values:
            return constant
        array = values[constant]
        return replace(literal(0), value=Value(array.shape, "float64", Role.CONSTANT, const=array), shape=array.shape)

    return [stage.mapped(holding) for stage in stages]


def _scaled(weight: Array, scale: Array, layer: Op) -> Array:
    """A layer's weight, with each output channel scaled."""
    factors = scale.ravel()
    if layer.kind != "conv_transpose":
        return weight * factors.reshape(-1, *[1] * (weight.ndim - 1)) if factors.size in (1, len(weight)) else weight
    groups = layer.attrs["groups"] if factors.size > 1 else 1
    grouped = weight.reshape(groups, -1, *weight.shape[1:])
    return (grouped * factors.reshape(groups, 1, -1, *[1] * (weight.ndim - 2))).reshape(weight.shape)
