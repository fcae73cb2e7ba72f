import pytest

from tests.compare.mutants import figures, trial


def test_every_mutant_is_caught_and_nearly_all_are_located():
    counts = figures(150)
    assert counts["unchanged: same"] == 150
    assert (counts["mutant: same"], counts["mutant: undecided"]) == (0, 0)
    assert counts["mutant: different"] > 135
    assert counts["located"] >= 0.95 * counts["mutant: different"]


@pytest.mark.parametrize("seed", [1072, 1419, 1506])
def test_hard_cases(seed):
    """A fault behind a maximum that random probes never win, and a layer's bias just before a softmax."""
    assert list(trial(seed))[:2] == ["unchanged: same", "mutant: different"]


def test_without_a_run_some_are_undecided_but_none_is_wrong():
    counts = figures(100, static=True)
    assert (counts["unchanged: different"], counts["mutant: same"]) == (0, 0)
    assert min(counts["unchanged: same"], counts["mutant: different"]) > 80
