from dataclasses import replace
from math import comb

import numpy as np
import pytest
from numpy.random import default_rng

from jevoss.analysis import conformal, temperature
from jevoss.analysis.arrays import Dists
from jevoss.analysis.temperature import fit_temperature, tempered
from jevoss.analysis.threshold import certify, p_value, shortfall
from jevoss.calibration import conformal_set, temper


@pytest.mark.parametrize("truth", [0.5, 1, 2, 3])
@pytest.mark.parametrize("places", [9, 2])
def test_a_known_temperature_is_recovered(sim, truth, places):
    answers = sim.choices(default_rng(1), 4000, [truth], places, spread=1.2)
    assert fit_temperature(answers).temperature == pytest.approx(truth, rel=0.1)


def test_the_fit_has_the_least_loss_of_any_temperature_as_applied(sim):
    answers = sim.choices(default_rng(2), 1000, [2], 2)
    fit, rows = fit_temperature(answers), answers.dists.flat().reshape(-1, 4).tolist()

    def loss(heat):
        return -sum(np.log(temper(p, heat, fit.floor)[gold]) for p, gold in zip(rows, answers.gold, strict=True))

    assert loss(fit.temperature) < min(loss(fit.temperature * 1.03), loss(fit.temperature / 1.03))


def test_tempering_arrays_agrees_with_tempering_one_reply(sim):
    answers = sim.choices(default_rng(3), 50, [3], 2)
    expected = [temper(row, 1.7, 0.002) for row in answers.dists.flat().reshape(-1, 4).tolist()]
    found = tempered(answers, np.tile([1.7, 0.002], (50, 1))).dists.flat()
    assert found == pytest.approx(np.ravel(expected), abs=1e-9)


def _always(sim, row, gold):
    answers = sim.choices(default_rng(0), len(gold), [1])
    answers.cases.gold = np.array(gold)
    return replace(answers, dists=Dists(np.tile(row, len(gold)), answers.dists.offset, answers.dists.size))


@pytest.mark.parametrize("row", [[0.7, 0.1, 0.1, 0.1], [1.0, 0, 0, 0]])
def test_a_model_that_is_never_wrong_gets_the_rule_of_succession(sim, row):
    fit = fit_temperature(_always(sim, row, [0] * 98))
    assert temper(row, fit.temperature, fit.floor)[0] == pytest.approx(99 / 100, abs=1e-3)


@pytest.mark.parametrize(
    ("row", "gold", "words"),
    [
        ([0.7, 0.1, 0.1, 0.1], [1, 2, 3] * 20, "chance"),
        ([0.25] * 4, [0] * 60, "same probability"),
        ([0.2503, 0.2499, 0.2499, 0.2499], [0] * 60, "too unsure"),
    ],
)
def test_a_fit_that_reaches_a_bound_has_failed(sim, row, gold, words):
    fit = fit_temperature(_always(sim, row, gold))
    assert (fit.status, fit.temperature) == ("failed", 1)
    assert words in fit.reason


def test_a_fit_that_does_not_converge_has_failed(sim, monkeypatch):
    monkeypatch.setattr(temperature, "_MOST_STEPS", 2)
    assert "converge" in fit_temperature(sim.choices(default_rng(0), 200, [2])).reason


@pytest.mark.parametrize("questions", [1, 5])
def test_conformal_sets_reach_their_coverage_on_new_items(sim, questions):
    levels = sim.conformal_trials(120, questions, 9, 40)
    assert list(levels) == ["0.8", "0.9", "0.95", "0.99"]
    assert all(-0.01 < share - float(level) < 0.02 for level, share in levels.items())


def test_a_cutoff_is_the_textbook_quantile_and_repeated_questions_add_nothing(sim):
    one, five = (sim.choices(default_rng(4), 50, [1], questions=n) for n in (1, 5))
    scores = np.sort(1 - one.dists.pick(one.gold))
    expected = {"0.8": scores[40], "0.9": scores[45], "0.95": scores[48]}
    assert conformal.cutoffs(one) == pytest.approx(expected)
    assert conformal.cutoffs(five) == pytest.approx(expected)


def test_the_sets_that_are_measured_are_those_that_are_served(sim):
    answers = sim.choices(default_rng(5), 200, [1], 2)
    q = conformal.cutoffs(answers)["0.9"]
    rows = answers.dists.flat().reshape(-1, 4).tolist()
    sets = [conformal_set({"conformal": {"default": {"0.9": q}}}, "choice", None, "0123", p, 0.9)[0] for p in rows]
    measured = conformal.check_sets(answers, {"0.9": np.full(200, q)})["0.9"]
    assert measured["size"] == pytest.approx(np.mean([len(s) for s in sets]))
    hits = [str(gold) in s for gold, s in zip(answers.gold, sets, strict=True)]
    assert measured["coverage"]["value"] == pytest.approx(np.mean(hits))


def test_the_threshold_keeps_its_promise_and_is_found_at_99_percent(sim):
    for name, world in sim.WORLDS.items():
        found, kept, _ = sim.threshold_trials(world, 500, 60)
        # Sixty samples of a promise that is kept 95% of the time.
        assert kept >= 0.9, name
        assert found >= 0.9 or not name.startswith("99%"), name


def test_the_line_on_calibrated_replies_keeps_its_promise_with_two_temperatures(sim):
    found, kept = sim.calibrated_trials(500, 40)
    assert found >= 0.8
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
def test_the_items_asked_for_are_usually_enough(sim, questions):
    world, rng = sim.World(sim.constant, sim.flat(0.97), questions), default_rng(0)
    item = np.repeat(np.arange(100), questions)
    why = shortfall(np.full(len(item), 0.9), item >= 3, item, 0.95)
    assert why["cause"] == "too_few_items"
    found = np.mean([certify(*world.draw(rng, 100 + why["more_items"]), 0.95) is not None for _ in range(100)])
    assert 0.65 < found < 0.98


@pytest.mark.parametrize(("wrong", "cause"), [(40, "not_accurate"), (12, "doubtful")])
def test_no_more_items_are_asked_for_when_they_would_not_help(wrong, cause):
    why = shortfall(np.full(200, 0.9), np.arange(200) >= wrong, np.arange(200), 0.95)
    assert (why["cause"], why["more_items"]) == (cause, None)
