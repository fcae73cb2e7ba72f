"""Takes the best of several rounds, in which the contenders take turns so that both meet the same noise."""

import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROUNDS = 5
_ROOT = Path(__file__).resolve().parents[1]


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def python(code):
    return [sys.executable, "-c", code]


def _run(command):
    """A process's usage and its output. It works in a folder of its own."""
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryFile("w+") as out,
        tempfile.TemporaryFile("w+") as err,
    ):
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if process.returncode:
            sys.exit(f"{command} failed:\n{err.read()[-3000:]}")
        return Usage(seconds, usage.ru_maxrss / 1024), out.read()


def best_processes(*commands, rounds=ROUNDS):
    usages = [[_run(command)[0] for command in commands] for _ in range(rounds)]
    return [min(each) for each in zip(*usages, strict=True)]


def job(name, *arguments):
    """What `module:function` of this package returns in a fresh process."""
    module, function = name.split(":")
    call = f"{function}(*{[str(a) if isinstance(a, Path) else a for a in arguments]!r})"
    code = f"import json, sys; sys.path.insert(0, {str(_ROOT)!r}); from benchmarks.{module} import {function}"
    return json.loads(_run(python(f"{code}; print(); print(json.dumps({call}))"))[1].splitlines()[-1])


def best_calls(**functions):
    """The seconds of each function's best round. The first round warms imports and caches for all alike."""
    seconds = dict.fromkeys(functions, float("inf"))
    for _ in range(ROUNDS + 1):
        for name, function in functions.items():
            gc.collect()
            start = time.perf_counter()
            function()
            seconds[name] = min(seconds[name], time.perf_counter() - start)
    return seconds
