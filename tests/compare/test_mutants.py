import pytest

from tests.compare.mutants import figures


@pytest.mark.parametrize("static", [False, True])
def test_every_mutant_is_caught_and_nearly_all_are_located(static):
    counts = figures(200, static=static)
    assert counts["unchanged: same"] == 200
    assert counts["mutant: same"] == 0
    assert counts["mutant: different"] > 180
    assert counts["located"] >= 0.95 * (counts["located"] + counts["not located"])
