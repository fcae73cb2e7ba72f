from tests.support import require

require("torch")
require("onnxruntime")

from tests.compare.mutation.trials import figures, trial  # noqa: E402

SEEDS = range(30)


def test_no_verdict_is_false_and_faults_are_located(tmp_path):
    outcomes = [outcome for seed in SEEDS for outcome in trial(seed, tmp_path)]
    assert [each for each in outcomes if each.is_wrong] == []
    counts = figures(outcomes)
    assert counts["faithful: same"] >= 0.9 * len(SEEDS)
    assert counts["faulty"] >= 0.8 * len(SEEDS)
    assert counts["faulty, and hidden on the example"] >= 3
    assert counts["faulty, and located"] >= 0.95 * counts["faulty"]
