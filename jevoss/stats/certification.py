"""A threshold with a guarantee, by Learn then Test (Angelopoulos et al., 2021).

Each candidate is a test of "the answers at or above it are right less often than promised". Candidates are tested
from the highest down, and the chance of passing any false one is held at 5% by the fallback procedure (Wiens, 2003):
a few starting points share that chance, and a test that passes hands its share to the next. Candidates, starts and
bets depend on the probabilities alone, never on the labels.
"""

import math
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import bdtr, logsumexp

from jevoss.protocol import PLACES
from jevoss.stats.arrays import Clusters, Flags, Floats, Ints
from jevoss.stats.intervals import mean
from jevoss.stats.selective import accuracy_by_threshold

CONFIDENCE = 0.95
_RISK = 0.05
_START_GROWTH = 3
# A step of the grid that holds more than this share of the answers is split in ten.
_CROWDED = 0.025
# Fewer answers than this say nothing of how good the surest ones are.
_FEWEST_TO_JUDGE = 30
_MULTIPLES = [1.1**power for power in range(120)]
# A sample just large enough to pass if it looked the same would pass only half the time.
_MARGIN = 1.75


def _rounded_down(stated: Floats) -> Floats:
    """Each probability cut to two decimals, or to more where many different ones would fall together."""
    units = (stated * 10**PLACES).round().astype(np.int64)
    grid, rows = units.copy(), np.arange(len(units))
    for places in range(2, PLACES + 1):
        grid[rows] = units[rows] - units[rows] % 10 ** (PLACES - places)
        _, first, step, counts = np.unique(grid[rows], return_index=True, return_inverse=True, return_counts=True)
        varied = np.bincount(step, units[rows] != units[rows][first][step]) > 0
        rows = rows[((counts > max(_CROWDED * len(units), 10)) & varied)[step]]
        if not len(rows):
            break
    return np.asarray(grid / 10.0**PLACES, np.float64)


def p_value(accepted: Floats, wrong: Floats, largest: int, error: float, risk: float, copies: float = 1) -> float:
    """Against an error rate of `error` or more, from each cluster's counts of accepted and of wrong accepted answers.

    With one answer a cluster it is the exact binomial test. With up to `largest`, it is a test by betting
    (Waudby-Smith and Ramdas, 2024), which holds for any correlation within clusters. The stakes suit full, no and
    middling correlation, at a test of size `risk`. `copies` gives the result for that many copies of the sample.
    """
    if largest == 1:
        return float(bdtr(round(wrong.sum() * copies), round(accepted.sum() * copies), error))
    gains, counts = np.unique((error * accepted - wrong) / ((1 - error) * largest), return_counts=True)
    variance = np.geomspace(np.square(accepted).sum(), accepted.sum(), 3) * copies * error / (1 - error) / largest**2
    stakes = np.minimum(np.tanh(np.sqrt(-2 * math.log(risk) / variance)), 0.999)
    wealth = logsumexp(np.log1p(np.outer(stakes, gains)) @ counts * copies) - math.log(len(stakes))
    return math.exp(-max(wealth, 0))


def _risk_shares(counts: Floats, fewest: float) -> Floats:
    """Each candidate's share of the risk. Half goes to the first that could pass with it, if no answer is wrong."""
    sizes = fewest * _START_GROWTH ** np.arange(max(math.ceil(math.log(counts[-1] / fewest, _START_GROWTH)), 1) + 1.0)
    shares = np.zeros(len(counts))
    weights = [1 / 2, *[1 / 2 / (len(sizes) - 1)] * (len(sizes) - 1)]
    np.add.at(shares, np.minimum(np.searchsorted(counts, sizes), len(counts) - 1), weights)
    return shares * _RISK


def certify(stated: Floats, right: Flags, cluster: Ints, accuracy: float) -> float | None:
    """The lowest threshold that is shown, with 95% confidence, to accept answers that are this often right."""
    grid, clusters = _rounded_down(stated), Clusters(cluster)
    largest = int(clusters.sizes.max())
    candidates, counts, _ = accuracy_by_threshold(grid, right)
    fewest = math.log(_RISK / 2) / math.log(accuracy) * (1 if largest == 1 else 1.1 * largest)
    lowest, risk = None, 0.0
    for candidate, share in zip(candidates.tolist(), _risk_shares(counts, fewest).tolist(), strict=True):
        if risk := risk + share:
            above = grid >= candidate
            if p_value(clusters.sums(above), clusters.sums(above & ~right), largest, 1 - accuracy, risk) <= risk:
                lowest = candidate
            else:
                risk = 0.0
    return lowest


class BestAttempt(NamedTuple):
    """The most promising threshold where none is certified."""

    cause: Literal["not_accurate", "doubtful", "too_few_items"]
    threshold: float
    accepted: int
    right: int
    more_clusters: int | None = None
    """How many more could certify it."""


def best_attempt(stated: Floats, right: Flags, cluster: Ints, accuracy: float) -> BestAttempt:
    grid, clusters = _rounded_down(stated), Clusters(cluster)
    candidates, counts, observed = accuracy_by_threshold(grid, right)
    # Of the candidates that look accurate enough, the one nearest to significance; failing that, the most accurate.
    margin = (observed - accuracy) * np.sqrt(counts)
    merit = np.where(margin > 0, 2 + margin, observed)
    threshold = float(candidates[np.where(counts >= min(_FEWEST_TO_JUDGE, len(right)), merit, -1).argmax()])
    above = grid >= threshold
    best = threshold, int(above.sum()), int(right[above].sum())
    if mean(right[above], cluster[above]).high < accuracy:
        return BestAttempt("not_accurate", *best)
    sample = clusters.sums(above), clusters.sums(above & ~right), int(clusters.sizes.max())
    copies = next((n for n in _MULTIPLES if p_value(*sample, 1 - accuracy, _RISK / 2, n) <= _RISK / 2), None)
    if copies is None:
        return BestAttempt("doubtful", *best)
    return BestAttempt("too_few_items", *best, int(float(f"{max(len(clusters) * (copies * _MARGIN - 1), 10):.2g}")))
