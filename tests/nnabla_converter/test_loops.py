"""Neural Network Console's loops are unrolled."""

import numpy as np
import pytest

import graphconv
from tests.nnabla_converter.nets import EXTRAS, function, load_text, network, parameter, results, stored, variable


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def repeat(times):
    return (EXTRAS / "repeat.nntxt").read_text().replace("times: 3", f"times: {times}")


def test_each_turn_of_a_stack_has_its_own_weights(tmp_path):
    x, weights, biases = normal(2, 6), normal(3, 6, 6), normal(3, 6)
    text, y = repeat(3), x
    for turn, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
        text += stored(f"Affine[{turn}]/affine/W", weight) + stored(f"Affine[{turn}]/affine/b", bias)
        y = np.tanh(y @ weight + bias)
    np.testing.assert_allclose(results(load_text(tmp_path, text), {"x": x})[0], y, atol=1e-5)


def test_a_recurrent_cell_shares_its_weights_and_feeds_back(tmp_path):
    x, weight, bias = normal(2, 4, 3), normal(8, 5), normal(5)
    text = (
        (EXTRAS / "recurrent.nntxt").read_text() + stored("Affine/affine/W", weight) + stored("Affine/affine/b", bias)
    )
    states = [np.zeros((2, 5))]
    for step in range(4):
        states.append(np.tanh(np.hstack([x[:, step], states[-1]]) @ weight + bias))
    np.testing.assert_allclose(results(load_text(tmp_path, text), x)[0], np.stack(states[1:], 1), atol=1e-5)


def test_loops_nest(tmp_path):
    outer, both = ["A"], ["A", "B"]
    text = network(
        'repeat_info { id: "A" times: 2 } repeat_info { id: "B" times: 3 }',
        variable("x", 1),
        *(variable(name, 1, loops=outer) for name in ("a", "inner", "doubled")),
        *(variable(name, 1, loops=both) for name in ("b", "sum")),
        parameter("Add/k", 1, loops=outer),
        function("RepeatStart", "x doubled", "a", 'repeat_id: "A"', loops=outer),
        function("RepeatStart", "a sum", "b", 'repeat_id: "B"', loops=both),
        function("Add2", "b Add/k", "sum", loops=both),
        function("RepeatEnd", "sum", "inner", 'repeat_id: "B"', loops=outer),
        function("MulScalar", "inner", "doubled", "val: 2", loops=outer),
        function("RepeatEnd", "doubled", "y", 'repeat_id: "A"'),
    )
    graph = load_text(tmp_path, text + stored("Add/k_A[0]", np.ones(1)) + stored("Add/k_A[1]", np.full(1, 10)))
    assert results(graph, [[5]])[0].tolist() == [((5 + 3 * 1) * 2 + 3 * 10) * 2]
    assert {"Add_A[0]/k", "Add_A[1]/k"} <= {node.name for node in graph.nodes}


def test_the_executor_fills_a_variable_in_every_turn(tmp_path):
    text = network(
        'repeat_info { id: "A" times: 3 }',
        variable("x", 1),
        *(variable(name, 1, loops=["A"]) for name in ("a", "k", "sum")),
        function("RepeatStart", "x sum", "a", 'repeat_id: "A"', loops=["A"]),
        function("Add2", "a k", "sum", loops=["A"]),
        function("RepeatEnd", "sum", "y", 'repeat_id: "A"'),
    )
    text += 'executor { network_name: "net" generator_variable { variable_name: "k" type: "Constant" multiplier: 2 } }'
    assert results(load_text(tmp_path, text), [[1]])[0].tolist() == [7]


@pytest.mark.parametrize(("times", "message"), [(10**12, "after unrolling.*over the limit"), (0, "no number of turns")])
def test_an_impossible_loop_is_refused_before_it_is_unrolled(tmp_path, times, message):
    with pytest.raises(graphconv.GraphconvError, match=message):
        load_text(tmp_path, repeat(times))


def test_long_names_are_not_copied_without_end(tmp_path):
    with pytest.raises(graphconv.GraphconvError, match="length of all names"):
        load_text(tmp_path, repeat(10_000).replace("Affine{", "A" * 100_000 + "{"))
