"""Sparse tensors. Their ops cost what the dense ones do, in proportion to the entries that are stored."""

from collections.abc import Sequence

from graphconv.convert import Dim, Emitter, UnknownError, Value, is_static, product, steps_cost
from graphconv_torch.ops.table import counted
from graphconv_torch.program import Call, Slot, slots_in

counted(
    "values _values indices _indices crow_indices col_indices ccol_indices row_indices sparse_mask sparse_coo_tensor "
    "_sparse_coo_tensor_unsafe _sparse_coo_tensor_with_dims_and_tensors sparse_compressed_tensor sparse_csr_tensor "
    "_sparse_compressed_tensor_unsafe sparse_csc_tensor sparse_bsr_tensor sparse_bsc_tensor"
)


def is_sparse(call: Call) -> bool:
    return any(slot.entries is not None for slot in slots_in(call.args.values()))


def at_sparse_cost(emit: Emitter, dense: Emitter, call: Call, inputs: Sequence[Value]) -> Sequence[Value] | None:
    """The results of a call on sparse tensors, given its steps on dense ones. None if those cost nothing anyway."""
    macs, flops = steps_cost(dense.steps)
    if not macs and not flops:
        return None
    operands = [slot for slot in slots_in(call.args.values()) if slot.entries is not None]
    if macs and (len(operands) > 1 or (call.op.endswith("addmm") and operands[0] is call.args["self"])):
        raise UnknownError("its work depends on where the entries of a sparse tensor lie")
    if not all(is_static((slot.entries or 0,)) for slot in operands):
        raise UnknownError("the number of entries of a sparse tensor is not known before the net runs")
    if call.results[0].entries is not None:
        flops = _share(flops, call.results[0])
    elif len(inputs) == 1:  # a reduction
        flops = _share(flops, operands[0])
    types = [slot.type for slot in call.results]
    return emit.opaque(f"sparse {call.op}", inputs, types, macs=_share(macs, operands[0]), flops=flops)


def _share(amount: Dim, sparse: Slot) -> Dim:
    return amount * (sparse.entries or 0) // (product(sparse.shape or ()) or 1)
