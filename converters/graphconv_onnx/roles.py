"""Tells parameters from buffers and constants. A file has no flag for that, so mostly their use decides."""

import re
from enum import Enum, auto
from typing import NamedTuple

from graphconv.convert.roles import names_a_buffer
from graphconv.ir import Role
from graphconv.ir.dtypes import is_float
from graphconv_onnx.linking import Net
from graphconv_onnx.model import Op


class Use(Enum):
    """What an op does with an input; the ones that say the most come first."""

    WEIGHT = auto()
    BIAS = auto()
    TABLE = auto()
    """It is looked up, as embeddings are, but so are shapes."""
    SCALE = auto()
    """A normalisation's. Exporters make up ones and zeros where a layer has none."""
    SHIFT = auto()
    STATISTIC = auto()
    TERM = auto()
    """It is added or multiplied: a bias, a gain, a position embedding, a mask or a literal."""
    OTHER = auto()
    SETTING = auto()
    PASSED = auto()
    """It is rearranged or converted, so the use of the result counts."""


_LETTERS = dict(zip("wbtgsmao-p", Use, strict=True))
# One letter per input, and the last for all further ones:
# weight, bias, table, gain, shift, mean or other statistic, added or multiplied, other, setting (-), passed on.
_PORTS = {
    "p-": "Identity Cast CastLike Transpose Reshape Flatten Squeeze Unsqueeze Slice Split Expand Tile Pad Resize "
    "Dropout QuantizeLinear DequantizeLinear DynamicQuantizeLinear",
    "p": "Concat",
    "owbo": "Conv ConvTranspose FusedConv NhwcConv NhwcFusedConv GemmFastGelu",
    "wwb": "Gemm FusedGemm",
    "w": "MatMul FusedMatMul TransposeMatMul Einsum",
    "ww-": "MatMulInteger ConvInteger",
    "ow-b-": "DeformConv GroupedMatMul",
    "owb-": "Attention.contrib QAttention",
    "ow--b": "DynamicQuantizeMatMul",
    "ow---b": "MatMulNBits",
    "ow----b": "MatMulIntegerToFloat",
    "o--w----b": "QLinearConv QLinearMatMul",
    "o--w--b-": "QGemm",
    "b--b-": "QLinearAdd QLinearMul",
    "owwb---w": "LSTM",
    "owwb-": "GRU RNN DynamicQuantizeLSTM",
    "ow": "PRelu",
    "t-": "Gather",
    "w-": "GatherBlockQuantized",
    "--wwwgs-": "EmbedLayerNormalization",
    "ogsm": "BatchNormalization",
    "ogs": "LayerNormalization InstanceNormalization GroupNormalization RMSNormalization SimplifiedLayerNormalization "
    "GroupNorm",
    "aagsb": "SkipLayerNormalization",
    "aagb": "SkipSimplifiedLayerNormalization",
    "ob": "BiasGelu FastGelu BiasSplitGelu",
    "obo": "BiasAdd",
    "ooob-": "MultiHeadAttention",
    "ooo-": "Attention",
    "ooo----mm-": "GroupQueryAttention",
    "omm-": "RotaryEmbedding",
    "o-mm": "RotaryEmbedding.contrib",
    "a": "Add Mul Sum",
    "o-": "Clip Pow Upsample TopK CumSum Trilu GridSample STFT DFT",
    "-": "Shape Size Range ConstantOfShape OneHot NonMaxSuppression Equal Less LessOrEqual Greater GreaterOrEqual",
}
_USES = {name: [_LETTERS[letter] for letter in ports] for ports, names in _PORTS.items() for name in names.split()}

_DECLARED = re.compile(r": (PARAMETER|BUFFER|CONSTANT_TENSOR) target='([^'\n]*)'")
_DECLARED_ROLES = {"PARAMETER": Role.PARAMETER, "BUFFER": Role.BUFFER, "CONSTANT_TENSOR": Role.CONSTANT}
_MADE_UP = re.compile(r"onnx::.*|val_\d+|\d+|/.*_output_\d+.*|_v_\d+|ortshared_.*", re.DOTALL)
_LITERAL = re.compile(r"(^|/)Constant(_\d+)?_output_0(_quantized)?$")
_MOST_SIZES = 8
"""A larger tensor that meets a shape in arithmetic is a weight, scaled by its fan-in."""


class Reader(NamedTuple):
    op: Op
    use: Use


class Roles:
    """What is known of a net's stored tensors from their names and their readers."""

    def __init__(self, net: Net) -> None:
        self._net = net
        self._declared = {name: _DECLARED_ROLES[kind] for kind, name in _DECLARED.findall(net.signature)}
        self._has_weights = any(
            is_float(tensor.dtype) and name not in net.literals for name, tensor in net.stored.items()
        )
        self._is_traced = any(op.name.startswith("/") for op in net.ops)
        self.readers = _readers(net)
        """For each stored tensor and each rearrangement of one, the first op that makes the most telling use of it."""
        self._quantised = {name for op in net.ops if op.type == "DequantizeLinear" for name in op.inputs[:1]}

    def is_authored(self, name: str) -> bool:
        """Whether the name may be the author's, and not one that an exporter gave to what it computed."""
        if not self._declared:
            return not _MADE_UP.fullmatch(name)
        source = name.removesuffix("_quantized")
        return source in self._declared or source.removesuffix("_bias") in self._declared

    def of(self, name: str) -> Role:
        tensor = self._net.stored[name]
        use = self.readers[name].use if name in self.readers else Use.OTHER
        if name in self._declared:
            return self._declared[name]
        if use is Use.STATISTIC or (use in (Use.TERM, Use.OTHER) and names_a_buffer(name)):
            return Role.BUFFER
        if use is Use.SETTING or (self._has_weights and _LITERAL.search(name)):
            return Role.CONSTANT
        is_real = is_float(tensor.dtype) or name in self._quantised
        if use in (Use.WEIGHT, Use.BIAS):
            is_learnt = bool(tensor.dims)
        elif use is Use.TABLE:
            is_learnt = is_real or (tensor.dtype in ("int8", "uint8") and len(tensor.dims) == 2)
        elif use in (Use.SCALE, Use.SHIFT):
            is_learnt = not name.startswith("val_")
        elif name in self._net.literals and (self._has_weights or tensor.size == 1):
            is_learnt = False
        elif self.is_authored(
            name
        ):  # most exporters store scalar literals too, but the legacy one only a module's state
            is_learnt = is_real and (tensor.size > 1 or self._is_traced or name.endswith(("bias", "weight")))
        else:  # a reshaped bias or gain is a vector; anything larger is a folded mask or lookup
            is_learnt = is_real and use is Use.TERM and 1 < tensor.size == max(tensor.dims)
        return Role.PARAMETER if is_learnt else Role.CONSTANT


def _use(op: Op, port: int) -> Use:
    uses = (op.domain and _USES.get(f"{op.type}.contrib")) or _USES.get(op.type)
    return uses[min(port, len(uses) - 1)] if uses else Use.OTHER


def _stored_inputs(net: Net) -> dict[Op, list[tuple[str, Use]]]:
    """What each op does with the stored tensors, and the rearrangements of them, that it reads."""
    fixed = set(net.stored)
    sizes: set[str] = set()  # computed from shapes
    scales: set[str] = set()  # of dynamic quantisation
    found = {}
    for op in net.ops:
        uses = [(name, _use(op, port)) for port, name in enumerate(op.inputs) if name]
        operands = [name for name, use in uses if use is not Use.SETTING]
        computed = [name for name in operands if name not in fixed]
        is_size = bool(computed) and sizes.issuperset(computed)
        is_size = is_size and all(net.stored[name].size <= _MOST_SIZES for name in operands if name in net.stored)
        if is_size or op.type in ("Shape", "Size"):
            sizes.update(op.outputs)
        elif op.type == "DynamicQuantizeLinear":
            scales.update(op.outputs[1:])
        if not computed and any(use is Use.PASSED for _, use in uses):
            fixed.update(op.outputs)
        is_setting = is_size or not scales.isdisjoint(computed)
        found[op] = [(name, Use.SETTING if is_setting else use) for name, use in uses if name in fixed]
    return found


def _readers(net: Net) -> dict[str, Reader]:
    uses = _stored_inputs(net)
    readers: dict[str, Reader] = {}
    for op in reversed(uses):
        for name, use in uses[op]:
            reader = Reader(op, use)
            if use is Use.PASSED:
                onward = [readers[output] for output in op.outputs if output in readers]
                reader = min(onward, key=lambda each: each.use.value, default=Reader(op, Use.TERM))
            if name not in readers or reader.use.value <= readers[name].use.value:
                readers[name] = reader
    return readers
