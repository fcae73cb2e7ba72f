"""Makes networks and executors of parsed messages, and checks the type of each field on the way."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from graphconv.errors import GraphconvError
from graphconv.ir.limits import MAX_NODES, check_limit
from graphconv_nnabla.files.text import Message
from graphconv_nnabla.network import Executor, Function, Network, Port, Sizes, Variable, Weights
from graphconv_nnabla.signatures import SIGNATURES, Arg, short

_T = TypeVar("_T")
_FLAGS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


def _block(value: Any) -> Message:
    if not isinstance(value, dict):
        raise TypeError
    return value


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _whole(value: Any) -> int:
    number = int(value, 0) if isinstance(value, str) else int(value)
    if number.bit_length() > 64:
        raise OverflowError
    return number


def _real(value: Any) -> float:
    return short(float(value[:-1] if isinstance(value, str) and value.endswith("f") and "n" not in value else value))


def _flag(value: Any) -> bool:
    return _FLAGS[str(value).lower()]


def _all(message: Message, name: str, convert: Callable[[Any], _T]) -> list[_T]:
    try:
        return list(map(convert, message.get(name, ())))
    except (TypeError, ValueError, KeyError, OverflowError) as error:
        raise GraphconvError(
            f"the field {name} cannot be {message[name]!s:.80}; save or download the file again"
        ) from error


def _last(message: Message, name: str, convert: Callable[[Any], _T], absent: _T) -> _T:
    return _all(message, name, convert)[-1] if message.get(name) else absent


def _inner(message: Message, name: str) -> Message:
    return blocks(message, name)[-1] if message.get(name) else {}


def blocks(message: Message, name: str) -> list[Message]:
    return _all(message, name, _block)


def text(message: Message, name: str) -> str:
    return _last(message, name, _text, "")


def dims(message: Message, name: str) -> Sizes:
    return tuple(_all(_inner(message, name), "dim", _whole))


_READERS: dict[Arg, Callable[[Message, str], Any]] = {
    Arg.INT: lambda block, name: _last(block, name, _whole, 0),
    Arg.REAL: lambda block, name: _last(block, name, _real, 0.0),
    Arg.FLAG: lambda block, name: _last(block, name, _flag, False),
    Arg.TEXT: text,
    Arg.INTS: lambda block, name: _all(block, name, _whole),
    Arg.REALS: lambda block, name: _all(block, name, _real),
    Arg.SHAPE: lambda block, name: list(dims(block, name)),
}


def _unlisted(values: list[Any]) -> Any:
    """An argument that is not in the table of signatures, as the file spells it."""
    if any(isinstance(value, dict) for value in values):
        return [dim for value in values if isinstance(value, dict) for dim in _all(value, "dim", _whole)]
    return values[0] if len(values) == 1 else values


def _arguments(function: Message, type: str) -> dict[str, Any]:
    block = _inner(function, next((name for name in function if name.endswith("_param")), ""))
    signature = SIGNATURES.get(type, {})
    args = {name: _READERS[kind](block, name) for name, kind in signature.items()}
    return args | {name: _unlisted(values) for name, values in block.items() if name not in signature}


def _names(message: Message, name: str) -> tuple[str, ...]:
    return tuple(_all(message, name, _text)) if name in message else ()


def _function(message: Message) -> Function:
    name, type = text(message, "name"), text(message, "type")
    if not type:
        raise GraphconvError(f"the function {name!r} has no type; save or download the file again")
    inputs, outputs = _names(message, "input"), _names(message, "output")
    return Function(name, type, inputs, outputs, _arguments(message, type), _names(message, "repeat_id"))


def _variable(message: Message) -> Variable:
    return Variable(dims(message, "shape"), text(message, "type") == "Parameter", _names(message, "repeat_id"))


def network(message: Message, weights: Weights) -> Network:
    check_limit(len(message.get("function", ())), MAX_NODES, "the number of functions")
    return Network(
        text(message, "name"),
        {text(variable, "name"): _variable(variable) for variable in blocks(message, "variable")},
        [_function(function) for function in blocks(message, "function")],
        _last(message, "batch_size", _whole, 0),
        {text(loop, "id"): _last(loop, "times", _whole, 0) for loop in blocks(message, "repeat_info")},
        weights=weights,
    )


def _ports(messages: Iterable[Message]) -> tuple[Port, ...]:
    return tuple(Port(text(port, "variable_name"), text(port, "data_name")) for port in messages)


def executor(message: Message) -> Executor:
    """A buffer that is filled with noise counts as an input, so that the caller decides the noise."""
    generators = blocks(message, "generator_variable")
    constants = [each for each in generators if text(each, "type") == "Constant"]
    noise = [each for each in generators if text(each, "type") != "Constant"]
    return Executor(
        text(message, "network_name"),
        _ports(blocks(message, "data_variable") + noise),
        _ports(blocks(message, "output_variable")),
        {text(each, "variable_name"): _last(each, "multiplier", _real, 0.0) for each in constants},
    )
