"""Choosing the cases to label: a sample with known chances, or the labels most likely to be wrong."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jevoss.analysis.table import Answers
from jevoss.stats.arrays import Clusters, Flags, Floats, Ints
from jevoss.stats.sampling import inclusion_chances, systematic_sample

# Even a sure answer is taken to be wrong this often, which keeps the weights within a factor of about four.
_LEAST_ERROR = 0.02
# The most that an answer's chance rises because that answer is rare.
_MOST_RARITY = 2.0
# Of two runs, some cases on which they agree are picked too. Without those, neither run's accuracy could be known.
_AGREEING_SHARE = 0.1
_FEWEST_IN_STRATUM = 8


class Sample(NamedTuple):
    rows: Ints
    """In random order, so that the top of a sheet is a fair sample too."""
    chances: Floats
    strata: Ints


def pick_sample(
    answers: Answers, eligible: Flags, count: int, rng: np.random.Generator, differ: Flags | None, shown: bool
) -> Sample:
    """`differ` is where a second run gave another answer, and `shown` whether the sheet has the answers."""
    size, pool = _sizes(answers), np.zeros(len(answers), bool) if differ is None else differ
    count = min(count, int(eligible.sum()))
    agreeing = min(max(round(count * _AGREEING_SHARE), count > 1), int((eligible & ~pool).sum()))
    differing = min(count - agreeing, int((eligible & pool).sum()))
    chances = np.where(
        pool,
        inclusion_chances(np.ones(len(answers)), eligible & pool, differing),
        inclusion_chances(size, eligible & ~pool, count - differing),
    )
    question, said = answers.decisions.classes.question_id[answers.question], answers.class_of(answers.label)
    order = np.lexsort((rng.random(len(answers)), chances.round(3), said, question, pool))
    rows = rng.permutation(systematic_sample(chances * eligible, order, rng))
    # People sort a sheet by these before they fill in a part of it.
    strata = Clusters(pool.astype(np.int64)).index
    for key in (question, said + 1) if shown else (question,):
        finer = Clusters(strata * (key.max() + 1) + key)
        large = (finer.sums(chances * eligible) >= _FEWEST_IN_STRATUM)[finer.index]
        strata = Clusters(np.where(large, finer.index + strata.max() + 1, strata)).index
    return Sample(rows, chances, strata)


def _sizes(answers: Answers) -> Floats:
    """Neyman's allocation, by the standard deviation that each probability implies, with more for rare answers."""
    known = answers.dists.known
    error = np.clip(1 - answers.stated, 0, 0.5 - _LEAST_ERROR) + _LEAST_ERROR
    size = np.sqrt(error * (1 - error))
    size[~known] = size[known].mean() if known.any() else 1
    question = Clusters(answers.decisions.classes.question_id[answers.question])
    said = Clusters((answers.class_of(answers.label) + 1) * len(question) + question.index)
    typical = question.sizes / np.bincount(said.shared(question.index))
    rarity = np.sqrt(typical[question.index] / said.sizes[said.index])
    sizes: Floats = size * np.where(answers.label >= 0, np.clip(rarity, 1, _MOST_RARITY), 1)
    return sizes


def pick_suspects(runs: Sequence[Answers], eligible: Flags, count: int, seed: int) -> Ints:
    """The likeliest wrong first. Each of several runs has the same say, so that the recheck favours none."""
    from jevoss.analysis.labelling.suspects import suspicion

    score = np.fmax.reduce([suspicion(answers, seed) for answers in runs])
    rows = np.flatnonzero(eligible & ~np.isnan(score))
    return rows[np.argsort(-score[rows], kind="stable")[:count]]
