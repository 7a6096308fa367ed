import numpy as np
import pytest

from jevoss.stats.reliability import CalibrationError, bin_of


def test_bins_are_closed_on_the_right():
    assert bin_of(np.array([0.7, 0.7000000000000001, 0.0, 1.0, 0.91, 0.3])).tolist() == [6, 6, 0, 9, 9, 2]
    interval = CalibrationError(np.array([1.0, 0.94, 0.91]), np.array([False, True, True]), np.arange(3)).estimate()
    assert interval.value == pytest.approx(0.2833, abs=1e-4)


@pytest.mark.parametrize("gap", [0, 0.02, 0.15])
def test_the_ece_interval_allows_for_its_bias(gap):
    rng, intervals = np.random.default_rng(0), []
    for probability in rng.uniform(0.5, 1, (150, 100)):
        error = CalibrationError(probability, rng.random(100) < probability - gap, np.arange(100))
        intervals.append((error.estimate(), error.if_calibrated()))
    assert np.mean([e.low <= gap <= e.high for e, _ in intervals]) >= 0.93
    if gap == 0:
        shown, floor = np.mean([[e.value for e in pair] for pair in intervals], axis=0)
        assert floor == pytest.approx(shown, rel=0.1)


def test_a_calibrated_model_stays_in_its_range_when_an_items_answers_err_together():
    rng, item, inside = np.random.default_rng(0), np.repeat(np.arange(30), 20), 0
    for probability in rng.uniform(0.5, 1, (200, len(item))):
        error = CalibrationError(probability, rng.random(30)[item] < probability, item)
        interval, floor = error.estimate(), error.if_calibrated()
        inside += floor.low <= interval.value <= floor.high
    assert inside / 200 >= 0.92
