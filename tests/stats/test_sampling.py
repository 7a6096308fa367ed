import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score, brier_score_loss, f1_score, recall_score, roc_auc_score

from jevoss.analysis.classes import ClassTable
from jevoss.analysis.measures import assisted_accuracy
from jevoss.analysis.metrics import metrics
from jevoss.commands.label.sampling import inclusion_chances, systematic_sample
from jevoss.policy.goals import Goals, Protection
from jevoss.stats.arrays import Distributions
from jevoss.stats.intervals import FIXED, equal_chance_rows, mean
from jevoss.stats.logistic import fit_logistic, fit_vector_scaling
from jevoss.stats.temperature import fit_temperature
from tests.support.acting import World, answers_of, fitted, population
from tests.support.picking import picked

WORLD = World(fraud=0.1, signal=2.3)


def log_of(world, rng, n):
    gold, _, stated = world.draw(rng, n)
    return answers_of(gold, stated)


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=40), st.integers(1, 50), st.integers(0, 99))
def test_a_sample_has_exactly_the_size_asked_for(sizes, count, seed):
    rng, everyone = np.random.default_rng(seed), np.ones(len(sizes), bool)
    rows = systematic_sample(inclusion_chances(np.array(sizes), everyone, count), rng.permutation(len(sizes)), rng)
    assert len(rows) == len(set(rows.tolist())) == min(count, len(sizes))


def test_rows_are_drawn_as_often_as_their_chances_say():
    rng = np.random.default_rng(0)
    chances = inclusion_chances(np.array([1.0, 1, 2, 4, 40, 3]), np.ones(6, bool), 3)
    assert chances == pytest.approx([2 / 11, 2 / 11, 4 / 11, 8 / 11, 1, 6 / 11])
    drawn = np.concatenate([systematic_sample(chances, np.arange(6), rng) for _ in range(3000)])
    assert np.bincount(drawn) / 3000 == pytest.approx(chances, abs=0.03)


def test_thinning_leaves_equal_chances():
    weight = np.repeat([1.0, 4.0], [8000, 2000])
    kept = equal_chance_rows(weight, np.arange(len(weight)))
    assert (kept[8000:].all(), kept[:8000].sum() / 2000) == (True, pytest.approx(1, abs=0.07))


def test_weighted_figures_agree_with_scikit_learn():
    answers = picked(log_of(WORLD, rng := np.random.default_rng(1), 2000), rng, (300,))
    x, figures = answers[answers.labelled], metrics(answers, 0.8, FIXED)
    weighted, shares = {"sample_weight": x.weight}, x.dists.flat().reshape(-1, 4)
    assert figures.balanced_accuracy.value == pytest.approx(balanced_accuracy_score(x.gold, x.label, **weighted))
    assert figures.macro_f1.value == pytest.approx(f1_score(x.gold, x.label, average="macro", **weighted))
    assert figures.auroc.value == pytest.approx(roc_auc_score(x.right, x.probability, **weighted))
    assert figures.brier.value == pytest.approx(brier_score_loss(x.gold, shares, **weighted))
    recalls = [each.recall.value for each in ClassTable(answers, FIXED).figures()["team"].values()]
    assert recalls == pytest.approx(recall_score(x.gold, x.label, average=None, **weighted))


def test_a_weight_of_three_fits_like_three_copies():
    gold, _, stated = World(fraud=0.25, signal=1.5, sharpen=2).draw(np.random.default_rng(2), 1500)
    copies = np.where(stated.argmax(axis=1) == gold, 1, 3)
    rows, logs = np.repeat(np.arange(len(gold)), copies), np.log(stated + 1e-9)

    def fits(rows, weight):
        dists = Distributions(stated.ravel(), 4 * rows, np.full(len(rows), 4))
        return [
            fit_temperature(dists, gold[rows], rows, weight).temperature,
            fit_logistic(logs[np.newaxis, rows], logs[rows][:, :0], gold[rows], 1, 1, weight).scales[0],
            fit_vector_scaling(logs[rows], gold[rows], [], weight).scales.mean(),
        ]

    assert fits(np.arange(len(gold)), copies * 1.0) == pytest.approx(fits(rows, None), rel=0.02)
    assert fits(np.arange(len(gold)), None) != pytest.approx(fits(rows, None), rel=0.2)


def test_intervals_from_picked_labels_cover_and_are_narrower_than_from_random_ones():
    rng, truth = np.random.default_rng(3), population(WORLD).answers.right.mean()
    ours, plain = [], []
    for _ in range(150):
        log = log_of(WORLD, rng, 1000)
        ours.append(assisted_accuracy(picked(log, rng, (120, 80), filled=0.5), FIXED))
        plain.append(mean(log.right[:100], log.group[:100]))
    assert np.mean([each.low <= truth <= each.high for each in ours]) >= 0.92
    assert sum(each.high - each.low for each in ours) < 0.92 * sum(each.high - each.low for each in plain)


def test_a_class_is_not_protected_by_picks_that_seldom_meet_its_misses():
    """The model is sure of the cases that it is blind to, so those are picked least often."""
    world, rng = World(fraud=0.2, signal=3.5, blind=0.16), np.random.default_rng(4)
    goals = Goals(protect=(Protection("team", "Fraud", 0.1),))
    rules = [fitted(picked(log_of(world, rng, 3000), rng, (900,)), goals, seed)[0] for seed in range(20)]
    assert sum(population(world).missed(rule) > 0.1 for rule in rules) <= 2
