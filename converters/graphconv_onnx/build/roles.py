"""Describes a net to the kit's rule for parameters and constants: each op's uses, and each tensor's origin."""

import re
from collections.abc import Sequence
from itertools import chain, repeat

from graphconv.convert import OpUses, Origin, Role, Roles, StoredTensor, Use, is_float
from graphconv_onnx.read.linking import Net
from graphconv_onnx.read.model import Op

_LETTERS = {
    "w": Use.WEIGHT,
    "b": Use.BIAS,
    "t": Use.TABLE,
    "g": Use.SCALE,
    "s": Use.SHIFT,
    "m": Use.STATISTIC,
    "a": Use.ADDED,
    "x": Use.MULTIPLIED,
    "d": Use.OFFSET,
    "o": Use.OTHER,
    "-": Use.SETTING,
    "p": Use.PASSED,
}
# One letter for each input of the ops. The last letter also stands for all further inputs.
# `.contrib` marks the op of another domain where ONNX has one of the same name.
_PORTS = {
    "p-": "Identity Cast CastLike Transpose Reshape Flatten Squeeze Unsqueeze Slice Split Expand Tile Pad Resize "
    "Dropout QuantizeLinear DequantizeLinear DynamicQuantizeLinear Quant IntQuant BipolarQuant FloatQuant Trunc "
    "ReorderInput ReorderOutput DynamicSlice Crop ExpandDims",
    "p": "Concat",
    "ow-": "MatMulBnb4",
    "ow": "MultiThreshold CDist",
    "oowbwbwb": "MoE",
    "oow-bw-bw-b-": "QMoE",
    "owbo": "Conv ConvTranspose FusedConv NhwcConv NhwcFusedConv GemmFastGelu",
    "wwb": "Gemm FusedGemm",
    "w": "MatMul FusedMatMul TransposeMatMul Einsum",
    "ww-": "MatMulInteger MatMulInteger16 ConvInteger",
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
    "og": "PRelu",
    "t-": "Gather ArrayFeatureExtractor",
    "w-": "GatherBlockQuantized",
    "--wwwgs-": "EmbedLayerNormalization QEmbedLayerNormalization",
    "ogsm": "BatchNormalization",
    "ogs": "LayerNormalization InstanceNormalization GroupNormalization RMSNormalization SimplifiedLayerNormalization "
    "GroupNorm",
    "aagsb": "SkipLayerNormalization",
    "aagb": "SkipSimplifiedLayerNormalization",
    "ob": "BiasGelu FastGelu BiasSplitGelu",
    "obo": "BiasAdd",
    "ooob-": "MultiHeadAttention",
    "ooo-": "Attention",
    "ooo----mm--b--gg-": "GroupQueryAttention",
    "omm-": "RotaryEmbedding",
    "o-mm": "RotaryEmbedding.contrib",
    "a": "Add Sum",
    "x": "Mul",
    "od": "Sub Div",
    "o-": "Clip Pow Upsample TopK CumSum CumProd Trilu GridSample STFT DFT Compress ReverseSequence SplitToSequence "
    "SequenceAt GatherElements GatherND ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 "
    "ReduceSumSquare ReduceLogSum ReduceLogSumExp",
    "o-o": "ScatterND ScatterElements",
    "--o": "Loop",
    "-": "Shape Size Range ConstantOfShape OneHot NonMaxSuppression Equal Less LessOrEqual Greater GreaterOrEqual",
}
_USES = {name: [_LETTERS[letter] for letter in ports] for ports, names in _PORTS.items() for name in names.split()}

_DECLARED = re.compile(r": (PARAMETER|BUFFER|CONSTANT_TENSOR) target='([^'\n]*)'")
_DECLARED_ROLES = {"PARAMETER": Role.PARAMETER, "BUFFER": Role.BUFFER, "CONSTANT_TENSOR": Role.CONSTANT}
_MADE_UP = re.compile(r"onnx::.*|val_\d+|\d+|/.*_output_\d+.*|_v_\d+|ortshared_.*", re.DOTALL)
_LITERAL = re.compile(r"(^|/)Constant(_\d+)?_output_0(_quantized)?$")
_TENSORFLOW_VARIABLE = re.compile(r"ReadVariableOp|Variable(_\d+)?:0$|/read:0$")


class StoredRoles:
    """The roles of a net's stored tensors. The dynamo exporter records them; otherwise their use decides."""

    def __init__(self, net: Net) -> None:
        self._net = net
        self._declared = {name: _DECLARED_ROLES[kind] for kind, name in _DECLARED.findall(net.signature)}
        # Some exporters write even their weights as Constant nodes, which then are no sign of a literal.
        self._has_initializers = any(
            is_float(tensor.dtype) and name not in net.literals for name, tensor in net.stored.items()
        )
        self._is_from_legacy_exporter = any(op.name.startswith("/") for op in net.ops)
        quantised = {name for op in net.ops if op.type == "DequantizeLinear" for name in op.inputs[:1]}
        stored = {
            name: StoredTensor(tensor.dims, tensor.dtype, name, self._origin(name), name in quantised)
            for name, tensor in net.stored.items()
        }
        by_use = Roles(stored, [_uses(net, op) for op in net.ops])
        self.readers = by_use.readers
        self._roles = {name: self._recorded_role(name) or by_use.role(name) for name in stored}

    def of(self, name: str) -> Role:
        return self._roles[name]

    def is_authored(self, name: str) -> bool:
        """Whether the name may be the author's, and not one that an exporter gave to what it computed."""
        if not self._declared:
            return not _MADE_UP.fullmatch(name)
        source = name.removesuffix("_quantized")
        return source in self._declared or source.removesuffix("_bias") in self._declared

    def _origin(self, name: str) -> Origin:
        is_constant_node = name in self._net.literals
        if is_constant_node and self._has_initializers:
            return Origin.LITERAL
        if not self.is_authored(name):
            return Origin.UNNAMED
        if (self._is_from_legacy_exporter and not is_constant_node) or _TENSORFLOW_VARIABLE.search(name):
            return Origin.STATE
        return Origin.NAMED

    def _recorded_role(self, name: str) -> Role | None:
        """The role that PyTorch's exporters show by their record of the module's state, or by a name."""
        if name in self._declared:
            return self._declared[name]
        use = self.readers[name].use if name in self.readers else None
        if use is not Use.STATISTIC and self._has_initializers and "Constant" in name and _LITERAL.search(name):
            return Role.CONSTANT
        if use in (Use.SCALE, Use.SHIFT) and name.startswith("val_"):  # ones and zeros for a norm that has no weights
            return Role.CONSTANT
        return None


def _uses(net: Net, op: Op) -> OpUses:
    ports = (op.domain and _USES.get(f"{op.type}.contrib")) or _USES.get(op.type) or [Use.OTHER]
    inputs = list(zip(op.inputs, chain(ports, repeat(ports[-1])), strict=False))
    if "" in op.inputs:
        inputs = [(name, use) for name, use in inputs if name]
    measures: Sequence[str] = ()
    if op.type in ("Shape", "Size"):
        measures = op.outputs
    elif op.type == "DynamicQuantizeLinear":
        measures = op.outputs[1:]
    return OpUses(op, inputs, op.outputs, measures, _features(net, op))


def _features(net: Net, op: Op) -> int | None:
    """How many channels or columns a layer gives, by the shape of its weight."""
    weight = net.stored.get(op.inputs[1]) if len(op.inputs) > 1 else None
    if weight is None or len(weight.dims) < 2:
        return None
    if op.type == "Conv" or (op.type == "Gemm" and op.attrs.get("transB")):
        return weight.dims[0]
    if op.type == "ConvTranspose" and op.attrs.get("group", 1) == 1:
        return weight.dims[1]
    return weight.dims[-1] if op.type in ("MatMul", "Gemm") else None
