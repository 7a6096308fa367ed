"""Conformal sets: the options to keep so that the right one is among them a stated share of the time."""

from collections.abc import Iterable, Mapping

import numpy as np

from jevoss.analysis.arrays import Floats, Json, group_sizes, group_starts
from jevoss.analysis.intervals import FIXED, mean
from jevoss.analysis.table import Answers
from jevoss.analysis.temperature import Groups
from jevoss.protocol import PLACES

# As text, since JevAlt looks a level up by Python's `str(float)`.
LEVELS = ("0.8", "0.9", "0.95", "0.99")

Cutoffs = dict[str, dict[str, float]]
"""By group and level, the q of "keep each option with 1 - p <= q"."""


def cutoffs(answers: Answers) -> dict[str, float]:
    """The cutoff of each level that there are enough items for.

    This is conformal risk control (Angelopoulos et al., 2022), where an item's loss is the share of its questions
    whose set misses. With one question an item it is ordinary split conformal prediction.
    """
    sizes = group_sizes(answers.item)
    scores = (1 - answers.dists.pick(answers.gold)).round(PLACES)
    order = np.argsort(scores)
    covered = np.cumsum(np.repeat(1 / sizes, sizes)[order])
    places = {level: np.searchsorted(covered, (len(sizes) + 1) * float(level) - 1e-7) for level in LEVELS}
    return {level: float(scores[order[at]]) for level, at in places.items() if at < len(scores)}


def fit_sets(answers: Answers, among: Groups, keys: Iterable[str]) -> Cutoffs:
    """`answers` are tempered. A noul gets no set."""
    answers = answers[~among.rows(answers, "noul")]
    own = {key: answers[among.rows(answers, key)] for key in keys}
    return {key: levels for key, part in own.items() if len(part) and (levels := cutoffs(part))}


def cutoff_of_each(answers: Answers, among: Groups, fitted: Cutoffs, level: str) -> Floats:
    """NaN where an answer gets no set at this level."""
    each = np.full(len(answers), np.nan)
    for key, rows in among.served(answers, fitted).items():
        each[rows] = fitted[key].get(level, np.nan)
    return np.where(among.rows(answers, "noul"), np.nan, each)


def check_sets(answers: Answers, by_level: Mapping[str, Floats]) -> dict[str, Json]:
    """The coverage and mean size of the sets that `conformal_set` gives, from a cutoff for each answer."""
    dists, flat = answers.dists, answers.dists.flat()
    top, gold = np.maximum.reduceat(flat, dists.starts), dists.pick(answers.gold)
    checked = {}
    for level, cutoff in by_level.items():
        if (rows := ~np.isnan(cutoff)).any():
            least = np.minimum(1 - cutoff, top) - 10.0**-PLACES
            size = dists.sums((flat >= np.repeat(least, dists.size)).astype(np.float64))[rows]
            hit, item = (gold >= least)[rows], answers.item[rows]
            shares = np.add.reduceat(hit.astype(np.float64), group_starts(item)) / group_sizes(item)
            checked[level] = {
                "coverage": mean(shares, np.arange(len(shares)), FIXED, ""),
                "size": round(float(size.mean()), 4),
                "share_single": round(float((size == 1).mean()), 4),
            }
    return checked
