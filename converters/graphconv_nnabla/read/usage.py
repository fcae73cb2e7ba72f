"""What a variable is used for. Files record neither dtypes nor, reliably, what is learned, so its readers tell."""

from collections.abc import Callable, Sequence

from graphconv_nnabla.read.network import Function

REARRANGING = frozenset(
    ("Identity", "Reshape", "Transpose", "Slice", "Split", "Stack", "Concatenate", "Broadcast", "Tile", "Flip")
)
"""Functions that pass their inputs' elements on as they are."""

_INDICES = {
    **dict.fromkeys(("Embed", "OneHot"), (0,)),
    **dict.fromkeys(("Gather", "GatherNd", "ScatterNd", "ScatterAdd", "PackPaddedSequence", "PadPackedSequence"), (1,)),
    **dict.fromkeys(("SoftmaxCrossEntropy", "CategoricalCrossEntropy", "TopNError", "ConfusionMatrix"), (1,)),
}
_STATE = {
    **dict.fromkeys(("FusedBatchNormalization", "SyncBatchNormalization"), (3, 4)),
    **dict.fromkeys(("MeanSubtraction", "QuantizeLinear", "DequantizeLinear"), (1, 2)),
    **dict.fromkeys(("BinaryConnectAffine", "BinaryConnectConvolution", "INQAffine", "INQConvolution"), (2,)),
    **dict.fromkeys(("BinaryWeightAffine", "BinaryWeightConvolution"), (2, 3)),
    "SpectralNorm": (1,),
}
_FIRST_WEIGHT = {"RNN": 2, "GRU": 2, "LSTM": 3, "WeightNormalization": 0, "WeightStandardization": 0, "SpectralNorm": 0}
_LAYER_ENDINGS = ("Affine", "onvolution", "Normalization", "Embed", "PReLU", "MeanSubtraction")


def index_places(function: Function) -> Sequence[int]:
    """Which inputs hold whole numbers."""
    return _INDICES.get(function.type, ())


def state_places(function: Function) -> Sequence[int]:
    """Which inputs hold running statistics, or other state that is stored but not learned."""
    count = len(function.inputs)
    if function.type == "BatchNormalization":  # beta and gamma, which come first, may be absent
        return range(max(count - 2, 1), count)
    if function.type == "FusedConvolution":
        return (4, 5)
    if function.type == "MinMaxQuantize":
        return range(1 if function.args.get("x_min_max") and function.args.get("ema") else 3, 5)
    return _STATE.get(function.type, ())


def idle_places(function: Function) -> Sequence[int]:
    """Which inputs are statistics that go unread, because the function takes its own from the batch."""
    return state_places(function) if function.args.get("batch_stat") else ()


def weight_places(function: Function) -> Sequence[int]:
    """Which inputs a layer expects its parameters at."""
    count = len(function.inputs)
    if function.type in _FIRST_WEIGHT:
        return range(_FIRST_WEIGHT[function.type], count)
    if function.type in ("DeformableConvolution", "FusedConvolution"):  # they also take further data
        return (1, 2, 3, 4, 5) if count > 5 else (1,)
    if function.type == "FusedBatchNormalization":
        return (1, 2, 3, 4)
    return range(1, count) if function.type.endswith(_LAYER_ENDINGS) else ()


def used_at(functions: Sequence[Function], places: Callable[[Function], Sequence[int]]) -> set[str]:
    """The variables that reach such an input, directly or rearranged. `functions` are in data-flow order."""
    found: set[str] = set()
    for function in reversed(functions):
        if function.type in REARRANGING and not found.isdisjoint(function.outputs):
            found.update(function.inputs)
        for place in places(function):
            found.update(function.inputs[place : place + 1])
    return found
