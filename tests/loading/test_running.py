import weakref

import numpy as np
import pytest

import graphconv
from graphconv.convert import GraphBuilder, seeded_inputs
from graphconv.loading import execute
from tests.graphs import apply, chain, weight
from tests.support import TWINS, twin_io


def difference():
    builder = GraphBuilder("test")
    builder.output(apply(builder, "sub", *(builder.input(name, (1,), "float32") for name in "ab")))
    return builder.finish()


@pytest.mark.parametrize("inputs", [[[5], [2]], {"b": [2], "a": [5]}, {"first": [5], "second": [2]}])
def test_inputs_bind_by_name_or_in_order(inputs):
    values = graphconv.run(difference(), inputs)
    assert {name: arrays[0].tolist() for name, arrays in values.items()} == {
        "a": [5],
        "b": [2],
        "sub": [3],
        "output": [3],
    }


@pytest.mark.parametrize(
    ("inputs", "message"), [({"a": [1]}, "no array for the input b"), ([[1, 2], [1]], "a is 1, not 2")]
)
def test_inputs_that_do_not_fit(inputs, message):
    with pytest.raises(graphconv.GraphconvError, match=message):
        graphconv.run(difference(), inputs)


def test_a_file_is_read_again_for_another_batch():
    (x,), (y,) = twin_io("lenet")
    graph = graphconv.load(TWINS / "lenet/nnabla.nnp")
    np.testing.assert_allclose(graphconv.run(graph, x[:1])[graph.outputs[0].name][0], y[:1], atol=1e-4)


def test_values_are_freed_after_their_last_use():
    alive = []
    for _, (array,) in execute(chain(10), [np.ones((1, 4), "float32")]):
        alive.append(weakref.ref(array))
        assert sum(ref() is not None for ref in alive) <= 4


def test_seeded_indices_stay_within_their_table():
    builder = GraphBuilder("test")
    flat = apply(builder, "reshape", builder.input("ids", (10, 20), "int64"), shape=(-1,))
    builder.output(apply(builder, "gather", weight(builder, (), (7, 2)), flat))
    assert set(seeded_inputs(builder.finish())[0].flat) == set(range(7))


def test_an_op_without_a_rule_is_named():
    builder = GraphBuilder("test")
    builder.output(*builder.op("Odd", [builder.input("x", (1,), "float32")], None, scope=("block",)))
    with pytest.raises(graphconv.GraphconvError, match=r"cannot run block/Odd .*no rule"):
        graphconv.run(builder.finish())


def test_a_huge_tensor_is_refused_before_it_is_allocated():
    builder = GraphBuilder("test")
    builder.output(apply(builder, "tile", builder.input("x", (1,), "float32"), repeats=(2**40,)))
    with pytest.raises(graphconv.GraphconvError, match="over the limit"):
        graphconv.run(builder.finish())
