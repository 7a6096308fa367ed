from dataclasses import replace

import numpy as np
import pytest
from numpy.random import default_rng

from benchmarks import simulate_calibrate as sim
from jevoss.policy.calibration import temper
from jevoss.results.fit_messages import FitReason
from jevoss.stats.arrays import Distributions
from jevoss.stats.temperature import temper_rows


@pytest.mark.parametrize("truth", [0.5, 1, 2, 3])
@pytest.mark.parametrize("places", [9, 2])
def test_a_known_temperature_is_recovered(truth, places):
    answers = sim.choices(default_rng(1), 4000, [truth], places, spread=1.2)
    assert sim.fit(answers).temperature == pytest.approx(truth, rel=0.1)


def test_the_fit_has_the_least_loss_of_any_temperature_as_applied():
    answers = sim.choices(default_rng(2), 1000, [2], 2)
    fit, rows = sim.fit(answers), answers.dists.flat().reshape(-1, 4).tolist()

    def loss(heat):
        return -sum(np.log(temper(p, heat, fit.floor)[gold]) for p, gold in zip(rows, answers.gold, strict=True))

    assert loss(fit.temperature) < min(loss(fit.temperature * 1.03), loss(fit.temperature / 1.03))


def test_tempering_arrays_agrees_with_tempering_one_reply():
    answers = sim.choices(default_rng(3), 50, [3], 2)
    expected = [temper(row, 1.7, 0.002) for row in answers.dists.flat().reshape(-1, 4).tolist()]
    tempered = temper_rows(answers.dists, np.tile([1.7, 0.002], (50, 1))).flat()
    assert tempered == pytest.approx(np.ravel(expected), abs=1e-9)


def _always(row, gold):
    answers = sim.choices(default_rng(0), len(gold), [1])
    answers.decisions.gold = np.array(gold)
    return replace(answers, dists=Distributions(np.tile(row, len(gold)), answers.dists.offset, answers.dists.size))


@pytest.mark.parametrize("row", [[0.7, 0.1, 0.1, 0.1], [1.0, 0, 0, 0]])
def test_a_model_that_is_never_wrong_gets_the_rule_of_succession(row):
    fit = sim.fit(_always(row, [0] * 98))
    assert temper(row, fit.temperature, fit.floor)[0] == pytest.approx(99 / 100, abs=1e-3)


@pytest.mark.parametrize(
    ("row", "gold", "code"),
    [
        ([0.7, 0.1, 0.1, 0.1], [1, 2, 3] * 20, FitReason.TOO_SURE),
        ([0.25] * 4, [0] * 60, FitReason.UNIFORM),
        ([0.2503, 0.2499, 0.2499, 0.2499], [0] * 60, FitReason.TOO_UNSURE),
    ],
)
def test_a_fit_that_reaches_a_bound_has_failed(row, gold, code):
    fit = sim.fit(_always(row, gold))
    assert (fit.failure.code, fit.temperature) == (code, 1)
