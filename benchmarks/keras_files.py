"""A report on ResNet50's `.keras` file, beside Keras's `load_model` and `summary`: python -m benchmarks.keras_files"""

import resource
import sys

from benchmarks.__main__ import model, row, timed
from benchmarks.timing import ROUNDS, best_processes, python


def make_resnet(path):
    import keras

    keras.applications.ResNet50(weights=None).save(path)


def measured(command):
    """The seconds, the CPU seconds and the megabytes of one process. CPU time suffers less on a busy machine."""

    def cpu_seconds():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = cpu_seconds()
    (usage,) = best_processes(command, rounds=1)
    return usage.seconds, cpu_seconds() - before, usage.megabytes


def main():
    path = model("keras_files:make_resnet", "resnet50.keras")
    commands = (
        [sys.executable, "-m", "graphconv", path],
        python(f"import keras; keras.saving.load_model({str(path)!r}).summary()"),
    )
    rounds = [[measured(command) for command in commands] for _ in range(ROUNDS)]
    ours, peer = ([min(figure) for figure in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True))
    timed("ResNet50 `.keras`, whole process", ours[0], "`load_model` and `summary`", peer[0])
    timed("the same, CPU time", ours[1], "Keras", peer[1])
    row("the same, peak memory", f"{ours[2]:.0f} MB", "Keras", f"{peer[2]:.0f} MB", f"{ours[2] / peer[2]:.2f} of it")


if __name__ == "__main__":
    main()
