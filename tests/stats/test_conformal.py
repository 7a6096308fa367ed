import numpy as np
import pytest
from numpy.random import default_rng

from benchmarks import simulate_calibrate as sim
from jevoss.commands.calibrate.temperatures import check_sets, conformal_cutoffs
from jevoss.policy.calibration import conformal_set, parse_calibration


@pytest.mark.parametrize("questions", [1, 5])
def test_conformal_sets_reach_their_coverage_on_new_items(questions):
    levels = sim.conformal_trials(120, questions, 9, 40)
    assert list(levels) == ["0.8", "0.9", "0.95", "0.99"]
    assert all(-0.01 < share - float(level) < 0.02 for level, share in levels.items())


def test_a_cutoff_is_the_textbook_quantile_and_repeated_questions_add_nothing():
    one, five = (sim.choices(default_rng(4), 50, [1], questions=n) for n in (1, 5))
    scores = np.sort(1 - one.dists.pick(one.gold))
    expected = {"0.8": scores[40], "0.9": scores[45], "0.95": scores[48]}
    assert conformal_cutoffs(one) == pytest.approx(expected)
    assert conformal_cutoffs(five) == pytest.approx(expected)


def test_the_sets_that_are_measured_are_those_that_are_served():
    answers = sim.choices(default_rng(5), 200, [1], 2)
    q = conformal_cutoffs(answers)["0.9"]
    rows = answers.dists.flat().reshape(-1, 4).tolist()
    calibration = parse_calibration({"conformal": {"default": {"0.9": q}}})
    sets = [conformal_set(calibration, "choice", None, "0123", p, 0.9)[0] for p in rows]
    measured = check_sets(answers, np.full(200, q))
    assert measured.size == pytest.approx(np.mean([len(s) for s in sets]))
    hits = [str(gold) in s for gold, s in zip(answers.gold, sets, strict=True)]
    assert measured.coverage.value == pytest.approx(np.mean(hits))
