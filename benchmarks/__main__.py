"""Prints one Markdown row per benchmark: python -m benchmarks modern|legacy [WORD ...]

With words, only the benchmarks whose names contain one of them run. This process imports nothing heavy, since a
child's peak memory starts from its parent's.
"""

import sys
from pathlib import Path

from benchmarks.timing import best_processes, job, python

MODELS = Path(".tox/benchmark-models").resolve()
"""Made once, with random weights."""
SMALL, LARGE = 10_000, 100_000


def model(maker, name, *arguments):
    path = MODELS / name
    if not path.exists():
        MODELS.mkdir(parents=True, exist_ok=True)
        job(maker, path, *arguments)
    return path


def draw_and_report(path):
    return [Path(sys.executable).with_name("graphconv"), path, "--log", "runs"]


def row(work, ours, peer_name, peer, result, target, met):
    print(f"| {work} | {ours} | {peer_name}: {peer} | {result} | {target} | {'yes' if met else '**no**'} |", flush=True)


def faster(work, ours, peer_name, peer, target):
    result = f"{peer / ours:.1f}× faster"
    row(work, f"{ours:.3f} s", peer_name, f"{peer:.3f} s", result, f"{target}× faster", peer / ours >= target)


def within(work, ours, peer_name, peer, target):
    result = f"{ours / peer:.2f}× its time"
    row(work, f"{ours:.3f} s", peer_name, f"{peer:.3f} s", result, f"at most {target}×", ours / peer <= target)


def start_up():
    ours, numpy = best_processes([Path(sys.executable).with_name("graphconv"), "--help"], python("import numpy"))
    within("`graphconv --help`", ours.seconds, "`import numpy`", numpy.seconds, 1)


def bert_onnx():
    path = model("modern:make_onnx", "bert.onnx", "bert")
    heavy = model("modern:make_heavy_onnx", "bert-heavy.onnx", path)
    ours, ours_heavy, tool, board = best_processes(
        draw_and_report(path),
        draw_and_report(heavy),
        python(f"import onnx_tool; onnx_tool.model_profile({str(path)!r})"),
        python(
            "import sys; sys.modules['torch'] = None; import tensorboardX\n"
            f"with tensorboardX.SummaryWriter('runs') as writer: writer.add_onnx_graph({str(path)!r})"
        ),
    )
    for name, peer in (("onnx-tool", tool), ("`add_onnx_graph`", board)):
        faster("BERT-base `.onnx`, whole process", ours.seconds, name, peer.seconds, 3)
    peer = f"{min(tool.megabytes, board.megabytes):.0f} MB"
    memory = f"{ours.megabytes:.0f} MB", f"{ours_heavy.megabytes:.0f} MB with ten times the weights"
    met = max(ours.megabytes, ours_heavy.megabytes) < 100
    row("the same, peak memory", memory[0], "the leaner one", peer, memory[1], "under 100 MB", met)


def live_modules():
    for net, title in (("resnet", "ResNet-50"), ("bert", "BERT-base")):
        seconds = job("modern:live", net)
        faster(f"live {title} to events and report", seconds["ours"], "`add_graph`", seconds["add_graph"], 5)
        within("the same", seconds["ours"], "a forward pass", seconds["forward"], 1.5)


def llama():
    seconds = job("modern:llama")
    within("Llama-70B on the meta device", seconds["ours"], "`FlopCounterMode`", seconds["peer"], 1.5)


def compare_live():
    seconds = job("modern:compare", model("modern:make_onnx", "resnet.onnx", "resnet"))
    within("`compare`, ResNet-50 live against `.onnx`", seconds["ours"], "loading and running both", seconds["peer"], 5)


def resnet_mge():
    path = model("legacy:make_resnet_mge", "resnet.mge")
    peer_command = [sys.executable, "-m", "megengine.tools.network_visualize", path, "--all"]
    ours, peer = best_processes(draw_and_report(path), peer_command)
    faster("ResNet-50 `.mge`, whole process", ours.seconds, "`network_visualize`", peer.seconds, 5)
    share = ours.megabytes / peer.megabytes
    sizes = f"{ours.megabytes:.0f} MB", "`network_visualize`", f"{peer.megabytes:.0f} MB"
    row("the same, peak memory", *sizes, f"{share:.2f} of it", "a third", share <= 1 / 3)


def nnabla_variable():
    seconds = job("legacy:from_variable")
    faster("nnabla `from_variable`, 300 layers", seconds["ours"], "nnabla's writer", seconds["peer"], 3)


def compare_files():
    files = model("legacy:make_resnet_mge", "resnet.mge"), model("legacy:make_resnet_nnp", "resnet.nnp")
    seconds = job("legacy:compare", *files)
    within(
        "`compare`, ResNet-50 `.mge` against `.nnp`", seconds["ours"], "loading and running both", seconds["peer"], 5
    )


def growth(framework, maker, suffix):
    for naming in ("distinct", "alike"):
        files = [model(maker, f"chain-{size}-{naming}{suffix}", size, naming) for size in (SMALL, LARGE)]
        for work in ("report", "compare"):
            small, large = (job("growth:cost", file, work) for file in files)
            time, memory = (large[key] / small[key] for key in ("seconds", "megabytes"))
            title = f"100,000 nodes, {framework}, names {naming}{', `compare --static`' * (work == 'compare')}"
            costs = (f"{run['seconds']:.2f} s, {run['megabytes']:.0f} MB" for run in (large, small))
            result = f"{time:.1f}× time, {memory:.1f}× memory"
            row(title, next(costs), "10,000 nodes", next(costs), result, "at most 12×", max(time, memory) <= 12)


def growth_torch():
    growth("PyTorch", "modern:make_torch_chain", ".py")


def growth_onnx():
    growth("ONNX", "modern:make_onnx_chain", ".onnx")


def growth_megengine():
    growth("MegEngine", "legacy:make_megengine_chain", ".mge")


def growth_nnabla():
    growth("nnabla", "legacy:make_nnabla_chain", ".nntxt")


GROUPS = {
    "modern": [start_up, bert_onnx, live_modules, llama, compare_live, growth_torch, growth_onnx],
    "legacy": [resnet_mge, nnabla_variable, compare_files, growth_megengine, growth_nnabla],
}

if __name__ == "__main__":
    group, *words = sys.argv[1:]
    print("| work | graphconv | peer | result | target | met |\n|---|---|---|---|---|---|")
    for benchmark in GROUPS[group]:
        if not words or any(word in benchmark.__name__ for word in words):
            benchmark()
