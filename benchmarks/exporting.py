"""ResNet-50 is exported without the check, beside nnabla's exporter and pnnx: python -m benchmarks.exporting

Each row holds whole commands, with the start of Python. The memory is the peak above that of exporting LeNet.
"""

import importlib.util
import sys
from pathlib import Path

from benchmarks.__main__ import MODELS, model
from benchmarks.timing import best_processes, python

LENET = Path(__file__).resolve().parents[1] / "fixtures/twins/lenet"
WEIGHT_MEGABYTES = 4 * 25_557_032 / 2**20


def export(source, out):
    return [sys.executable, "-m", "graphconv", "export", source, out, "--no-check"]


def nnabla_exporter(source, out):
    """The calls behind `nnabla_cli convert`, which would also import TensorFlow and take longer."""
    return python(
        "from nnabla.utils.converter.nnabla import NnpImporter; from nnabla.utils.converter.onnx import OnnxExporter\n"
        f"net = NnpImporter({str(source)!r}, expand_network=True).execute()\n"
        f"OnnxExporter(net, 1, ir_version=8, opset='13').execute({str(out)!r})"
    )


def pnnx(source):
    """Its program is run directly, without the wrapper that imports torch. It writes beside its input."""
    (package,) = importlib.util.find_spec("pnnx").submodule_search_locations
    return [Path(package, "pnnx"), source, "inputshape=[1,3,224,224]"]


def row(work, source, small_source, out, peer_name, peer_command):
    ours, peer, small = best_processes(export(source, out), peer_command, export(small_source, out))
    extra = ours.megabytes - small.megabytes
    cells = (
        work,
        f"{ours.seconds:.2f} s, {ours.megabytes:.0f} MB",
        f"{peer_name}: {peer.seconds:.2f} s, {peer.megabytes:.0f} MB",
        f"{peer.seconds / ours.seconds:.1f}× as fast, with {extra / WEIGHT_MEGABYTES:.2f} copies of the weights",
    )
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    archive, onnx_file = model("legacy:make_resnet_nnp", "resnet50.nnp"), MODELS / "resnet50_from_nnabla.onnx"
    if not onnx_file.exists():
        best_processes(nnabla_exporter(archive, onnx_file), rounds=1)
    peer = nnabla_exporter(archive, "net.onnx")
    row("`export`, ResNet-50 `.nnp` to ONNX", archive, LENET / "nnabla.nnp", "net.onnx", "nnabla", peer)
    row("`export`, ResNet-50 ONNX to PyTorch", onnx_file, LENET / "legacy.onnx", "net.py", "pnnx", pnnx(onnx_file))


if __name__ == "__main__":
    main()
