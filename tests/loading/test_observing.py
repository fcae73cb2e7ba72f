"""A run in NumPy gives the sizes and trip counts that data decides, and a time for each op."""

import numpy as np

import graphconv
from graphconv.convert import GraphBuilder
from graphconv.ir import Place
from graphconv.loading import as_run, prepare, profile
from graphconv.ops import node_cost, verify
from tests.graphs import apply, dense
from tests.ops.test_programs import collatz_graph
from tests.support import TWINS


def test_trip_counts_and_branches_come_from_the_run():
    graph = as_run(*prepare(collatz_graph(), [3, 3]))  # 3, 10, 5, 16, 8, 4, 2, 1
    verify(graph)
    assert {node.op: node.repeats for node in graph.nodes if node.op in ("If", "Triple", "Halve")} == {
        "If": 7,
        "Triple": 2,
        "Halve": 5,
    }
    assert graph.outputs[0].outputs[0].shape == (7,)


def test_a_size_comes_from_the_run_and_the_first_graph_stays_as_it_was():
    builder = GraphBuilder("test")
    rows = apply(builder, "compress", builder.input("x", (4, 3), "float32"), builder.input("keep", (4,), "bool"))
    builder.output(dense(builder, rows, ("fc",), 5))
    graph = builder.finish()
    ran = as_run(*prepare(graph, [np.ones((4, 3)), np.array([1, 0, 0, 1])]))
    assert [node_cost(each.nodes[-2]).macs for each in (ran, graph)] == [2 * 3 * 5, None]


def test_every_op_is_timed():
    graph, arrays = prepare(graphconv.load(TWINS / "lenet/megengine.mge"))
    assert as_run(graph, arrays) is graph
    timing = profile(graph, arrays)
    assert set(timing.seconds) == {node for node in graph.nodes if node.place is Place.OP}
    assert min(timing.seconds.values()) > 0
    assert "NumPy" in timing.runtime
