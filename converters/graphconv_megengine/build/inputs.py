"""A net's inputs: as it was traced, or in the shapes that the user asks for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from graphconv.convert import GraphBuilder, LoadOptions
from graphconv.errors import ShapeError
from graphconv.ir import Value, shape_text
from graphconv_megengine.ops.quantization import Scales
from graphconv_megengine.read.tensors import Tensor


class Inputs:
    def __init__(self, builder: GraphBuilder, scales: Scales, traced: Sequence[Tensor], options: LoadOptions) -> None:
        self.traced = traced
        self.values: list[Value] = []
        for tensor, spec in zip(traced, options.bind([tensor.name for tensor in traced]), strict=True):
            if spec and spec.array is None and spec.dtype not in (None, tensor.dtype.name):
                builder.note(f"The net fixes the type of {tensor.name}: it is {tensor.dtype.name}, not {spec.dtype}.")
            shape = (
                spec.shape if spec and (spec.shape or tensor.shape != (1,)) else tensor.shape
            )  # a dump has no scalars
            self.values.append(scales.note(builder.input(tensor.name, shape, tensor.dtype.name), tensor.dtype))
        self.reshaped = [value.shape for value in self.values] != [tensor.shape for tensor in traced]
        """Whether the shapes that the file stores no longer hold."""

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Shapes that contradict each other are the fault of the given shapes if there are any, and else the file's."""
        try:
            yield
        except ShapeError as error:
            if not self.reshaped:
                raise ShapeError(f"the net's shapes do not fit together: {error}") from error
            traced = ", ".join(f"{tensor.name}={shape_text(tensor.shape)}" for tensor in self.traced)
            raise ShapeError(
                f"{error}; the net was traced with {traced}, and does not allow the given --shape or input"
            ) from error
