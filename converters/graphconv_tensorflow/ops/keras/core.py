"""Dense layers, embeddings, merging layers, and the layers that do nothing at inference."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from graphconv.convert import Emitter, NativeAttributes, UnknownError, Value, axis_of, is_integer, literal, product
from graphconv_tensorflow.ops.common.arguments import choice, sized
from graphconv_tensorflow.ops.common.arithmetic import bucketize, combine, l2_normalise
from graphconv_tensorflow.ops.keras.activations import activate
from graphconv_tensorflow.ops.keras.table import LAYERS, Weights

DROPOUTS = "Dropout SpatialDropout1D SpatialDropout2D SpatialDropout3D"
NOISES = """AlphaDropout GaussianDropout GaussianNoise StochasticDepth AugMix CutMix MixUp RandAugment RandomBrightness
RandomColorDegeneration RandomColorJitter RandomContrast RandomElasticTransform RandomErasing RandomFlip
RandomGaussianBlur RandomGrayscale RandomHeight RandomHue RandomInvert RandomPerspective RandomPosterization
RandomRotation RandomSaturation RandomSharpness RandomShear RandomTranslation RandomWidth RandomZoom"""


def project(emit: Emitter, x: Value, kernel: Value, bias: Value | None, axes: int = 1) -> Value:
    """Multiply the last `axes` axes of `x` with the first ones of the kernel. Its other axes take their place."""
    outer = kernel.dims[axes:]
    weight = emit.transpose(emit.reshape(kernel, (product(kernel.dims[:axes]), product(outer))), (1, 0))
    y = emit("linear", emit.flatten(x, -axes), weight, bias and emit.reshape(bias, (product(outer),)))
    return emit.unflatten(y, -1, outer)


@LAYERS.rule("Dense")
def _dense(emit: Emitter, x: Value, *, weights: Weights, version: int, activation: Any = None) -> Value:
    kernel = weights["kernel"]
    return activate(emit, project(emit, emit.cast(x, kernel.dtype), kernel, weights.get("bias")), activation, version)


@LAYERS.rule("EinsumDense")
def _einsum_dense(
    emit: Emitter,
    x: Value,
    *,
    weights: Weights,
    version: int,
    equation: str,
    activation: Any = None,
    output_shape: Any = None,
    bias_axes: Any = None,
) -> Value:
    if not re.fullmatch(r"[a-zA-Z.]+,[a-zA-Z]+->[a-zA-Z.]+", equation):
        raise UnknownError(f"its rule does not cover the equation {equation}")
    y = emit("einsum", x, weights["kernel"], equation=equation)
    return activate(emit, emit("add", y, weights["bias"]) if "bias" in weights else y, activation, version)


@LAYERS.rule("Embedding")
def _embedding(emit: Emitter, indices: Value, *, weights: Weights, mask_zero: bool = False) -> Value:
    return emit("gather", weights["embeddings"], indices if is_integer(indices.dtype) else emit.cast(indices, "int32"))


@LAYERS.rule("Masking")
def _masking(emit: Emitter, x: Value, *, mask_value: float = 0.0) -> Value:
    if mask_value == 0:
        return x
    is_present = emit("reduce", emit("not_equal", x, float(mask_value)), mode="any", axes=(-1,), keepdims=True)
    return emit("mul", x, emit.cast(is_present, x.dtype))


@LAYERS.rule(*DROPOUTS.split())
def _dropout(emit: Emitter, x: Value, *, training: bool, rate: float = 0.0, **_: Any) -> Value:
    return emit("dropout", x, ratio=rate) if training and rate else x


@LAYERS.rule(*NOISES.split())
def _noise(emit: Emitter, x: Value, *, training: bool, **_: Any) -> Value:
    if training:
        raise UnknownError("it is called with training=True, and then draws random numbers")
    return x


@LAYERS.rule("Identity", "ActivityRegularization", "Layer")
def _unchanged(_emit: Emitter, *inputs: Value, **_: Any) -> Sequence[Value]:
    return inputs


@LAYERS.rule("Rescaling")
def _rescaling(emit: Emitter, x: Value, *, scale: Any = 1.0, offset: Any = 0.0) -> Value:
    if np.any(np.not_equal(scale, 1)):
        x = emit("mul", x, literal(scale, x.dtype))
    return emit("add", x, literal(offset, x.dtype)) if np.any(offset) else x


@LAYERS.rule("LayerScale")
def _layer_scale(emit: Emitter, x: Value, *, weights: Weights, init_values: float, projection_dim: int) -> Value:
    """Of ConvNeXt, in `keras.applications`."""
    return emit("mul", x, weights["gamma"])


@LAYERS.rule("CustomScaleLayer")
def _scaled_residual(emit: Emitter, x: Value, branch: Value, *, scale: float) -> Value:
    """Of Inception-ResNet, in `keras.applications`."""
    return emit("add", x, emit("mul", branch, scale))


@LAYERS.rule("CategoryEncoding")
def _category_encoding(emit: Emitter, x: Value, *, num_tokens: int, output_mode: str = "multi_hot") -> Value:
    mode = choice({"one_hot": None, "multi_hot": "max", "count": "sum"}, output_mode, "output mode")
    indices = emit.cast(x, "int32")
    if mode is None and x.rank > 1 and x.dims[-1] == 1:
        indices = emit.squeeze(indices, [-1])
    encoded = emit("one_hot", indices, depth=num_tokens, dtype="float32")
    return emit("reduce", encoded, mode=mode, axes=(-2,)) if mode else encoded


@LAYERS.rule("Discretization")
def _discretise(emit: Emitter, x: Value, *, bin_boundaries: Sequence[float], attrs: NativeAttributes) -> Value:
    attrs.ignore("num_bins", "epsilon")
    if attrs.get("output_mode", "int") != "int":
        raise UnknownError("its rule covers only the output mode int")
    return bucketize(emit, x, boundaries=bin_boundaries)


def _same_rank(emit: Emitter, parts: Sequence[Value]) -> list[Value]:
    """A merging layer gives a tensor of a lower rank new axes after its batch axis."""
    rank = max((len(part.shape or ()) for part in parts), default=0)
    return [emit.unsqueeze(x, range(1, 1 + rank - x.rank)) if x.shape and x.rank < rank else x for x in parts]


def _merge(kind: str, emit: Emitter, *parts: Value, masks: Sequence[Value | None] = ()) -> Value:
    """Keras 3 leaves the masked steps of a part out of a product, a maximum or a minimum."""
    values = _same_rank(emit, parts)
    if not any(masks):
        return combine(emit, kind, values)
    kept = [mask and emit.unsqueeze(emit.cast(mask, "bool"), [-1]) for mask in masks]
    if kind == "mul":
        y = combine(
            emit, kind, [emit("where", mask, x, 1.0) if mask else x for x, mask in zip(values, kept, strict=True)]
        )
        return emit("where", combine(emit, "or", list(filter(None, kept))), y, 0.0) if all(kept) else y
    y, is_kept = values[0], kept[0]
    for x, mask in zip(values[1:], kept[1:], strict=True):
        x = emit("where", mask, x, y) if mask else x
        y = emit(kind, emit("where", is_kept, y, x) if is_kept else y, x)
        is_kept = emit("or", is_kept, mask) if is_kept and mask else None
    return y


MERGES = {"Add": "add", "Subtract": "sub", "Multiply": "mul", "Maximum": "max", "Minimum": "min"}
LAYERS.add({name: partial(_merge, kind) for name, kind in MERGES.items()})
LAYERS.add(
    {
        "Average": lambda emit, *parts: emit("div", _merge("add", emit, *parts), len(parts)),
        "Concatenate": lambda emit, first, *rest, axis=-1: emit("concat", first, *rest, axis=axis),
    }
)


@LAYERS.rule("Dot")
def _dot(emit: Emitter, a: Value, b: Value, *, axes: Any, version: int, normalize: bool = False) -> Value:
    """For each sample, the result has the other axes of `a` and then those of `b`."""
    first, second = sized([axes, axes] if isinstance(axes, int) else axes, 2, "pair of axes")
    a, b = emit.move_axis(a, axis_of(first, a.rank), -1), emit.move_axis(b, axis_of(second, b.rank), 1)
    if normalize:
        smallest_square = 1e-14 if version >= 3 else 1e-12
        a, b = l2_normalise(emit, a, (-1,), smallest_square), l2_normalise(emit, b, (1,), smallest_square)
    rows, columns = a.dims[1:-1], b.dims[2:]
    a, b = emit.reshape(a, (a.dims[0], product(rows), a.dims[-1])), emit.reshape(b, (*b.dims[:2], product(columns)))
    return emit.reshape(emit("matmul", a, b), (a.dims[0], *((*rows, *columns) or (1,))))
