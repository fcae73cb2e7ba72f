"""A report on ResNet50's `.keras` file, beside Keras's `load_model` and `summary`: python -m benchmarks.keras_files"""

import sys

from benchmarks.__main__ import model, row, timed
from benchmarks.timing import best_processes, python


def make_resnet(path):
    import keras

    keras.applications.ResNet50(weights=None).save(path)


def main():
    path = model("keras_files:make_resnet", "resnet50.keras")
    commands = (
        [sys.executable, "-m", "graphconv", path],
        python(f"import keras; keras.saving.load_model({str(path)!r}).summary()"),
    )
    ours, peer = best_processes(*commands)
    timed("ResNet50 `.keras`, whole process", ours.seconds, "`load_model` and `summary`", peer.seconds)
    sizes = f"{ours.megabytes:.0f} MB", "Keras", f"{peer.megabytes:.0f} MB"
    row("the same, peak memory", *sizes, f"{ours.megabytes / peer.megabytes:.2f} of it")


if __name__ == "__main__":
    main()
