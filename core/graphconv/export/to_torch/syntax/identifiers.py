"""Turns names from a model into Python identifiers. No other text from a model reaches the generated file."""

import keyword
import re
import unicodedata
from collections.abc import Iterable

_LONGEST = 48

MODULE_ATTRIBUTES = re.compile(
    r"""
    T_destination | add_module | apply | b?float(16)? | buffers | call_super_init | children | compile | cpu | cuda
    | double | dump_patches | eval | extra_repr | forward | half | ipu | load_state_dict | modules | mtia | parameters
    | requires_grad_ | share_memory | state_dict | to | to_empty | train | training | type | xpu | zero_grad
    | (get|set)_(buffer|extra_state|parameter|submodule) | named_(buffers|children|modules|parameters) | register_\w+
    | _(apply|buffers|modules|parameters|version|named_members|non_persistent_buffers_set|slow_forward)
    | _\w*(hook|hooks|_impl|state_dict|_name|data_parallel)(_\w+)?
    """,
    re.VERBOSE,
)
"""What every `nn.Module` has already, so that no member may be called so."""

_USED_BY_THE_FILE = ("self", "torch", "nn", "F", "super", "range", "int", "bool", "min", "max", "complex", "_")
_EASY_TO_MISREAD = ("l", "O", "I")
RESERVED_VARIABLES = (*_USED_BY_THE_FILE, *_EASY_TO_MISREAD)


def identifier(name: str, fallback: str = "x") -> str:
    """`name` with an underscore for each run of characters that an identifier cannot have."""
    characters = (c if f"a{c}".isidentifier() else " " for c in unicodedata.normalize("NFKC", name)[:_LONGEST])
    cleaned = re.sub("^__+", "_", "_".join("".join(characters).split()))  # Python mangles two leading underscores
    if not cleaned.strip("_"):
        return fallback
    if not cleaned.isidentifier():
        cleaned = f"{fallback}{cleaned}"
    return f"{cleaned}_" if keyword.iskeyword(cleaned) else cleaned


def attribute_name(name: str, fallback: str = "layer") -> str:
    cleaned = identifier(name, fallback)
    return f"{fallback}_{cleaned.strip('_')}" if MODULE_ATTRIBUTES.fullmatch(cleaned) else cleaned


def class_name(name: str) -> str:
    """`self_attn` as `SelfAttn`."""
    joined = "".join(word[:1].upper() + word[1:] for word in identifier(name, "Block").split("_"))
    return identifier(joined, "Block")


def is_index(segment: str) -> bool:
    """Whether a scope is a numbered member of a list."""
    return re.fullmatch(r"0|[1-9][0-9]{0,5}", segment) is not None


def singular(name: str) -> str:
    return name[:-1] if name.endswith("s") and not name.endswith("ss") and len(name) > 3 else name


class Names:
    """Hands out distinct names: `conv`, `conv2`, `conv3`."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._counts: dict[str, int] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._taken

    def claim(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._counts[stem] = count = self._counts.get(stem, 1) + 1
            name = f"{stem}_{count}" if stem[-1].isdigit() else f"{stem}{count}"
        self._taken.add(name)
        return name
