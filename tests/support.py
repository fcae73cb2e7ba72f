"""What tests of several packages share: the fixtures' places, optional packages and the command line."""

import importlib
import importlib.metadata
import importlib.util
import json
import os
import runpy
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[1]
TWINS = ROOT / "fixtures/twins"
CASES = ROOT / "fixtures/cases"
TWIN_NAMES = ("lenet", "resnet", "mobile", "unet", "encoder")

_HOW_TO_GET = {
    "chromium": "install Chromium, so that `chromium` is on PATH",
    "megengine": "install Python 3.10 and run `tox -e legacy`",
    "nnabla": "install Python 3.10 and run `tox -e legacy`",
    **dict.fromkeys(("ai_edge_litert", "keras", "tensorflow", "tf_keras"), "run `tox -e tensorflow`"),
}


def missing(name):
    """Why a package or the browser is absent, or None. One that GRAPHCONV_REQUIRE lists fails the test instead."""
    if shutil.which(name) if name == "chromium" else importlib.util.find_spec(name.partition(".")[0]):
        return None
    if name in os.environ.get("GRAPHCONV_REQUIRE", "").replace(",", " ").split():
        pytest.fail(f"{name} is required here but is not installed")
    return f"needs {name}: {_HOW_TO_GET.get(name, 'run `tox -e modern`')}"


def require(name):
    """Import a package at the top of a test module, or skip the module."""
    if reason := missing(name):
        pytest.skip(reason, allow_module_level=True)
    return importlib.import_module(name)


def wild(name):
    """A third-party model. They are not ours to ship, so GRAPHCONV_WILD names a folder of them."""
    if not os.environ.get("GRAPHCONV_WILD"):
        pytest.skip("needs third-party models: see docs/development.md")
    return Path(os.environ["GRAPHCONV_WILD"], name)


def expected(twin):
    return json.loads((TWINS / twin / "expected.json").read_text())


def twin_io(twin):
    """The twin's inputs, and the outputs that PyTorch gave for them."""
    with np.load(TWINS / twin / "io.npz") as data:
        return tuple([data[key] for key in sorted(data) if key.startswith(kind)] for kind in ("input", "output"))


@cache
def _torch_nets():
    return runpy.run_path(str(TWINS / "make/torch_nets.py"))["NETS"]


def twin_module(twin):
    """The live PyTorch twin in eval mode, with its weights, and its inputs as tensors."""
    torch = require("torch")
    net = _torch_nets()[twin][0]().eval()
    with np.load(TWINS / twin / "weights.npz") as weights:
        net.load_state_dict({key: torch.from_numpy(value) for key, value in weights.items()})
    return net, [torch.from_numpy(x) for x in twin_io(twin)[0]]


def graphconv_command(*arguments, **options):
    """Run the command line in a process of its own."""
    command = [sys.executable, "-m", "graphconv", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False, timeout=300, **options)


def older_than(package, *release):
    """Python 3.10 gets older releases of some oracles, with faults that later ones have mended."""
    return tuple(map(int, importlib.metadata.version(package).split(".")[: len(release)])) < release
