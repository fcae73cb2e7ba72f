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


INT, REAL, FLAG, TEXT, INTS, REALS, SHAPE = Arg

_WINDOW = {"base_axis": INT, "pad": SHAPE, "stride": SHAPE, "dilation": SHAPE}
_POOL = {"kernel": SHAPE, "stride": SHAPE, "ignore_border": FLAG, "pad": SHAPE, "channel_last": FLAG}
_STATISTICS = {"decay_rate": REAL, "eps": REAL, "batch_stat": FLAG}
_AFFINE = {"eps": REAL, "no_scale": FLAG, "no_bias": FLAG}
_INQ = {"num_bits": INT, "inq_iterations": INTS, "selection_algorithm": TEXT, "seed": INT}
_STFT = {"window_size": INT, "stride": INT, "fft_size": INT, "window_type": TEXT, "center": FLAG, "pad_mode": TEXT}

# Functions, and the arguments that they share.
_SIGNATURES: dict[str, dict[str, Arg]] = {
    "Affine PReLU KLMultinomial": {"base_axis": INT},
    "RNN": {"num_layers": INT, "nonlinearity": TEXT, "dropout": REAL, "bidirectional": FLAG, "training": FLAG},
    "LSTM GRU": {"num_layers": INT, "dropout": REAL, "bidirectional": FLAG, "training": FLAG},
    "Convolution": {**_WINDOW, "group": INT, "channel_last": FLAG},
    "FusedConvolution": {
        **_WINDOW,
        "group": INT,
        "channel_last": FLAG,
        **_STATISTICS,
        "nonlinearity": TEXT,
        "nonlinearity_args": REALS,
        "pad_mode": TEXT,
        "constant_value": REAL,
    },
    "DepthwiseConvolution": {**_WINDOW, "multiplier": INT},
    "Deconvolution": {**_WINDOW, "group": INT, "channel_last": FLAG, "output_padding": SHAPE},
    "DepthwiseDeconvolution": {**_WINDOW, "divisor": INT},
    "DeformableConvolution": {**_WINDOW, "group": INT, "deformable_group": INT, "channel_last": FLAG},
    "MaxPooling SumPooling MaxPoolingBackward": _POOL,
    "AveragePooling": {**_POOL, "including_pad": FLAG},
    "Unpooling": {"kernel": SHAPE, "channel_last": FLAG},
    "RoiAlign": {"output_size": SHAPE, "spatial_scale": REALS, "sampling_ratio": INT, "channel_last": FLAG},
    # Activations and normalisations
    "ReLU Add2 BcAdd2 Sub2 Mul2 Div2 Pow2": {"inplace": FLAG},
    "LeakyReLU": {"alpha": REAL, "inplace": FLAG},
    "Softmax LogSoftmax CReLU Concatenate Split Stack BroadcastTo ScatterAdd": {"axis": INT},
    "ELU Sign": {"alpha": REAL},
    "SELU": {"scale": REAL, "alpha": REAL},
    "CELU": {"alpha": REAL, "axis": INT},
    "SoftPlus": {"beta": REAL},
    "FusedBatchNormalization": {"axes": INTS, **_STATISTICS, "nonlinearity": TEXT},
    "BatchNormalization": {"axes": INTS, **_STATISTICS, "no_scale": FLAG, "no_bias": FLAG},
    "SyncBatchNormalization": {"comm": TEXT, "group": TEXT, "axes": INTS, **_STATISTICS},
    "GroupNormalization": {"num_groups": INT, "channel_axis": INT, "batch_axis": INTS, **_AFFINE},
    "InstanceNormalization": {"channel_axis": INT, "batch_axis": INTS, **_AFFINE},
    "LayerNormalization": {"batch_axis": INTS, **_AFFINE},
    "TensorNormalization": {"axes": INTS, **_AFFINE},
    "NormNormalization": {"p": REAL, "axes": INTS, "eps": REAL},
    "WeightNormalization": {"dim": INT, "eps": REAL},
    "WeightStandardization": {"channel_axis": INT, "eps": REAL},
    "SpectralNorm": {"dim": INT, "itr": INT, "eps": REAL, "test": FLAG, "output_u": FLAG},
    "MeanSubtraction": {"base_axis": INT, "update_running_mean": FLAG},
    "ClipGradByNorm": {"clip_norm": REAL, "axes": INTS},
    # Reductions and arithmetic
    "Sum Mean Prod": {"axes": INTS, "keep_dims": FLAG},
    "Max Min": {"axes": INTS, "keep_dims": FLAG, "with_index": FLAG, "only_index": FLAG},
    "Norm": {"p": REAL, "axes": INTS, "keep_dims": FLAG},
    "CumSum CumProd": {"axis": INT, "exclusive": FLAG, "reverse": FLAG},
    "AddScalar MulScalar PowScalar": {"val": REAL, "inplace": FLAG},
    "RSubScalar RDivScalar RPowScalar MinimumScalar MaximumScalar ResetNaN ResetInf": {"val": REAL},
    "EqualScalar NotEqualScalar GreaterEqualScalar GreaterScalar LessEqualScalar LessScalar": {"val": REAL},
    "LogicalAndScalar LogicalOrScalar LogicalXorScalar": {"val": FLAG},
    "SearchSorted": {"right": FLAG},
    "Constant": {"val": REAL, "shape": SHAPE},
    "Arange": {"start": REAL, "stop": REAL, "step": REAL},
    "Linspace": {"start": REAL, "stop": REAL, "num": INT},
    "BatchMatmul": {"transpose_a": FLAG, "transpose_b": FLAG},
    "Mod2": {"fmod": FLAG},
    "BitShift": {"direction": TEXT},
    "Einsum": {"equation": TEXT},
    # Arrays
    "Slice": {"start": INTS, "stop": INTS, "step": INTS},
    "Pad": {"pad_width": INTS, "mode": TEXT, "constant_value": REAL},
    "Transpose Flip": {"axes": INTS},
    "Broadcast OneHot": {"shape": SHAPE},
    "Tile": {"reps": INTS},
    "Shift": {"shifts": INTS, "border_mode": TEXT},
    "Sort": {"axis": INT, "reverse": FLAG, "with_index": FLAG, "only_index": FLAG},
    "Reshape": {"shape": SHAPE, "inplace": FLAG},
    "Shape": {"start": INT, "end": INT},
    "Trilu": {"k": INT, "upper": FLAG},
    "EyeLike": {"k": INT},
    "Meshgrid": {"ij_indexing": FLAG},
    "BatchCholesky": {"upper": FLAG},
    "Gather": {"axis": INT, "batch_dims": INT},
    "ScatterNd": {"shape": INTS, "add": FLAG},
    "BoolFill": {"value": REAL},
    "PackPaddedSequence": {"batch_first": FLAG},
    "PadPackedSequence": {"batch_first": FLAG, "padding_value": REAL, "total_length": INT},
    "Unique": {
        "flatten": FLAG,
        "axis": INT,
        "sorted": FLAG,
        "with_index": FLAG,
        "with_inverse": FLAG,
        "with_counts": FLAG,
    },
    "TopKData": {"k": INT, "abs": FLAG, "reduce": FLAG, "base_axis": INT, "largest": FLAG, "with_index": FLAG},
    "TopKGrad": {"k": INT, "abs": FLAG, "base_axis": INT},
    # Signals and geometry
    "Interpolate": {
        "output_size": INTS,
        "mode": TEXT,
        "align_corners": FLAG,
        "half_pixel": FLAG,
        "half_pixel_for_nn": FLAG,
        "channel_last": FLAG,
    },
    "ONNXResize": {
        "roi": REALS,
        "scales": REALS,
        "sizes": INTS,
        "mode": TEXT,
        "coordinate_transformation_mode": TEXT,
        "cubic_coeff_a": REAL,
        "exclude_outside": INT,
        "extrapolation_value": REAL,
        "nearest_mode": TEXT,
    },
    "FFT IFFT": {"signal_ndim": INT, "normalized": FLAG},
    "STFT": {**_STFT, "as_istft_backward": FLAG},
    "ISTFT": {**_STFT, "as_stft_backward": FLAG},
    "AffineGrid": {"size": INTS, "align_corners": FLAG},
    "WarpByGrid": {"mode": TEXT, "padding_mode": TEXT, "align_corners": FLAG, "channel_last": FLAG},
    "PatchCorrelation": {"patch": SHAPE, "shift": SHAPE, "patch_step": SHAPE, "shift_step": SHAPE, "padding": SHAPE},
    "NmsDetection2d": {"thresh": REAL, "nms": REAL, "nms_per_class": FLAG},
    "ONNXNonMaxSuppression": {
        "center_point_box": INT,
        "max_output_boxes_per_class": INT,
        "iou_threshold": REAL,
        "score_threshold": REAL,
    },
    # Noise
    "Dropout": {"p": REAL, "seed": INT},
    "Rand": {"low": REAL, "high": REAL, "shape": SHAPE, "seed": INT},
    "Randint": {"low": INT, "high": INT, "shape": SHAPE, "seed": INT},
    "Randn": {"mu": REAL, "sigma": REAL, "shape": SHAPE, "seed": INT},
    "RandBinomial": {"n": INT, "p": REAL, "shape": SHAPE, "seed": INT},
    "RandBeta": {"alpha": REAL, "beta": REAL, "shape": SHAPE, "seed": INT},
    "RandGamma": {"k": REAL, "theta": REAL, "shape": SHAPE, "seed": INT},
    "RandomChoice": {"shape": SHAPE, "replace": FLAG, "seed": INT},
    "RandomCrop": {"shape": SHAPE, "base_axis": INT, "seed": INT},
    "RandomFlip": {"axes": INTS, "base_axis": INT, "seed": INT},
    "RandomShift": {"shifts": INTS, "border_mode": TEXT, "constant_value": REAL, "base_axis": INT, "seed": INT},
    "RandomErase": {
        "prob": REAL,
        "area_ratios": REALS,
        "aspect_ratios": REALS,
        "replacements": REALS,
        "n": INT,
        "share": FLAG,
        "inplace": FLAG,
        "base_axis": INT,
        "seed": INT,
        "channel_last": FLAG,
        "ste_fine_grained": FLAG,
    },
    "ImageAugmentation": {
        "shape": SHAPE,
        "pad": SHAPE,
        "min_scale": REAL,
        "max_scale": REAL,
        "angle": REAL,
        "aspect_ratio": REAL,
        "distortion": REAL,
        "flip_lr": FLAG,
        "flip_ud": FLAG,
        "brightness": REAL,
        "brightness_each": FLAG,
        "contrast": REAL,
        "contrast_center": REAL,
        "contrast_each": FLAG,
        "noise": REAL,
        "seed": INT,
    },
    "VATNoise": {"base_axis": INT, "eps": REAL},
    # Losses
    "SoftmaxCrossEntropy CategoricalCrossEntropy ConfusionMatrix": {"axis": INT},
    "HuberLoss": {"delta": REAL},
    "EpsilonInsensitiveLoss": {"epsilon": REAL},
    "TopNError": {"axis": INT, "n": INT},
    "Sink": {"one_input_grad": FLAG},
    # Quantisation
    "BinaryConnectAffine BinaryWeightAffine": {"base_axis": INT, "quantize_zero_to": REAL},
    "BinaryConnectConvolution BinaryWeightConvolution": {**_WINDOW, "group": INT, "quantize_zero_to": REAL},
    "INQAffine": {"base_axis": INT, **_INQ},
    "INQConvolution": {**_WINDOW, "group": INT, **_INQ},
    "FixedPointQuantize": {"sign": FLAG, "n": INT, "delta": REAL, "ste_fine_grained": FLAG},
    "MinMaxQuantize": {"decay": REAL, "x_min_max": FLAG, "ema": FLAG, "ste_fine_grained": FLAG, "eps": REAL},
    "Pow2Quantize": {"sign": FLAG, "with_zero": FLAG, "n": INT, "m": INT, "ste_fine_grained": FLAG},
    "Prune": {"rate": REAL},
    "QuantizeLinear": {"round_mode": TEXT, "narrow_range": FLAG, "dtype": INT},
    # Loops
    "RepeatStart RepeatEnd": {"repeat_id": TEXT, "times": INT},
    "RecurrentInput RecurrentOutput Delay": {"repeat_id": TEXT, "length": INT, "axis": INT},
}
SIGNATURES = {function: arguments for functions, arguments in _SIGNATURES.items() for function in functions.split()}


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
