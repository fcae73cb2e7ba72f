"""What a dump holds, whichever format it has."""

from dataclasses import dataclass, field
from typing import Any

from graphconv_megengine.read.tensors import DType, Tensor


@dataclass(eq=False, slots=True, repr=False)
class Var:
    """An operator's output. Files may leave out its name and its shape."""

    owner: "Operator"
    name: str = ""
    shape: tuple[int, ...] | None = None
    tensor: Tensor | None = None
    """The type of an input, or the type and elements of a stored tensor."""
    readers: list[tuple["Operator", int]] = field(default_factory=list)
    """Each operator that reads it, and as which input."""

    @property
    def is_stored(self) -> bool:
        """Whether it is a weight or a constant."""
        return self.tensor is not None and not self.owner.is_input


@dataclass(eq=False, slots=True, repr=False)
class Operator:
    type: str
    name: str
    params: dict[str, Any]
    output_dtype: DType | None
    inputs: list[Var] = field(default_factory=list)
    outputs: list[Var] = field(default_factory=list)

    @property
    def is_input(self) -> bool:
        return self.type == "Host2DeviceCopy"

    @property
    def label(self) -> str:
        """What MegEngine calls it when the author does not."""
        return str(self.params.get("mode", self.type)) if self.type.startswith("Elemwise") else self.type


@dataclass(eq=False, repr=False)
class Dump:
    operators: list[Operator]
    """In data-flow order."""
    outputs: list[tuple[str, Var]]
    example: dict[str, Tensor] = field(default_factory=dict)
    """The inputs of the first embedded test case, by name."""
