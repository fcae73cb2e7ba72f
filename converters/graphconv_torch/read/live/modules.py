"""The modules that take part in a traced call: their scopes, their weights, and their return to the state before."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch.nn.parameter import UninitializedBuffer, UninitializedParameter, is_lazy

from graphconv.convert import Role, Scope, product
from graphconv_torch.internals import own_tensors
from graphconv_torch.program import ALL_GATHER, Call, Slot, Stored, is_collective, scope_of, slots_in
from graphconv_torch.read.live.fsdp import ShardedWeight, keep_fsdp_state
from graphconv_torch.run.recording.recorder import Recorder
from graphconv_torch.run.recording.tensor_table import Memory
from graphconv_torch.tensors import dtype_name, leaf_parts, to_array

_NEITHER_TENSORS_NOR_PACKED = frozenset({bool, int, float, str, tuple, dict, list, set, type(None)})
_WHOLE_NOTE = "The weights are sharded with FSDP. The figures are those of the whole net, on this rank's inputs."
_ONE_RANK_NOTE = "The net is sharded over several ranks, and the figures are those of this one rank."
_COLLECTIVES_NOTE = "The net exchanges tensors with other ranks, and the figures are those of this one rank."


class Modules:
    def __init__(self, recorder: Recorder, prepare: Callable[[dict[str, torch.nn.Module]], None]) -> None:
        """`prepare` gets the members of each module that is added, by their paths, once their state is kept."""
        self.paths: dict[int, str] = {}
        """The dotted path of each member, by its id."""
        self._recorder = recorder
        self._prepare = prepare
        self._members: list[torch.nn.Module] = []
        self._roots: dict[str, tuple[torch.nn.Module, list[Slot]]] = {}
        self._strays: dict[int, torch.nn.Module] = {}
        self._declared: set[str] = set()
        self._sharded: dict[Slot, ShardedWeight] = {}
        self._split_sizes: dict[Slot, int] = {}
        """The whole size of each parameter of which this rank computes with a part."""
        self._training_buffers: list[tuple[torch.Tensor, torch.Tensor]] = []

    def add_root(self, name: str, root: torch.nn.Module) -> None:
        """Take in a module and all below it, with `name` in front of their paths."""
        while name in self._roots:
            name += "_"
        stored_before = len(self._recorder.program.stored)
        members = self._add_members(name, root)
        self._add_sharded(keep_fsdp_state(list(members.values()), self._recorder.snapshots))
        shards = {id(weight.shard) for weight in self._sharded.values()}
        for path, member in members.items():
            if any(is_lazy(tensor) for _, _, tensor in _weights(member, path)):
                self._recorder.snapshots.keep((id(member), "lazy"), partial(_give_own_weights, member))
            else:
                self._declare(member, path, shards)
        self._roots[name] = root, list(self._recorder.program.stored)[stored_before:]
        self._prepare(members)

    def scope_of(self, running: Sequence[Any]) -> Scope | None:
        """The scope of the innermost running module that has one. `running` ends in None if it is the whole stack."""
        outermost = running[-1]
        if outermost is not None and id(outermost) not in self.paths:
            return None
        if len(running) > 1 and id(running[-2]) not in self._strays:
            if outermost is None:  # nothing pointed to it before the call
                self.add_root(type(running[-2]).__name__ if self._roots else "", running[-2])
            else:  # it may have been built since the call began
                self._add_members(self.paths[id(outermost)], outermost)
            self._strays |= {id(each): each for each in running[:-1] if id(each) not in self.paths}
        path = next((self.paths[id(each)] for each in running if id(each) in self.paths), "")
        return scope_of(path)

    def new_weights(self) -> list[tuple[Role, str, torch.Tensor]]:
        """The parameters and buffers that the modules have now, but did not have before the call."""
        found = []
        for name, (root, _) in self._roots.items():
            for path, member in root.named_modules(prefix=name):
                found += [each for each in _weights(member, path) if each[1] not in self._declared]
        return [(role, name, tensor) for role, name, tensor in found if not is_lazy(tensor)]

    def drop_idle_roots(self) -> None:
        """A module that the callable could reach, but did not use, is no part of the net."""
        program = self._recorder.program
        named = {name: slots for name, (_, slots) in self._roots.items() if name}
        read = {slot for call in program.calls for slot in slots_in(call.args.values())} if named else set()
        for slots in named.values():
            if read.isdisjoint(slots) and all(slot not in slots for _, slot in program.outputs):
                for slot in slots:
                    program.stored.pop(slot, None)

    def restore_training_buffers(self) -> None:
        """Put back the running statistics, for a call that did some of its work where its writes are not diverted."""
        for buffer, contents in self._training_buffers:
            buffer.data.copy_(contents)

    def has_frozen_script(self) -> bool:
        scripts = (member for member in self._members if isinstance(member, torch.jit.ScriptModule))
        return any(not hasattr(script, "training") for script in scripts)  # freezing drops the flag with the weights

    def sharding_notes(self) -> list[str]:
        program = self._recorder.program
        if self._split_sizes:
            parameters = [slot for slot, each in program.stored.items() if each.role is Role.PARAMETER]
            whole = sum(self._split_sizes.get(slot) or product(slot.shape or ()) for slot in parameters)
            return [f"{_ONE_RANK_NOTE} The whole net has {whole:,} parameters."]
        if any(is_collective(call.op) for call in program.calls):
            return [_COLLECTIVES_NOTE]
        return [_WHOLE_NOTE] if self._sharded else []

    def training_flags(self) -> list[tuple[torch.nn.Module, bool]]:
        return [(member, vars(member)["training"]) for member in self._members if "training" in vars(member)]

    def _add_members(self, name: str, root: torch.nn.Module) -> dict[str, torch.nn.Module]:
        members = {path: each for path, each in root.named_modules(prefix=name) if id(each) not in self.paths}
        for path, member in members.items():
            self.paths[id(member)] = path
            self._members.append(member)
            self._recorder.snapshots.keep_attributes(member)
            # A wrapper has the scope of the module inside it, which comes later and so names the class.
            self._recorder.program.classes[scope_of(path)] = _class_name(member)
        return members

    def _declare(self, member: torch.nn.Module, path: str, shards: set[int]) -> None:
        table = self._recorder.table
        for role, name, tensor in _weights(member, path):
            is_sharded = name in self._declared or id(tensor) in shards
            self._declared.add(name)
            if is_sharded:
                continue
            if tensor.is_mkldnn and name.rpartition(".")[2] in ("weight", "bias"):  # `to_mkldnn` makes them buffers
                role = Role.PARAMETER
            slot = table.declare(role, name, tensor).slot
            if role is Role.PARAMETER and hasattr(tensor, "placements"):  # a DTensor
                self._split_sizes[slot] = tensor.numel()
            if role is Role.BUFFER and vars(member).get("training") and tensor.ndim <= 1 and _is_ordinary(tensor):
                self._training_buffers.append((tensor, tensor.detach().clone()))
        for name, thing in vars(member).items():
            if type(thing) in _NEITHER_TENSORS_NOR_PACKED or _state_name(path, name) in self._declared:
                continue
            if isinstance(thing, torch.Tensor) and id(thing) not in shards:
                table.declare(Role.CONSTANT, _state_name(path, name), thing)
            elif isinstance(thing, torch.ScriptObject) and not isinstance(member, torch.jit.ScriptModule):
                self._recorder.add_packed(scope_of(path), thing, name)

    def _add_sharded(self, weights: Sequence[ShardedWeight]) -> None:
        program, table = self._recorder.program, self._recorder.table
        for weight in weights:
            name = _state_name(self.paths[id(weight.module)], weight.attribute)
            if name in self._declared:
                continue
            slot = Slot(weight.shape, dtype_name(weight.shard.dtype))
            data = partial(_gathered_array, weight)
            program.stored[slot] = Stored(Role.PARAMETER, name, data, trainable=weight.shard.requires_grad)
            table.memory_of[slot] = Memory(borrowed=True)
            self._declared.add(name)
            self._declared.update(_state_name(self.paths[id(m)], attribute) for m, attribute in weight.tied)
            self._sharded[slot] = weight
        if weights:
            table.resolvers = [self._gather_of]

    def _gather_of(self, tensor: torch.Tensor) -> Call | None:
        """The call that stands for FSDP's gathering of `tensor`, if it is one of its weights."""
        program = self._recorder.program
        for slot, weight in self._sharded.items():
            held = getattr(weight.module, weight.attribute, None)
            if held is None or held is weight.shard:
                continue
            is_whole = held is tensor and tensor.shape == weight.shape
            if is_whole or any(part is tensor for part in leaf_parts(held).values()):
                if hasattr(held, "placements"):  # tensor parallelism splits it too
                    self._split_sizes[slot] = math.prod(weight.shape)
                    slot.shape = tuple(tensor.shape)
                    program.stored[slot] = program.stored[slot]._replace(data=None)
                return Call(ALL_GATHER, "", {"self": slot}, [], scope_of(self.paths[id(weight.module)]))
        return None


def state_keys(root: torch.nn.Module) -> dict[str, str]:
    """The name of the weight behind each key of the state dict, without running the hooks that `state_dict` would."""
    first_names: dict[int, str] = {}
    keys = {}
    for path, member in root.named_modules(remove_duplicate=False):
        unsaved = getattr(member, "_non_persistent_buffers_set", ())
        for _, name, tensor in _weights(member, path):
            attribute, first_name = name.rpartition(".")[2], first_names.setdefault(id(tensor), name)
            if attribute not in unsaved:
                keys[f"{path}.{attribute}".lstrip(".")] = first_name
    return keys


def _weights(module: torch.nn.Module, path: str) -> Iterator[tuple[Role, str, torch.Tensor]]:
    for role, tensors in zip((Role.PARAMETER, Role.BUFFER), own_tensors(module), strict=True):
        for name, tensor in tensors.items():
            if tensor is not None:
                yield role, _state_name(path, name), tensor


def _state_name(path: str, attribute: str) -> str:
    """A tensor's name in the state dict."""
    name = f"{path}.{attribute}".lstrip(".")
    for wrapper in ("_orig_mod.", "_fsdp_wrapped_module.", "_checkpoint_wrapped_module."):
        name = name.replace(wrapper, "")
    return name


def _class_name(module: torch.nn.Module) -> str:
    if isinstance(module, torch.jit.ScriptModule):
        return str(getattr(module, "original_name", type(module).__name__))
    return type(module).__name__


def _is_ordinary(tensor: torch.Tensor) -> bool:
    return type(tensor) is torch.Tensor and tensor.layout == torch.strided and not tensor.is_inference()


def _gathered_array(weight: ShardedWeight) -> Any:
    return to_array(weight.gather())


def _give_own_weights(layer: torch.nn.Module) -> Callable[[], None]:
    """A lazy layer fills its tensors in place, so it gets others for the call. Its attributes are restored anyway."""
    for tensors in own_tensors(layer):
        for name, tensor in tensors.items():
            if tensor is not None and is_lazy(tensor):
                is_parameter = isinstance(tensor, torch.nn.Parameter)
                lazy_class: Any = UninitializedParameter if is_parameter else UninitializedBuffer
                tensors[name] = lazy_class(tensor.requires_grad, tensor.device, tensor.dtype)
    return lambda: None
