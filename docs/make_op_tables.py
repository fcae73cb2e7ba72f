"""Writes ops.md from the converters' tables: python docs/make_op_tables.py"""

import textwrap
from pathlib import Path

from graphconv.loading import registry

PAGE = Path(__file__).with_name("ops.md")
FRAMEWORKS = {
    "torch": ("PyTorch", "That is in NumPy, for a `.pt2` without torch. PyTorch itself runs them all."),
    "onnx": ("ONNX", "onnxruntime runs every op that it has."),
    "tensorflow": (
        "TensorFlow, TFLite and Keras",
        "That is in NumPy. A `bare` op is a function of `keras.ops` or TensorFlow between the layers of a Keras model.",
    ),
    "megengine": ("MegEngine", "Files run in NumPy."),
    "nnabla": ("nnabla", "Files run in NumPy."),
}
INTRODUCTION = """Every op is drawn with its attributes, whether it is listed here or not.
One that is not counted is named under the report's totals.
Each framework's page says which other ops it counts by a general rule."""


def section(framework):
    title, running = FRAMEWORKS[framework]
    ops = registry.converter(framework).counted_ops()
    rows = [f"| `{op}` | yes | yes | {'yes' if ops[op] else 'no'} |" for op in sorted(ops, key=str.lower)]
    summary = f"{len(ops)} ops are counted, and {sum(ops.values())} of them run. {running}"
    return "\n".join([f"## {title}", "", summary, "", "| op | drawn | counted | run |", "|---|---|---|---|", *rows])


def page():
    header = "<!-- Written by make_op_tables.py. -->\n# Ops"
    return "\n\n".join([header, textwrap.fill(INTRODUCTION, 120), *map(section, FRAMEWORKS)]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
