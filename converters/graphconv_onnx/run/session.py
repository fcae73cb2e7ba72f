"""A net in onnxruntime, whose runs Ctrl-C can stop."""

import json
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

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
_KERNEL_EVENT, _RUN_EVENT = "_kernel_time", "model_run"
OPTIMISED_FILE = "optimised.onnx"


class Kernel(NamedTuple):
    """One time that onnxruntime ran one op."""

    name: str
    seconds: float
    shapes: tuple[tuple[int, ...], ...]
    """Of the tensors that it gave."""


class Session:
    """`ops` on the given inputs. A run gives the `wanted` values, which come with their dtypes.

    With a `folder`, onnxruntime records each run there, and also writes there what it has optimised the net to.
    """

    def __init__(
        self,
        net: Net,
        ops: Sequence[Op],
        inputs: Sequence[Array],
        wanted: Mapping[str, str | None],
        *,
        optimised: bool = False,
        folder: Path | None = None,
    ) -> None:
        self._ort = ort = import_extra("onnxruntime", "onnx", _PURPOSE)
        self.version: str = ort.__version__
        self.seconds = 0.0
        """How long the last run took."""
        model, large, self._feed = _model(net, ops, inputs, wanted)
        options = ort.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        if not optimised:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.enable_cpu_mem_arena = False
        if not optimised and not folder:  # for one run, a packed copy of each weight only takes memory
            options.add_session_config_entry("session.disable_prepacking", "1")
        if folder:
            options.enable_profiling, options.profile_file_prefix = True, str(folder / "profile")
        if folder and optimised:
            options.optimized_model_filepath = str(folder / OPTIMISED_FILE)
            options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
        with _naming_onnxruntime():
            self._weights = [ort.OrtValue.ortvalue_from_numpy(array) for array in large.values()]
            if large:
                options.add_external_initializers(list(large), self._weights)
            self._session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def run(self) -> list[Any]:
        """Python handles Ctrl-C only between its own instructions, so this thread waits while another one runs."""
        options = self._ort.RunOptions()
        outcome: Future[list[Any]] = Future()
        worker = threading.Thread(target=self._run_into, args=(outcome, options), daemon=True)
        try:
            worker.start()
            with _naming_onnxruntime():
                return outcome.result()
        finally:
            options.terminate = True
            if worker.is_alive():
                worker.join(_SECONDS_TO_STOP)

    def _run_into(self, outcome: Future[list[Any]], options: Any) -> None:
        start = time.perf_counter()
        try:
            results = self._session.run(None, self._feed, options)
        except Exception as error:  # the waiting thread raises it
            outcome.set_exception(error)
        else:
            self.seconds = time.perf_counter() - start
            outcome.set_result(results)

    def recorded_runs(self) -> list[list[Kernel]]:
        """End the recording, and give each run's kernels in the order in which they ended."""
        runs: list[list[Kernel]] = [[]]
        for event in json.loads(Path(self._session.end_profiling()).read_bytes()):
            if event["name"].endswith(_KERNEL_EVENT):
                types = event["args"].get("output_type_shape", ())
                shapes = tuple(tuple(shape) for each in types for shape in each.values())
                runs[-1].append(Kernel(event["name"].removesuffix(_KERNEL_EVENT), event["dur"] / 1e6, shapes))
            elif event["name"] == _RUN_EVENT:
                runs.append([])
        return runs[:-1] or runs  # a record that overflowed ends within a run


@contextmanager
def _naming_onnxruntime() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # its errors share no narrower base
        raise GraphconvError(f"onnxruntime cannot run the net: {' '.join(str(error).split())}") from error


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
    (padded,) = Session(net, [reorder], [np.zeros((1, 4, 1, 1), np.float32)], {"y": None}).run()
    return int(padded.shape[1])
