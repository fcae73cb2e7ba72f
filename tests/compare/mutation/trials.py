"""Holds `compare` against the native runtimes. For figures: `python -m tests.compare.mutation.trials FIRST COUNT`.

Each seed gives a PyTorch net, a faithful port and a port with one mistake. The ports go through ONNX. PyTorch and
onnxruntime say whether a port differs, on inputs with ties, zeros, huge numbers, NaN and masks. `compare` gets only
an example on which many of the mistakes do not show.
"""

import re
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

import graphconv
from tests.compare.mutation.nets import Design, gaps, is_witnessed

ROUNDING = 1e-4
"""The largest gap of a faithful port. On huge inputs rounding alone can pass it, and NaN is up to the runtime."""


class Outcome(NamedTuple):
    seed: int
    truth: str
    """`faithful` or `faulty` where the native runs show it, and otherwise `unclear port` or `unseen fault`."""
    verdict: str
    is_located: bool
    """Whether the first difference names the faulty block."""
    is_hidden: bool
    """Whether the example does not show the fault."""
    story: str

    @property
    def is_wrong(self):
        return self.verdict == "crash" or (self.truth, self.verdict) in (("faithful", "different"), ("faulty", "same"))


def names_block(difference, place):
    return bool(re.search(rf"\b(block|stage){place}\b", " ".join([*difference.a, *difference.b])))


def trial(seed, folder):
    """The outcomes for a seed's faithful port and for its faulty one."""
    design = Design(seed)
    original, fault = design.original(), design.fault()
    faithful = design.exported(design.port(), folder / f"{seed}.onnx")
    faulty = design.exported(design.port(fault), folder / f"{seed}.faulty.onnx")
    wanted = design.outputs(original)
    noise, gap = (gaps(wanted, design.outputs(path)) for path in (faithful, faulty))
    is_moderate = np.array([bool(inputs[0].abs().max() < 1e3) for inputs in (design.example, *design.probes)])
    is_faithful = (noise[is_moderate | (design.family == "sequences")] < ROUNDING).all()

    def judged(path, truth, story):
        try:
            sides = [graphconv.trace(original, *design.example), path]
            result = graphconv.diff(*(sides if seed % 2 else reversed(sides)))
        except Exception as error:
            return Outcome(seed, truth, "crash", False, False, f"{story}\n    {error!r}")
        is_located = bool(result.differences) and names_block(result.differences[0], fault.place)
        told = [each.message for each in result.differences] + [
            each["reason"] for each in result.to_dict()["undecided"]
        ]
        return Outcome(seed, truth, result.verdict, is_located, gap[0] < 1e-5, "\n    ".join([story, *told[:3]]))

    mistake = f"{design}, with {fault.name} in block {fault.place} ({design.blocks[fault.place].name})"
    return [
        judged(faithful, "faithful" if is_faithful else "unclear port", str(design)),
        judged(faulty, "faulty" if is_witnessed(gap, noise) else "unseen fault", mistake),
    ]


def figures(outcomes):
    counts = Counter(f"{each.truth}: {each.verdict}" for each in outcomes)
    faulty = [each for each in outcomes if each.truth == "faulty"]
    counts["faulty"] = len(faulty)
    counts["faulty, and located"] = sum(each.is_located for each in faulty)
    counts["faulty, and hidden on the example"] = sum(each.is_hidden for each in faulty)
    return counts


def main(first, count):
    torch.set_num_threads(1)
    outcomes = []
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, first + count):
            outcomes += trial(seed, Path(folder))
            for each in outcomes[-2:]:
                is_right = (
                    each.is_located if each.truth == "faulty" else (each.truth, each.verdict) == ("faithful", "same")
                )
                if not is_right and (each.truth, each.verdict) != ("unseen fault", "different"):
                    print(f"seed {seed}, {each.truth}, {each.verdict}: {each.story}", flush=True)
    for name, number in sorted(figures(outcomes).items()):
        print(f"{number:6}  {name}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
