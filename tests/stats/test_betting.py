import math

import numpy as np
import pytest

from jevoss.stats.significance import log_e_value


def drawn(rng, clusters, win_chance):
    """Each cluster has trials of its own size, and either all trials of a cluster win together or each by itself."""
    trials = rng.integers(1, 4, clusters)
    cluster = np.repeat(np.arange(clusters), trials)
    together = (rng.random(clusters) < 0.5)[cluster]
    won = np.where(together, (rng.random(clusters) < win_chance)[cluster], rng.random(len(cluster)) < win_chance)
    trial = np.repeat(np.arange(len(cluster)), rng.integers(1, 5, len(cluster)))
    return won[trial], ~won[trial], trial, cluster[trial]


@pytest.mark.parametrize("odds", [1, 2])
def test_the_e_value_has_mean_one_under_the_null_hypothesis(odds):
    rng = np.random.default_rng(0)
    values = [math.exp(log_e_value(*drawn(rng, 3, 1 / (1 + odds)), odds=odds)) for _ in range(3000)]
    assert 0.9 < np.mean(values) < 1.05


def test_evidence_grows_with_an_effect():
    assert log_e_value(*drawn(np.random.default_rng(0), 40, 0.8), odds=2) > math.log(1000)


def test_copies_within_a_cluster_add_no_evidence():
    wins, rows = np.ones(50, bool), np.arange(50)
    assert log_e_value(wins, ~wins, rows, rows % 5) == pytest.approx(
        log_e_value(wins[:5], ~wins[:5], rows[:5], rows[:5])
    )
