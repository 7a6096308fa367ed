import numpy as np
import pytest
from scipy.stats import binom

from jevoss.stats.miss_rate import fewest_cases, independent_rows, loosest_step, most_misses


@pytest.mark.parametrize(("rate", "risk", "cases"), [(0.05, 0.05, 59), (0.01, 0.05, 299), (0.05, 0.025, 72)])
def test_the_fewest_cases_are_those_of_the_binomial_test(rate, risk, cases):
    assert fewest_cases(0, rate, risk) == cases
    assert [most_misses(n, rate, risk) for n in (0, cases - 1, cases)] == [-1, -1, 0]


@pytest.mark.parametrize("cases", [93, 500, 20_000])
def test_the_most_misses_agree_with_scipy(cases):
    misses = most_misses(cases, 0.05, 0.05)
    assert binom.cdf(misses, cases, 0.05) <= 0.05 < binom.cdf(misses + 1, cases, 0.05)
    assert fewest_cases(misses, 0.05, 0.05) <= cases < fewest_cases(misses + 1, 0.05, 0.05)


def test_every_row_is_as_likely_to_be_drawn_and_no_cluster_twice():
    cluster = np.random.default_rng(0).permutation(np.repeat(np.arange(200), [1, 4] * 100))
    draws = np.array([independent_rows(cluster, 4, seed) for seed in range(200)])
    assert max(np.bincount(cluster[drawn]).max() for drawn in draws) == 1
    for size in (0, 1):
        assert draws[:, cluster % 2 == size].mean() == pytest.approx(0.25, abs=0.01)


def test_rows_that_were_not_drawn_overrule_a_lucky_draw():
    cluster, drawn = np.repeat(np.arange(60), 2), np.arange(120) % 2 == 0
    missed_from = np.where(drawn, 9, 4)
    assert loosest_step(missed_from, 8, drawn, cluster, 0.05, 0.05) == 3
