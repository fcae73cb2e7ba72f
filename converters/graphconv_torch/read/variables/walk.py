"""Builds the Program of a Variable tree.

Autograd has an edge for each tensor that needs a gradient. Any other operand is recovered from what the node saved:
the tensor itself, its shape, or nothing.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Any

import torch

from graphconv.convert import UNKNOWN, Graph, GraphconvError, Role, Shape
from graphconv_torch.build.assembly import assemble
from graphconv_torch.internals import Parameter, result_types, saved, view_base
from graphconv_torch.program import Call, Program, Slot, Stored, scope_of, slots_in
from graphconv_torch.read.variables.forward_ops import differentiable, forward_op
from graphconv_torch.run import native
from graphconv_torch.tensors import dtype_name, plain, slot_of, stored, to_array, torch_name

_WEIGHTS = ("weight", "bias", "mat2")
_STATISTICS = ("running_mean", "running_var")
_IMMATERIAL = {"momentum": 0.1, "exponential_average_factor": 0.1, "half_to_float": False}
_USUAL_EPSILON = 1e-5
_LOST = Stored(Role.CONSTANT, "", None)


def from_variables(leaves: Sequence[Any], names: Sequence[str], model: Any) -> Graph:
    for leaf, name in zip(leaves, names, strict=True):
        if getattr(leaf, "grad_fn", None) is None:
            raise GraphconvError(
                f"{name} has no grad_fn: compute it outside torch.no_grad() from something that requires a gradient, "
                "do not detach it, or use from_module(net, x) instead"
            )
    if model is not None and not isinstance(model, torch.nn.Module):
        raise GraphconvError(f"model= takes the torch.nn.Module that made the tensor, not a {type(model).__name__}")
    walk = _Walk(model)
    for node in _in_forward_order([leaf.grad_fn for leaf in leaves]):
        walk.add(node)
    program = walk.program
    program.outputs = [(name, walk.results[x.grad_fn][x.output_nr]) for x, name in zip(leaves, names, strict=True)]
    _fuse_linears(program)
    if len(program.inputs) > 1 or (model is not None and not all(each.requires_grad for each in model.parameters())):
        program.notes.append("Autograd records no op that needs no gradient: its result shows as an input, at no cost.")
    graph, nodes = assemble(program)
    graph.source.run = partial(native.run, program, nodes, True)
    graph.source.profile = partial(native.profile, program, nodes, True)
    if len(walk.examples) == len(program.inputs):
        examples = walk.examples
        graph.source.example = lambda: [to_array(tensor) for tensor in examples]
    graph.mode = program.mode if model is None else "train" if model.training else "eval"
    graph.title = "" if model is None else type(model).__name__
    return graph


def _in_forward_order(roots: Sequence[Any]) -> Iterator[Any]:
    seen = set()
    pending = [(root, False) for root in reversed(roots)]
    while pending:
        node, ready = pending.pop()
        if ready:
            yield node
        elif node is not None and node not in seen and not _is_leaf(node):
            seen.add(node)
            pending += [(node, True), *((before, False) for before, _ in reversed(node.next_functions))]


def _is_leaf(node: Any) -> bool:
    return bool(node.name().endswith("AccumulateGrad"))


def _identity(tensor: torch.Tensor) -> Hashable:
    """A saved tensor may come back as another object."""
    address = tensor.data_ptr() if tensor.layout == torch.strided else 0
    return (address, tensor.shape, tensor.stride()) if address else tensor


class _Walk:
    def __init__(self, model: torch.nn.Module | None) -> None:
        self.program = Program()
        self.results: dict[Any, list[Slot]] = {}
        self.examples: list[torch.Tensor] = []
        self._model = model
        self._scope = None if model is not None else ()
        self._sources: dict[Hashable, Slot] = {}
        if model is not None:
            self.program.classes = {scope_of(path): type(each).__name__ for path, each in model.named_modules()}
            for role, tensors in ((Role.PARAMETER, model.named_parameters()), (Role.BUFFER, model.named_buffers())):
                for name, tensor in tensors:
                    self._store(role, name, tensor)

    def add(self, node: Any) -> None:
        op, overload, parameters = forward_op(node)
        results = [Slot(shape, dtype_name(dtype)) for shape, dtype in result_types(node)]
        call = Call(op, overload, {}, results, self._scope)
        named_edges = list(zip(differentiable(parameters, len(node.next_functions)), node.next_functions, strict=False))
        edges = dict(named_edges)
        for parameter in parameters:
            name = parameter.name
            if parameter is parameters[0] and parameter.kind == "tensors":
                call.args[name] = self._parts(node, call)
            elif parameter.kind == "tensors" and name in edges and all(x[0] for n, x in named_edges if n == name):
                call.args[name] = [self._through(edge, name) for each, edge in named_edges if each == name]
            elif parameter.kind == "tensor" and name in edges and edges[name][0] is not None:
                call.args[name] = self._through(edges[name], name)
            elif (found := self._recovered(node, parameter, call)) is not None or parameter.required:
                call.args[name] = found
        if not parameters:
            call.args["inputs"] = [self._through(edge, "") for edge in node.next_functions if edge[0] is not None]
        self._widen_lost_operand(call)
        if op == "write_to_view":
            self._note("Autograd does not say which op wrote to a view, so each such write counts as elementwise.")
        self.results[node] = results
        self.program.calls.append(call)

    def _widen_lost_operand(self, call: Call) -> None:
        """It counts as a scalar, unless the result's shape can only have come from it."""
        operands, shape = list(slots_in(call.args.values())), call.results[0].shape
        lost = next((slot for slot in operands if self.program.stored.get(slot) is _LOST), None)
        if lost and all(slot.shape != shape for slot in operands):
            lost.shape = shape

    def _through(self, edge: tuple[Any, int], name: str) -> Slot:
        node, port = edge
        return self._source(node.variable, name) if _is_leaf(node) else self.results[node][port]

    def _parts(self, node: Any, call: Call) -> list[Slot]:
        """Of `cat` or `stack`."""
        edges = node.next_functions
        parts = [None if edge[0] is None else self._through(edge, "") for edge in edges]
        shape = list(call.results[0].shape or ())
        axis = (saved(node, "dim") or 0) % len(shape)
        if call.op == "stack":
            return [part or self._unseen((*shape[:axis], *shape[axis + 1 :]), call) for part in parts]
        shape[axis] -= sum(part.shape[axis] for part in parts if part and part.shape and len(part.shape) > axis)
        if None in parts:  # only the sum of the missing parts is known, so they become one
            parts[parts.index(None)] = self._unseen(tuple(shape), call)
        return [part for part in parts if part]

    def _recovered(self, node: Any, parameter: Parameter, call: Call) -> Any:
        name, result = parameter.name, call.results[0]
        found = saved(node, name)
        if found is not None:
            return self._argument(found, name)
        if name in ("size", "shape", "output_size"):
            return list(result.shape or ())[2 * (name == "output_size") :]
        if name == "dtype" and call.op == "_to_copy":
            return torch_name(result.dtype)
        if name == "k":
            return (result.shape or (1,))[saved(node, "dim")]
        if name == "eps":
            return self._epsilon(call)
        if name in _IMMATERIAL or not parameter.required or parameter.optional:
            return _IMMATERIAL.get(name)
        if (shape := self._lost_shape(node, name, call)) is not None:
            return self._unseen(shape, call, name)
        slot = Slot((), result.dtype)
        self.program.stored[slot] = _LOST
        return slot

    def _lost_shape(self, node: Any, name: str, call: Call) -> Shape | None:
        """A backward pass frees the saved tensors. Then a net's input is known by what its first layer makes of it."""
        made = call.results[0].shape or ()
        if (sizes := saved(node, f"{name}_sym_sizes")) is not None:
            return tuple(sizes)
        if call.op == "embedding" and name == "indices":
            return made[:-1]
        if call.op == "convolution" and name == "input":
            self._note("A backward pass has freed the input, so its size is inferred from the first convolution.")
            return self._convolved_shape(node, made)
        return made if name == "input" else None

    def _convolved_shape(self, node: Any, made: Shape) -> Shape:
        """The largest input that gives this result. A transposed convolution's stays unknown."""
        if saved(node, "transposed") or node.next_functions[1][0] is None:
            return (made[0], *[UNKNOWN] * (len(made) - 1))
        _, channels, *kernel = self._through(node.next_functions[1], "weight").shape or ()
        window = (saved(node, name) * len(kernel) for name in ("stride", "padding", "dilation"))
        sizes = (n * s + (k - 1) * d - 2 * p for n, k, s, p, d in zip(made[2:], kernel, *window, strict=False))
        return (made[0], channels * saved(node, "groups"), *sizes)

    def _epsilon(self, call: Call) -> float:
        """A layer normalisation does not save it."""
        weight = self.program.stored.get(call.args.get("weight"))  # type: ignore[arg-type]
        if self._model is not None and weight:
            owner = self._model.get_submodule(weight.name.rpartition(".")[0])
            if isinstance(epsilon := getattr(owner, "eps", None), float):
                return epsilon
        self._note(f"Autograd does not keep a layer norm's eps, so it is taken as {_USUAL_EPSILON}; model= gives it.")
        return _USUAL_EPSILON

    def _argument(self, found: Any, name: str) -> Any:
        if isinstance(found, torch.Tensor):
            return self._source(found, name)
        return [self._argument(each, name) for each in found] if isinstance(found, list | tuple) else plain(found)

    def _source(self, tensor: torch.Tensor, name: str) -> Slot:
        """A tensor that no node made. Its class, or the argument that it serves as, says what it is."""
        if (known := self._sources.get(_identity(tensor))) is not None:
            return known
        base = view_base(tensor)
        if isinstance(base, torch.nn.Parameter) and base.ndim == 2 and _identity(base.t()) == _identity(tensor):
            slot = slot_of(tensor)  # a frozen linear layer's weight
            self.program.calls.append(Call("t", "default", {"self": self._source(base, name)}, [slot], self._scope))
            return slot
        if isinstance(tensor, torch.nn.Parameter) or (tensor.requires_grad and name in _WEIGHTS):
            if name not in ("weight", "bias"):
                name = "weight" if tensor.ndim > 1 else "bias"
            return self._store(Role.PARAMETER, name, tensor)
        if name in _STATISTICS:
            return self._store(Role.BUFFER, name, tensor)
        if not tensor.ndim and not tensor.requires_grad:
            return self._store(Role.CONSTANT, "", tensor)
        slot = self._sources[_identity(tensor)] = slot_of(tensor)
        self._add_input(slot)
        self.examples.append(tensor.detach())
        return slot

    def _store(self, role: Role, name: str, tensor: torch.Tensor) -> Slot:
        slot = self._sources[_identity(tensor)] = slot_of(tensor)
        self.program.stored[slot] = stored(role, name, tensor)
        return slot

    def _unseen(self, shape: Shape, call: Call, name: str = "") -> Slot:
        """An operand of which only the shape is known."""
        slot = Slot(shape, "int64" if name == "indices" else call.results[0].dtype)
        self._add_input(slot)
        return slot

    def _add_input(self, slot: Slot) -> None:
        self.program.inputs[slot] = f"input{len(self.program.inputs) or ''}"

    def _note(self, text: str) -> None:
        if text not in self.program.notes:
            self.program.notes.append(text)


def _fuse_linears(program: Program) -> None:
    """Autograd sees a linear layer as a product with its transposed weight."""
    transposed = {call.results[0]: call.args["self"] for call in program.calls if call.op == "t"}
    for call in program.calls:
        args = call.args
        if call.op not in ("addmm", "mm") or transposed.get(args["mat2"]) not in program.stored:
            continue
        if args.get("alpha", 1) == args.get("beta", 1) == 1:
            x, bias = (args["mat1"], args["self"]) if call.op == "addmm" else (args["self"], None)
            call.op, call.args = "linear", {"input": x, "weight": transposed[args["mat2"]], "bias": bias}
    read = {slot for call in program.calls for slot in slots_in(call.args.values())}
    read.update(slot for _, slot in program.outputs)
    program.calls = [call for call in program.calls if call.op != "t" or call.results[0] in read]
