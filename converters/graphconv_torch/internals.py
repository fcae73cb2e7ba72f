"""Every use of PyTorch's private interface, each with what stands in for it should a release drop it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from graphconv_torch.program import op_name


class OpMode(TorchDispatchMode):
    """Sees each op that is called while it is entered."""

    supports_higher_order_operators = True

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
    names: tuple[str, ...]
    written: tuple[str, ...]
    """The arguments that it writes to."""
    outs: frozenset[str]
    """Those of them that only receive a result."""
    may_view: bool


@cache
def schema_of(overload: Any) -> Schema:
    """Of an OpOverload, or of ExecuTorch's wrapper around one."""
    schema = overload._schema
    written = [each for each in schema.arguments if each.alias_info and each.alias_info.is_write]
    changes_only_layout = torch.Tag.inplace_view in overload.tags
    return Schema(
        op_name(schema.name),
        schema.overload_name or "default",
        tuple(each.name for each in schema.arguments),
        () if changes_only_layout else tuple(each.name for each in written),
        frozenset(each.name for each in written if each.kwarg_only),
        changes_only_layout or any(each.alias_info and not each.alias_info.is_write for each in schema.arguments),
    )


def has_schema(target: Any) -> bool:
    return hasattr(target, "_schema")


def plain_kernel(operator: Any) -> Any:
    """The Python function behind a higher-order operator such as `cond`."""
    return operator.py_kernels.get(torch._C.DispatchKey.CompositeExplicitAutograd)
