"""Picking a sample of cases with known chances."""

import uuid

import numpy as np

from jevoss.analysis.table import Answers
from jevoss.runs.labels import Round
from jevoss.stats.arrays import Clusters, Flags, Floats, Ints

# Even a sure answer is taken to be wrong this often, which keeps the weights within a factor of about four.
_LEAST_ERROR = 0.02
# The most that an answer's chance rises because that answer is rare.
_MOST_RARITY = 2.0
# Of two runs, some cases on which they agree are picked too. Without those, neither run's accuracy could be known.
_AGREEING_SHARE = 0.1
_FEWEST_IN_STRATUM = 8


def pick_sample(
    answers: Answers, eligible: Flags, count: int, rng: np.random.Generator, differ: Flags, shows_answers: bool
) -> Round:
    """`differ` is where a second run gave another answer. The order is random, so the top of a sheet is fair too."""
    question, said = answers.decisions.classes.question_id[answers.question], answers.class_of(answers.label)
    count = min(count, int(eligible.sum()))
    agreeing = min(max(round(count * _AGREEING_SHARE), count > 1), int((eligible & ~differ).sum()))
    differing = min(count - agreeing, int((eligible & differ).sum()))
    chances = np.where(
        differ,
        inclusion_chances(np.ones(len(answers)), eligible & differ, differing),
        inclusion_chances(_spread(answers) * _rarity(question, said), eligible & ~differ, count - differing),
    )
    order = np.lexsort((rng.random(len(answers)), chances.round(3), said, question, differ))
    rows = rng.permutation(systematic_sample(chances * eligible, order, rng))
    # People sort a sheet by these before they fill in a part of it.
    strata = Clusters(differ.astype(np.int64)).index
    for key in (question, said + 1) if shows_answers else (question,):
        finer = Clusters(strata * (key.max() + 1) + key)
        large = (finer.sums(chances * eligible) >= _FEWEST_IN_STRATUM)[finer.index]
        strata = Clusters(np.where(large, finer.index + strata.max() + 1, strata)).index
    return Round(
        uuid.uuid4().hex,
        "sample",
        answers.decision[rows].tolist(),
        chances=np.bincount(answers.decision, chances.round(9)).tolist(),
        strata=np.bincount(answers.decision, strata).astype(int).tolist(),
    )


def _spread(answers: Answers) -> Floats:
    """The standard deviation that each probability implies, for Neyman's allocation."""
    known = answers.dists.known
    error = np.clip(1 - answers.stated, 0, 0.5 - _LEAST_ERROR) + _LEAST_ERROR
    spread: Floats = np.sqrt(error * (1 - error))
    spread[~known] = spread[known].mean() if known.any() else 1
    return spread


def _rarity(question: Ints, said: Ints) -> Floats:
    """A factor above 1 for an answer that is rarer than the typical one to its question."""
    questions = Clusters(question)
    classes = Clusters((said + 1) * len(questions) + questions.index)
    typical = questions.sizes / np.bincount(classes.shared(questions.index))
    rarity = np.sqrt(typical[questions.index] / classes.sizes[classes.index])
    return np.where(said >= 0, rarity.clip(1, _MOST_RARITY), 1)


def inclusion_chances(size: Floats, eligible: Flags, count: int) -> Floats:
    """Chances in proportion to `size`, as far as none passes 1, that add up to `count` over the `eligible` rows.

    Any other row gets the chance that it would have had.
    """
    ordered = np.sort(size[eligible])[::-1]
    if not count or count >= len(ordered):
        return np.full(len(size), float(count > 0))
    # With the `k` largest taken for certain, the rest share what is left.
    scales = (count - np.arange(count)) / np.cumsum(ordered[::-1])[::-1][:count]
    chances: Floats = np.minimum(size * scales[np.argmax(ordered[:count] * scales <= 1)], 1)
    return chances


def systematic_sample(chances: Floats, order: Ints, rng: np.random.Generator) -> Ints:
    """Exactly as many rows as the chances add up to, spread evenly along `order` (Madow, 1949)."""
    totals = np.cumsum(chances[order])
    count = round(float(totals[-1]))
    # The margins keep a rounding error from drawing a row twice, or one past the last.
    return order[np.searchsorted(totals, rng.uniform(1e-6, 1 - 1e-6) + np.arange(count))]
