"""Says what each op does with each input, from which the kit tells parameters from buffers and constants."""

import re
from collections.abc import Iterator, Sequence

from graphconv.convert import Namespace, OpUses, Role, Roles, Scope, StoredTensor, Use, known
from graphconv_tensorflow.read.model import Net, Op

_X, _W, _B, _SET, _PASS = Use.OTHER, Use.WEIGHT, Use.BIAS, Use.SETTING, Use.PASSED
_LSTM = (_X, *[_W] * 11, *[_B] * 4, _W, _B, _SET, _SET, Use.SCALE)
_USES_BY_OPS = {
    "Conv2D Conv3D DepthwiseConv2dNative MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3 Einsum": (_X, _W, _SET),
    "BATCH_MATMUL": (_X, _W),
    "CONV_2D CONV_3D DEPTHWISE_CONV_2D FULLY_CONNECTED Convolution2DTransposeBias": (_X, _W, _B),
    "Conv2DBackpropInput Conv3DBackpropInputV2 TRANSPOSE_CONV CONV_3D_TRANSPOSE": (_SET, _W, _X, _B),
    "UNIDIRECTIONAL_SEQUENCE_LSTM LSTM": _LSTM,
    "UNIDIRECTIONAL_SEQUENCE_RNN RNN SVDF": (_X, _W, _W, _B, _SET),
    "BiasAdd BiasAddV1": (_X, _B),
    "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3": (_X, Use.SCALE, Use.SHIFT, Use.STATISTIC),
    "BatchNormWithGlobalNormalization": (_X, Use.STATISTIC, Use.STATISTIC, Use.SHIFT, Use.SCALE),
    "PRELU": (_X, Use.SCALE),
    "Gather GatherV2 ResourceGather GATHER": (Use.TABLE, _SET),
    "EMBEDDING_LOOKUP": (_SET, Use.TABLE),
    "Add AddV2 AddN ADD ADD_N": (Use.ADDED,),
    "Mul MUL": (Use.MULTIPLIED,),
    "Sub RealDiv SUB DIV": (_X, Use.OFFSET),
    "ConcatV2 Pack CONCATENATION PACK": (_PASS,),
    "Split SPLIT Concat": (_SET, _PASS),
    """Identity Cast Reshape Transpose Squeeze ExpandDims Tile BroadcastTo Slice StridedSlice SplitV Unpack Dequantize
    FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel StopGradient CAST RESHAPE
    TRANSPOSE SQUEEZE EXPAND_DIMS TILE BROADCAST_TO SLICE STRIDED_SLICE DEQUANTIZE QUANTIZE DENSIFY""": (_PASS, _SET),
    """While StatelessWhile WHILE If StatelessIf IF Fill FILL Range RANGE OneHot ONE_HOT Shape SHAPE Size Rank
    ZerosLike ZEROS_LIKE TensorListReserve""": (_SET,),
    """Pad PadV2 PAD PADV2 ClipByValue NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4
    NonMaxSuppressionV5 NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 TFLite_Detection_PostProcess""": (_X, _SET),
}
_USES = {op: uses for ops, uses in _USES_BY_OPS.items() for op in ops.split()}
"""The last use holds for all further inputs."""
_MEASURING = frozenset({"Shape", "ShapeN", "Size", "Rank", "SHAPE", "RANK"})
_READS_STATISTIC = re.compile(r"(^|/)batchnorm/(add|mul_2)$")
"""`tf.nn.batch_normalization` gives these names to the ops whose first inputs are the variance and the mean."""
_AUTHORS_NAME = re.compile(r"(?i)kernel|bias|weight|gamma|beta|mean|variance|embedding|alpha|^\w{1,3}$")
_LABELS = {_W: "kernel", _B: "bias", Use.TABLE: "embeddings", Use.SCALE: "scale", Use.SHIFT: "offset"}


def _all_ops(ops: Sequence[Op]) -> Iterator[Op]:
    for op in ops:
        for body in op.bodies:
            yield from _all_ops(body.ops)
        yield op


def _uses(op: Op) -> OpUses:
    uses = (Use.STATISTIC, _X) if _READS_STATISTIC.search(op.name) else _USES.get(op.type, (_X,))
    inputs = [(key, uses[min(place, len(uses) - 1)]) for place, key in enumerate(op.inputs) if key]
    return OpUses(op, inputs, op.outputs, op.outputs if op.type in _MEASURING else ())


class StoredRoles:
    """The role, the scope and the name of each stored tensor of a net."""

    def __init__(self, net: Net) -> None:
        self._net = net
        self._names = Namespace()
        stored = {
            key: StoredTensor(
                tuple(known(dim) or 0 for dim in tensor.type.shape or ()),
                tensor.type.dtype,
                tensor.name,
                tensor.origin,
                key in net.quantisation or tensor.type.dtype == "uint8",
            )
            for key, tensor in net.stored.items()
        }
        self._roles = Roles(stored, [_uses(op) for op in _all_ops(net.ops)])

    def role(self, key: str) -> Role:
        return self._net.stored[key].role or self._roles.role(key)

    def place(self, key: str) -> tuple[Scope | None, str, str]:
        """A weight joins the op that uses it. If a converter made its name up, it is named after that use."""
        name, reader = self._net.stored[key].name, self._roles.readers.get(key)
        label = name.partition(";")[0].rpartition("/")[2]
        if reader is None or self.role(key) is Role.CONSTANT:
            return None, label, name
        is_authors = self._net.stored[key].variable or not self._net.is_tflite or _AUTHORS_NAME.search(label)
        if is_authors and not re.fullmatch(r"resource|unknown(_\d+)?|\d+|BiasAdd\d*|Const(_\d+)?", label):
            return reader.op.scope, label, self._names.claim(name)
        label = _LABELS.get(reader.use, "statistic" if reader.use is Use.STATISTIC else "weight")
        return reader.op.scope, label, self._names.claim("/".join((*(reader.op.scope or ()), label)))
