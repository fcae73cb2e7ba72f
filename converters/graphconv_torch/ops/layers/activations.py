"""Activations that have parameters, and dropout."""

from typing import Any

from graphconv.convert import Emitter, TensorType, Value
from graphconv_torch.ops.elementwise import scaled
from graphconv_torch.ops.table import OPS, rule

OPS.add(
    {
        "relu6": lambda emit, x: emit("clip", x, min=0.0, max=6.0),
        "hardtanh": lambda emit, x, *, min_val=-1, max_val=1: emit("clip", x, min=min_val, max=max_val),
        "gelu": lambda emit, x, *, approximate="none": emit("gelu", x, approximate=approximate),
        "leaky_relu": lambda emit, x, *, negative_slope=0.01: emit("leaky_relu", x, alpha=negative_slope),
        "celu": lambda emit, x, *, alpha=1.0: emit("celu", x, alpha=alpha),
        "hardsigmoid": lambda emit, x: emit("hardsigmoid", x, alpha=1 / 6, beta=0.5),
        "threshold": lambda emit, x, *, threshold, value: emit("threshold", x, threshold=threshold, value=value),
        "hardshrink": lambda emit, x, *, lambd=0.5: emit("shrink", x, lambd=lambd),
        "softshrink": lambda emit, x, *, lambd=0.5: emit("shrink", x, lambd=lambd, bias=lambd),
        "_prelu_kernel": lambda emit, x, weight: emit("prelu", x, weight),
    }
)


@rule("elu")
def _elu(emit: Emitter, x: Value, *, alpha: float = 1.0, scale: float = 1, input_scale: float = 1) -> Any:
    if input_scale != 1:
        negative = emit("elu", emit("mul", x, input_scale), alpha=alpha)
        return scaled(emit, emit("where", emit("greater", x, 0), x, negative), scale)
    return emit("elu", x, alpha=alpha) if scale == 1 else emit("selu", x, alpha=alpha, gamma=scale)


@rule("softplus")
def _softplus(emit: Emitter, x: Value, *, beta: float = 1.0, threshold: float = 20) -> Value:
    """From the usual threshold on, the curve is within rounding of the line that replaces it."""
    y = emit("softplus", x, beta=beta)
    return y if threshold >= 20 else emit("where", emit("greater", scaled(emit, x, beta), threshold), x, y)


@rule("prelu")
def _prelu(emit: Emitter, x: Value, weight: Value) -> Value:
    return emit("prelu", x, emit.reshape(weight, (weight.size, *[1] * (x.rank - 2)) if x.rank else ()))


@rule("rrelu")
def _rrelu(emit: Emitter, x: Value, *, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False) -> Value:
    if training:
        return emit.opaque("rrelu", [x], [TensorType(x.shape, x.dtype)], flops=x.size)[0]
    return emit("leaky_relu", x, alpha=(lower + upper) / 2)


@rule("glu")
def _glu(emit: Emitter, x: Value, *, dim: int = -1) -> Value:
    value, gate = emit.split(x, dim, [x.dims[dim] // 2] * 2)
    return emit("mul", value, emit("sigmoid", gate))


@rule("dropout feature_dropout alpha_dropout feature_alpha_dropout native_dropout")
def _dropout(emit: Emitter, x: Value, *, p: float, train: bool | None = True) -> Value:
    return emit("dropout", x, ratio=p) if p and train is not False else x
