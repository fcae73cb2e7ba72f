"""Loads what needs PyTorch itself: live objects, code, TorchScript and pickled modules."""

import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram

from graphconv.convert import Graph, GraphconvError, LoadOptions, NeedsShapesError, Value, check_tensor
from graphconv_torch.read import references
from graphconv_torch.read.archives import MALFORMED, Archive, RawTensor
from graphconv_torch.read.exported import fx
from graphconv_torch.read.exported.listing import Export
from graphconv_torch.read.exported.loading import graph_of
from graphconv_torch.read.formats import chosen_network
from graphconv_torch.read.live.capture import trace
from graphconv_torch.read.live.invocation import Invocation
from graphconv_torch.read.live.made_inputs import trace_with
from graphconv_torch.read.variables.walk import from_variables
from graphconv_torch.read.weights import load_weights
from graphconv_torch.tensors import dtype_name, torch_dtype

_NOTED = ("val", "tensor_meta", "example_value")


def from_object(thing: Any, options: LoadOptions) -> Graph:
    options.refuse("class_args", why="this is a finished model, not a class")
    if isinstance(thing, torch.Tensor):
        options.refuse("weights", "network", "train", why="a computed tensor keeps the run that made it")
        if options.inputs:
            raise GraphconvError("a computed tensor keeps the shapes of the run that made it; leave the shapes out")
        return from_variables([thing], ["output"], None)
    if not isinstance(thing, torch.nn.Module):
        return graph_of(fx.read_program(exported_program(thing, options)), options, trusted=True)
    if isinstance(thing, torch.fx.GraphModule) and fx.is_described(thing):
        return graph_of(Export(fx.read_module(thing)), options, trusted=True)
    if options.weights:
        raise GraphconvError("weights= would overwrite those of a live module; call its load_state_dict instead")
    example = () if options.inputs else _noted_inputs(thing)
    if not (options.inputs or example):
        raise NeedsShapesError("a module needs inputs: pass shapes=, or call graphconv.trace(module, *inputs)")
    graph = _from_module(Invocation(thing, example, train=options.train or None), options)
    graph.title = type(thing).__name__
    return graph


def exported_program(thing: Any, options: LoadOptions) -> ExportedProgram:
    """Of an ExportedProgram, or of one of ExecuTorch's program managers."""
    if isinstance(thing, ExportedProgram):
        chosen_network(["forward"], options)
        return thing
    if not (hasattr(thing, "exported_program") and hasattr(thing, "methods")):
        raise GraphconvError(f"a {type(thing).__name__} holds no graph; pass a module or an exported program")
    program: ExportedProgram = thing.exported_program(chosen_network(sorted(thing.methods), options))
    return program


def _noted_inputs(module: torch.nn.Module) -> list[torch.Tensor]:
    """The inputs of a graph module whose shapes a pass has noted, or those that a script was traced with."""
    if isinstance(module, torch.jit.ScriptModule):
        saved = io.BytesIO()
        torch.jit.save(module, saved)
        return _traced_inputs(Archive(saved.getbuffer()))
    nodes = module.graph.find_nodes(op="placeholder") if isinstance(module, torch.fx.GraphModule) else []
    noted: list[Any] = [next((node.meta[key] for key in _NOTED if key in node.meta), None) for node in nodes]
    return [_stand_in(x.shape, x.dtype) for x in noted] if all(hasattr(x, "shape") for x in noted) else []


def read_reference(home: str, name: str, options: LoadOptions) -> Graph:
    """Weights that the code draws are seeded, so that two loads agree."""
    args, kwargs = references.parse_class_args(options.class_args or "")
    with references.user_code(*references.search_folders(home)), torch.random.fork_rng(()):
        torch.default_generator.manual_seed(0)
        thing = references.find(home, name)
        if callable(thing) and not isinstance(thing, torch.nn.Module):
            hint = "; --class_args gives it literals, and for other arguments name a function that builds the net"
            with references.blamed(f"calling {name}", hint):
                thing = thing(*args, **kwargs)
        elif args or kwargs:
            options.refuse("class_args", why=f"{name} is an instance already, so it takes no --class_args")
        if isinstance(thing, ExportedProgram):
            return graph_of(fx.read_program(thing), options, trusted=True)
        if not isinstance(thing, torch.nn.Module):
            raise GraphconvError(f"{name} gives a {type(thing).__name__}; name a torch.nn.Module or what makes one")
        return _from_module(Invocation(thing, train=options.train, quiet=True), options)


def read_script(path: Path, archive: Archive, options: LoadOptions) -> Graph:
    with references.blamed("torch.jit.load"), path.open("rb") as file:
        module = torch.jit.load(file, "cpu")
    if not hasattr(module, "forward"):
        raise GraphconvError("the script has no forward method")
    example = () if options.inputs else _traced_inputs(archive)
    return _from_module(Invocation(module, example, train=options.train, quiet=True), options)


def _traced_inputs(archive: Archive) -> list[Any]:
    """A trace keeps the types of its inputs. The bytes that it stores for them are noise."""

    def tensors(thing: Any) -> Any:
        if isinstance(thing, RawTensor):
            return _stand_in(thing.shape, torch_dtype(thing.dtype))
        if isinstance(thing, dict):
            return {key: tensors(each) for key, each in thing.items()}
        return type(thing)(map(tensors, thing)) if isinstance(thing, list | tuple) else thing

    try:
        return list(tensors(archive.unpickle("traced_inputs")["forward"]))
    except (GraphconvError, *MALFORMED):  # a scripted module has none
        return []


def _stand_in(shape: Sequence[Any], dtype: torch.dtype) -> torch.Tensor:
    sizes = tuple(dim.node.hint if isinstance(dim, torch.SymInt) else dim for dim in shape)
    check_tensor(Value(sizes, dtype_name(dtype)))
    if dtype.is_floating_point:
        return torch.randn(sizes, generator=torch.Generator().manual_seed(0)).to(dtype)
    return torch.zeros(sizes, dtype=dtype)


def read_pickled(path: Path, options: LoadOptions) -> Graph:
    """A whole module that `torch.save` wrote, alone or in a checkpoint."""
    with references.user_code(path.absolute().parent, Path.cwd()):
        hint = "; a pickled module needs the code of its classes, beside the file or in the current folder"
        with references.blamed("torch.load", hint), path.open("rb") as file:
            loaded = torch.load(file, "cpu", weights_only=False)
        parts = loaded if isinstance(loaded, dict) else {"model": loaded}
        modules = {str(key): each for key, each in parts.items() if isinstance(each, torch.nn.Module)}
        if not modules:
            raise GraphconvError("this checkpoint holds no module; name the model, and pass this file with --weights")
        module = modules[chosen_network(list(modules), options)]
        return _from_module(Invocation(module, train=options.train, quiet=True), replace(options, network=None))


def _from_module(invocation: Invocation, options: LoadOptions) -> Graph:
    options.refuse("network", why="a module is one network")
    if options.weights:
        invocation = replace(invocation, notes=load_weights(invocation.function, options.weights, options.trust))
    if not invocation.args:
        return trace_with(invocation, options)
    graph = trace(invocation)
    graph.source.example = None  # seeded indices test more than the stand-ins' zeros do
    return graph
