import pytest

import graphconv
from tests.compare.nets import messages
from tests.support import require

require("torch")

from tests.compare.mistakes import MISTAKES  # noqa: E402
from tests.compare.ports import BRIDGED, RECOGNISED, Net  # noqa: E402


def traced(inputs, *functions):
    return [graphconv.trace(Net(f), *(inputs if isinstance(inputs, tuple) else [inputs])) for f in functions]


@pytest.mark.parametrize("options", [{}, {"static": True}, {"ignore_weights": True}], ids=str)
@pytest.mark.parametrize("name", RECOGNISED)
def test_a_known_spelling_is_the_same(name, options):
    a, b = traced(*RECOGNISED[name])
    assert messages(graphconv.diff(a, b, **options)) == messages(graphconv.diff(b, a, **options)) == []


@pytest.mark.parametrize("name", BRIDGED)
def test_probes_bridge_what_no_rule_knows(name):
    a, b = traced(*BRIDGED[name])
    assert messages(graphconv.diff(a, b)) == messages(graphconv.diff(b, a)) == []
    assert graphconv.diff(a, b, static=True).verdict != "different"


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_one_difference_in_plain_words(name):
    inputs, net, port, kind, words = MISTAKES[name]
    a, b = traced(inputs, net, port)
    result = graphconv.diff(a, b)
    (difference,) = result.differences
    assert (difference.kind, result.undecided) == (kind, [])
    assert words in difference.message
    assert graphconv.diff(b, a).verdict == "different"
    assert graphconv.diff(a, b, static=True).verdict != "same"
