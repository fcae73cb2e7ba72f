"""The first format names no operator: it stores a hash of the registered name, which is looked up here."""

import struct
from functools import cache

_NAMES = """
    AdaptivePooling AdaptivePoolingBackward AddUpdate AffineInt Alloc Argmax Argmin Argsort ArgsortBackward
    AssertEqual AtlasRuntimeOpr AxisAddRemove BatchConvBiasForward BatchNorm BatchNormBackward BatchedIncrMeshIndexing
    BatchedMatrixMul BatchedMeshIndexing BatchedSetMeshIndexing BetaRNG Broadcast CambriconRuntimeOpr CheckNonFinite
    Concat CondTake ConvBiasForward Convolution Convolution3D Convolution3DBackwardData Convolution3DBackwardFilter
    ConvolutionBackwardData ConvolutionBackwardFilter Copy CorrelationForward Cross Cumsum CvtColor DctChannelSelect
    DeformableConvForward DeformablePSROIPoolingForward Diag Dimshuffle Dot Dropout Elemwise ElemwiseMultiType
    ExponentialRNG ExternCOprRunner Eye FakeQuant Flip GammaRNG GaussianBlur GaussianRNG GeneralNorm GetVarShape
    GroupLocal GroupNorm Host2DeviceCopy Identity Images2Neibs ImmutableTensor IncrMeshIndexing IncrSubtensor
    IndexingIncrMultiAxisVec IndexingMultiAxisVec IndexingOneHot IndexingRemap IndexingSetMultiAxisVec
    IndexingSetOneHot InstanceNorm LRN LSQ LSTMCellForward LSTMForward LayerNorm LayerNormBackward Linspace Local
    LocalShareForward MagicMindRuntimeOpr MarkDynamicVar MarkNoBroadcastElemwise MaskConvolution MaskPropagate
    MaskedFill MatrixInverse MatrixMul MeshIndexing MultiHeadAttn MultinomialRNG MultipleDeviceTensorHolder
    MultipleDeviceTensorWithFormatHolder NMSKeepMGB NonZero NvOf Padding PaddingBackward PermutationRNG
    PersistentOutputStorage PoissonRNG Pooling PoolingBackward PowC RNNCellForward RNNForward ROIAlign ROIPooling
    Reduce RegionRestrictedConvolution RelayoutFormat Remap Reshape Resize Resize3D ResizeBackward Rotate SVD
    SetMeshIndexing SetSubtensor SharedDeviceTensor SharedDeviceTensorWithFormat ShuffleRNG Sleep
    SlidingWindowTranspose Softmax SoftmaxBackward Split Subtensor TQT TensorRTRuntimeOpr TopK TypeCvt UniformRNG
    VirtualDep VolatileSharedDeviceTensor WarpAffine WarpPerspective Where
"""
REGISTERED = _NAMES.split()
_VERSIONS = ("", "V1", "V2", "V3", "V4")
_SEED = 20160701
_P1, _P2, _P3 = 0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9
_P4, _P5 = 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5
_MASK = 2**64 - 1


@cache
def type_names() -> dict[int, str]:
    """Newer files hash the name with its version and a closing NUL, and older ones with neither."""
    return {
        _xxh64(spelling.encode()): name
        for name in REGISTERED
        for spelling in (name, *(f"{name}{version}\0" for version in _VERSIONS))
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
