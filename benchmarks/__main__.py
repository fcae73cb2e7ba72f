"""Prints one Markdown row per benchmark: python -m benchmarks modern|legacy [WORD ...]

With words, only the benchmarks whose names contain one of them run. This process imports nothing heavy, since a
child's peak memory starts from its parent's.
"""

import subprocess
import sys
from pathlib import Path

from benchmarks.timing import best_processes, job, python

MODELS = Path(".tox/benchmark-models").resolve()
"""Made once, with random weights."""
GRAPHCONV = Path(sys.executable).with_name("graphconv")
FIRST_RELEASE = "d4460c9"
SMALL, LARGE = 1_000, 10_000
COMPARISONS = {
    "`compare --static` of a renamed copy": ["--static"],
    "`compare` of a renamed copy": [],
    "`compare --static`, examined in full": ["--static", "--allow", "nothing"],
}
GRAPH_SHAPES = (
    "chain",
    "one_name",
    "deep_names",
    "residual",
    "accumulator",
    "wide_concat",
    "wide_sum",
    "equal_branches",
    "dense_links",
    "unrolled_rnn",
    "many_inputs",
    "many_outputs",
    "wide_split",
    "convolutions",
    "transposes",
    "scalars",
    "functions",
    "branches",
    "loops",
)


def model(maker, name, *arguments):
    path = MODELS / name
    if not path.exists():
        MODELS.mkdir(parents=True, exist_ok=True)
        job(maker, path, *arguments)
    return path


def draw_and_report(path):
    return [GRAPHCONV, path, "--log", "runs"]


def row(work, ours, peer_name, peer, result):
    print(f"| {work} | {ours} | {peer_name}: {peer} | {result} |", flush=True)


def timed(work, ours, peer_name, peer):
    result = f"{peer / ours:.1f}× as fast" if ours < peer else f"{ours / peer:.2f}× its time"
    row(work, f"{ours:.3f} s", peer_name, f"{peer:.3f} s", result)


def add_onnx_graph(path):
    """tensorboardX would import torch if it could, which is no part of this job."""
    return python(
        "import sys; sys.modules['torch'] = None; import tensorboardX\n"
        f"with tensorboardX.SummaryWriter('runs') as writer: writer.add_onnx_graph({str(path)!r})"
    )


def first_release(*arguments):
    """A command of graphconv 0.1, which is unpacked from this clone's history."""
    folder = MODELS / FIRST_RELEASE
    if not folder.exists():
        archive = subprocess.run(
            ["git", "archive", FIRST_RELEASE, "core", "converters"], capture_output=True, check=True
        )
        folder.mkdir(parents=True)
        subprocess.run(["tar", "--extract", "--directory", folder], input=archive.stdout, check=True)
    return [
        *python(
            f"import sys; sys.path[:0] = {[str(folder / 'core'), str(folder / 'converters')]!r}\n"
            "from graphconv.cli import main; sys.exit(main())"
        ),
        *arguments,
    ]


def start_up():
    ours, numpy = best_processes([GRAPHCONV, "--help"], python("import numpy"))
    timed("`graphconv --help`", ours.seconds, "`import numpy`", numpy.seconds)


def bert_onnx():
    path = model("modern:make_onnx", "bert.onnx", "bert")
    heavy = model("modern:make_heavy_onnx", "bert-heavy.onnx", path)
    ours, ours_heavy, tool, board = best_processes(
        draw_and_report(path),
        draw_and_report(heavy),
        python(f"import onnx_tool; onnx_tool.model_profile({str(path)!r})"),
        add_onnx_graph(path),
    )
    for name, peer in (("onnx-tool", tool), ("`add_onnx_graph`", board)):
        timed("BERT-base `.onnx`, whole process", ours.seconds, name, peer.seconds)
    peer = f"{min(tool.megabytes, board.megabytes):.0f} MB"
    memory = f"{ours.megabytes:.0f} MB", f"{ours_heavy.megabytes:.0f} MB with ten times the weights"
    row("the same, peak memory", memory[0], "the leaner one", peer, memory[1])


def live_modules():
    for net, title in (("resnet", "ResNet-50"), ("bert", "BERT-base")):
        seconds = job("modern:live", net)
        timed(f"live {title} to events and report", seconds["ours"], "`add_graph`", seconds["add_graph"])
        timed("the same", seconds["ours"], "a forward pass", seconds["forward"])


def llama():
    seconds = job("modern:llama")
    timed("Llama-70B on the meta device", seconds["ours"], "`FlopCounterMode`", seconds["peer"])


def compare_live():
    seconds = job("modern:compare", model("modern:make_onnx", "resnet.onnx", "resnet"))
    timed("`compare`, ResNet-50 live against `.onnx`", seconds["ours"], "loading and running both", seconds["peer"])


def profiled_times():
    for net, title in (("resnet", "ResNet-50"), ("bert", "BERT-base")):
        for runtime, path in (("PyTorch", None), ("onnxruntime", model("modern:make_onnx", f"{net}.onnx", net))):
            seconds = job("modern:profile", net, path)
            times = f"{seconds['ours']:.3f} s", "a plain run", f"{seconds['peer']:.3f} s"
            row(
                f"`--profile` of {title} in {runtime}, summed", *times, f"{seconds['ours'] / seconds['peer']:.2f}× that"
            )


def resnet_mge():
    path = model("legacy:make_resnet_mge", "resnet.mge")
    peer_command = [sys.executable, "-m", "megengine.tools.network_visualize", path, "--all"]
    ours, peer = best_processes(draw_and_report(path), peer_command)
    timed("ResNet-50 `.mge`, whole process", ours.seconds, "`network_visualize`", peer.seconds)
    share = ours.megabytes / peer.megabytes
    sizes = f"{ours.megabytes:.0f} MB", "`network_visualize`", f"{peer.megabytes:.0f} MB"
    row("the same, peak memory", *sizes, f"{share:.2f} of it")


def nnabla_variable():
    seconds = job("legacy:from_variable")
    timed("nnabla `from_variable`, 300 layers", seconds["ours"], "nnabla's writer", seconds["peer"])


def compare_files():
    files = model("legacy:make_resnet_mge", "resnet.mge"), model("legacy:make_resnet_nnp", "resnet.nnp")
    seconds = job("legacy:compare", *files)
    timed("`compare`, ResNet-50 `.mge` against `.nnp`", seconds["ours"], "loading and running both", seconds["peer"])


def numpy_run():
    seconds = job("legacy:run", model("legacy:make_resnet_mge", "resnet.mge"))
    timed("ResNet-50 `.mge`, loaded and run in NumPy", seconds["ours"], "the same in MegEngine", seconds["peer"])


def graph_file(shape, size, prefix="a"):
    return model("graphs:make", f"{shape}-{size}-{prefix}.onnx", shape, size, prefix)


def many_nodes():
    for shape in ("chain", "residual"):
        path, renamed = graph_file(shape, 20_000), graph_file(shape, 20_000, "b")
        work = f"20,000 nodes as a {shape.replace('residual', 'residual net')}"
        commands = draw_and_report(path), first_release(path, "--log", "runs"), add_onnx_graph(path)
        ours, before, board = best_processes(*commands, rounds=3)
        timed(f"{work}, whole process", ours.seconds, "graphconv 0.1", before.seconds)
        timed("the same", ours.seconds, "`add_onnx_graph`", board.seconds)
        for title, flags in COMPARISONS.items():
            arguments = ["compare", path, renamed, *flags]
            ours, before = best_processes([GRAPHCONV, *arguments], first_release(*arguments), rounds=3)
            timed(f"{title}, {work}", ours.seconds, "graphconv 0.1", before.seconds)


def compare_memory():
    files = [graph_file("heavy", 400, prefix) for prefix in "ab"]
    (ours,) = best_processes([GRAPHCONV, "compare", *files], rounds=1)
    weights = sum(file.stat().st_size for file in files) / 2**20
    sizes = f"{ours.megabytes:.0f} MB", "their weights", f"{weights:.0f} MB"
    row("`compare` of two large nets, peak memory", *sizes, f"{ours.megabytes / weights:.2f}× that")


def growth(title, files):
    """What ten times the nodes cost, in processor time and in memory."""
    for work, command in (("report", "report"), ("compare", "`compare --static`")):
        small, large = (job("growth:cost", file, work, 3) for file in files)
        time, memory = (large[key] / max(small[key], 1e-3) for key in ("seconds", "megabytes"))
        costs = [f"{run['seconds']:.2f} s, {run['megabytes']:.0f} MB" for run in (large, small)]
        result = f"{time:.1f}× time, {memory:.1f}× memory"
        row(f"{command}, {LARGE:,} nodes, {title}", costs[0], f"{SMALL:,} nodes", costs[1], result)


def growth_of_chains(framework, maker, suffix):
    growth(f"a {framework} chain", [model(maker, f"chain-{size}{suffix}", size) for size in (SMALL, LARGE)])


def growth_torch():
    growth_of_chains("PyTorch", "modern:make_torch_chain", ".py")


def growth_onnx():
    for shape in GRAPH_SHAPES:
        growth(f"ONNX, {shape.replace('_', ' ')}", [graph_file(shape, size) for size in (SMALL, LARGE)])


def growth_megengine():
    growth_of_chains("MegEngine", "legacy:make_megengine_chain", ".mge")


def growth_nnabla():
    growth_of_chains("nnabla", "legacy:make_nnabla_chain", ".nntxt")


GROUPS = {
    "modern": [
        start_up,
        bert_onnx,
        live_modules,
        llama,
        compare_live,
        profiled_times,
        many_nodes,
        compare_memory,
        growth_torch,
        growth_onnx,
    ],
    "legacy": [resnet_mge, numpy_run, nnabla_variable, compare_files, growth_megengine, growth_nnabla],
}

if __name__ == "__main__":
    group, *words = sys.argv[1:]
    print("| work | graphconv | peer | result |\n|---|---|---|---|")
    for benchmark in GROUPS[group]:
        if not words or any(word in benchmark.__name__ for word in words):
            benchmark()
