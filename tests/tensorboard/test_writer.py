"""Event files, read back by TensorBoard's own loader."""

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import graphconv
from graphconv.convert import GraphBuilder
from graphconv.ir import Timing
from graphconv.stats import Report
from graphconv.tensorboard import events
from graphconv.tensorboard.logs import log_graph, run_folder, run_folders
from tests.graphs import apply, chain, dense
from tests.support import TWINS


def loaded(folder):
    return EventAccumulator(str(folder)).Reload()


def graph_events(folder):
    files = sorted(folder.iterdir())
    return [event for file in files for event in LegacyEventFileLoader(str(file)).Load() if event.graph_def]


def test_graph_scalars_and_histograms_are_in_one_file_without_close(tmp_path):
    writer = graphconv.TBGraphWriter(log_dir=tmp_path)
    graph = chain(2)
    assert writer.from_graph(graph) is graph
    writer.add_scalar("loss", 0.5, 3)
    writer.add_histogram("weights", np.arange(10), 3)
    run = loaded(tmp_path)
    assert [node.name for node in run.Graph().node] == ["x", "relu", "relu_1", "output"]
    assert [(event.step, event.value) for event in run.Scalars("loss")] == [(3, 0.5)]
    assert run.Histograms("weights")[0].histogram_value.sum == 45
    writer.close()
    writer.add_scalar("loss", 0.25, 4)
    assert len(loaded(tmp_path).Scalars("loss")) == 2
    assert len(list(tmp_path.iterdir())) == 1


def test_two_writers_keep_their_events_and_the_later_graph_has_the_higher_step(tmp_path):
    first, second = graphconv.TBGraphWriter(tmp_path), graphconv.TBGraphWriter(tmp_path)
    first.from_graph(chain(1))
    second.from_graph(chain(2))
    earlier, later = graph_events(tmp_path)
    assert earlier.step < later.step
    assert len(earlier.graph_def) < len(later.graph_def)


def test_nothing_is_written_when_writing_is_off(tmp_path):
    graphconv.TBGraphWriter(tmp_path / "run", write_to_disk=False).from_graph(chain(1))
    assert not list(tmp_path.iterdir())


def test_a_write_error_reaches_the_caller(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(graphconv.GraphconvError, match=r"cannot write to .*file"):
        graphconv.TBGraphWriter(tmp_path / "file")


def test_an_interrupted_write_leaves_the_file_as_it_was(tmp_path, monkeypatch):
    writer = graphconv.TBGraphWriter(tmp_path)
    writer.from_graph(chain(1))
    (file,) = tmp_path.iterdir()
    before = file.read_bytes()
    real_open = type(file).open

    def half_write(path, mode):
        if mode == "rb":
            return real_open(path, mode)
        with real_open(path, mode) as stream:
            stream.write(b"half a record")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(events.Path, "open", half_write)
        with pytest.raises(KeyboardInterrupt):
            writer.from_graph(chain(2))
    assert file.read_bytes() == before


def test_colour_views_add_up_by_group(tmp_path):
    builder = GraphBuilder("test")
    x = dense(builder, builder.input("x", (2, 4), "float32"), ("a", "first"), 8)
    x = dense(builder, dense(builder, x, ("b",), 3), ("a", "last"), 5)
    builder.output(apply(builder, "relu", x, scope=()))
    log_graph(tmp_path, builder.finish())
    (device,) = loaded(tmp_path).RunMetadata("time = MACs (1k per ms), memory = params").step_stats.dev_stats
    stats = {node.node_name: node for node in device.node_stats}
    first, last = stats["a/first/linear"], stats["a/last/linear"]
    assert first.all_start_micros > 0
    assert last.all_start_micros + last.all_end_rel_micros - first.all_start_micros == 2 * 4 * 8 + 2 * 3 * 5
    assert (stats["b/linear"].all_end_rel_micros, stats["b/linear"].memory[0].total_bytes) == (2 * 8 * 3, 4 * 8 * 3)


def test_a_comparison_marks_its_nodes_and_gives_its_verdict_as_text(tmp_path):
    comparison = graphconv.diff(TWINS / "resnet/megengine.mge", TWINS / "resnet/faults/bn_eps.nnp")
    log_graph(tmp_path, comparison.graphs[1], comparison=comparison, side=1)
    run = loaded(tmp_path)
    nodes = {node.name: node for node in run.Graph().node}
    assert b"epsilon" in nodes["layer2/0/bn1/BatchNormalization"].attr["difference"].s
    assert nodes["DIFFERS_1/flag"].input == ["^layer2/0/bn1/BatchNormalization"]
    assert all(name.startswith(("layer2/0/", "DIFFERS")) for name, node in nodes.items() if node.device)
    text = run.Tensors("compare_verdict")[0].tensor_proto.string_val[0].decode()
    assert "different" in text
    assert "epsilon" in text


def wide(features):
    builder = GraphBuilder("test")
    builder.output(dense(builder, builder.input("x", (1, features), "float32"), ("fc",)))
    return builder.finish()


def test_a_rewritten_run_shows_the_last_graphs_views_alone_and_keeps_its_scalars(tmp_path):
    writer = graphconv.TBGraphWriter(tmp_path)
    writer.add_scalar("graphconv_loss", 1.0, 1)
    writer.from_graph(wide(10_000))
    writer.add_scalar("graphconv_loss", 0.5, 2)
    assert log_graph(tmp_path, wide(4))
    run = loaded(tmp_path)
    assert [tag for tag in run.Tags()["run_metadata"] if "1k per ms" not in tag] == []
    assert len(run.Tags()["run_metadata"]) == 2
    assert len(run.Tensors("graphconv")) == 1
    assert [event.value for event in run.Scalars("graphconv_loss")] == [1.0, 0.5]


@pytest.mark.needs("torch")
@pytest.mark.filterwarnings("ignore")
def test_add_graph_replaces_our_graph(tmp_path):
    import torch

    with graphconv.TBGraphWriter(tmp_path) as writer:
        writer.from_graph(wide(4))
        writer.add_graph(torch.nn.Sigmoid(), torch.ones(1, 3))
    assert b"sigmoid" in max(graph_events(tmp_path), key=lambda event: event.step).graph_def
    assert loaded(tmp_path).Tags()["run_metadata"] == ["profiler"]  # add_graph's own view


@pytest.mark.parametrize("url", ["s3://bucket/run", "gs://bucket/run"])
def test_a_url_is_refused(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(graphconv.GraphconvError, match="local files only"):
        graphconv.TBGraphWriter(url)
    assert not list(tmp_path.iterdir())


def test_runs_are_named_after_files_and_told_apart_by_folder(tmp_path):
    assert run_folder(tmp_path, "nets/m.v1.mge") == tmp_path / "m.v1.mge"
    assert run_folder(tmp_path, "nets/m.mge", "mine") == tmp_path / "mine"
    assert run_folders(tmp_path, "a.mge", "b.nnp") == (tmp_path / "a.mge", tmp_path / "b.nnp")
    assert run_folders(tmp_path, "old/out/m.mge", "new/out/m.mge") == (tmp_path / "old/m.mge", tmp_path / "new/m.mge")
    assert len(set(run_folders(tmp_path, "m.mge", "m.mge"))) == 2


@pytest.mark.parametrize(("leaf", "message"), [([], "0 variables"), (np.zeros(2), "ndarray belongs to none")])
def test_from_variable_names_what_is_wrong(tmp_path, leaf, message):
    with pytest.raises(graphconv.GraphconvError, match=message):
        graphconv.TBGraphWriter(tmp_path).from_variable(leaf)


def test_a_profile_has_a_view_of_real_times(tmp_path):
    graph = wide(4)
    timing = Timing({graph.nodes[-2]: 0.0025}, 0.0025, "a test")
    log_graph(tmp_path, graph, Report(graph, profile=timing, backward=True))
    run = loaded(tmp_path)
    (stats,) = run.RunMetadata("time = measured, memory = activations").step_stats.dev_stats[0].node_stats
    assert (stats.node_name, stats.all_end_rel_micros) == ("fc/linear", 2500)
    assert len(run.Tags()["run_metadata"]) == 4
