"""Activation functions by name, and the activation layers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from graphconv.convert import Emitter, NativeAttributes, Value, axis_of
from graphconv_tensorflow.ops.common.arithmetic import identity, square, unary
from graphconv_tensorflow.ops.common.slicing import split_evenly
from graphconv_tensorflow.ops.keras.table import LAYERS, Weights
from graphconv_tensorflow.read.keras.config import is_keras_module

_LIKE_THEIR_KIND = "celu elu gelu log_sigmoid mish relu selu sigmoid silu softplus softsign tanh"


def _glu(emit: Emitter, x: Value, axis: int = -1) -> Value:
    value, gate = split_evenly(emit, x, axis, 2)
    return emit("mul", value, emit("sigmoid", gate))


def _sparse_plus(emit: Emitter, x: Value) -> Value:
    bend = emit("mul", square(emit, emit("add", emit("clip", x, min=-1, max=1), 1)), 0.25)
    return emit("where", emit("less", x, 1), bend, x)


def _square_plus(emit: Emitter, x: Value, b: float = 4) -> Value:
    return emit("mul", emit("add", x, emit("sqrt", emit("add", square(emit, x), b))), 0.5)


def _leaky(emit: Emitter, x: Value, negative_slope: float = 0.2) -> Value:
    return emit("leaky_relu", x, alpha=negative_slope)


def _log_softmax(emit: Emitter, x: Value, axis: int = -1) -> Value:
    return emit("log_softmax", x, axis=axis)


def _shrink(is_soft: bool, emit: Emitter, x: Value, threshold: float = 0.5) -> Value:
    return emit("shrink", x, lambd=threshold, bias=threshold if is_soft else 0.0)


def softmax(emit: Emitter, x: Value, axis: int | Sequence[int] = -1) -> Value:
    axes = sorted(axis_of(each, x.rank) for each in ([axis] if isinstance(axis, int) else axis))
    if len(axes) == 1:
        return emit("softmax", x, axis=axes[0])
    return emit("exp", emit("sub", x, emit("reduce", x, mode="logsumexp", axes=axes, keepdims=True)))


FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: unary(name) for name in _LIKE_THEIR_KIND.split()},
    "linear": identity,
    "swish": unary("silu"),
    "exponential": unary("exp"),
    "relu6": unary("clip", min=0, max=6),
    "hard_tanh": unary("clip", min=-1, max=1),
    "hard_sigmoid": unary("hardsigmoid", alpha=1 / 6),
    "sparse_sigmoid": unary("hardsigmoid", alpha=0.5),
    "hard_silu": unary("hardswish"),
    "hard_swish": unary("hardswish"),
    "leaky_relu": _leaky,
    "softmax": softmax,
    "log_softmax": _log_softmax,
    "soft_shrink": partial(_shrink, True),
    "hard_shrink": partial(_shrink, False),
    "tanh_shrink": lambda emit, x: emit("sub", x, emit("tanh", x)),
    "glu": _glu,
    "sparse_plus": _sparse_plus,
    "squareplus": _square_plus,
}
_RENAMED_BY_TENSORFLOW = {"softmax_v2": "softmax", "log_softmax_v2": "log_softmax"}
_ACTIVATION_LAYERS = ("ReLU", "LeakyReLU", "ELU", "Softmax", "Activation")


def function_name(activation: Any) -> str | None:
    """The name of one of Keras's or TensorFlow's own functions. None for a layer or for a function of the author's."""
    if isinstance(activation, dict) and activation.get("class_name") == "function":
        module = str(activation.get("module"))
        activation = activation.get("config") if is_keras_module(module) or module.startswith("tensorflow") else None
    elif activation is None:
        activation = "linear"
    name = _RENAMED_BY_TENSORFLOW.get(activation, activation) if isinstance(activation, str) else None
    return name if name in FUNCTIONS else None


def activate(emit: Emitter, x: Value, activation: Any, version: int) -> Value:
    """An activation that has no rule leaves its layer counted, but not able to run."""
    name = function_name(activation)
    if name == "hard_sigmoid" and version < 3:
        return emit("hardsigmoid", x, alpha=0.2)
    if name:
        return FUNCTIONS[name](emit, x)
    if isinstance(activation, dict) and activation.get("class_name") in _ACTIVATION_LAYERS:
        config = {key: value for key, value in dict(activation.get("config") or {}).items() if value is not None}
        settings = {key: value for key, value in config.items() if key not in ("name", "trainable", "dtype")}
        lowering = LAYERS.lowering(activation["class_name"], [x], settings, version=version, masks=[None])
        if lowering and isinstance(result := lowering(emit), Value):
            return result
    described = activation.get("config") if isinstance(activation, dict) else activation
    return emit.opaque(f"the activation {described!s:.40}", [x], [x.type], flops=x.size)[0]


@LAYERS.rule("Activation")
def _activation(emit: Emitter, x: Value, *, version: int, activation: Any = None) -> Value:
    return activate(emit, x, activation, version)


@LAYERS.rule("Softmax")
def _softmax(
    emit: Emitter, x: Value, *, masks: Sequence[Value | None], axis: Any = -1, attrs: NativeAttributes
) -> Value:
    attrs.allow(robust_masking=False)
    if masks[0] is None:
        return softmax(emit, x, axis)
    is_kept = emit.cast(masks[0], "bool")
    return emit("where", is_kept, softmax(emit, emit("where", is_kept, x, -1e9), axis), 0.0)


@LAYERS.rule("ReLU")
def relu(emit: Emitter, x: Value, *, max_value: Any = None, negative_slope: Any = 0.0, threshold: Any = 0.0) -> Value:
    negative_slope, threshold = float(negative_slope), float(threshold)
    if negative_slope and not threshold:
        y = emit("leaky_relu", x, alpha=negative_slope)
        return y if max_value is None else emit("clip", y, max=float(max_value))
    if not threshold:
        return emit("relu", x) if max_value is None else emit("clip", x, min=0, max=float(max_value))
    y = emit("threshold", x, threshold=threshold)
    y = y if max_value is None else emit("clip", y, min=0, max=float(max_value))
    if negative_slope:
        y = emit("sub", y, emit("mul", emit("relu", emit("sub", threshold, x)), negative_slope))
    return y


@LAYERS.rule("LeakyReLU")
def _leaky_relu(emit: Emitter, x: Value, *, attrs: NativeAttributes) -> Value:
    return emit("leaky_relu", x, alpha=float(attrs.get("negative_slope", attrs.get("alpha", 0.3))))


@LAYERS.rule("PReLU")
def _prelu(emit: Emitter, x: Value, *, weights: Weights, shared_axes: Any = None) -> Value:
    return emit("prelu", x, weights["alpha"])


LAYERS.add(
    {
        "ELU": lambda emit, x, *, alpha=1.0: emit("elu", x, alpha=float(alpha)),
        "ThresholdedReLU": lambda emit, x, *, theta=1.0: emit("threshold", x, threshold=float(theta)),
    }
)
