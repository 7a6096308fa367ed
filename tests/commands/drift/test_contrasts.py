"""The statistics, against direct sums and independent references."""

import numpy as np
import pytest
from scipy import stats

from jevoss.commands.drift import contrasts as module
from jevoss.commands.drift.contrasts import Contrasts, Mix
from jevoss.commands.drift.periods import Contrast

TWO = [Contrast([0], [1])]


def independent(first, second):
    return Contrasts(np.arange(first + second), np.repeat([0, 1], [first, second]), TWO)


def test_the_interval_is_newcombes_for_independent_calls():
    # Example (a) of Newcombe (1998), method 10: 56/70 against 48/80.
    contrasts = independent(80, 70)
    estimate = contrasts.estimate(contrasts.shift(np.append(np.arange(80) < 48, np.arange(70) < 56)), 0)
    assert (estimate.value, estimate.low, estimate.high) == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)


def test_independent_calls_get_pearsons_test():
    values = np.append(np.arange(1000) < 200, np.arange(1000) < 280)
    pearson = stats.chi2_contingency([[200, 800], [280, 720]], correction=False).statistic
    assert independent(1000, 1000).shift(values).score[0] ** 2 == pytest.approx(pearson)


def test_days_that_vary_much_get_about_students_test_of_their_means():
    rng, day = np.random.default_rng(0), np.repeat(np.arange(28), 500)
    share = 0.3 + 0.1 * (np.arange(28) >= 14) + np.resize([1, -1, -1, 1], 28) * rng.uniform(0, 0.15, 28)
    values = rng.random(len(day)) < share[day]
    student = stats.ttest_ind(*values.reshape(2, 14, -1).mean(axis=2))
    shift = Contrasts(np.arange(len(day)), day // 14, TWO, day * 86400 + rng.uniform(0, 86400, len(day))).shift(values)
    # It is a little more cautious, since 28 days cannot rule out that neighbours are alike.
    assert 0.85 < shift.score[0] / stats.norm.isf(student.pvalue / 2) < 1


def test_the_error_is_at_least_the_direct_sum_over_groups_that_span_periods(monkeypatch):
    monkeypatch.setattr(module, "_BLOCK_ROWS", 20)
    rng = np.random.default_rng(0)
    group, period = rng.integers(0, 60, 600), rng.integers(0, 4, 600)
    # A change that differs by group makes the cluster-robust variance the larger one.
    code = (rng.random(600) < np.where(period < 2, 0.3, group % 2)).astype(np.int64)
    contrasts = [Contrast([0, 1], [2, 3]), Contrast([0], [2, 3])]
    shift = Contrasts(group, period, contrasts).shift(code)
    mean = np.mean([code[group == g].mean() for g in np.unique(group)])
    for at, contrast in enumerate(contrasts):
        before, after = (np.isin(period, side) for side in contrast)
        weight = after / after.sum() - before / before.sum()
        assert shift.change[at] == pytest.approx(weight @ code)
        assert shift.error[at] == pytest.approx(np.linalg.norm(np.bincount(group, weight * (code - mean))))


@pytest.mark.parametrize("sizes", [(10**5, 0), (90_000, 700), (500, 30_000)])
def test_one_group_is_never_significant_alone(sizes):
    group = np.concatenate([np.zeros(sizes[0], int), np.arange(1, 301), np.zeros(sizes[1], int), np.arange(301, 601)])
    period = np.repeat([0, 1], [sizes[0] + 300, sizes[1] + 300])
    assert abs(Contrasts(group, period, TWO).shift((group == 0) | (group % 5 == 1)).score[0]) < 1.2


def test_a_small_window_without_events_is_neither_significant_nor_certain():
    contrasts = independent(5000, 20)
    shift = contrasts.shift(np.arange(5020) < 250)
    assert abs(shift.score[0]) < 1.1
    assert contrasts.estimate(shift, 0).high > 0.1


@pytest.mark.parametrize("degrees", [1, 3, 20, 76])
@pytest.mark.parametrize("tail", [1e-2, 1e-4])
def test_the_chi_square_quantile_is_close_and_errs_high(tail, degrees):
    mix = Mix([independent(2, 2).shift(np.arange(4) % 2)], degrees)
    assert 0.99 <= mix.critical(tail) ** 2 / stats.chi2.isf(tail, degrees) <= 1.08


def test_groups_that_favour_the_same_classes_lower_the_degrees_of_freedom():
    rng = np.random.default_rng(0)
    group = np.arange(20_000) // 200
    code = rng.integers(0, 10, 20_000) + 10 * (group % 2)
    assert independent(10_000, 10_000).degrees_of_freedom(code) == pytest.approx(19, abs=0.1)
    assert Contrasts(group, group // 50, TWO).degrees_of_freedom(code) < 2


def test_noise_in_many_classes_is_not_counted_as_distance():
    rng, contrasts = np.random.default_rng(0), independent(20_000, 20_000)
    mixes = [
        Mix([contrasts.shift(codes == code) for code in range(77)], 76) for codes in rng.integers(0, 77, (3, 40_000))
    ]
    assert np.mean([np.abs(mix.changes).sum() / 2 for mix in mixes]) > 0.03
    assert np.mean([mix.change for mix in mixes]) < 0.012
