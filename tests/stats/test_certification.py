from math import comb

import numpy as np
import pytest
from numpy.random import default_rng

from benchmarks import simulate_calibrate as sim
from jevoss.stats.certification import best_attempt, certify, p_value


def test_the_threshold_keeps_its_promise_and_is_found_at_99_percent():
    for name, world in sim.WORLDS.items():
        certified, kept, _ = sim.threshold_trials(world, 500, 60)
        # Sixty samples of a promise that is kept 95% of the time.
        assert kept >= 0.9, name
        assert certified >= 0.9 or not name.startswith("99%"), name


def test_the_line_on_calibrated_replies_keeps_its_promise_with_two_temperatures():
    certified, kept = sim.calibrated_trials(500, 40)
    assert certified >= 0.8
    assert kept >= 0.9


@pytest.mark.parametrize("questions", [1, 5])
@pytest.mark.parametrize("items", [80, 500])
def test_the_exact_chance_of_a_false_promise_is_under_5_percent(items, questions):
    item = np.repeat(np.arange(items), questions)
    passing = [k for k in range(40) if certify(np.full(len(item), 0.9), item >= k, item, 0.95) is not None]
    assert 0 < sum(comb(items, k) * 0.05**k * 0.95 ** (items - k) for k in passing) <= 0.05


def test_one_question_an_item_gets_the_exact_binomial_test():
    expected = sum(comb(100, k) * 0.05**k * 0.95 ** (100 - k) for k in range(3))
    assert p_value(np.ones(100, int), (np.arange(100) < 2).astype(int), 1, 0.05, 0.05) == pytest.approx(expected)


@pytest.mark.parametrize(("items", "questions", "line"), [(59, 1, 0.9), (58, 1, None), (30, 5, None)])
def test_a_promise_takes_59_right_items_however_many_questions_they_have(items, questions, line):
    item = np.repeat(np.arange(items), questions)
    assert certify(np.full(len(item), 0.9), item >= 0, item, 0.95) == line


def test_the_threshold_separates_probabilities_that_differ_only_in_late_decimals():
    stated = np.repeat([0.99999, 0.99991], 150)
    assert certify(stated, (np.arange(300) < 150) | (np.arange(300) % 2 == 0), np.arange(300), 0.95) == 0.99999


@pytest.mark.parametrize("questions", [1, 5])
def test_the_items_asked_for_are_usually_enough(questions):
    world, rng = sim.World(sim.constant, sim.flat(0.97), questions), default_rng(0)
    item = np.repeat(np.arange(100), questions)
    why = best_attempt(np.full(len(item), 0.9), item >= 3, item, 0.95)
    assert why.cause == "too_few_items"
    certified = np.mean([certify(*world.draw(rng, 100 + why.more_clusters), 0.95) is not None for _ in range(100)])
    assert 0.65 < certified < 0.98


@pytest.mark.parametrize(("wrong", "cause"), [(40, "not_accurate"), (12, "doubtful")])
def test_no_more_items_are_asked_for_when_they_would_not_help(wrong, cause):
    why = best_attempt(np.full(200, 0.9), np.arange(200) >= wrong, np.arange(200), 0.95)
    assert (why.cause, why.more_clusters) == (cause, None)
