"""Every use of PyTorch's private interface, each with what stands in for it should a release drop it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from types import MethodType
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from graphconv.convert import GraphconvError
from graphconv_torch.program import op_name


def compiler_loaded() -> bool:
    """Loading it takes seconds, and until then nothing can be compiled."""
    return "torch._dynamo" in sys.modules


class OpMode(TorchDispatchMode):
    """Sees each op that is called while it is entered."""

    supports_higher_order_operators = True

    def __init_subclass__(cls) -> None:
        if not hasattr(TorchDispatchMode, "supports_higher_order_operators"):  # before it, each op lists its modes
            for name in ("cond", "flex_attention", "while_loop"):
                operator = getattr(torch.ops.higher_order, name)
                operator.py_impl(cls)(lambda mode, *args, op=operator: mode.__torch_dispatch__(op, (), args))

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        if compiler_loaded():  # a module that compiles itself must not compile the mode along
            vars(self)["__torch_dispatch__"] = MethodType(torch.compiler.disable(type(self).__torch_dispatch__), self)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise the first op imports the compiler, which takes seconds."""
        return False


@contextmanager
def autograd_skipped() -> Iterator[None]:
    """Below autograd a mode sees whole ops. Inference mode gets there too, but taints the tensors that it makes."""
    with torch.no_grad(), getattr(torch._C, "_AutoDispatchBelowAutograd", torch.inference_mode)():
        yield


class Schema(NamedTuple):
    op: str
    overload: str
    names: tuple[str, ...] = ()
    positional: tuple[str, ...] = ()
    written: tuple[str, ...] = ()
    """The arguments that it writes to."""
    outs: frozenset[str] = frozenset()
    """Those of them that only receive a result."""
    may_view: bool = False
    changes_layout: bool = False
    """It changes the shape or strides of its first argument in place, and no values."""
    random: bool = False


@cache
def schema_of(overload: Any) -> Schema:
    """Of an OpOverload, or of ExecuTorch's wrapper around one."""
    schema = overload._schema
    written = [each for each in schema.arguments if each.alias_info and each.alias_info.is_write]
    if schema.name.startswith("c10d::") and schema.name.endswith("_"):  # these do not declare that they write
        written = schema.arguments[:1]
    changes_only_layout = torch.Tag.inplace_view in getattr(overload, "tags", ())
    return Schema(
        op_name(schema.name),
        schema.overload_name or "default",
        tuple(each.name for each in schema.arguments),
        tuple(each.name for each in schema.arguments if not each.kwarg_only),
        () if changes_only_layout else tuple(each.name for each in written),
        frozenset(each.name for each in written if each.kwarg_only),
        changes_only_layout or any(each.alias_info and not each.alias_info.is_write for each in schema.arguments),
        changes_only_layout,
        torch.Tag.nondeterministic_seeded in getattr(overload, "tags", ()),
    )


def typed_arguments(overload: Any) -> list[tuple[str, str]]:
    return [(each.name, str(each.type)) for each in overload._schema.arguments]


def composite_kernel(overload: Any) -> Callable[..., Any] | None:
    """The kernel that computes an op by calling others, if that is how PyTorch computes it."""
    key = torch._C.DispatchKey.CompositeImplicitAutograd
    with suppress(RuntimeError):  # only TorchScript has this overload
        if torch._C._dispatch_has_kernel_for_dispatch_key(overload.name(), key):
            return partial(overload._op_dk, key)
    return None


@contextmanager
def as_outside_a_mode() -> Iterator[None]:
    """For running an op from a dispatch mode. PyTorch turns off lazy conjugation and negation there.

    A composite kernel such as that of `hfft` relies on them, and would give wrong values.
    """
    guard, keys = torch._C._SetExcludeDispatchKeyGuard, torch._C.DispatchKey
    with function_modes_off(), guard(keys.Conjugate, False), guard(keys.Negative, False):
        yield


function_modes_off = torch._C.DisableTorchFunction


@contextmanager
def modes_off() -> Iterator[None]:
    """For graphconv's own work on tensors in the middle of a traced call."""
    with _disable_current_modes(), function_modes_off():
        yield


def autograd_position() -> tuple[int, bool]:
    """The number of the autograd node that is being run or was made last, and whether it is being run."""
    node = torch._C._current_autograd_node()
    return (torch.autograd._get_sequence_nr() - 1, False) if node is None else (node._sequence_nr(), True)


def version_of(tensor: torch.Tensor) -> int | None:
    """How often autograd has seen the tensor written to."""
    return None if tensor.is_inference() else tensor._version


def set_version(tensor: torch.Tensor, version: int | None) -> None:
    if version is None or tensor._version == version:
        return
    setter: Any = torch._C._autograd._unsafe_set_version_counter
    try:
        setter((tensor,), (version,))
    except TypeError:  # up to torch 2.6 it takes one tensor
        setter(tensor, version)


def generator_address(generator: Any) -> int:
    """It tells generators apart, where each op's arguments hold a new Python object for the same one."""
    return int(generator._cdata)


def is_last_user_of_memory(tensor: torch.Tensor) -> bool:
    """Whether no other tensor shares its storage. The second user is the Python object of the storage."""
    storage = tensor.untyped_storage()  # in torch 2.6, it counts as a user only while it is held
    return torch._C._storage_Use_Count(storage._cdata) <= 2


def is_transformed(tensor: torch.Tensor) -> bool:
    """Whether it is the wrapper that a transform of `torch.func`, such as `grad` or `vmap`, puts around a tensor."""
    return bool(torch._C._functorch.is_functorch_wrapped_tensor(tensor))


def has_schema(target: Any) -> bool:
    return hasattr(target, "_schema")


def plain_kernel(operator: Any) -> Any:
    """The Python function behind a branch or a loop. None for other higher-order operators."""
    if operator.name() == "cond":  # its own refuses to run under a mode
        return lambda pred, true, false, operands: (true if pred else false)(*operands)
    if operator.name() == "scan":
        from torch._higher_order_ops.scan import generic_scan

        return lambda combine, init, xs, extra, **_: generic_scan(combine, init, xs, additional_inputs=extra)
    if operator.name() in ("while_loop", "map_impl", "invoke_subgraph", "hints_wrapper"):
        return operator.py_kernels.get(torch._C.DispatchKey.CompositeExplicitAutograd)
    return None


def decomposers(overload: Any) -> Iterator[Callable[..., Any]]:
    """The functions that spell an op in other ops: its composite kernel, then the compiler's decomposition."""
    if not has_schema(overload):
        return
    if is_composite(overload):
        yield overload.decompose
    with suppress(ImportError):
        from torch._decomp import decomposition_table

        if overload in decomposition_table:
            yield decomposition_table[overload]


def own_tensors(module: torch.nn.Module) -> tuple[Any, Any]:
    """A module's own parameters and buffers. Its tables are many times faster to read than its iterators."""
    if hasattr(module, "_parameters"):
        return module._parameters, module._buffers
    return dict(module.named_parameters(recurse=False)), dict(module.named_buffers(recurse=False))


def output_layout(program: torch.export.ExportedProgram) -> str | None:
    """None leaves the outputs numbered."""
    try:
        from torch.utils._pytree import treespec_dumps

        return treespec_dumps(program.call_spec.out_spec)
    except (ImportError, NotImplementedError, TypeError, ValueError):
        return None


def class_name(thing: Any) -> str:
    return str(thing._type().name()) if hasattr(thing, "_type") else ""


def script_method(module: torch.jit.ScriptModule, name: str) -> Any:
    return module._c._get_method(name)


def script_parameters(module: torch.jit.ScriptModule) -> list[Any]:
    """The parameters of `forward`, as its schema has them."""
    return list(script_method(module, "forward").schema.arguments[1:])


def script_function(graph: Any, module: torch.jit.ScriptModule) -> Callable[..., Any]:
    """A method's graph as a function of its arguments. Without it, a script's scopes are inferred."""
    function = torch._C._create_function_from_graph("forward", graph)
    return lambda *args: function(module._c, *args)


def is_composite(overload: Any) -> bool:
    try:
        return bool(overload.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd))
    except RuntimeError:  # only TorchScript has this overload, and spells it in others
        return True


class Parameter(NamedTuple):
    name: str
    kind: str
    """`tensor`, `tensors` or `other`."""
    required: bool
    optional: bool
    """It may be None."""


def schema_parameters(overload: Any) -> tuple[Parameter, ...]:
    kinds = {"Tensor": "tensor", "Optional[Tensor]": "tensor", "List[Tensor]": "tensors"}
    return tuple(
        Parameter(
            x.name, kinds.get(str(x.type), "other"), not x.has_default_value(), str(x.type).startswith("Optional")
        )
        for x in overload._schema.arguments
    )


def saved_names(node: Any) -> frozenset[str]:
    """What a backward node keeps of its forward op."""
    return frozenset(name.removeprefix("_saved_") for name in vars(type(node)) if name.startswith("_saved_"))


def saved(node: Any, name: str) -> Any:
    """None if it was never kept, or if a backward pass has freed it."""
    try:
        return _signed(getattr(node, f"_saved_{name}", None))
    except RuntimeError:
        return None


def _signed(thing: Any) -> Any:
    """Negative numbers are read back as unsigned ones."""
    if type(thing) is tuple:
        return tuple(map(_signed, thing))
    return thing - 2**64 if type(thing) is int and thing >= 2**63 else thing


def result_types(node: Any) -> list[tuple[tuple[int, ...], torch.dtype]]:
    """Of the forward op's results, which are the backward node's inputs."""
    if not hasattr(node, "_input_metadata"):
        raise GraphconvError("this release of PyTorch does not show a grad_fn's shapes; use from_module(net, x)")
    return [(tuple(each.shape), getattr(each, "dtype", torch.float32)) for each in node._input_metadata]


def view_base(tensor: torch.Tensor) -> torch.Tensor | None:
    return getattr(tensor, "_base", None)
