"""Decodes an operator's settings into plain Python values, with enums by name."""

from collections.abc import Callable
from typing import Any, TypeAlias

from graphconv.convert import GraphconvError
from graphconv.convert.readers.flatbuffers import Table
from graphconv_megengine.read.tensors import DType, Quantization

_Field: TypeAlias = Callable[[Table, int], Any]

_DTYPES = (
    *("float32", "uint8", "int8", "int16", "int32", "int8", "int2", "int4", "uint8", "float16", "uint4", "uint8"),
    *("int32", "int8", "uint4", "int4", "int16", "bfloat16", "bool", "uint16", "int8", "complex64"),
)


def read_dtype(table: Table) -> DType:
    scaled = table.table(2)
    quantization = Quantization(scaled.scalar(0, "f", 0.0), scaled.scalar(1, "B")) if scaled else None
    return DType(_dtype_name(table, 0), quantization)


def read_params(tag: int, table: Table | None) -> dict[str, Any]:
    """`tag` says which member of the union of all settings `table` is."""
    if table is None:
        return {}
    if tag == _DTYPE_TAG:
        return {"dtype": read_dtype(table)}
    fields = _PARAMS.get(tag, {})
    params = {name: field(table, slot) for slot, (name, field) in enumerate(fields.items())}
    # A field of a later release gets a name that no rule reads, so that it is not ignored.
    unknown = [slot for slot in table.slots() if slot >= len(fields) and (tag, slot) not in _NO_EFFECT]
    return params | {f"field_{slot}": "set" for slot in unknown}


def _dtype_name(table: Table, slot: int, default: int = 0) -> str:
    code: int = table.scalar(slot, "B", default)
    if code >= len(_DTYPES):
        raise GraphconvError(f"a tensor has the element type number {code}, which MegEngine 1.13 does not have")
    return _DTYPES[code]


def _scalar(code: str) -> Callable[..., _Field]:
    return lambda default=0: lambda table, slot: table.scalar(slot, code, default)


_uint, _int, _long, _double, _bool = map(_scalar, "IiQd?")


def _float(default: float = 0.0) -> _Field:
    """Seven digits give back what the author typed: 1e-05, not 9.999999747e-06."""
    return lambda table, slot: float(f"{table.scalar(slot, 'f', default):.7g}")


def _enum(names: str, default: int = 0) -> _Field:
    """A value of a later release stays a number, which no rule knows."""
    known = dict(enumerate(names.split()))
    return lambda table, slot: known.get(code := table.scalar(slot, "I", default), code)


def _per_axis(axes: str = "hw", **defaults: int) -> dict[str, _Field]:
    return {f"{name}_{axis}": _uint(default) for name, default in defaults.items() for axis in axes}


_FORMATS = """NCHW NHWC NHWCD4 NCHW4 NCHW8 NCHW32 NCHW88 NCHW44 NCHW44_DOT NCHW4_NCHW32 NCHW32_NCHW4 NCHW4_NCHW
    NHWC_NCHW NHWC_NCHW4_IC_SMALL NCHW_NCHW4_IC_SMALL CHWN4 NCHW64 NCHW4_NHWC"""
_ELEMWISE = """RELU ABS ACOS ASIN CEIL COS EXP EXPM1 FLOOR LOG LOG1P NEGATE SIGMOID SIN TANH ABS_GRAD ADD FLOOR_DIV MAX
    MIN MOD MUL POW SIGMOID_GRAD SUB SWITCH_GT0 TANH_GRAD TRUE_DIV LOG_SUM_EXP LT LEQ EQ SHL SHR COND_LEQ_MOV
    FUSE_MUL_ADD3 FUSE_MUL_ADD4 FUSE_ADD_RELU FUSE_ADD_SIGMOID FUSE_ADD_TANH FAST_TANH FAST_TANH_GRAD ROUND RMULH ATAN2
    ERF ERFINV ERFC ERFCINV H_SWISH H_SWISH_GRAD FUSE_ADD_H_SWISH NOT AND OR XOR SILU SILU_GRAD GELU GELU_GRAD
    COND_LT_MOV NEQ ISNAN ISINF SINH COSH ASINH ACOSH ATANH TAN ASINH_GRAD ACOSH_GRAD ATANH_GRAD PRELU CLIP PRELU_GRAD
    SOFTPLUS SOFTPLUS_GRAD RELU6 RELU6_GRAD HSIGMOID HSIGMOID_GRAD LOGSIGMOID SQRT SQUARE SIGN"""
_MULTI_TYPE = """FUSE_MUL_ADD3_INT16x32x32x32 FUSE_MUL_ADD3_IXxF32xF32xI8 ROUND_SHR_SATURATE_IXxI8xI8
    FUSE_ADD_RMULH_ROUND_SHR_SATURATE_INT16x16x16x8 FUSE_ADD_RMULH_ROUND_SHR_SATURATE_INT32x32x32x8
    ROUND_SHR_SATURATE_IXxI8xI16 QADD QFUSE_ADD_RELU QMUL QMIN QMAX QSUB QTRUE_DIV QFUSE_ADD_SIGMOID QFUSE_ADD_TANH
    QRELU QABS QSIGMOID QEXP QTANH QFUSE_MUL_ADD3 QFAST_TANH QNEGATE QACOS QASIN QCEIL QCOS QEXPM1 QFLOOR QLOG QLOG1P
    QSIN QROUND QERF QERFINV QERFC QERFCINV QABS_GRAD QFLOOR_DIV QMOD QSIGMOID_GRAD QSWITCH_GT0 QTANH_GRAD QLT QLEQ QEQ
    QPOW QLOG_SUM_EXP QFAST_TANH_GRAD QATAN2 QCOND_LEQ_MOV QH_SWISH QFUSE_ADD_H_SWISH QH_SWISH_GRAD
    FUSE_MUL_ADD3_INT16xF32xF32xF32 MUL_INT16xF32xF32 FUSE_MUL_ADD3_UINT8xF32xF32xF32 QCOND_LT_MOV EQ NEQ LT LEQ ISNAN
    ISINF"""
_RELAYOUTS = """NHWC_NHWCD4 NHWCD4_NHWC NHWC_NHWCD4I NCHW_NHWCD4 NCHW_NHWCD4I NHWCD4I_NCHW NHWCD4_NCHW
    INTER_WEIGHT_DENSE INTER_WEIGHT_DENSEI INTER_WEIGHT_GROUP INTER_WEIGHT_GROUPI INTER_WEIGHT_CHAN INTER_WEIGHT_CHANI
    INTER_WEIGHT_DENSEI_DOT INTER_WEIGHT_GROUPI_DOT NCHW4_CHWN4 CHWN4_NCHW4 NCHW_NCHW88_CONV_DENSE_WEIGHT
    NCHW_NCHW88_CONV_CHAN_WEIGHT NCHW_NCHW88_CONV_GROUP_WEIGHT NCHW_NCHW88 NCHW88_NCHW NCHW_NCHW4_IC_SMALL
    NCHW_NCHW4_IC_SMALL_CONV_DENSE_WEIGHT NCHW_NCHW4 NCHW4_NCHW NCHW_NCHW4_WEIGHT NCHW_NCHW64 NCHW64_NCHW NCHW_NHWC
    NHWC_NCHW NHWCD4I_NHWC"""
_COLORS = """RGB2GRAY RGB2YUV YUV2RGB GRAY2RGB RGBA2RGB RGBA2BGR RGBA2GRAY RGB2BGR BGR2GRAY BGR2RGB YUV2GRAY_NV21
    YUV2RGB_NV21 YUV2BGR_NV21 YUV2GRAY_NV12 YUV2RGB_NV12 YUV2BGR_NV12 YUV2GRAY_YV12 YUV2RGB_YV12 YUV2BGR_YV12
    YUV2GRAY_YU12 YUV2RGB_YU12 YUV2BGR_YU12 YCrCb2RGB YCrCb2BGR BT601_YUV2RGB_NV21 BT601_YUV2BGR_NV21
    BT601_YUV2RGB_NV12 BT601_YUV2BGR_NV12 BT601_YUV2RGB_YV12 BT601_YUV2BGR_YV12 BT601_YUV2RGB_YU12 BT601_YUV2BGR_YU12"""

_NCHW, _NHWC = {"format": _enum(_FORMATS)}, {"format": _enum(_FORMATS, 1)}
_FLIP = {"mode": _enum("CROSS_CORRELATION CONVOLUTION")}
_SPARSE = {"sparse": _enum("DENSE GROUP")}
_WINDOW = _per_axis(pad=0, stride=1, dilate=1)
_COMPUTE = {"compute_mode": _enum("DEFAULT FLOAT32")}
_ACTIVATION = {"nonlineMode": _enum("IDENTITY RELU SIGMOID H_SWISH")}
_CELL = {"nonlineMode": _enum("IDENTITY RELU TANH")}
_POOL = {"mode": _enum("MAX AVERAGE AVERAGE_COUNT_EXCLUDE_PADDING")}
_PHASE = {"fwd_mode": _enum("TRAINING INFERENCE")}
_SAMPLE = {"imode": _enum("NEAREST LINEAR AREA CUBIC LANCZOS4", 1)}
_BORDER = {"border_mode": _enum("REPLICATE REFLECT REFLECT_101 WRAP CONSTANT TRANSPARENT ISOLATED")}
_NORM = {"affine": _bool(True), "eps": _float(1e-5)}
_LAYERS = {"num_layers": _uint(1), "bidirectional": _bool(False), "bias": _bool(True), "hidden_size": _uint(128)}
_RANGE = {"qmin": _int(-(2**31)), "qmax": _int(2**31 - 1)}
_SEED = {"seed": _long()}
_DTYPE_TAG = 67
_NO_EFFECT = {(11, 3), (56, 1), (64, 1), (85, 3), (86, 1)}
"""By tag and slot: a norm's momentum, an assertion's verbosity, two sizes that the shapes tell, and a seed."""

# By union tag, the fields in slot order.
_PARAMS: dict[int, dict[str, _Field]] = {
    2: {"axis": _int()},
    3: {**_FLIP, **_WINDOW, **_SPARSE, **_NCHW, **_COMPUTE},
    6: {**_ACTIVATION, **_FLIP, **_SPARSE, **_NCHW, **_WINDOW, **_COMPUTE},
    8: {**_WINDOW, **_per_axis(window=3)},
    9: {**_POOL, **_per_axis(pad=0, stride=2, window=2), **_NCHW},
    10: {"n": _uint(5), "k": _float(2), "alpha": _float(1e-4), "beta": _float(0.75)},
    11: {"param_dim": _enum("DIM_11HW DIM_1CHW DIM_1C11 DIM_111C"), **_PHASE, "epsilon": _double(1e-4)},
    12: {**_POOL, "scale": _float(1)},
    13: {**_SAMPLE, **_BORDER, **_NCHW, "border_val": _float()},
    17: {"mode": _enum(_ELEMWISE)},
    18: {"mode": _enum(_MULTI_TYPE)},
    19: {"exp": _float()},
    20: {
        "transposeA": _bool(False),
        "transposeB": _bool(False),
        **_COMPUTE,
        "format": _enum("DEFAULT MK4 MK8 MK4_DOT N32K4_DOT"),
    },
    22: {"full_matrices": _bool(False), "compute_uv": _bool(True)},
    23: {
        "mode": _enum("SUM SUM_SQR PRODUCT MIN MAX MEAN"),
        "axis": _int(2**31 - 1),
        "data_type": _enum("DEFAULT FLOAT_IO16xC32 FLOAT_O32xC32 FLOAT_O16xC32 QUINT_I8xO32 QINT_I8xO32"),
    },
    24: {"axis": _int(2**31 - 1), "exclusive": _bool(True), "reverse": _bool(False)},
    25: {"mode": _enum("EQ NEQ LT LEQ GT GEQ"), "val": _float(), "eps": _float(1e-6)},
    26: {"order": _enum("ASCENDING DESCENDING")},
    29: {"endpoint": _bool(True)},
    31: {"k": _int(), "dtype": _dtype_name},
    32: {**_SEED, "dtype": _dtype_name},
    33: {**_SEED, "mean": _float(), "std": _float(1), "dtype": _dtype_name},
    34: {"vertical": _bool(False), "horizontal": _bool(False)},
    35: {"clockwise": _bool(True)},
    37: {"mode": _enum(_COLORS)},
    38: {**_SAMPLE, **_BORDER, "border_val": _float(), **_NHWC},
    39: {**_BORDER, "kernel_height": _uint(), "kernel_width": _uint(), "sigma_x": _float(), "sigma_y": _float()},
    40: {**_SAMPLE, **_NHWC},
    41: {
        **_FLIP,
        **_per_axis("dhw", pad=0, stride=1, dilate=1),
        **_SPARSE,
        "data_type": _enum("FLOAT FLOAT_IO16xC32"),
        "format": _enum("NCDHW NDHWC"),
    },
    44: {"mode": _enum("KTH_ONLY VALUE_IDX_NOSORT VALUE_IDX_SORTED")},
    45: {"mode": _enum(_RELAYOUTS), "oc": _uint(), "group": _uint(1)},
    48: {
        **_POOL,
        **_NCHW,
        "spatial_scale": _float(1),
        "offset": _float(),
        "pooled_height": _uint(1),
        "pooled_width": _uint(1),
        "sample_height": _uint(2),
        "sample_width": _uint(2),
    },
    49: {
        "no_trans": _bool(True),
        "spatial_scale": _float(1),
        "trans_std": _float(1),
        **_per_axis(pooled=1),
        "part_size": _uint(1),
        "sample_per_part": _uint(1),
    },
    50: {**_ACTIVATION, **_FLIP, **_WINDOW, **_SPARSE, **_NCHW, **_COMPUTE},
    51: {"dtype": lambda table, slot: DType(_dtype_name(table, slot, 8))},
    53: {"axis": _int(-1)},
    54: {"axis": _int(7)},
    56: {"maxerr": _float(1e-4)},
    64: {"pattern": lambda table, slot: table.numbers(slot, "i")},
    65: {"desc": lambda table, slot: table.structs(slot, "<?3xi")},  # whether it removes, and the axis
    66: {"items": lambda table, slot: table.structs(slot, "<b4?")},  # the axis; has it a begin, end, step, index
    68: {**_SAMPLE, **_BORDER, **_NHWC, "border_val": _float()},
    69: {"iou_thresh": _float(), "max_output": _uint()},
    70: {**_POOL, **_NCHW},
    **dict.fromkeys((73, 74, 76), _RANGE),
    75: {
        **_NCHW,
        **{name: _uint(1) for name in ("kernel_size", "max_displacement", "stride1", "stride2")},
        "pad_size": _uint(),
        "is_multiply": _bool(True),
    },
    79: {**_SEED, "dtype": lambda table, slot: _dtype_name(table, slot, 4)},
    81: {**_per_axis(out=0), **_WINDOW, **_per_axis(window=3)},
    82: {
        **{f"{side}_offset_dim{axis}": _uint() for side in ("front", "back") for axis in range(7)},
        "padding_val": _float(),
        "padding_mode": _enum("REPLICATE REFLECT CONSTANT", 2),
    },
    85: {**_NORM, "normalized_dim": _long(1)},
    86: {"drop_prob": _float()},
    87: _CELL,
    88: {**_LAYERS, "dropout": _float(), **_CELL, **_PHASE},
    89: {**_LAYERS, "proj_size": _uint(), "dropout": _float(), **_PHASE},
    90: {"axis": _int(-1)},
    91: {"k": _int()},
    92: {**_NORM, "group": _uint(1), **_NCHW},
    93: {"value": _float()},
    94: {**_NORM, "axis_start": _long(), "axis_end": _long()},
    95: {
        "num_heads": _uint(1),
        **{f"{name}_size": _uint() for name in ("embeding", "k", "v", "qproj", "kproj", "vproj", "oproj")},
        **{f"{name}bias": _bool(False) for name in "qkvo"},
        "sm_scaler": _float(1),
        "input_order": _uint(),
        "attn_mask_type": _enum("NO_MASK DEFAULT_MASK CUDNN_STYLE_MASK USER_DEFINED_MASK"),
        "tensor_combination_type": _enum("NONE ONLY_MASK ONLY_BIASKV ALL"),
        **{name: _bool(False) for name in ("add_zero_attn", "need_weights", "reslink")},
        "training": _bool(True),
        **_SEED,
        "attn_prob": _float(),
        "out_prob": _float(),
    },
    96: {**_SAMPLE, "format": _enum("NCDHW NDHWC", 1), "align_corners": _bool(False)},
    97: {f"axis{name}": _int(-1) for name in "abc"},
    99: {**_SEED, "num_samples": _long(1), "replacement": _bool(False)},
}
