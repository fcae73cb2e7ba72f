"""Traces a module for which the user gave shapes or arrays instead of tensors."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, product

import numpy as np
import torch
from torch.nn.parameter import is_lazy

from graphconv.convert import (
    Array,
    Graph,
    GraphconvError,
    InputSpec,
    LoadOptions,
    NeedsShapesError,
    Value,
    check_tensor,
    is_float,
    is_integer,
    seeded_inputs,
)
from graphconv_torch.read.live.capture import trace
from graphconv_torch.read.live.invocation import Invocation, signature_of
from graphconv_torch.read.live.session import ModuleError
from graphconv_torch.tensors import dtype_name, to_tensor, torch_dtype

_INDICES = re.compile(r"(^|_)(ids|idx|indices|lengths)$|^attention_mask$")
_ONES = re.compile(r"mask|len")
_WRONG_DTYPE = re.compile(r"(?i)\b(long|int|int64|integer|integral|bool|boolean|LongTensor|indices)\b")
_MOST_GUESSES = 27
_USUAL_SIZES = {1: "1024", 2: "224,224", 3: "16,112,112"}


def trace_with(invocation: Invocation, options: LoadOptions) -> Graph:
    """Where no dtype is given and the module objects to floats, integers and then booleans are tried."""
    specs = _bound(invocation.function, options)
    weights = chain(invocation.function.parameters(), invocation.function.buffers())
    first = next((each for each in weights if each.is_floating_point()), torch.empty(0))
    errors: list[ModuleError] = []
    for dtypes in islice(_guesses(specs, dtype_name(first.dtype)), _MOST_GUESSES):
        try:
            graph = _trace_on_made(invocation, specs, dtypes, first.device)
        except ModuleError as error:
            errors.append(error)
            if not _WRONG_DTYPE.search(str(errors[0])):
                break
        else:
            _vary_indices(graph, list(specs.values()))
            return graph
    error_shown = next((each for each in errors if not _WRONG_DTYPE.search(str(each))), errors[0])
    raise GraphconvError(f"{error_shown}; check --shape, which also takes a dtype, as in 1,128:int64") from error_shown


def _trace_on_made(
    invocation: Invocation, specs: dict[str, InputSpec], dtypes: dict[str, str], device: torch.device
) -> Graph:
    """Zero is an index into every table. But it may also mean padding, of which a module can refuse a whole row."""

    def trace_on(index: int) -> Graph:
        random = np.random.default_rng(0)
        tensors = {name: _made(name, spec, dtypes[name], device, random, index) for name, spec in specs.items()}
        return trace(_called_with(invocation, tensors))

    try:
        return trace_on(0)
    except ModuleError as error:
        has_indices = any(spec.array is None and is_integer(dtypes[name]) for name, spec in specs.items())
        if has_indices and not _WRONG_DTYPE.search(str(error)):
            with suppress(ModuleError):
                return trace_on(1)
        raise


def _bound(module: torch.nn.Module, options: LoadOptions) -> dict[str, InputSpec]:
    signature = signature_of(module)
    names = list(signature.names)
    if signature.takes_keywords:
        names += [spec.name for spec in options.inputs if spec.name and spec.array is None and spec.name not in names]
    if signature.takes_more:
        names += [f"input{index or ''}" for index in range(len(names), len(options.inputs))]
    specs = {name: spec for name, spec in zip(names, options.bind(names), strict=True) if spec}
    missing = [name for name in signature.required if name not in specs] or ([] if specs else names[:1])
    if missing:
        prefixes = {name: f"{name}=" if specs or len(missing) > 1 else "" for name in missing}
        examples = " ".join(f"--shape {prefixes[name]}{_example_shape(name, module)}" for name in missing)
        raise NeedsShapesError(f"give the shape of {' and '.join(missing)} with --shape, as in {examples}")
    return specs


def _example_shape(name: str, module: torch.nn.Module) -> str:
    """A shape for a message, which fits the input's name or else the module's first layer."""
    if _INDICES.search(name) or "token" in name:
        return "1:int64" if "len" in name else "1,128:int64"
    for layer in module.modules():
        kind = getattr(layer, "original_name", type(layer).__name__)  # a script keeps only the name of its class
        weight = getattr(layer, "weight", getattr(layer, "weight_ih_l0", None))
        if not isinstance(weight, torch.Tensor) or is_lazy(weight) or weight.ndim < 2:
            continue
        if "Embedding" in kind:
            return "1,128:int64"
        if weight.ndim == 2:
            return f"1,128,{weight.shape[1]}" if hasattr(layer, "weight_ih_l0") else f"1,{weight.shape[1]}"
        channels = weight.shape[0] if "Transpose" in kind else weight.shape[1] * getattr(layer, "groups", 1)
        return f"1,{channels},{_USUAL_SIZES.get(weight.ndim - 2, '32')}"
    return "1,3,224,224"


def _guesses(specs: dict[str, InputSpec], floats: str) -> Iterator[dict[str, str]]:
    choices = []
    for name, spec in specs.items():
        if spec.dtype:
            choices.append([floats if spec.array is not None and is_float(spec.dtype) else spec.dtype])
        else:
            choices.append(["int64", floats, "bool"] if _INDICES.search(name) else [floats, "int64", "bool"])
    return (dict(zip(specs, dtypes, strict=True)) for dtypes in product(*choices))


def _made(
    name: str, spec: InputSpec, dtype: str, device: torch.device, random: np.random.Generator, index: int
) -> torch.Tensor:
    """Integers hold `index`, but for masks and lengths, which hold 1."""
    if spec.array is not None:
        return to_tensor(spec.array, dtype, device)
    if device.type != "meta":
        check_tensor(Value(spec.shape, dtype))
        if is_float(dtype):
            return to_tensor(random.standard_normal(spec.shape, np.float32), dtype, device)
    return torch.full(spec.shape, 1 if _ONES.search(name) else index, dtype=torch_dtype(dtype), device=device)


def _called_with(invocation: Invocation, tensors: dict[str, torch.Tensor]) -> Invocation:
    """By position up to the first parameter that is left out."""
    signature, rest = signature_of(invocation.function), dict(tensors)
    args = []
    for name in chain(
        signature.positional, (name for name in tensors if name.startswith("input") and signature.takes_more)
    ):
        if name not in tensors:
            break
        if name in rest:
            args.append(rest.pop(name))
    return replace(invocation, args=args, kwargs=rest)


def _vary_indices(graph: Graph, specs: Sequence[InputSpec]) -> None:
    """Indices that are all zero would test one row of a table."""
    traced = graph.source.example

    def example() -> list[Array]:
        assert traced is not None
        return [
            own if spec.array is not None or own.dtype.kind == "f" else seeded
            for spec, own, seeded in zip(specs, traced(), seeded_inputs(graph), strict=True)
        ]

    graph.source.example = example
