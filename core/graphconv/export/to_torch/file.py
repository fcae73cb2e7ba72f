"""Writes `model.py` and `model.safetensors`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from graphconv.export.lowering import lower
from graphconv.export.to_torch.class_text import ClassWriter
from graphconv.export.to_torch.classes import find_classes
from graphconv.export.to_torch.forward import ATTENTION_INPUTS
from graphconv.export.to_torch.idioms import with_idioms
from graphconv.export.to_torch.members import slots
from graphconv.export.to_torch.modules import build_net
from graphconv.export.to_torch.scopes import Scopes
from graphconv.export.to_torch.syntax.identifiers import identifier, is_index
from graphconv.export.to_torch.syntax.wrapping import wrapped
from graphconv.export.to_torch.writers import lines_of
from graphconv.export.to_torch.writers.table import Slot, held_dtype
from graphconv.export.weights import write_safetensors
from graphconv.files import Content
from graphconv.ir import Index, Program, Role, Scope, Value, all_steps

_HEAD = '''"""A PyTorch port of {}, written by graphconv.

Its weights are in {}:

    net = Net()
    net.load_state_dict(safetensors.torch.load_file(path))

It was written for these inputs. Only a size that is marked ? is sure to be free.

{}
"""
'''
_IMPORTS = {
    r"\btorch\.": "import torch",
    r"\bF\.": "import torch.nn.functional as F",
    r"\bnn\.": "from torch import nn",
}
_CONTROL_NAMES = {"if": "condition", "loop": "i"}
_VIEWS = ("reshape", "transpose", "slice")
_MADE_UP_INPUT = re.compile(r"(args?|in|data|x|input_layer|(\w+_)?(in|input))?[_.]?\d*(:0)?", re.IGNORECASE)


def torch_files(
    program: Program, path: Path, title: str = "", classes: Mapping[Scope, str] | None = None
) -> dict[Path, Content]:
    """`classes` has the class that the source's author gave each scope."""
    program = with_idioms(lower(program, "PyTorch", lines_of))
    scopes = Scopes(program, classes or {})
    root = build_net(program, scopes.of_step)
    state = dict(slots(root))
    found, class_of = find_classes(root, scopes.classes)
    writer = ClassWriter(class_of, _hints(program))
    ending = [line for statement in (*_ties(state), *_frozen(state)) for line in wrapped(statement, 2)]
    blocks = [writer.class_text(each, ending if each.instances[0] is root else ()) for each in found]
    if root not in class_of:
        blocks.append(writer.sequential_net(root, ending))
    code = "\n\n\n".join([*writer.helpers.values(), *blocks])

    weights_path = path.with_suffix(".safetensors")
    inputs = "\n".join(map(_input_line, program.inputs))
    head = _HEAD.format(_harmless(title) or "a net", _harmless(weights_path.name), inputs)
    imports = "\n".join(line for use, line in _IMPORTS.items() if re.search(rf"(?<![\w.]){use}", code))
    weights = {".".join(key): _as_saved(slot) for key, slot in state.items()}
    return {path: f"{head}\n{imports}\n\n\n{code}\n", weights_path: partial(write_safetensors, weights)}


def _harmless(name: str) -> str:
    """A file's name for the docstring, with nothing that could end it or declare an encoding."""
    return re.sub(r"[^\w .+-]", "_", name)


def _input_line(value: Value) -> str:
    sizes = ", ".join(str(dim) if isinstance(dim, int) else "?" for dim in value.dims)
    return f"    ({sizes}) {value.dtype or 'float32'}"


def _as_saved(slot: Slot) -> Value:
    return Value(slot.shape, held_dtype(slot.value.dtype), name=slot.value.name, data=slot.value.array)


def _hints(program: Program) -> dict[Value, str]:
    """Names for the tensors that have better ones than `x`."""
    hints = dict.fromkeys(_masks_of_loops(program), "mask")
    for step in all_steps(program):
        if step.kind == "attention":
            hints.update(zip(step.reads, ATTENTION_INPUTS, strict=False))
        elif step.kind in ("conv", "conv_transpose", "linear"):
            hints.update(zip(step.reads[1:], ("weight", "bias"), strict=False))
        elif step.kind == "torch.recurrent_cell":
            hints.update((state, name) for state, name in zip(step.inputs[1:], "hc", strict=False) if state)
        elif step.kind in ("if", "loop"):
            hints[step.reads[0] if step.kind == "if" else step.regions[0].inputs[0]] = _CONTROL_NAMES[step.kind]
    for value in program.inputs:
        if len(program.inputs) > 1 or not _MADE_UP_INPUT.fullmatch(value.name):
            hints[value] = identifier(value.name)
    return hints


def _masks_of_loops(program: Program) -> list[Value]:
    """The booleans that a loop reads, and those that they are views of."""
    index = Index(program)
    masks = [value for step in program.steps if step.kind == "loop" for value in step.reads if value.dtype == "bool"]
    masks = [mask for mask in masks if mask.shape]
    for mask in masks:  # the list grows on the way
        view = index.producer(mask)
        if view and view.kind in _VIEWS:
            masks.append(view.reads[0])
    return masks


def _place(key: Sequence[str]) -> str:
    return "self" + "".join(f"[{segment}]" if is_index(segment) else f".{segment}" for segment in key)


def _ties(state: Mapping[Scope, Slot]) -> Iterator[str]:
    """A parameter that several modules read is one tensor."""
    owners: dict[tuple[Value, object], Scope] = {}
    for key, slot in state.items():
        if slot.is_parameter and (owner := owners.setdefault((slot.value, slot.shape), key)) != key:
            yield f"{_place(key)} = {_place(owner)}"


def _frozen(state: Mapping[Scope, Slot]) -> Iterator[str]:
    """Freeze each largest module in which the source trains nothing."""
    parameters = {key: slot.value for key, slot in state.items() if slot.is_parameter}
    trained = [key for key, value in parameters.items() if value.role is Role.PARAMETER and value.trainable]
    training = {key[:length] for key in trained for length in range(len(key) + 1)}
    prefixes = ((key[:length] for length in range(len(key) + 1) if key[:length] not in training) for key in parameters)
    largest = dict.fromkeys(next(each, None) for each in prefixes)
    yield from (f"{_place(key)}.requires_grad_(False)" for key in largest if key is not None)
