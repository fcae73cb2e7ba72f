"""Lists the ops that have a rule, for the docs' tables. A prefix tells the sets of ops apart."""

from graphconv_tensorflow.build.wrappers import WRAPPERS
from graphconv_tensorflow.ops import graph, tflite
from graphconv_tensorflow.ops.keras import LAYERS, functions
from graphconv_tensorflow.read.scheduling import IF, WHILE
from graphconv_tensorflow.read.tflite.lists import SET_ITEM


def counted_ops() -> dict[str, bool]:
    control = IF | WHILE
    tables = {
        "tf.raw_ops": graph.OPS.coverage() | {op: True for op in control if not op.isupper()},
        "tflite": tflite.OPS.coverage() | {op: True for op in (*control, *tflite.RECURRENT) if op.isupper()},
        "keras.layers": LAYERS.coverage() | dict.fromkeys(WRAPPERS, True),
        "bare": dict.fromkeys(functions.NAMES, True),
    }
    del tables["tflite"][SET_ITEM]
    return {f"{prefix}.{op}": runs for prefix, table in tables.items() for op, runs in table.items()}
