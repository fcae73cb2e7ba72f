"""Makes networks and executors of the parsed messages of a text or binary file."""

from collections.abc import Callable, Iterable
from typing import Any

from graphconv.convert import MAX_NODES, GraphconvError, check_limit
from graphconv.convert.readers.protobuf import Message
from graphconv_nnabla.read.network import Executor, Function, Network, Port, Sizes, Variable, Weights
from graphconv_nnabla.read.signatures import SIGNATURES, Arg, short


def dims(message: Message, name: str) -> Sizes:
    return tuple(message.child(name).integers("dim"))


_READERS: dict[Arg, Callable[[Message, str], Any]] = {
    Arg.INT: Message.integer,
    Arg.REAL: lambda block, name: short(block.real(name)),
    Arg.FLAG: Message.flag,
    Arg.TEXT: Message.text,
    Arg.INTS: Message.integers,
    Arg.REALS: lambda block, name: [short(value) for value in block.floats(name).tolist()],
    Arg.SHAPE: lambda block, name: list(dims(block, name)),
}


def _unlisted(block: Message, name: str) -> Any:
    """An argument that is not in the table of signatures, as the file spells it."""
    if any(isinstance(value, Message) for value in block[name]):
        return [dim for shape in block.children(name) for dim in shape.integers("dim")]
    words = block.texts(name)
    return words[0] if len(words) == 1 else words


def _arguments(function: Message, type: str) -> dict[str, Any]:
    block = function.child(next((name for name in function if name.endswith("_param")), ""))
    signature = SIGNATURES.get(type, {})
    listed = {name: _READERS[kind](block, name) for name, kind in signature.items()}
    return listed | {name: _unlisted(block, name) for name in block if name not in signature}


def _function(message: Message) -> Function:
    name, type = message.text("name"), message.text("type")
    if not type:
        raise GraphconvError(f"the function {name!r} has no type")
    inputs, outputs, loops = (tuple(message.texts(field)) for field in ("input", "output", "repeat_id"))
    return Function(name, type, inputs, outputs, _arguments(message, type), loops)


def _variable(message: Message) -> Variable:
    return Variable(dims(message, "shape"), message.text("type") == "Parameter", tuple(message.texts("repeat_id")))


def network(message: Message, weights: Weights) -> Network:
    check_limit(len(message.get("function", ())), MAX_NODES, "the number of functions")
    return Network(
        message.text("name"),
        {variable.text("name"): _variable(variable) for variable in message.children("variable")},
        [_function(function) for function in message.children("function")],
        message.integer("batch_size"),
        {loop.text("id"): loop.integer("times") for loop in message.children("repeat_info")},
        weights=weights,
    )


def _ports(messages: Iterable[Message]) -> tuple[Port, ...]:
    return tuple(Port(port.text("variable_name"), port.text("data_name")) for port in messages)


def executor(message: Message) -> Executor:
    """A buffer that is filled with noise counts as an input, so that the caller decides the noise."""
    generators = message.children("generator_variable")
    constants = [each for each in generators if each.text("type") == "Constant"]
    noise = [each for each in generators if each.text("type") != "Constant"]
    return Executor(
        message.text("network_name"),
        _ports(message.children("data_variable") + noise),
        _ports(message.children("output_variable")),
        {each.text("variable_name"): short(each.real("multiplier")) for each in constants},
    )
