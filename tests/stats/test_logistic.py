import math

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from jevoss.stats.logistic import fit_logistic, log_softmax


def logits(fit, x, features):
    return fit.scales[0] * x + features @ fit.weights.T + fit.bias


def drawn(rng, logits):
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def test_without_logits_of_its_own_it_is_scikit_learns_regression():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(400, 5))
    features = (features - features.mean(axis=0)) / (features - features.mean(axis=0)).std()
    gold = drawn(rng, features @ rng.normal(size=(5, 3)) + [1, 0, -1])
    x = np.zeros((400, 3))
    ours = fit_logistic(x[np.newaxis], features, gold, 2, 1e-9)
    reference = LogisticRegression(C=0.5, tol=1e-8).fit(features, gold)
    assert np.exp(log_softmax(logits(ours, x, features))) == pytest.approx(reference.predict_proba(features), abs=0.01)


def test_it_finds_a_known_scale_and_bias():
    rng = np.random.default_rng(1)
    x = rng.normal(1, 3, size=(20_000, 3)) + np.array([2, 0, 0])
    fit = fit_logistic(x[np.newaxis], x[:, :0], drawn(rng, 0.5 * x + [0, 1, -1]), 1)
    assert fit.scales == pytest.approx([0.5], abs=0.02)
    assert fit.bias - fit.bias[0] == pytest.approx([0, 1, -1], abs=0.08)


def test_a_scale_alone_changes_no_answer_even_of_a_model_that_is_always_wrong():
    x = np.random.default_rng(2).normal(size=(50, 2))
    fit = fit_logistic(x[np.newaxis], x[:, :0], x.argmin(axis=1), 1, math.inf)
    assert (logits(fit, x, x[:, :0]).argmax(axis=1) == x.argmax(axis=1)).all()
