"""The arguments of nnabla's functions, in the order that numbers them in binary files.

A file leaves out every argument that is zero, false or empty, so this table is what brings those back.
A function that is not listed has no arguments.
"""

import math
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any


class Arg(Enum):
    INT = auto()
    REAL = auto()
    FLAG = auto()
    TEXT = auto()
    INTS = auto()
    REALS = auto()
    SHAPE = auto()
    """Whole numbers that a file wraps in a block of their own."""


# An argument's name nearly always settles its type. Any name that is not here is a whole number.
_NAMES_BY_TYPE = {
    Arg.REAL: "alpha angle aspect_ratio beta brightness clip_norm constant_value contrast contrast_center "
    "cubic_coeff_a decay decay_rate delta distortion dropout eps epsilon extrapolation_value high iou_threshold low "
    "max_scale min_scale mu nms noise p padding_value prob quantize_zero_to rate scale score_threshold sigma theta "
    "thresh val value",
    Arg.FLAG: "abs add align_corners as_istft_backward as_stft_backward batch_first batch_stat bidirectional "
    "brightness_each center channel_last contrast_each ema exclusive flatten flip_lr flip_ud fmod half_pixel "
    "half_pixel_for_nn ignore_border ij_indexing including_pad inplace keep_dims largest narrow_range nms_per_class "
    "no_bias no_scale normalized one_input_grad only_index output_u reduce replace reverse right share sign sorted "
    "ste_fine_grained test training transpose_a transpose_b update_running_mean upper with_counts with_index "
    "with_inverse with_zero x_min_max",
    Arg.TEXT: "border_mode comm coordinate_transformation_mode direction equation mode nearest_mode nonlinearity "
    "pad_mode padding_mode repeat_id round_mode selection_algorithm window_type",
    Arg.INTS: "axes batch_axis inq_iterations pad_width reps shifts size sizes",
    Arg.REALS: "area_ratios aspect_ratios nonlinearity_args replacements roi scales spatial_scale",
    Arg.SHAPE: "dilation kernel output_padding output_size pad padding patch patch_step shape shift shift_step stride",
}
_TYPES = {name: type for type, names in _NAMES_BY_TYPE.items() for name in names.split()}

_WINDOW = "base_axis pad stride dilation"
_POOL = "kernel stride ignore_border pad channel_last"
_STATISTICS = "decay_rate eps batch_stat"
_AFFINE = "eps no_scale no_bias"
_INQ = "num_bits inq_iterations selection_algorithm seed"
_STFT = "window_size stride:int fft_size window_type center pad_mode"
_COMPARISONS = "Equal NotEqual GreaterEqual Greater LessEqual Less"

# Functions, and the arguments that they share. `name:type` overrules the name's usual type.
_SIGNATURES = {
    "Affine PReLU KLMultinomial": "base_axis",
    "RNN": "num_layers nonlinearity dropout bidirectional training",
    "LSTM GRU": "num_layers dropout bidirectional training",
    "Convolution": f"{_WINDOW} group channel_last",
    "FusedConvolution": f"{_WINDOW} group channel_last {_STATISTICS} nonlinearity nonlinearity_args pad_mode "
    "constant_value",
    "DepthwiseConvolution": f"{_WINDOW} multiplier",
    "Deconvolution": f"{_WINDOW} group channel_last output_padding",
    "DepthwiseDeconvolution": f"{_WINDOW} divisor",
    "DeformableConvolution": f"{_WINDOW} group deformable_group channel_last",
    "MaxPooling SumPooling MaxPoolingBackward": _POOL,
    "AveragePooling": f"{_POOL} including_pad",
    "Unpooling": "kernel channel_last",
    "RoiAlign": "output_size spatial_scale sampling_ratio channel_last",
    # Activations and normalisations
    "ReLU Add2 BcAdd2 Sub2 Mul2 Div2 Pow2": "inplace",
    "LeakyReLU": "alpha inplace",
    "Softmax LogSoftmax CReLU Concatenate Split Stack BroadcastTo ScatterAdd": "axis",
    "ELU Sign": "alpha",
    "SELU": "scale alpha",
    "CELU": "alpha axis",
    "SoftPlus": "beta",
    "FusedBatchNormalization": f"axes {_STATISTICS} nonlinearity",
    "BatchNormalization": f"axes {_STATISTICS} no_scale no_bias",
    "SyncBatchNormalization": f"comm group:text axes {_STATISTICS}",
    "GroupNormalization": f"num_groups channel_axis batch_axis {_AFFINE}",
    "InstanceNormalization": f"channel_axis batch_axis {_AFFINE}",
    "LayerNormalization": f"batch_axis {_AFFINE}",
    "TensorNormalization": f"axes {_AFFINE}",
    "NormNormalization": "p axes eps",
    "WeightNormalization": "dim eps",
    "WeightStandardization": "channel_axis eps",
    "SpectralNorm": "dim itr eps test output_u",
    "MeanSubtraction": "base_axis update_running_mean",
    "ClipGradByNorm": "clip_norm axes",
    # Reductions and arithmetic
    "Sum Mean Prod": "axes keep_dims",
    "Max Min": "axes keep_dims with_index only_index",
    "Norm": "p axes keep_dims",
    "CumSum CumProd": "axis exclusive reverse",
    "AddScalar MulScalar PowScalar": "val inplace",
    "RSubScalar RDivScalar RPowScalar MinimumScalar MaximumScalar ResetNaN ResetInf": "val",
    " ".join(f"{name}Scalar" for name in _COMPARISONS.split()): "val",
    "LogicalAndScalar LogicalOrScalar LogicalXorScalar": "val:flag",
    "SearchSorted": "right",
    "Constant": "val shape",
    "Arange": "start:real stop:real step:real",
    "Linspace": "start:real stop:real num",
    "BatchMatmul": "transpose_a transpose_b",
    "Mod2": "fmod",
    "BitShift": "direction",
    "Einsum": "equation",
    # Arrays
    "Slice": "start:ints stop:ints step:ints",
    "Pad": "pad_width mode constant_value",
    "Transpose Flip": "axes",
    "Broadcast OneHot": "shape",
    "Tile": "reps",
    "Shift": "shifts border_mode",
    "Sort": "axis reverse with_index only_index",
    "Reshape": "shape inplace",
    "Shape": "start end",
    "Trilu": "k upper",
    "EyeLike": "k",
    "Meshgrid": "ij_indexing",
    "BatchCholesky": "upper",
    "Gather": "axis batch_dims",
    "ScatterNd": "shape:ints add",
    "BoolFill": "value",
    "PackPaddedSequence": "batch_first",
    "PadPackedSequence": "batch_first padding_value total_length",
    "Unique": "flatten axis sorted with_index with_inverse with_counts",
    "TopKData": "k abs reduce base_axis largest with_index",
    "TopKGrad": "k abs base_axis",
    # Signals and geometry
    "Interpolate": "output_size:ints mode align_corners half_pixel half_pixel_for_nn channel_last",
    "ONNXResize": "roi scales sizes mode coordinate_transformation_mode cubic_coeff_a exclude_outside "
    "extrapolation_value nearest_mode",
    "FFT IFFT": "signal_ndim normalized",
    "STFT": f"{_STFT} as_istft_backward",
    "ISTFT": f"{_STFT} as_stft_backward",
    "AffineGrid": "size align_corners",
    "WarpByGrid": "mode padding_mode align_corners channel_last",
    "PatchCorrelation": "patch shift patch_step shift_step padding",
    "NmsDetection2d": "thresh nms nms_per_class",
    "ONNXNonMaxSuppression": "center_point_box max_output_boxes_per_class iou_threshold score_threshold",
    # Noise
    "Dropout": "p seed",
    "Rand": "low high shape seed",
    "Randint": "low:int high:int shape seed",
    "Randn": "mu sigma shape seed",
    "RandBinomial": "n p shape seed",
    "RandBeta": "alpha beta shape seed",
    "RandGamma": "k:real theta shape seed",
    "RandomChoice": "shape replace seed",
    "RandomCrop": "shape base_axis seed",
    "RandomFlip": "axes base_axis seed",
    "RandomShift": "shifts border_mode constant_value base_axis seed",
    "RandomErase": "prob area_ratios aspect_ratios replacements n share inplace base_axis seed channel_last "
    "ste_fine_grained",
    "ImageAugmentation": "shape pad min_scale max_scale angle aspect_ratio distortion flip_lr flip_ud brightness "
    "brightness_each contrast contrast_center contrast_each noise seed",
    "VATNoise": "base_axis eps",
    # Losses
    "SoftmaxCrossEntropy CategoricalCrossEntropy ConfusionMatrix": "axis",
    "HuberLoss": "delta",
    "EpsilonInsensitiveLoss": "epsilon",
    "TopNError": "axis n",
    "Sink": "one_input_grad",
    # Quantisation
    "BinaryConnectAffine BinaryWeightAffine": "base_axis quantize_zero_to",
    "BinaryConnectConvolution BinaryWeightConvolution": f"{_WINDOW} group quantize_zero_to",
    "INQAffine": f"base_axis {_INQ}",
    "INQConvolution": f"{_WINDOW} group {_INQ}",
    "FixedPointQuantize": "sign n delta ste_fine_grained",
    "MinMaxQuantize": "decay x_min_max ema ste_fine_grained eps",
    "Pow2Quantize": "sign with_zero n m ste_fine_grained",
    "Prune": "rate",
    "QuantizeLinear": "round_mode narrow_range dtype",
    # Loops
    "RepeatStart RepeatEnd": "repeat_id times",
    "RecurrentInput RecurrentOutput Delay": "repeat_id length axis",
}


def _typed(word: str) -> tuple[str, Arg]:
    name, _, type = word.partition(":")
    return name, Arg[type.upper()] if type else _TYPES.get(name, Arg.INT)


SIGNATURES: dict[str, dict[str, Arg]] = {
    function: dict(map(_typed, words.split()))
    for functions, words in _SIGNATURES.items()
    for function in functions.split()
}


def short(number: float) -> float:
    """0.1 for the 0.10000000149 that it became as a float32."""
    rounded = float(f"{number:.7g}")
    return rounded if math.isclose(rounded, number, rel_tol=6e-8) else number


def plain_arguments(args: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of a live function, spelled as they would be read from a file."""
    return {name: _plain(value) for name, value in args.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, (int, str)):
        return value
    if isinstance(value, float):
        return short(value)
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return list(map(_plain, value)) if hasattr(value, "__len__") else str(value)
