"""Finds the scope of a TFLite op, which has no name of its own.

Its result is named after all the TensorFlow ops that were fused into it, last op first and joined by `;`. Where two
layers share a constant, the names of the other layer are mixed in.
"""

import re
from collections.abc import Sequence

from graphconv.convert import Scope

_LAYERS = frozenset(
    {"CONV_2D", "DEPTHWISE_CONV_2D", "CONV_3D", "TRANSPOSE_CONV", "CONV_3D_TRANSPOSE", "FULLY_CONNECTED"}
    | {"UNIDIRECTIONAL_SEQUENCE_LSTM", "UNIDIRECTIONAL_SEQUENCE_RNN"}
)
_CLUES = (
    re.compile(r".*/BiasAdd\d*"),
    re.compile(r"(?i).*/(conv[123]d(_transpose)?|convolution|depthwise|matmul)(_\d+)?\d*"),
)
"""The parts that name the layer itself, best first."""
_MADE_UP = re.compile(r"(Identity[_\d]*|(Stateful)?PartitionedCall[_\d]*:\d+|(tfl|arith|std)\.\w+|)")
_MADE_UP_SCOPE = re.compile(r"(Stateful)?PartitionedCall(_\d+)?|")


def place_of(op: str, result: str, weight: str = "") -> tuple[Scope | None, str]:
    """The scope and the label of an op, from the names of its result and its weight. The scope is None if unknown."""
    parts = [part for part in result.split(";") if not _MADE_UP.fullmatch(part)]
    if op in _LAYERS:
        return _layer_scope(parts, weight.split(";")), op.lower()
    if not parts or op in ("DEQUANTIZE", "DENSIFY"):
        return None, op.lower()
    return _scope(parts[0]), parts[0].rpartition("/")[2]


def _layer_scope(parts: Sequence[str], weight_parts: Sequence[str]) -> Scope | None:
    for names in (parts, weight_parts):
        for clue in _CLUES:
            if found := [part for part in names if clue.fullmatch(part)]:
                return _scope(found[-1])
    return (_scope(parts[0]) or (parts[0],)) if parts else None


def _scope(name: str) -> Scope:
    return tuple(scope for scope in name.split("/")[:-1] if not _MADE_UP_SCOPE.fullmatch(scope))
