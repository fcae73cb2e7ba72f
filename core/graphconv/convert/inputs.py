"""Gives a net's inputs their types: as the user asked for them, or as the file declares them."""

import re
from collections.abc import Sequence

from graphconv.convert.options import InputSpec, LoadOptions
from graphconv.errors import GraphconvError
from graphconv.ir import UNKNOWN, Dim, Shape, Symbol, TensorType, conflict, shape_text, substitute, symbol, variables

_BATCH_NAME = re.compile(r"(?i).*batch.*|n|b|bs")
_OTHER_NAME = re.compile(r"(?i)seq|len|time|step|frame|token|sample|node|edge|point|num_")
_LENGTHS = re.compile(r"(?i)len(gth)?s?(?![a-z])")


class InputBinding:
    """The types of a net's inputs, from their declared types and the loading options.

    A declared shape has `symbol(name)` for a named open dimension, and UNKNOWN for a nameless one. A given shape binds
    them, and overrides a declared number too. An open batch that no shape binds counts as `default_batch`.
    With `options.keep_open`, every open dimension stays a symbol.

    A vector's nameless open dimension is the batch only if the input is named as lengths are, or with `all_batched`.
    """

    def __init__(
        self,
        declared: Sequence[tuple[str, TensorType]],
        options: LoadOptions,
        *,
        default_batch: int = 1,
        all_batched: bool = False,
    ) -> None:
        self.names = [name for name, _ in declared]
        self.notes: list[str] = []
        self.open_batch = False
        """The file leaves the batch size open, and `types` hold an assumed one."""
        self.overridden = False
        """A given shape contradicts a declared one, so the shapes that the file stores for its ops no longer hold."""
        self.sizes: dict[Symbol, Dim] = {}
        """What each named dimension is bound to."""
        self._default_batch, self._all_batched = default_batch, all_batched
        self._declared_dims = {each for _, type in declared for dim in type.shape or () for each in variables(dim)}
        specs = options.bind(self.names)
        for (name, type), spec in zip(declared, specs, strict=True):
            if spec:
                self._take(name, type, spec)
        if options.keep_open:
            self.sizes.clear()
        else:
            self._assume_batch([pair for pair, spec in zip(declared, specs, strict=True) if not spec])
        bound = self._kept_open if options.keep_open else self._bound
        self.types = [bound(name, type, spec) for (name, type), spec in zip(declared, specs, strict=True)]

    def resolve(self, stored: TensorType) -> TensorType:
        """What still holds of a type that the file stores for an op's output."""
        if not stored.shape:
            return stored
        return TensorType(tuple(map(self._resolve_dim, stored.shape)), stored.dtype)

    def _resolve_dim(self, dim: Dim) -> Dim:
        if self.overridden or not self._declared_dims.issuperset(variables(dim)):
            return UNKNOWN
        return substitute(dim, self.sizes)

    def _take(self, name: str, declared: TensorType, spec: InputSpec) -> None:
        shape, dtype = declared
        if shape is not None and len(shape) != len(spec.shape):
            raise GraphconvError(
                f"the input {name} is {shape_text(shape)}, so it cannot be {shape_text(spec.shape)}: "
                f"give a shape of rank {len(shape)}"
            )
        if dtype and spec.dtype not in (None, dtype) and spec.array is None:
            self.notes.append(f"The file fixes the type of {name} as {dtype}, so {spec.dtype} is not used.")
        for stored, given in zip(shape or (), spec.shape, strict=False):
            is_fixed = isinstance(stored, int)
            self.overridden |= stored != given if is_fixed else conflict(substitute(stored, self.sizes), given)
            if isinstance(stored, Symbol) and variables(stored) == [stored]:
                self.sizes[stored] = given

    def _may_start_with_batch(self, name: str, shape: Shape) -> bool:
        if len(shape) == 1 and shape[0] is UNKNOWN:
            return self._all_batched or bool(_LENGTHS.search(name))
        return len(shape) > 1

    def _assume_batch(self, unbound: Sequence[tuple[str, TensorType]]) -> None:
        """The batch is a dimension that is named so, or else a first one whose name says nothing else."""
        leading = [shape[0] for name, (shape, _) in unbound if shape and self._may_start_with_batch(name, shape)]
        batches = [dim for dim in self._declared_dims if _BATCH_NAME.fullmatch(str(dim))]
        if not batches:
            batches = [dim for dim in self._declared_dims if dim in leading and not _OTHER_NAME.search(str(dim))]
        assumed = sorted((dim for dim in batches if dim.names and dim not in self.sizes), key=str)
        self.sizes.update(dict.fromkeys(assumed, self._default_batch))
        self.open_batch = bool(assumed) or UNKNOWN in leading
        if self.open_batch:
            names = f" ({', '.join(map(str, assumed))})" if assumed else ""
            self.notes.append(
                f"The batch dimension{names} is open and counts as {self._default_batch}; --shape sets another size."
            )

    def _bound(self, name: str, declared: TensorType, spec: InputSpec | None) -> TensorType:
        if spec:
            return TensorType(spec.shape, declared.dtype or spec.dtype)
        if not declared.shape:
            return declared
        first, *rest = (substitute(dim, self.sizes) for dim in declared.shape)
        is_batch = first is UNKNOWN and self._may_start_with_batch(name, declared.shape)
        return TensorType((self._default_batch if is_batch else first, *rest), declared.dtype)

    def _kept_open(self, name: str, declared: TensorType, spec: InputSpec | None) -> TensorType:
        """A nameless open dimension gets a name, and a given shape changes only the fixed ones."""
        dtype = declared.dtype or (spec.dtype if spec else None)
        if declared.shape is None:
            return TensorType(spec.shape if spec else None, dtype)
        shape: list[Dim] = []
        for axis, dim in enumerate(declared.shape):
            if dim is UNKNOWN:
                is_batch = axis == 0 and self._may_start_with_batch(name, declared.shape)
                shape.append(symbol("batch" if is_batch else f"{name}_{axis}"))
            else:
                shape.append(spec.shape[axis] if spec and isinstance(dim, int) else dim)
        return TensorType(tuple(shape), dtype)
