import numpy as np
import pytest

from jevoss.policy.rule import ClassCalibration
from jevoss.protocol import Answer
from jevoss.stats.logistic import fit_vector_scaling

LABELS = ("a", "b", "c")


def test_it_recovers_the_calibration_that_drew_the_labels():
    rng, true = np.random.default_rng(0), ClassCalibration(1e-9, (2, 0.7, 1), (-1, 0, 0.5), {"a": (0, 0.1, 0)})
    stated = rng.dirichlet([0.3] * 3, 6000)
    truth = np.array([true.apply(LABELS, Answer("a", tuple(row))).probs for row in stated.tolist()])
    gold = (rng.random((len(truth), 1)) > truth.cumsum(axis=1)[:, :2]).sum(axis=1)
    fit = fit_vector_scaling(np.log(np.maximum(stated, 1e-9)), gold, [0])
    assert fit.scales == pytest.approx(true.scales, rel=0.2)
    assert fit.bias - fit.bias[1] == pytest.approx(true.bias, abs=0.25)
    assert fit.hidden[:, 0] == pytest.approx(true.hidden["a"], abs=0.02)


@pytest.mark.parametrize("logs", [np.zeros((20, 3)), np.tile([0, -20.0, -20], (20, 1))])
def test_one_answer_and_one_label_give_a_finite_fit(logs):
    assert all(np.isfinite(part).all() for part in fit_vector_scaling(logs, np.zeros(20, int), [1]))
