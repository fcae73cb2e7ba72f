"""The attributes of a step."""

import math
from typing import Any, NoReturn

import numpy as np

from graphconv.ir.symbols import Symbol


class Attributes(dict[str, Any]):
    """A dict that cannot change and can be hashed, so that equal steps can be found by their attributes."""

    _hash: int | None = None

    def __hash__(self) -> int:  # type: ignore[override]
        if self._hash is None:
            self._hash = hash(frozenset(self.items()))
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return Attributes, (dict(self),)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("the attributes of a step cannot change; emit a new step")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


def frozen(attribute: Any) -> Any:
    """An attribute's value as tuples and Python numbers. Every NaN becomes the same one, which equals itself here."""
    if type(attribute) in (list, tuple, range):
        return tuple(map(frozen, attribute))
    if isinstance(attribute, np.generic):
        attribute = attribute.item()
    return math.nan if isinstance(attribute, float) and math.isnan(attribute) else attribute


def symbols_in(attribute: Any) -> list[Symbol]:
    """The symbols in an attribute, or in a whole mapping of them."""
    if isinstance(attribute, Symbol):
        return [attribute]
    if isinstance(attribute, dict):
        attribute = tuple(attribute.values())
    if type(attribute) is not tuple:
        return []
    return [found for each in attribute if type(each) in (tuple, Symbol) for found in symbols_in(each)]
