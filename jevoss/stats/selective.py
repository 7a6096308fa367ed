"""Selective prediction: whether a higher probability marks a likelier answer. AUROC, and accuracy against coverage."""

import numpy as np

from jevoss.results.estimate import Estimate
from jevoss.stats.arrays import Clusters, Flags, Floats, Ints
from jevoss.stats.intervals import ClusteredMean, Level, effective_n, rounded_estimate, score_bounds, wilson


def auroc(probability: Floats, right: Flags, cluster: Ints, level: Level) -> Estimate:
    """The chance that a right answer has a higher probability than a wrong one, ties counting half. It needs both.

    The variance is DeLong's, with each cluster's placements summed (Obuchowski, 1997).
    """
    _, rank = np.unique(probability, return_inverse=True)
    rights, wrongs = np.bincount(rank, right), np.bincount(rank, ~right)
    beats = (np.cumsum(wrongs) - wrongs / 2) / wrongs.sum()
    beaten = 1 - (np.cumsum(rights) - rights / 2) / rights.sum()
    value = min(float(beats[rank[right]].mean()), 1.0)
    influence = np.where(right, (beats[rank] - value) / rights.sum(), (beaten[rank] - value) / wrongs.sum())
    variance = float(np.square(Clusters(cluster).sums(influence)).sum())
    fewest = min(len(Clusters(cluster[right])), len(Clusters(cluster[~right])))
    low, high = score_bounds(value, effective_n(value, variance, fewest), level.z(fewest))
    return rounded_estimate(value, low, high, len(right))


def accuracy_by_threshold(probability: Floats, right: Flags) -> tuple[Floats, Floats, Floats]:
    """Each distinct probability from the highest down, with the count and accuracy of the answers at or above it."""
    values, rank = np.unique(-probability, return_inverse=True)
    counts = np.cumsum(np.bincount(rank)).astype(np.float64)
    return -values, counts, np.cumsum(np.bincount(rank, right)) / counts


def coverage_at(
    error: float, probability: Floats, right: Flags, cluster: Ints, level: Level, unscored: int = 0
) -> Estimate:
    """The largest share of answers, surest first, whose error rate is at most `error`.

    The interval runs from the largest share whose error is shown to be that low, to the largest whose error could be.
    `unscored` further decisions have no probability, and are never covered.
    """
    _, counts, accuracy = accuracy_by_threshold(probability, right)
    sample, n = ClusteredMean(right, Clusters(cluster)), len(right)
    z = level.z(sample.clusters)
    worst, best = wilson(accuracy, counts * sample.n / n, z)
    n += unscored
    value, low, high = (counts[a >= 1 - error - 1e-12].max(initial=0) / n for a in (accuracy, worst, best))
    return rounded_estimate(
        value, score_bounds(low, sample.clusters, z)[0], score_bounds(high, sample.clusters, z)[1], n
    )
