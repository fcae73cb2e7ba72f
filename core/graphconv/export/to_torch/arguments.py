"""Works out the arguments of a class: one for each way in which its instances differ."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from graphconv.export.to_torch.members import Content, Module
from graphconv.export.to_torch.outlines import forward_settings
from graphconv.export.to_torch.syntax.code import NO_DEFAULT, Node, Setting, binary, leaves, text
from graphconv.export.to_torch.syntax.identifiers import RESERVED_VARIABLES, Names, attribute_name

_MOST_POSITIONAL = 3


@dataclass(eq=False)
class Argument:
    values: dict[Module, Any]
    """What each instance passes. One that lacks the member which needs it passes nothing."""
    settings: list[Setting] = field(default_factory=list)
    """Where the first instance uses it."""
    name: str = ""
    default: Any = NO_DEFAULT
    is_multiplied: bool = False
    is_kept: bool = False
    """`forward` needs it, so it becomes an attribute."""


@dataclass
class Signature:
    arguments: list[Argument]
    """Those without a default come first."""
    uses: dict[Setting, Node]
    """What stands in the class for each setting of the first instance that is not the same in all."""
    switches: dict[str, Argument]
    """For each member that only some instances have, the flag that asks for it."""

    def settings_for(self, module: Module) -> tuple[list[Node], dict[str, Node]]:
        """The positional arguments and the keywords that build one instance."""
        given = [Setting(x.values.get(module, x.default), x.name, x.default) for x in self.arguments]
        required = [each for each in given if each.default is NO_DEFAULT]
        positional = required if len(required) <= _MOST_POSITIONAL else []
        return list(positional), {each.name: each for each in given if each not in positional}


def signature_of(instances: Sequence[Module], constructor: Callable[[Content], Node]) -> Signature:
    tables = {module: _settings(module, constructor) for module in instances}
    first = instances[0]
    columns = [
        (key, setting, {module: table[key].value for module, table in tables.items() if key in table})
        for key, setting in tables[first].items()
    ]
    arguments: list[Argument] = []
    found: dict[Setting, tuple[Argument, int]] = {}
    for key, setting, values in sorted(columns, key=lambda column: -len(column[2])):
        is_fixed = len(set(map(repr, values.values()))) == 1
        match = _matching(arguments, setting, values) if len(values) < len(instances) or not is_fixed else None
        if match is None and not is_fixed:
            arguments.append(Argument(values))
            match = arguments[-1], 1
        if match is not None:
            found[setting] = match
            match[0].is_kept |= key[0] is None
            match[0].is_multiplied |= match[1] > 1
            if match[1] == 1:
                match[0].settings.append(setting)
    switches = {
        name: Argument({module: name in module.members for module in instances}, name=name, default=False)
        for name in first.members
        if not all(name in module.members for module in instances)
    }
    _name(arguments, switches, first, len(instances))
    uses = {
        setting: _use(argument, factor, is_in_forward=key[0] is None)
        for key, setting, _ in columns
        if setting in found
        for argument, factor in [found[setting]]
    }
    ordered = sorted([*arguments, *switches.values()], key=lambda argument: argument.default is not NO_DEFAULT)
    return Signature(ordered, uses, switches)


def _settings(module: Module, constructor: Callable[[Content], Node]) -> dict[tuple[Hashable, int], Setting]:
    """Each setting by the member that has it, which is None for `forward`, and its place there."""
    lists: dict[str | None, list[Setting]] = {
        name: [leaf for leaf in leaves(constructor(content)) if isinstance(leaf, Setting)]
        for name, content in module.members.items()
    }
    lists[None] = forward_settings(module)
    return {(name, place): setting for name, settings in lists.items() for place, setting in enumerate(settings)}


def _is_width(setting: Setting) -> bool:
    return setting.name.rstrip("0123456789").endswith(("channels", "features"))


def _matching(
    arguments: Sequence[Argument], setting: Setting, values: dict[Module, Any]
) -> tuple[Argument, int] | None:
    """An argument of the same meaning that gives these values, with the whole number to multiply it by."""
    is_like_a_width = _is_width(setting) or setting.name in ("groups", "size")
    is_varied = len(set(map(repr, values.values()))) > 1
    matches: list[tuple[int, bool, int, Argument]] = []
    for argument in arguments:
        names = {each.name for each in argument.settings}
        are_widths = is_like_a_width and _is_width(argument.settings[0]) and (is_varied or _is_width(setting))
        if not (setting.name in names or are_widths) or not values.keys() <= argument.values.keys():
            continue
        module, value = next(iter(values.items()))
        factor = max(value // argument.values[module], 1) if are_widths and is_varied and argument.values[module] else 1
        expected = {each: argument.values[each] * factor if factor > 1 else argument.values[each] for each in values}
        if repr(expected.values()) == repr(values.values()) and (is_varied or value != setting.default):
            matches.append((factor, setting.name not in names, len(matches), argument))
    return (min(matches)[3], min(matches)[0]) if matches else None


def _use(argument: Argument, factor: int, *, is_in_forward: bool) -> Node:
    name = text(f"self.{argument.name}" if is_in_forward else argument.name)
    return name if factor == 1 else binary(factor, "*", name)


def _name(arguments: list[Argument], switches: dict[str, Argument], first: Module, count: int) -> None:
    names = Names((*RESERVED_VARIABLES, *first.members))
    widths = [argument for argument in arguments if _is_width(argument.settings[0])]
    for argument in arguments:
        setting = argument.settings[0]
        stem = _width_name(argument, widths) if argument in widths else setting.name.rstrip("0123456789")
        argument.name = names.claim(attribute_name(stem))
        is_always_given = len(argument.values) == count
        if setting.default is not NO_DEFAULT or not is_always_given:
            argument.default = None if setting.default is NO_DEFAULT else setting.default
    for switch in switches.values():
        if switch.name in RESERVED_VARIABLES:
            switch.name = names.claim(switch.name)


def _width_name(argument: Argument, widths: list[Argument]) -> str:
    """The first width is that of the input, and the last that of the output."""
    unit = "channels" if "channels" in argument.settings[0].name else "features"
    uses = {setting.name.partition("_")[0] for setting in argument.settings}
    if argument is widths[0] and "in" in uses and "out" not in uses:
        return f"in_{unit}"
    if argument.is_multiplied and len(widths) > 1:
        return f"hidden_{unit}"
    if argument is widths[-1] and "out" in uses and (len(widths) > 1 or "in" not in uses):
        return f"out_{unit}"
    is_inner = argument is not widths[0] or argument.settings[0].name.startswith(("out", "hidden"))
    return f"hidden_{unit}" if is_inner else unit
