"""PyTorch's entry in the registry."""

from collections.abc import Mapping, Sequence
from typing import Any

from graphconv.convert import Converter
from graphconv.ir import Graph


class TorchConverter(Converter):
    packages = ("torch", "executorch")

    def trace(self, module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Graph:
        from graphconv_torch.live.capture import Invocation, trace

        return trace(Invocation(module, args, kwargs))
