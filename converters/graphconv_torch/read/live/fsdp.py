"""Fully sharded data parallelism, versions 1 and 2: the whole weights behind the shards, and the state to put back.

FSDP gathers a module's weights just before its forward, and frees them afterwards. It runs as it always does during a
trace, but its own ops are not recorded. Each weight is recorded whole instead, with one `all_gather` in front of it.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch

from graphconv_torch.run.recording.snapshots import Restore, Snapshots

PACKAGE = "torch.distributed.fsdp"
_GATHER_BUFFERS = ("all_gather_outputs", "_unsharded_inner_tensors", "_full_param_padded", "_mp_shard")
"""The attributes whose memory FSDP allocates and frees in place."""


class ShardedWeight(NamedTuple):
    module: torch.nn.Module
    attribute: str
    """Where the module has the whole weight during its forward."""
    shape: tuple[int, ...]
    shard: torch.Tensor
    gather: Callable[[], torch.Tensor]
    """Fetches the whole weight. Every rank has to call it."""
    tied: list[tuple[torch.nn.Module, str]]
    """The other places that hold the same weight."""


def keep_fsdp_state(modules: Sequence[torch.nn.Module], snapshots: Snapshots) -> list[ShardedWeight]:
    """Have the state of FSDP restored after the trace, and return the weights that it manages."""
    if PACKAGE not in sys.modules:
        return []
    weights: list[ShardedWeight] = []
    for module in modules:
        if isinstance(module, sys.modules[PACKAGE].FullyShardedDataParallel):
            weights += _version_1(module, snapshots)
        elif hasattr(module, "_get_fsdp_state"):
            weights += _version_2(module._get_fsdp_state(), snapshots)  # type: ignore[operator]
    return weights


def _version_1(wrapper: Any, snapshots: Snapshots) -> Iterator[ShardedWeight]:
    handle = wrapper._handle
    _keep([getattr(wrapper, name, None) for name in ("_exec_order_data", "_free_event_queue")], snapshots)
    if handle is None:
        return
    flat = handle.flat_param
    _keep([handle, flat], snapshots)
    for tensor in (flat, *(flat._params or ())):
        snapshots.keep_tensor(tensor)
    start = 0
    sizes = zip(flat._numels_with_padding, flat._is_padding_mask, strict=True)
    weights = zip(flat._param_infos, flat._shapes, strict=True)
    for size, is_padding in sizes:
        if not is_padding:
            info, shape = next(weights)
            gather = partial(_gather_flat, handle, start, shape)
            tied = [
                (each.module, each.param_name)
                for each in flat._shared_param_infos
                if each.prim_module is info.module and each.prim_param_name == info.param_name
            ]
            yield ShardedWeight(info.module, info.param_name, tuple(shape), flat, gather, tied)
        start += size


def _gather_flat(handle: Any, start: int, shape: torch.Size) -> torch.Tensor:
    flat: torch.Tensor = getattr(handle.flat_param, "_local_shard", handle.flat_param).detach()
    if handle.uses_sharded_strategy:
        shards = [torch.empty_like(flat) for _ in range(handle.world_size)]
        torch.distributed.all_gather(shards, flat, handle.process_group)
        flat = torch.cat(shards)
    return flat[start : start + shape.numel()].view(shape)


def _version_2(state: Any, snapshots: Snapshots) -> Iterator[ShardedWeight]:
    _keep([state, state._state_ctx, state._comm_ctx], snapshots)
    groups = state._fsdp_param_groups if hasattr(state, "_fsdp_param_groups") else [state._fsdp_param_group]
    for group in filter(None, groups):
        _keep([group, group.comm_ctx, *group.fsdp_params], snapshots)
        for weight in group.fsdp_params:
            shard, place = weight.sharded_param, weight._module_info
            for tensor in (shard, getattr(weight, "_unsharded_param", shard)):
                snapshots.keep_tensor(tensor)
            tied = list(zip(place.shared_modules, place.shared_param_names, strict=True))
            yield ShardedWeight(place.module, place.param_name, tuple(shard.shape), shard, shard.full_tensor, tied)


def _keep(owners: Sequence[Any], snapshots: Snapshots) -> None:
    for owner in owners:
        if owner is None:
            continue
        snapshots.keep_attributes(owner)
        for name in _GATHER_BUFFERS:
            held = getattr(owner, name, [])
            for tensor in held if isinstance(held, list) else [held]:
                storage = tensor.untyped_storage()
                snapshots.keep((id(storage), "storage"), partial(_remember_storage, storage))


def _remember_storage(storage: Any) -> Restore:
    contents = storage.clone()

    def restore() -> None:
        if storage.nbytes() != contents.nbytes():
            storage.resize_(contents.nbytes())
        if contents.nbytes():
            storage.copy_(contents)

    return restore
