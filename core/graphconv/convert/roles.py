"""Tells parameters from buffers and constants, for the formats that store all three alike.

A converter describes its stored tensors, and says what each op does with each input. The rule is then the same for
every format: a tensor is followed to the place where it is used, and that use decides. Its name counts only where
the use leaves a doubt, as it does for a tensor that is merely multiplied with the data.
"""

import math
import re
from collections.abc import Hashable, Mapping, Sequence
from enum import Enum, IntEnum, auto
from typing import Any, NamedTuple

from graphconv.ir import Role
from graphconv.ir.dtypes import is_float

_WORD = "(?i)(?<![a-z])({})(?![a-z])"
# A numbered `var` is a variable, not a variance.
_FIXED = re.compile(_WORD.format(r"running|mean|std|var(?!_?\d)|variance|mask|anchors?|grid|pe|cos|sin|tri[lu]|freqs?"))
_LEARNT = re.compile(_WORD.format("weights?|bias|log|token|embed(ding)?s?"))
_WEIGHT_OR_BIAS = re.compile(r"(?i)(weight|bias)(:\d+)?$")


def names_a_buffer(name: str) -> bool:
    """True for `pixel_mean`, `causal_mask` and `rope.cos_cached`; false for `mask_token` and `mask.weight`."""
    last = re.split("[./]", name)[-1]
    return bool(_FIXED.search(last)) and not _LEARNT.search(last)


class Use(IntEnum):
    """What an op does with an input. If a tensor has several uses, the one that is listed first decides."""

    WEIGHT = auto()
    BIAS = auto()
    TABLE = auto()
    """Its rows are looked up, as those of an embedding are."""
    SCALE = auto()
    """The gain of a normalisation, or the slope of a PReLU."""
    SHIFT = auto()
    """The bias of a normalisation."""
    STATISTIC = auto()
    """State that is kept but not learnt, such as a running mean."""
    ADDED = auto()
    """It is added to the other inputs. It may be a bias, a position embedding, a mask or a literal."""
    MULTIPLIED = auto()
    OFFSET = auto()
    """It is subtracted from another input or divides it, as when an image is standardised."""
    OTHER = auto()
    """Any other computation. This is also the use of a layer's data input."""
    SETTING = auto()
    """It configures the op: a shape, an axis, an index, a bound or a quantisation scale."""
    PASSED = auto()
    """It is only rearranged or converted, so the use of the op's result decides."""


class Origin(Enum):
    """What the file shows of where a stored tensor came from."""

    STATE = auto()
    """It was a variable of the author's model, so it is no literal however small it is."""
    NAMED = auto()
    """Its name may be the author's, but the exporter names literals too."""
    UNNAMED = auto()
    """It has no name, or one that the exporter made up."""
    LITERAL = auto()
    """It is written in the way that this file writes literals, and not in the way that it stores weights."""


class StoredTensor(NamedTuple):
    shape: tuple[int, ...]
    dtype: str | None
    name: str = ""
    origin: Origin = Origin.UNNAMED
    is_quantised: bool = False
    """Its integers stand for real numbers."""


class OpUses(NamedTuple):
    """One native op. Values are given by any key that tells them apart, such as their names."""

    op: Hashable
    inputs: Sequence[tuple[Hashable, Use]]
    outputs: Sequence[Hashable]
    measures: Sequence[Hashable] = ()
    """The outputs that describe a tensor instead of holding data: its shape, or a quantisation scale found for it."""
    features: int | None = None
    """For a convolution or a matrix product, how many channels or columns it gives."""


class Reader(NamedTuple):
    """The op that makes the most telling use of a tensor."""

    op: Any
    use: Use


_PRODUCT_USES = frozenset((Use.WEIGHT, Use.BIAS))
_LAYER_USES = frozenset((Use.WEIGHT, Use.BIAS, Use.TABLE, Use.SCALE, Use.SHIFT))
_ARITHMETIC_USES = frozenset((Use.ADDED, Use.MULTIPLIED, Use.OFFSET, Use.OTHER))


class Roles:
    """The role of each stored tensor of a net. `ops` must be in data-flow order."""

    def __init__(self, stored: Mapping[Any, StoredTensor], ops: Sequence[OpUses]) -> None:
        self._stored = stored
        self._fixed: set[Hashable] = set(stored)  # stored, or computed from stored tensors alone
        self._measures: set[Hashable] = set()  # computed from measures and stored tensors alone
        self._after_layer: set[Hashable] = set()
        self._unbiased: dict[Hashable, int] = {}  # the results of layers without a bias, and their features
        self._bias_sizes: dict[Hashable, int] = {}  # the ops that add to such a result
        self._reaches_layer: set[Hashable] = set()  # becomes part of a weight or a bias
        self._on_input: set[Hashable] = set()  # meets the data before any layer does
        self.readers: dict[Any, Reader] = {}
        """For each stored tensor, and each value that is made of stored tensors alone, the op that uses it."""
        may_read_fixed = [op for op in ops if self._follow_forwards(op)]
        for op in reversed(may_read_fixed):
            self._follow_backwards(op)

    def role(self, key: Hashable) -> Role:
        tensor = self._stored[key]
        use = self.readers[key].use if key in self.readers else Use.OTHER
        if use is Use.SETTING:
            return Role.CONSTANT
        if use is Use.STATISTIC:
            return Role.BUFFER
        # An exporter may name a literal or a size after the layer that it serves, such as a mask's or a mean's.
        may_be_buffer = tensor.origin is not Origin.LITERAL and tensor.dtype not in ("int32", "int64")
        if may_be_buffer and (use is Use.TABLE or use in _ARITHMETIC_USES) and names_a_buffer(tensor.name):
            return Role.BUFFER
        if not self._is_weight(key, use):
            return Role.CONSTANT
        return Role.BUFFER if use is Use.OFFSET and key in self._on_input else Role.PARAMETER

    def _is_weight(self, key: Hashable, use: Use) -> bool:
        tensor = self._stored[key]
        is_real = is_float(tensor.dtype) or tensor.is_quantised
        if use in (Use.SCALE, Use.SHIFT):
            return True
        if use in _PRODUCT_USES:  # exporters fill a required bias with a scalar zero
            return bool(tensor.shape) or tensor.origin is Origin.STATE
        if use is Use.TABLE:  # shapes and permutations are looked up too
            return is_real or (tensor.dtype in ("int8", "uint8") and len(tensor.shape) == 2)
        if not is_real or tensor.origin is Origin.LITERAL:
            return False
        if tensor.origin is Origin.STATE:
            return True
        # Nothing tells a learnt number from a literal one here, except its name.
        is_number = math.prod(tensor.shape) <= 1
        if tensor.origin is Origin.NAMED:
            return not is_number or bool(_WEIGHT_OR_BIAS.search(tensor.name))
        # A bias or a gain has one entry per channel. What has more is a mask or a lookup that the exporter folded.
        return use in (Use.ADDED, Use.MULTIPLIED) and not is_number and _is_vector(tensor.shape)

    def _follow_forwards(self, op: OpUses) -> bool:
        """Record what the op's outputs are made of. Return whether it may read a fixed value or a measure."""
        fixed_uses, computed, reads_settings = [], [], False
        for key, use in op.inputs:
            if use is Use.SETTING:
                reads_settings = True
            elif key in self._fixed:
                fixed_uses.append(use)
            else:
                computed.append(key)
        is_layer = not _LAYER_USES.isdisjoint(fixed_uses)
        if is_layer or not self._after_layer.isdisjoint(computed):
            self._after_layer.update(op.outputs)
        elif computed and self._measures.issuperset(computed):
            self._measures.update(op.outputs)
        elif fixed_uses and not computed:
            self._fixed.update(op.outputs)
        if op.measures:
            self._measures.update(op.measures)
            self._after_layer.difference_update(op.measures)
        if op.features is not None or (len(computed) == 1 and computed[0] in self._unbiased):
            self._follow_unbiased(op, computed)
        return bool(fixed_uses) or reads_settings or not self._measures.isdisjoint(computed)

    def _follow_unbiased(self, op: OpUses, computed: Sequence[Hashable]) -> None:
        """Follow the result of a layer without a bias to the op that may add one."""
        uses = {use for _, use in op.inputs} - {Use.SETTING}
        features = self._unbiased[computed[0]] if op.features is None else op.features
        if uses == {Use.PASSED} or (op.features is not None and Use.BIAS not in uses):
            for output in op.outputs:
                self._unbiased[output] = features
        elif uses == {Use.ADDED}:
            self._bias_sizes[op.op] = features

    def _follow_backwards(self, op: OpUses) -> None:
        """Record the uses of the op's fixed inputs. Those of its outputs are known by now."""
        reaches_layer = not self._reaches_layer.isdisjoint(op.outputs)
        for key, use in op.inputs:
            if key in self._fixed:
                reader = self._reader(op, key, use, reaches_layer)
                if key not in self.readers or reader.use <= self.readers[key].use:
                    self.readers[key] = reader
                if reader.use is Use.OFFSET and self._is_on_input(op):
                    self._on_input.add(key)
            elif key not in self._measures:
                continue
            if use in _PRODUCT_USES or (reaches_layer and use is not Use.SETTING):
                self._reaches_layer.add(key)

    def _is_on_input(self, op: OpUses) -> bool:
        """Whether the op's result meets the data before any layer does."""
        if self._fixed.isdisjoint(op.outputs):
            return self._after_layer.isdisjoint(op.outputs)
        return not self._on_input.isdisjoint(op.outputs)

    def _reader(self, op: OpUses, key: Hashable, use: Use, reaches_layer: bool) -> Reader:
        if use is Use.SETTING or use in _LAYER_USES:
            return Reader(op.op, use)
        # What meets a shape in arithmetic is part of a size, unless it is a weight that is scaled by its fan-in.
        if op.outputs and op.outputs[0] in self._measures and not reaches_layer:
            return Reader(op.op, Use.SETTING)
        onward = [self.readers[output] for output in op.outputs if output in self.readers]
        best = min(onward, key=lambda reader: reader.use, default=None)
        reader = Reader(op.op, use)
        if use is Use.PASSED:  # if the result is no fixed value, it was joined to the data, as a class token is
            reader = best or Reader(op.op, Use.ADDED)
        elif best and best.use is Use.SETTING:
            reader = Reader(op.op, Use.SETTING)
        return Reader(reader.op, Use.BIAS) if self._is_bias(key, reader) else reader

    def _is_bias(self, key: Hashable, reader: Reader) -> bool:
        """Whether it is added to a layer that has no bias of its own, and has one entry for each of its features."""
        tensor = self._stored.get(key)
        if tensor is None or tensor.origin is Origin.LITERAL or reader.use is not Use.ADDED:
            return False
        return _is_vector(tensor.shape) and math.prod(tensor.shape) == self._bias_sizes.get(reader.op)


def _is_vector(shape: Sequence[int]) -> bool:
    """Whether at most one axis is longer than 1. A scalar is no vector."""
    return bool(shape) and math.prod(shape) == max(shape)
