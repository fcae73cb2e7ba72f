"""For each kind, the PyTorch expression that computes a step.

A rule takes the step, its inputs and its attributes. It gives an expression for each output, or whole Lines.
Values and Symbols stand in it as they are, and `modules` later turns them into variables, members and sizes.
"""

from graphconv.export.lowering import PACKED_KINDS
from graphconv.export.table import require
from graphconv.export.to_torch.syntax.code import Line, shortest
from graphconv.export.to_torch.writers import control, elementwise, indexing, layers, tensors, windows  # noqa: F401
from graphconv.export.to_torch.writers.table import LAYER_FORMS, WRITERS, Layer
from graphconv.ir import Step
from graphconv.ops import Trait, has_trait

__all__ = ["NO_WRITER", "WRITERS", "layer_form", "lines_of"]

NO_WRITER = {"opaque", "roi_pool", *PACKED_KINDS}
"""The kinds that PyTorch cannot express without another package, or for inputs other than the traced ones."""

_POOLS = ("max_pool", "avg_pool")
_BARELY_SUPPORTED = ("uint16", "uint32", "uint64")


def lines_of(step: Step) -> list[Line]:
    """Raises UnwritableError if PyTorch has no direct way to say the step."""
    require(step.kind in WRITERS, f"PyTorch has no op for {step.kind}")
    if step.kind not in ("cast", "dequantize") and not _has_trait(step, Trait.VIEW):
        for value in step.reads:
            require(value.dtype not in _BARELY_SUPPORTED, f"PyTorch cannot compute with {value.dtype}")
    result = WRITERS[step.kind](step, *step.inputs, **_attributes(step))
    if isinstance(result, list):
        return result
    return [Line(step.outputs[0], result, stands_alone=_has_trait(step, Trait.ACTIVATION) or step.kind in _POOLS)]


def layer_form(step: Step) -> Layer | None:
    """The module that does the work of a step without weights, such as `nn.ReLU()`, if there is one."""
    rule = LAYER_FORMS.get(step.kind)
    return rule(step, *step.inputs, **_attributes(step)) if rule else None


def _has_trait(step: Step, traits: Trait) -> bool:
    """The steps that `idioms` joins are of no kind, and have no traits."""
    return not step.kind.startswith("torch.") and has_trait(step, traits)


def _attributes(step: Step) -> dict[str, object]:
    is_wide = any(value.dtype in ("float64", "complex128") for value in step.outputs)
    return step.attrs if is_wide else {name: shortest(value) for name, value in step.attrs.items()}
