"""Reading a file needs neither the onnx package nor memory for its weights."""

import subprocess
import sys

import pytest

import graphconv
from tests.support import TWINS


def python(code, *arguments):
    command = [sys.executable, "-c", f"import sys, graphconv; {code}", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout.strip()


def test_common_ops_import_no_framework():
    code = "[graphconv.load(path) for path in sys.argv[1:]]; print({'onnx', 'onnxruntime', 'torch'} & set(sys.modules))"
    assert python(code, *TWINS.glob("*/*.onnx")) == "set()"


def test_running_names_the_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(graphconv.GraphconvError, match=r"graphconv\[onnx\]"):
        graphconv.run(graphconv.load(TWINS / "lenet/dynamo.onnx"))


@pytest.mark.needs("onnx", "onnxruntime")
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_memory_does_not_grow_with_the_weights(tmp_path):
    from tests.onnx_converter.models import floats, model, node

    peaks = []
    for width in (8, 256):
        stored = dict.fromkeys((f"w{index}" for index in range(600)), floats(width, width))
        nodes = [node("MatMul", f"t{index} w{index}", f"t{index + 1}") for index in range(600)]
        (tmp_path / "net").write_bytes(model(nodes, {"t0": [1, width]}, "t600", stored).SerializeToString())
        status = python("graphconv.load(sys.argv[1]); print(open('/proc/self/status').read())", tmp_path / "net")
        peaks.append(int(status.partition("VmHWM:")[2].split()[0]))
    assert peaks[1] - peaks[0] < 25_000  # kB, for 157 MB of weights
