"""Writes `frozen.json.xz`. Run it with release 0.1.0 and its torch and onnx extras installed:

    python -m tests.released.freeze

Do not run it to make a test pass. A result that was wrong in the release gets a row in `corrections.py`.
"""

import json
import lzma
from pathlib import Path

from tests.released.cases import net_result, pair_result
from tests.support import CASES, TWIN_NAMES, TWINS

FROZEN = Path(__file__).with_name("frozen.json.xz")
_MODEL_SUFFIXES = {".mge", ".tm", ".nnp", ".nntxt", ".protobuf", ".onnx", ".pt", ".pt2"}


def net_names():
    files = [path.relative_to(TWINS).as_posix() for path in TWINS.rglob("*") if path.suffix in _MODEL_SUFFIXES]
    traced = [f"{twin}/torch.live" for twin in TWIN_NAMES] + [path.name for path in CASES.glob("*.py")]
    return sorted(files + traced)


def pair_names():
    """Each form of a twin and each faulty port, against the twin's MegEngine dump, which needs no framework."""
    for twin in TWIN_NAMES:
        for name in net_names():
            if name.startswith(f"{twin}/"):
                yield f"{twin}/megengine.mge vs {name}"
                yield f"{twin}/megengine.mge vs {name} --static"


def main():
    frozen = {
        "nets": {name: net_result(name) for name in net_names()},
        "pairs": {name: pair_result(name) for name in pair_names()},
    }
    FROZEN.write_bytes(lzma.compress(json.dumps(frozen, sort_keys=True).encode()))


if __name__ == "__main__":
    main()
