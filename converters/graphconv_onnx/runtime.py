"""Runs a net with onnxruntime, and yields every value that it can see."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphconv.errors import GraphconvError, import_extra
from graphconv.ir import Array, Graph, Node, Place, TensorType, Value
from graphconv.ir.dtypes import numpy_dtype
from graphconv.ir.limits import check_tensor
from graphconv_onnx.linking import Net
from graphconv_onnx.model import Body, Info, Op

_PURPOSE = "running an ONNX model"
_FATAL_ONLY = 4
_IR_VERSIONS = (4, 10)
"""The first lets a graph keep its initializers off its inputs. Later ones than the last add only element types."""
_INLINE_BYTES = 2**16
"""Larger weights are handed over as arrays, since one message holds only 2 GiB."""
_NOT_COMPUTED = np.empty(0, np.float32)


@dataclass(frozen=True)
class Runtime:
    """The nodes within a loop, or within a branch that is skipped or chosen by data, yield nothing."""

    net: Net
    values: Mapping[str, Value]
    taken: Mapping[Op, Body]

    def __call__(self, graph: Graph, inputs: Sequence[Array]) -> Iterator[tuple[Node, list[Array]]]:
        ops = list(self._ops())
        names = [name for op in ops for name in op.outputs if name]
        for name in names:
            check_tensor(self.values[name])
        results = dict(zip((self.values[name] for name in names), self._run(ops, names, inputs), strict=True))
        results.update((node.outputs[0], array) for node, array in zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            if node.place is Place.OUTPUT:
                yield node, [results[value] if value in results else value.array() for value in node.inputs]
            elif node.place is Place.OP and any(value in results for value in node.outputs):
                yield node, [results.get(value, _NOT_COMPUTED) for value in node.outputs]

    def _ops(self) -> Iterator[Op]:
        """The main graph's ops, with the branch that it takes in the place of each If that is decided."""
        waiting = self.net.graph.ops[::-1]
        while waiting:
            op = waiting.pop()
            if branch := self.taken.get(op):
                pairs = zip(branch.outputs, op.outputs, strict=True)
                waiting += [Op("Identity", [info.name], [name]) for info, name in pairs if name]
                waiting += branch.ops[::-1]
            else:
                yield op

    def _run(self, ops: list[Op], names: list[str], inputs: Sequence[Array]) -> list[Array]:
        if not names:
            return []
        ort = import_extra("onnxruntime", "onnx", _PURPOSE)
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = _FATAL_ONLY
        options.enable_cpu_mem_arena = False
        feed = {info.name: np.asarray(x, order="C") for info, x in zip(self.net.graph.inputs, inputs, strict=True)}
        try:
            model, large = self._model(ops, names, inputs)
            weights = [ort.OrtValue.ortvalue_from_numpy(array) for array in large.values()]
            if large:
                options.add_external_initializers(list(large), weights)
            session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
            return [_array(result) for result in session.run(None, feed)]
        except GraphconvError:
            raise
        except Exception as error:  # its errors share no narrower base
            raise GraphconvError(f"onnxruntime cannot run the net: {' '.join(str(error).split())}") from error

    def _model(self, ops: list[Op], names: list[str], inputs: Sequence[Array]) -> tuple[Any, dict[str, Array]]:
        """A model whose outputs are `names`, and the weights that it leaves out."""
        onnx = import_extra("onnx", "onnx", _PURPOSE)
        from graphconv_onnx import encoding

        given = zip(self.net.graph.inputs, inputs, strict=True)
        typed = [info._replace(type=TensorType(x.shape, info.type.dtype or x.dtype.name)) for info, x in given]
        widened = {name: encoding.widening(name, self.values[name].dtype) for name in names}
        outputs = [Info(cast.outputs[0] if cast else name) for name, cast in widened.items()]
        model = onnx.ModelProto(
            ir_version=min(max(self.net.ir_version, _IR_VERSIONS[0]), _IR_VERSIONS[1]),
            opset_import=[onnx.helper.make_opsetid(*entry) for entry in self.net.opsets.items()],
            graph=encoding.graph_proto([*ops, *filter(None, widened.values())], typed, outputs),
        )
        large = {}
        for name in dict.fromkeys(name for op in ops for name in op.reads if name in self.net.stored):
            tensor = self.net.stored[name]
            if tensor.is_present and tensor.nbytes > _INLINE_BYTES and numpy_dtype(tensor.dtype) == tensor.dtype:
                large[name] = tensor.array()
                proto = encoding.tensor_header(name, tensor)
                proto.data_location = proto.EXTERNAL
                proto.external_data.add(key="location", value="in-memory")
            else:
                proto = encoding.tensor_proto(name, tensor)
            model.graph.initializer.append(proto)
        return model, large


def _array(result: Any) -> Array:
    """A sequence or a map becomes an array of objects."""
    if isinstance(result, np.ndarray):
        return result
    return np.fromiter(result if isinstance(result, list) else [result], object)
