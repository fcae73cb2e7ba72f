from tests.compare.mutants import figures


def test_every_mutant_is_caught_and_nearly_all_are_located():
    counts = figures(200)
    assert counts["unchanged: same"] == 200
    assert (counts["mutant: same"], counts["mutant: undecided"]) == (0, 0)
    assert counts["mutant: different"] > 180
    assert counts["located"] >= 0.95 * counts["mutant: different"]


def test_without_a_run_some_are_undecided_but_none_is_wrong():
    counts = figures(100, static=True)
    assert (counts["unchanged: different"], counts["mutant: same"]) == (0, 0)
    assert min(counts["unchanged: same"], counts["mutant: different"]) > 85
