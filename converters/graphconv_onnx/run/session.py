"""One run of onnxruntime, which Ctrl-C can stop."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from graphconv.convert import Array, GraphconvError, TensorType, import_extra, numpy_dtype
from graphconv_onnx.read import nchwc
from graphconv_onnx.read.linking import Net
from graphconv_onnx.read.model import Body, Info, Op

_PURPOSE = "running an ONNX model"
_FATAL_ONLY = 4
_IR_VERSIONS = (4, 10)
"""The first lets a graph keep its initializers off its inputs. Later ones than the last add only element types."""
_INLINE_BYTES = 2**16
"""Larger weights are handed over as arrays, since one message holds only 2 GiB."""
_SECONDS_TO_STOP = 0.5


def run_ops(
    net: Net, ops: Sequence[Op], inputs: Sequence[Array], wanted: Mapping[str, str | None], profile: Path | None = None
) -> list[Any]:
    """Run `ops` unoptimised, and give the `wanted` values, which come with their dtypes.

    With `profile`, onnxruntime writes its record of the run to a file whose path starts so.
    """
    ort = import_extra("onnxruntime", "onnx", _PURPOSE)
    model, large, feed = _model(net, ops, inputs, wanted)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = _FATAL_ONLY
    options.enable_cpu_mem_arena = False
    if profile:
        options.enable_profiling, options.profile_file_prefix = True, str(profile)
    try:
        weights = [ort.OrtValue.ortvalue_from_numpy(array) for array in large.values()]
        if large:
            options.add_external_initializers(list(large), weights)
        session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        results = _run_interruptibly(session, feed, ort.RunOptions())
        session.end_profiling()
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise GraphconvError(f"onnxruntime cannot run the net: {' '.join(str(error).split())}") from error
    return results


def _run_interruptibly(session: Any, feed: Mapping[str, Array], options: Any) -> list[Any]:
    """Python handles a signal only between its own instructions, so the main thread waits while another one runs."""
    outcome: Future[list[Any]] = Future()

    def run() -> None:
        try:
            outcome.set_result(session.run(None, feed, options))
        except Exception as error:  # the waiting thread raises it
            outcome.set_exception(error)

    worker = threading.Thread(target=run, daemon=True)
    worker.start()
    try:
        return outcome.result()
    finally:
        options.terminate = True
        worker.join(_SECONDS_TO_STOP)


def _model(
    net: Net, ops: Sequence[Op], inputs: Sequence[Array], wanted: Mapping[str, str | None]
) -> tuple[Any, dict[str, Array], dict[str, Array]]:
    """A model whose outputs are the wanted values, the large weights that it leaves out, and its inputs by name."""
    onnx = import_extra("onnx", "onnx", _PURPOSE)
    from graphconv_onnx.run import encoding

    # A type that NumPy lacks, such as bfloat16, goes in and comes out as the wider type that holds its values.
    casts, feed, typed, outputs = [], {}, [], []
    for info, array in zip(net.graph.inputs, inputs, strict=True):
        name, dtype = info.name, info.type.dtype or array.dtype.name
        if (holder := numpy_dtype(dtype)) and holder != dtype:
            name = f"{name}:{holder}"
            casts.append(encoding.cast(name, info.name, dtype))
        feed[name] = np.asarray(array, order="C")
        typed.append(Info(name, TensorType(array.shape, holder or dtype), info.encoded))
    for name, wanted_dtype in wanted.items():
        if (holder := numpy_dtype(wanted_dtype)) and holder != wanted_dtype:
            casts.append(encoding.cast(name, f"{name}:as {holder}", holder))
            name = f"{name}:as {holder}"
        outputs.append(Info(name))
    model = onnx.ModelProto(
        ir_version=min(max(net.ir_version, _IR_VERSIONS[0]), _IR_VERSIONS[1]),
        opset_import=[onnx.helper.make_opsetid(*entry) for entry in net.opsets.items()],
        graph=encoding.graph_proto([*ops, *casts], typed, outputs),
    )
    large = {}
    for name in dict.fromkeys(name for op in ops for name in op.reads if name in net.stored):
        tensor = net.stored[name]
        if tensor.is_present and tensor.nbytes > _INLINE_BYTES and numpy_dtype(tensor.dtype) == tensor.dtype:
            large[name] = tensor.array()
            proto = encoding.tensor_header(name, tensor)
            proto.data_location = proto.EXTERNAL
            proto.external_data.add(key="location", value="in-memory")
        else:
            proto = encoding.tensor_proto(name, tensor)
        model.graph.initializer.append(proto)
    return model, large, feed


@cache
def local_block_size() -> int:
    """The NCHWc block size of this machine's onnxruntime, which shows in how far it pads four channels."""
    if find_spec("onnxruntime") is None or find_spec("onnx") is None:
        raise GraphconvError("the weights of an NCHWc file are in an order that only onnxruntime knows; install it")
    net = Net(_IR_VERSIONS[0], {"": 13, nchwc.DOMAIN: 1}, "", Body(inputs=[Info("x")]))
    reorder = Op("ReorderInput", ["x"], ["y"], domain=nchwc.DOMAIN)
    (padded,) = run_ops(net, [reorder], [np.zeros((1, 4, 1, 1), np.float32)], {"y": None})
    return int(padded.shape[1])
