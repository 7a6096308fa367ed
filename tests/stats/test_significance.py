import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jevoss.stats.significance import counts_by_cluster, p_value


@given(st.integers(0, 30), st.integers(0, 30), st.integers(1, 30))
def test_one_variant_of_one_question_is_mcnemars_exact_test(b, c, same):
    n = b + c + same
    bad, control = np.arange(n) < b, np.arange(n) >= b + same
    counts = counts_by_cluster(np.arange(n), np.zeros(n, int), np.arange(n), bad, control)
    expected = stats.binomtest(b, b + c, alternative="greater").pvalue if b + c else 1
    assert p_value(counts, False) == pytest.approx(expected)


@given(st.lists(st.lists(st.integers(0, 5), min_size=3, max_size=3), min_size=1, max_size=5))
def test_the_p_value_is_that_of_drawing_each_control_at_random(rows):
    totals = [sum(drawn) for drawn in itertools.product(*rows)]
    expected = np.mean([total <= sum(row[0] for row in rows) for total in totals])
    assert p_value(np.array(rows, float), False) == pytest.approx(expected)


def test_many_items_get_the_same_p_value_from_the_normal_limit():
    counts = np.array([[0, 1]] * 1550 + [[1, 0]] * 1450, float)
    assert p_value(counts, False) == pytest.approx(stats.binomtest(1550, 3000, alternative="greater").pvalue, rel=0.01)


def test_variants_that_cover_other_decisions_are_not_pooled():
    flags = np.array([True, True]), np.array([False, False])
    counts = counts_by_cluster(np.zeros(2, int), np.array([0, 1]), np.array([5, 6]), *flags)
    np.testing.assert_equal(counts, [[0, 1, np.nan]])


def test_the_sequential_p_value_survives_repeated_looks():
    rng = np.random.default_rng(0)
    runs = (rng.random((200, 300, 3)) < 0.15).astype(float)
    alarms = [any(p_value(run[:n], True) <= 0.05 for n in range(10, 301, 20)) for run in runs]
    assert np.mean(alarms) <= 0.05
