"""Quick, seeded versions of benchmarks/simulate_drift.py."""

import numpy as np
import pytest

from benchmarks.simulate_drift import ROWS
from tests.support.traffic import FOUR, between, moved, window


def results(name, runs):
    (row,) = (row for row in ROWS if row.name == name)
    for seed in range(runs):
        yield row.result(row.windows(np.random.default_rng(seed)))


def drifted(name, runs):
    return sum(result.verdict == "drifted" for result in results(name, runs))


@pytest.mark.parametrize(
    "name",
    [
        "unchanged, 2 x 1,000",
        "unchanged, 5,000 and 50",
        "unchanged, 100 new customers a window",
        "unchanged, a few huge customers",
        "unchanged, 12 weeks, repeat customers",
        "unchanged, days vary, 14 each",
        "unchanged, 3 bursts",
        "unchanged, labels picked differently",
    ],
)
def test_unchanged_traffic_is_seldom_called_drifted(name):
    # A rate of 5% gives more than 4 of 30 in under 2% of seeds.
    assert drifted(name, 30) <= 4


def test_a_class_that_goes_from_20_to_28_percent_is_found_and_covered():
    runs = list(results("20% to 28%, 14 days each", 60))
    assert np.mean([any(change.label == "c0" for change in result.changes) for result in runs]) >= 0.8
    estimates = [next(m.estimate for m in result.measures if m.label == "c0") for result in runs]
    assert np.mean([estimate.low <= 0.08 <= estimate.high for estimate in estimates]) >= 0.9


def test_only_a_change_that_ended_is_dated_as_ended():
    def ended(name):
        return [each.span.has_passed for result in results(name, 8) for each in result.changes if each.label == "c0"]

    assert ended("20% to 28% from week 7 of 12") == [False] * 8
    assert sum(ended("20% to 28% in week 5 of 12 alone")) >= 5


@pytest.mark.parametrize(
    "name",
    [
        "20% to 28% slowly over 12 weeks",
        "77 classes move 10 points, 2 x 3,000",
        "20% to 35%, days vary a little",
        "20% to 40% in the last 3 of 7 days",
        "2.5% to none, 2 x 5,000",
        "94% to 82% right in the last 2 of 8 weeks",
    ],
)
def test_changes_that_no_plain_comparison_shows_are_found(name):
    assert drifted(name, 6) >= 4


def test_one_point_in_a_huge_log_is_significant_but_no_drift():
    (result,) = results("trivial: 20% to 21%, 2 x 100,000", 1)
    assert result.verdict == "no change shown"
    assert [(change.what, change.label) for change in result.small_changes][:1] == [("answers", "c0")]


def test_the_change_that_could_be_missed_is_found_in_most_logs():
    rng, even = np.random.default_rng(0), (0.45, 0.25, 0.15, 0.15)
    size = between(window(rng, 400, FOUR), window(rng, 400, FOUR, 1)).detectable.share
    runs = [between(window(rng, 400, even), window(rng, 400, moved(even, 0.45 + size), 1)) for _ in range(40)]
    assert 0.72 <= np.mean([result.verdict == "drifted" for result in runs]) < 0.98
