"""A net's inputs: as it was traced, or in the shapes that the user asks for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from graphconv.convert import (
    GraphBuilder,
    InputBinding,
    InputSpec,
    LoadOptions,
    ShapeError,
    TensorType,
    shape_text,
)
from graphconv_megengine.ops.quantization import Scales
from graphconv_megengine.read.tensors import Tensor


def _as_traced(spec: InputSpec | None, tensor: Tensor) -> InputSpec:
    """An input keeps its traced shape unless another is given. A dump has no scalars, so one stands for [1]."""
    if spec is None:
        return InputSpec(None, tensor.shape)
    is_scalar = spec.shape == () and tensor.shape == (1,)
    return spec._replace(name=None, shape=tensor.shape if is_scalar else spec.shape)


class Inputs:
    def __init__(self, builder: GraphBuilder, scales: Scales, traced: Sequence[Tensor], options: LoadOptions) -> None:
        self.traced = traced
        names = [tensor.name for tensor in traced]
        specs = [_as_traced(spec, tensor) for spec, tensor in zip(options.bind(names), traced, strict=True)]
        # No operator stores the rank of its input, so a shape of another rank may fit too.
        declared = [(tensor.name, TensorType(None, tensor.dtype.name)) for tensor in traced]
        values = builder.inputs(InputBinding(declared, LoadOptions(tuple(specs))))
        self.values = [scales.note(value, tensor.dtype) for value, tensor in zip(values, traced, strict=True)]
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
