"""Works out the shapes of a layer's weights, for a file that has only the model's configuration."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from graphconv.convert import Dim, Shape, TensorType
from graphconv_tensorflow.read.keras.model import Layer
from graphconv_tensorflow.read.keras.slots import fill, slots_of
from graphconv_tensorflow.read.model import Tensor

_Config: TypeAlias = Mapping[str, Any]
_Shapes: TypeAlias = Mapping[str, Sequence[Dim]]
"""By the names of the weights. The entry `*` is for all others."""


def _channels(config: _Config, x: Shape) -> Dim:
    return x[1 if config.get("data_format") == "channels_first" else -1]


def _convolution(config: _Config, x: Shape) -> _Shapes:
    kernel = (*config["kernel_size"], _channels(config, x) // config.get("groups", 1), config["filters"])
    return {"kernel": kernel, "bias": kernel[-1:]}


def _transposed(config: _Config, x: Shape) -> _Shapes:
    return {"kernel": (*config["kernel_size"], config["filters"], _channels(config, x)), "bias": [config["filters"]]}


def _depthwise(config: _Config, x: Shape) -> _Shapes:
    kernel = (*config["kernel_size"], _channels(config, x), config["depth_multiplier"])
    return {"kernel": kernel, "bias": [kernel[-2] * kernel[-1]]}


def _separable(config: _Config, x: Shape) -> _Shapes:
    first = _depthwise(config, x)
    pointwise = (*[1] * len(config["kernel_size"]), *first["bias"], config["filters"])
    return {"depthwise_kernel": first["kernel"], "pointwise_kernel": pointwise, "bias": pointwise[-1:]}


def _normalisation(config: _Config, x: Shape) -> _Shapes:
    axes = [config["axis"]] if isinstance(config["axis"], int) else config["axis"] or ()
    return {"*": [x[axis] for axis in axes], "count": ()}


def _slopes(config: _Config, x: Shape) -> _Shapes:
    return {"alpha": [1 if axis in (config["shared_axes"] or ()) else x[axis] for axis in range(1, len(x))]}


def _cell(gates: int) -> Callable[[_Config, Shape], _Shapes]:
    def shapes(config: _Config, x: Shape) -> _Shapes:
        width = gates * config["units"]
        bias = (2, width) if config.get("reset_after") else (width,)
        return {"kernel": (x[-1], width), "recurrent_kernel": (config["units"], width), "bias": bias}

    return shapes


def _attention(config: _Config, query: Shape, value: Shape, key: Shape | None = None) -> _Shapes:
    keys = (config["num_heads"], config["key_dim"])
    values = (config["num_heads"], config["value_dim"] or config["key_dim"])
    given = config["output_shape"] or query[-1]
    output = given if isinstance(given, list) else [given]
    kernels = {"query": query[-1:] + keys, "key": (key or value)[-1:] + keys, "value": value[-1:] + values}
    return {
        **{f"{name}/kernel": kernel for name, kernel in kernels.items()},
        **{f"{name}/bias": kernel[1:] for name, kernel in kernels.items()},
        "output/kernel": (*values, *output),
        "output/bias": output,
    }


_FORMULAS: dict[str, Callable[..., _Shapes]] = {
    r"Dense": lambda config, x: {"kernel": (x[-1], config["units"]), "bias": [config["units"]]},
    r"Embedding": lambda config, _x: {"embeddings": (config["input_dim"], config["output_dim"])},
    r"Conv[123]D": _convolution,
    r"Conv[123]DTranspose": _transposed,
    r"DepthwiseConv[12]D": _depthwise,
    r"SeparableConv[12]D": _separable,
    r"\w*Normalization(V[12])?": _normalisation,
    r"LayerScale": lambda _config, x: {"gamma": x[-1:]},
    r"PReLU": _slopes,
    r"SimpleRNN(Cell)?": _cell(1),
    r"GRU(Cell)?": _cell(3),
    r"LSTM(Cell)?": _cell(4),
    r"MultiHeadAttention": _attention,
}


def fill_with_blanks(layer: Layer, inputs: Sequence[Shape | None]) -> None:
    """Give a layer weights without values. Where their shapes cannot be told, the totals become lower bounds."""
    formula = next((each for classes, each in _FORMULAS.items() if re.fullmatch(classes, layer.kind)), None)
    names = ["weights"] if layer.is_custom else [slot.name for slot in slots_of(layer)]
    try:
        shapes = formula(layer.config, *inputs) if formula and names else {}
        found = [tuple(shapes[name if name in shapes else "*"]) for name in names]
        is_sound = all(isinstance(dim, int) and dim >= 0 for shape in found for dim in shape)
    except (TypeError, LookupError, ArithmeticError):
        found, is_sound = [], False
    if is_sound:
        fill(
            layer, [Tensor(name, TensorType(shape, "float32"), None) for name, shape in zip(names, found, strict=True)]
        )
    else:
        fill(layer, [Tensor(name, TensorType(), None) for name in names])
