"""The report as text."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphconv import GraphconvError, measure
from graphconv.display.numbers import bytes_text, count_text, share_text
from graphconv.display.terminal import Screen, bar, plain
from graphconv.ir import UNKNOWN
from graphconv.stats.render.terminal import View, render
from tests.graphs import apply, chain, dense, weight
from tests.stats.nets import finish, mystery, stack, start


def layers(graph, **view):
    """The words of each line of the first table."""
    text = plain(render(measure(graph), Screen(), View(**view)))
    return [line.strip("│├└ ").split() for line in text.split("\n\n")[1].splitlines()[1:]]


def names(graph, **view):
    return [words[0] for words in layers(graph, **view)]


def test_a_run_of_blocks_is_one_line_with_the_sum_of_them_all():
    lines = {words[0]: words for words in layers(stack())}
    assert list(lines) == ["stem", "body/0..11", "up", "relu", "down", "add", "head"]
    assert {"×12", "24.6K", "49.2K", "99.2%"} <= set(lines["body/0..11"])
    assert {"2×64", "12.3K", "24.6K"} <= set(lines["up"])


def test_blocks_that_differ_and_layers_with_names_of_their_own_are_not_folded():
    builder, x = start(1, 4)
    for scope, features in [("fc1", 4), ("fc2", 4), ("fc3", 8), ("fc4", 4), ("query", 4), ("key", 4)]:
        x = dense(builder, x, (scope,), features)
    assert names(finish(builder, x)) == ["fc1..2", "fc3", "fc4", "query", "key"]


def test_another_activation_function_breaks_a_run_but_a_shared_weight_does_not():
    builder, x = start(1, 4)
    shared = weight(builder, ("0",), (4, 4))
    for index, kind in enumerate(["relu", "relu", "tanh"]):
        x = apply(builder, kind, apply(builder, "linear", x, shared, scope=(str(index),)), scope=(str(index),))
    assert names(finish(builder, x), depth=1) == ["0..1", "2"]


def test_scopes_stand_where_their_work_starts():
    builder, x = start(1, 4)
    hoisted = apply(builder, "identity", weight(builder, ("late",), (4, 4)), scope=("late",))
    y = apply(builder, "linear", dense(builder, x, ("early",)), hoisted, scope=("late",))
    assert names(finish(builder, y)) == ["early", "late"]


def test_depth_sort_and_top():
    assert names(stack(), depth=1) == ["stem", "body", "head"]
    assert names(stack(), depth=2) == ["stem", "body/0..11", "head"]
    assert names(stack(), depth=1, sort="params") == ["body", "stem", "head"]
    assert names(stack(1), top=3) == ["body/0/up/linear", "body/0/down/linear", "stem/linear", "…"]
    assert names(stack(2), top=2, depth=2) == ["body/0", "body/1", "…"]


def test_a_wrong_sort_key_lists_the_right_ones():
    with pytest.raises(GraphconvError, match="choose from params"):
        measure(stack()).table(sort="size")


def test_a_long_flat_net_is_cut_to_its_costliest_layers():
    builder, x = start(1, 4)
    for index in range(300):
        x = dense(builder, x, (f"fc{index}",), 1000 if index == 200 else 4 + index % 3)
    shown = names(finish(builder, x))
    assert len(shown) <= 48
    assert {"fc200", "fc201", "…"} <= set(shown)


def test_many_nodes_of_one_name_are_one_line():
    assert "×3000" in layers(chain(3000, name="same"))[0]


def test_totals_read_as_lower_bounds_with_the_cause_below():
    builder, x = start(1, 4)
    builder.note("The batch counts as 1.")
    graph = finish(builder, mystery(builder, dense(builder, x, ("fc",)), shape=(1, 4)))
    graph.mode = "train"
    text = str(measure(graph))
    totals = {line.split()[0]: line.split()[1] for line in text.split("\n\n")[-1].splitlines()}
    assert (totals["params"], totals["MACs"], totals["activations"]) == ("16", "≥16", "8")
    assert "Mystery (Mystery): there is no rule for Mystery" in text
    assert "train mode" in text
    assert "The batch counts as 1." in text


@given(
    st.text(min_size=1) | st.sampled_from(["層" * 90, "a" * 300, "\x1b[2J\x07", "[bold]x"]),
    st.sampled_from([60, 80, 100, 160]),
    st.sampled_from(["utf-8", "ascii", "cp1252"]),
    st.sampled_from([View(), View(top=5), View(sort="activation_bytes")]),
)
def test_any_name_fits_any_screen(name, width, encoding, view):
    graph = stack(2, head=name)
    graph.title = name
    graph.notes.append(name)
    text = plain(render(measure(graph, values=True), Screen(width, 40, encoding), view))
    for line in text.encode(encoding).decode(encoding).split("\n"):
        assert line.isprintable()
        visible = (c for c in line if unicodedata.category(c) not in ("Mn", "Me", "Mc"))
        assert sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in visible) <= width


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (count_text(999), "999"),
        (count_text(999_500), "1.00M"),
        (count_text(25_557_032), "25.6M"),
        (count_text(9_996), "10.0K"),
        (bytes_text(1023), "1.00 KiB"),
        (bytes_text(102_228_128), "97.5 MiB"),
        (share_text(1, 10**6), "<0.1%"),
        (share_text(10**6 - 1, 10**6), "99.9%"),
        (share_text(0, 0), ""),
        (bar(1, 4, 10), "██▌"),
    ],
)
def test_numbers(text, expected):
    assert text == expected


def test_an_open_input_asks_for_its_shape_and_not_for_a_run_that_would_fail():
    builder, x = start(1, UNKNOWN, 4)
    text = str(measure(finish(builder, dense(builder, x, ("fc",), 3))))
    assert "The input x has an open size. Give --shape" in text
    assert "--values" not in text
