"""The first format names no operator: it stores a hash of the registered name, which is looked up here."""

import re
import struct
from functools import cache

_REGISTERED = """
    AdaptivePoolingBackwardV1 AdaptivePoolingV1 AddUpdate AffineInt Alloc Argmax Argmin Argsort ArgsortBackward
    AssertEqual AtlasRuntimeOpr AxisAddRemove BatchConvBiasForwardV1 BatchNormBackwardV1 BatchNormV1
    BatchedIncrMeshIndexing BatchedMatrixMulV2 BatchedMeshIndexing BatchedSetMeshIndexing BetaRNG Broadcast
    CambriconRuntimeOpr CheckNonFinite Concat CondTake ConvBiasForwardV4 Convolution3D Convolution3DBackwardData
    Convolution3DBackwardFilter ConvolutionBackwardDataV2 ConvolutionBackwardFilterV2 ConvolutionV2 Copy
    CorrelationForward Cross CumsumV1 CvtColor DctChannelSelectV1 DeformableConvForwardV1
    DeformablePSROIPoolingForward Diag Dimshuffle Dot Dropout Elemwise ElemwiseMultiType ExponentialRNG
    ExternCOprRunner Eye FakeQuant Flip GammaRNG GaussianBlur GaussianRNGV1 GeneralNorm GetVarShapeV1 GroupLocalV2
    GroupNorm Host2DeviceCopy Identity Images2Neibs ImmutableTensor IncrMeshIndexing IncrSubtensor
    IndexingIncrMultiAxisVec IndexingMultiAxisVec IndexingOneHot IndexingRemap IndexingSetMultiAxisVec
    IndexingSetOneHot InstanceNorm LRN LSQ LSTMCellForward LSTMForward LayerNorm Linspace LocalShareForwardV1 LocalV2
    MagicMindRuntimeOpr MarkDynamicVar MarkNoBroadcastElemwise MaskConvolutionV2 MaskPropagate MaskedFill
    MatrixInverse MatrixMulV2 MeshIndexing MultiHeadAttn MultinomialRNG MultipleDeviceTensorHolder
    MultipleDeviceTensorWithFormatHolder NMSKeepMGB NonZero NvOf Padding PaddingBackward PermutationRNG
    PersistentOutputStorage PoissonRNG PoolingBackwardV1 PoolingV1 PowC RNNCellForward RNNForward ROIAlignV1
    ROIPooling ReduceV2 RegionRestrictedConvolution RelayoutFormatV1 RemapV1 ReshapeV1 Resize3D ResizeBackward
    ResizeV2 Rotate SVD SetMeshIndexing SetSubtensor SharedDeviceTensor SharedDeviceTensorWithFormat ShuffleRNG
    Sleep SlidingWindowTranspose Softmax SoftmaxBackward Split Subtensor TQT TensorRTRuntimeOpr TopK TypeCvtV2
    UniformRNGV1 VirtualDep VolatileSharedDeviceTensor WarpAffineV2 WarpPerspectiveV2 Where
"""
_SEED = 20160701
_P1, _P2, _P3 = 0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9
_P4, _P5 = 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5
_MASK = 2**64 - 1


def unversioned(name: str) -> str:
    return re.sub(r"V\d$", "", name)


@cache
def type_names() -> dict[int, str]:
    """Newer files hash the name with its version and a closing NUL, and older ones with neither."""
    return {
        _xxh64(spelling.encode()): unversioned(name)
        for name in _REGISTERED.split()
        for spelling in (f"{name}\0", unversioned(name))
    }


def _rotate(word: int, bits: int) -> int:
    word &= _MASK
    return (word << bits | word >> 64 - bits) & _MASK


def _round(state: int, word: int) -> int:
    return _rotate(state + word * _P2, 31) * _P1 & _MASK


def _xxh64(data: bytes) -> int:
    words = struct.unpack_from(f"<{len(data) // 8}Q", data)
    striped = len(words) // 4 * 4
    state = _SEED + _P5
    if striped:
        lanes = [_SEED + _P1 + _P2, _SEED + _P2, _SEED, _SEED - _P1]
        for index, word in enumerate(words[:striped]):
            lanes[index % 4] = _round(lanes[index % 4], word)
        state = sum(map(_rotate, lanes, (1, 7, 12, 18)))
        for lane in lanes:
            state = (state ^ _round(0, lane)) * _P1 + _P4
    state += len(data)
    for word in words[striped:]:
        state = _rotate(state ^ _round(0, word), 27) * _P1 + _P4
    rest = data[8 * len(words) :]
    if len(rest) >= 4:
        state, rest = _rotate(state ^ int.from_bytes(rest[:4], "little") * _P1, 23) * _P2 + _P3, rest[4:]
    for byte in rest:
        state = _rotate(state ^ byte * _P5, 11) * _P1
    state &= _MASK
    for shift, prime in ((33, _P2), (29, _P3), (32, 1)):
        state = (state ^ state >> shift) * prime & _MASK
    return state
