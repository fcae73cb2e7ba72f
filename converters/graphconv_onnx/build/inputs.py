"""Settles the shapes of a net's inputs, and what its stored types are still worth then."""

import re
from collections.abc import Sequence

from graphconv.convert import InputSpec, LoadOptions
from graphconv.errors import GraphconvError
from graphconv.ir import UNKNOWN, Dim, Symbol, TensorType, conflict, shape_text, symbol
from graphconv_onnx.read.model import Info

_BATCH = re.compile(r"(?i).*batch.*|n|b|bs")
_NO_BATCH = re.compile(r"(?i)seq|len|time|step|frame|token|sample|node|edge|point|num_")


class Binding:
    """The inputs' types, once given shapes and the batch size have fixed their named dimensions."""

    def __init__(self, inputs: Sequence[Info], options: LoadOptions) -> None:
        specs = options.bind([info.name for info in inputs])
        self.notes: list[str] = []
        self.open_batch = False
        self._is_overridden = False
        self._dims: dict[Dim, Dim] = {
            dim: dim for info in inputs for dim in info.type.shape or () if isinstance(dim, Symbol) and dim.names
        }
        for info, spec in zip(inputs, specs, strict=True):
            if spec:
                self._take(info, spec)
        assumed = self._assume_batch([info for info, spec in zip(inputs, specs, strict=True) if not spec])
        self.types = []
        for info, spec in zip(inputs, specs, strict=True):
            shape, dtype = info.type
            if spec:
                shape = spec.shape
            elif shape:
                shape = tuple(self._input_dim(dim) for dim in shape)
                shape = (1, *shape[1:]) if info.name in assumed else shape
            self.types.append(TensorType(shape, dtype or (spec.dtype if spec else None)))

    def hint(self, stored: TensorType, varies: bool = False) -> TensorType:
        """A stored type holds for the stored input shapes. Else, or if it `varies` by round, only its rank holds."""
        if not stored.shape:
            return stored
        if self._is_overridden or varies:
            return TensorType((UNKNOWN,) * len(stored.shape), stored.dtype)
        shape = (dim if isinstance(dim, int) else self._dims.get(dim, UNKNOWN) for dim in stored.shape)
        return TensorType(tuple(shape), stored.dtype)

    def distrust(self) -> None:
        """A stored type has proved wrong, as after an edit of the file's input shapes."""
        self._is_overridden = True

    def _take(self, info: Info, spec: InputSpec) -> None:
        shape, dtype = info.type
        if shape is not None and len(shape) != len(spec.shape):
            raise GraphconvError(
                f"the input {info.name} is {shape_text(shape)}, so it cannot be {shape_text(spec.shape)}: "
                f"give a shape of rank {len(shape)}"
            )
        if dtype and spec.dtype not in (None, dtype) and spec.array is None:
            self.notes.append(f"The file fixes the type of {info.name} as {dtype}, so {spec.dtype} is not used.")
        for stored, given in zip(shape or (), spec.shape, strict=False):
            self._is_overridden |= conflict(self._dims.get(stored, stored), given)
            if stored in self._dims:
                self._dims[stored] = given

    def _assume_batch(self, inputs: Sequence[Info]) -> set[str]:
        """Bind the open batch dimension to 1. Return the inputs whose first dimension is that, and has no name."""
        named = [dim for dim in self._dims if _BATCH.fullmatch(str(dim))]
        firsts = {info.name: shape[0] for info in inputs if (shape := info.type.shape) and len(shape) > 1}
        batches = named or [dim for dim in firsts.values() if dim in self._dims and not _NO_BATCH.search(str(dim))]
        unbound = [dim for dim in dict.fromkeys(batches) if self._dims[dim] == dim]
        nameless = {name for name, dim in firsts.items() if dim is UNKNOWN}
        self._dims.update(dict.fromkeys(unbound, 1))
        self.open_batch = bool(unbound or nameless)
        if self.open_batch:
            names = f" ({', '.join(map(str, unbound))})" if unbound else ""
            self.notes.append(f"The batch dimension{names} is open and counts as 1; --shape sets another size.")
        return nameless

    def _input_dim(self, dim: Dim) -> Dim:
        """Exporters of decoders name a dimension by a sum, such as `past_length + 1`."""
        if self._dims.get(dim) != dim or "+" not in str(dim):
            return self._dims.get(dim, dim)
        terms = [term.strip() for term in str(dim).split("+")]
        sizes = [int(t) if re.fullmatch("[0-9]{1,9}", t) else self._dims.get(symbol(t), UNKNOWN) for t in terms]
        total = sum(sizes)
        return total if isinstance(total, int) else dim
