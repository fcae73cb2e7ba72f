"""Which ops write to their argument or return its memory. A file does not say, so this goes by names and strides."""

from collections.abc import Callable

from graphconv.convert import Dim, Shape
from graphconv_torch.program import Call, Slot

_RESTRIDED = frozenset({"squeeze_", "unsqueeze_", "t_", "transpose_", "as_strided_", "detach_", "requires_grad_"})
_VIEW_NAMES = (
    "alias detach view view_as _unsafe_view unflatten squeeze unsqueeze expand expand_as broadcast_to permute t mT "
    "numpy_T transpose swapaxes swapdims movedim moveaxis slice select narrow split split_with_sizes chunk "
    "tensor_split hsplit vsplit dsplit unbind unfold diagonal as_strided real imag view_as_real view_as_complex"
)
_VIEWS = _RESTRIDED.union(_VIEW_NAMES.split())


def writes_first_argument(op: str) -> bool:
    if op.endswith("__"):  # `__iand__` writes, and `__and__` does not
        return op.startswith("__i")
    return op.endswith("_") and op not in _RESTRIDED


def is_view(call: Call, first: Slot, contiguous: Callable[[Slot], bool]) -> bool:
    if call.op in ("reshape", "reshape_as", "flatten", "ravel"):  # a copy would be contiguous
        return contiguous(first) or not contiguous(call.results[0])
    if call.op in ("to", "type_as"):
        return first.dtype == call.results[0].dtype and not call.args.get("copy")
    if call.op == "contiguous":
        return contiguous(first) == contiguous(call.results[0])
    if call.op.endswith("dropout"):
        return call.args.get("train") is False
    return call.op in _VIEWS


def is_contiguous(shape: Shape, strides: Shape) -> bool:
    expected: Dim = 1
    for dim, stride in zip(reversed(shape), reversed(strides), strict=False):
        if dim != 1 and stride != expected:
            return False
        expected *= dim
    return True
