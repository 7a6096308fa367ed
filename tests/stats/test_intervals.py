import numpy as np
import pytest
from msgspec.structs import astuple
from scipy import stats

from jevoss.stats.intervals import FIXED, Level, difference, mean
from jevoss.stats.reliability import CalibrationError, auroc, coverage_at


def rate(k, n, repeat=1, level=FIXED):
    return mean(np.repeat(np.arange(n) < k, repeat), np.repeat(np.arange(n), repeat), level)


@pytest.mark.parametrize(("k", "n"), [(0, 100), (4, 30), (455, 500), (100, 100)])
def test_a_rate_has_wilsons_interval(k, n):
    expected = stats.binomtest(k, n).proportion_ci(method="wilson")
    assert (rate(k, n).low, rate(k, n).high) == pytest.approx(expected, abs=1e-9)


def test_five_copies_of_each_answer_add_no_certainty():
    assert astuple(rate(20, 100, repeat=5)) == pytest.approx((*astuple(rate(20, 100))[:3], 500))


def test_independent_questions_add_certainty():
    hits = np.random.default_rng(0).random(500) < 0.5
    interval = mean(hits, np.repeat(np.arange(100), 5))
    assert 0.085 < interval.high - interval.low < 0.11


@pytest.mark.parametrize("n", [30, 100, 400])
def test_exact_coverage_holds_near_zero(n):
    bounds = np.array([(e.low, e.high) for e in (rate(k, n) for k in range(n + 1))])
    truths = np.linspace(0.0005, 0.5, 1000)[:, None]
    covered = (bounds[:, 0] <= truths) & (truths <= bounds[:, 1])
    coverage = (stats.binom.pmf(np.arange(n + 1), n, truths) * covered).sum(axis=1)
    # A count is discrete, so coverage has narrow dips. Plain Wilson's deepest, near 0, is 84%.
    assert coverage.min() >= 0.92
    assert np.quantile(coverage, 0.02 if n >= 100 else 0.05) >= 0.93
    assert coverage.mean() >= 0.948


def test_no_difference_seen_is_not_no_difference():
    same = np.arange(100) < 80
    interval = difference(same, same, np.arange(100))
    assert (interval.low, interval.value, interval.high) == pytest.approx((-0.037, 0, 0.037), abs=0.001)


@pytest.mark.parametrize(("gain", "loss"), [(0.01, 0), (0.2, 0.03), (0.1, 0.1)])
def test_differences_cover_the_truth(gain, loss):
    rng, held = np.random.default_rng(0), 0
    for draw in rng.random((500, 100)):
        interval = difference(draw < gain, draw > 1 - loss, np.arange(100))
        held += interval.low <= gain - loss <= interval.high
    assert held / 500 >= 0.93


def test_skewed_scores_cover_the_truth():
    rng, held, truth = np.random.default_rng(0), 0, 0.03 * 1.9 + 0.97 * 0.02
    for draw in rng.random((500, 100)):
        interval = mean(np.where(draw < 0.03, 1.9, 0.02), np.arange(100), upper=2)
        held += interval.low <= truth <= interval.high
    assert held / 500 >= 0.93


def test_a_sequential_interval_holds_at_every_look():
    rng, looks, missed = np.random.default_rng(0), (10, 20, 40, 60, 90, 130, 200, 300, 400), {False: 0, True: 0}
    for counts in np.cumsum(rng.random((200, 400)) < 0.2, axis=1):
        for sequential in missed:
            intervals = [rate(counts[n - 1], n, level=Level(sequential=sequential)) for n in looks]
            missed[sequential] += any(not e.low <= 0.2 <= e.high for e in intervals)
    assert missed[True] / 200 <= 0.05 < missed[False] / 200


def test_eight_items_cannot_rule_out_a_rate_of_three_in_ten():
    # Were 30% of items wrong on all five questions, eight items would show none of them more than 5% of the time.
    assert stats.binom.pmf(0, 8, 0.3) > 0.05
    assert 0.3 < mean(np.arange(40) < 1, np.repeat(np.arange(8), 5)).high < 0.35


@pytest.mark.parametrize(
    "estimate",
    [
        lambda p, right, cluster: mean(p, cluster),
        lambda p, right, cluster: difference(right, p > 0.7, cluster),
        lambda p, right, cluster: CalibrationError(p, right, cluster).estimate(),
        lambda p, right, cluster: auroc(p, right, cluster, FIXED),
        lambda p, right, cluster: coverage_at(0.2, p, right, cluster, FIXED),
    ],
)
def test_a_clusters_values_need_not_lie_together(estimate):
    rng = np.random.default_rng(0)
    cluster, probability = np.sort(rng.integers(0, 60, 300)) * 7, rng.uniform(0.5, 1, 300)
    columns, order = (probability, rng.random(420)[cluster] < probability, cluster), rng.permutation(300)
    assert astuple(estimate(*(column[order] for column in columns))) == pytest.approx(astuple(estimate(*columns)))
