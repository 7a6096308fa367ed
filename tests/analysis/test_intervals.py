import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jevoss.analysis.intervals import FIXED, Level, difference, mean
from jevoss.analysis.reliability import bin_of, ece
from jevoss.analysis.significance import counts_by_item, p_value


def rate(k, n, repeat=1, level=FIXED):
    return mean(np.repeat(np.arange(n) < k, repeat), np.repeat(np.arange(n), repeat), level, "")


@pytest.mark.parametrize(("k", "n"), [(0, 100), (4, 30), (455, 500), (100, 100)])
def test_a_rate_has_wilsons_interval(k, n):
    expected = stats.binomtest(k, n).proportion_ci(method="wilson")
    assert (rate(k, n)["low"], rate(k, n)["high"]) == pytest.approx(expected, abs=1e-9)


def test_five_copies_of_each_answer_add_no_certainty():
    assert rate(20, 100, repeat=5) == pytest.approx(rate(20, 100) | {"n": 500})


def test_independent_questions_add_certainty():
    hits = np.random.default_rng(0).random(500) < 0.5
    found = mean(hits, np.repeat(np.arange(100), 5), FIXED, "")
    assert 0.085 < found["high"] - found["low"] < 0.11


@pytest.mark.parametrize("n", [30, 100, 400])
def test_exact_coverage_holds_near_zero(n):
    bounds = np.array([(e["low"], e["high"]) for e in (rate(k, n) for k in range(n + 1))])
    truths = np.linspace(0.0005, 0.5, 1000)[:, None]
    covered = (bounds[:, 0] <= truths) & (truths <= bounds[:, 1])
    coverage = (stats.binom.pmf(np.arange(n + 1), n, truths) * covered).sum(axis=1)
    # A count is discrete, so coverage has narrow dips. Plain Wilson's deepest, near 0, is 84%.
    assert coverage.min() >= 0.92
    assert np.quantile(coverage, 0.02 if n >= 100 else 0.05) >= 0.93
    assert coverage.mean() >= 0.948


def test_no_difference_seen_is_not_no_difference():
    same = np.arange(100) < 80
    found = difference(same, same, np.arange(100), FIXED, "")
    assert (found["low"], found["value"], found["high"]) == pytest.approx((-0.037, 0, 0.037), abs=0.001)


@pytest.mark.parametrize(("gain", "loss"), [(0.01, 0), (0.2, 0.03), (0.1, 0.1)])
def test_differences_cover_the_truth(gain, loss):
    rng, held = np.random.default_rng(0), 0
    for draw in rng.random((500, 100)):
        found = difference(draw < gain, draw > 1 - loss, np.arange(100), FIXED, "")
        held += found["low"] <= gain - loss <= found["high"]
    assert held / 500 >= 0.93


def test_skewed_scores_cover_the_truth():
    rng, held, truth = np.random.default_rng(0), 0, 0.03 * 1.9 + 0.97 * 0.02
    for draw in rng.random((500, 100)):
        found = mean(np.where(draw < 0.03, 1.9, 0.02), np.arange(100), FIXED, "", top=2)
        held += found["low"] <= truth <= found["high"]
    assert held / 500 >= 0.93


def test_a_sequential_interval_holds_at_every_look():
    rng, looks, missed = np.random.default_rng(0), (10, 20, 40, 60, 90, 130, 200, 300, 400), {False: 0, True: 0}
    for counts in np.cumsum(rng.random((200, 400)) < 0.2, axis=1):
        for sequential in missed:
            found = [rate(counts[n - 1], n, level=Level(sequential=sequential)) for n in looks]
            missed[sequential] += any(not e["low"] <= 0.2 <= e["high"] for e in found)
    assert missed[True] / 200 <= 0.05 < missed[False] / 200


def test_bins_are_closed_on_the_right():
    assert bin_of(np.array([0.7, 0.7000000000000001, 0.0, 1.0, 0.91, 0.3])).tolist() == [6, 6, 0, 9, 9, 2]
    found, _ = ece(np.array([1.0, 0.94, 0.91]), np.array([False, True, True]), np.arange(3), FIXED, "")
    assert found["value"] == pytest.approx(0.2833, abs=1e-4)


@pytest.mark.parametrize("gap", [0, 0.02, 0.15])
def test_the_ece_interval_allows_for_its_bias(gap):
    rng, found = np.random.default_rng(0), []
    for probability in rng.uniform(0.5, 1, (150, 100)):
        found.append(ece(probability, rng.random(100) < probability - gap, np.arange(100), FIXED, ""))
    assert np.mean([e["low"] <= gap <= e["high"] for e, _ in found]) >= 0.93
    if gap == 0:
        shown, floor = np.mean([[e["value"] for e in pair] for pair in found], axis=0)
        assert floor == pytest.approx(shown, rel=0.1)


def test_a_calibrated_model_stays_in_its_range_when_an_items_answers_err_together():
    rng, item, inside = np.random.default_rng(0), np.repeat(np.arange(30), 20), 0
    for probability in rng.uniform(0.5, 1, (200, len(item))):
        found, floor = ece(probability, rng.random(30)[item] < probability, item, FIXED, "")
        inside += floor["low"] <= found["value"] <= floor["high"]
    assert inside / 200 >= 0.92


def test_eight_items_cannot_rule_out_a_rate_of_three_in_ten():
    # Were 30% of items wrong on all five questions, eight items would show none of them more than 5% of the time.
    assert stats.binom.pmf(0, 8, 0.3) > 0.05
    assert 0.3 < mean(np.arange(40) < 1, np.repeat(np.arange(8), 5), FIXED, "")["high"] < 0.35


@given(st.integers(0, 30), st.integers(0, 30), st.integers(1, 30))
def test_one_variant_of_one_question_is_mcnemars_exact_test(b, c, same):
    n = b + c + same
    bad, control = np.arange(n) < b, np.arange(n) >= b + same
    counts = counts_by_item(np.arange(n), np.zeros(n, int), np.arange(n), bad, control)
    expected = stats.binomtest(b, b + c, alternative="greater").pvalue if b + c else 1
    assert p_value(counts, False) == pytest.approx(expected)


@given(st.lists(st.lists(st.integers(0, 5), min_size=3, max_size=3), min_size=1, max_size=5))
def test_the_p_value_is_that_of_drawing_each_control_by_lot(rows):
    totals = [sum(drawn) for drawn in itertools.product(*rows)]
    expected = np.mean([total <= sum(row[0] for row in rows) for total in totals])
    assert p_value(np.array(rows, float), False) == pytest.approx(expected)


def test_many_items_get_the_same_p_value_from_the_normal_limit():
    counts = np.array([[0, 1]] * 1550 + [[1, 0]] * 1450, float)
    assert p_value(counts, False) == pytest.approx(stats.binomtest(1550, 3000, alternative="greater").pvalue, rel=0.01)


def test_variants_that_cover_other_decisions_are_not_pooled():
    flags = np.array([True, True]), np.array([False, False])
    counts = counts_by_item(np.zeros(2, int), np.array([0, 1]), np.array([5, 6]), *flags)
    np.testing.assert_equal(counts, [[0, 1, np.nan]])


def test_the_sequential_p_value_survives_repeated_looks():
    rng = np.random.default_rng(0)
    runs = (rng.random((200, 300, 3)) < 0.15).astype(float)
    alarms = [any(p_value(run[:n], True) <= 0.05 for n in range(10, 301, 20)) for run in runs]
    assert np.mean(alarms) <= 0.05
