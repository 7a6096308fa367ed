"""Selective prediction: whether a higher probability marks a likelier answer. AUROC, and accuracy against coverage."""

import numpy as np

from jevoss.results.estimate import Estimate
from jevoss.stats.arrays import Clusters, Flags, Floats, Ints, Weights, normalised, weighted, weights_at
from jevoss.stats.intervals import ClusteredMean, Level, effective_n, rounded_estimate, score_bounds, wilson


def auroc(probability: Floats, right: Flags, cluster: Ints, level: Level, weight: Weights = None) -> Estimate:
    """The chance that a right answer has a higher probability than a wrong one, ties counting half. It needs both.

    The variance is DeLong's, with each cluster's placements summed (Obuchowski, 1997).
    """
    _, rank = np.unique(probability, return_inverse=True)
    rights, wrongs = np.bincount(rank, weighted(right, weight)), np.bincount(rank, weighted(~right, weight))
    beats = (np.cumsum(wrongs) - wrongs / 2) / wrongs.sum()
    beaten = 1 - (np.cumsum(rights) - rights / 2) / rights.sum()
    value = min(float(np.average(beats[rank[right]], weights=weights_at(weight, right))), 1.0)
    influence = np.where(right, (beats[rank] - value) / rights.sum(), (beaten[rank] - value) / wrongs.sum())
    variance = float(np.square(Clusters(cluster, weight).sums(influence)).sum())
    fewest = min(len(Clusters(cluster[right])), len(Clusters(cluster[~right])))
    low, high = score_bounds(value, effective_n(value, variance, fewest), level.z(fewest))
    return rounded_estimate(value, low, high, len(right))


def accuracy_by_threshold(probability: Floats, right: Flags, weight: Weights = None) -> tuple[Floats, Floats, Floats]:
    """Each distinct probability from the highest down, with the count and accuracy of the answers at or above it."""
    values, rank = np.unique(-probability, return_inverse=True)
    counts = np.cumsum(np.bincount(rank, weight)).astype(np.float64)
    return -values, counts, np.minimum(np.cumsum(np.bincount(rank, weighted(right, weight))) / counts, 1)


def coverage_at(
    error: float,
    probability: Floats,
    right: Flags,
    cluster: Ints,
    level: Level,
    unscored: float = 0,
    weight: Weights = None,
) -> Estimate:
    """The largest share of answers, surest first, whose error rate is at most `error`.

    The interval runs from the largest share whose error is shown to be that low, to the largest whose error could be.
    `unscored` is the number, or the weight, of further decisions that have no probability and are never covered.
    """
    unscored, weight = unscored if weight is None else unscored / float(weight.mean()), normalised(weight)
    _, counts, accuracy = accuracy_by_threshold(probability, right, weight)
    sample, n = ClusteredMean(right, Clusters(cluster, weight)), len(right)
    z = level.z(sample.clusters)
    # The surest answers have the largest weights, so fewer labels stand behind them than their weights say.
    sizes = counts if weight is None else counts**2 / accuracy_by_threshold(probability, right, weight**2)[1]
    worst, best = wilson(accuracy, sizes * min(sample.n / sizes[-1], 1), z)
    total = n + unscored
    value, low, high = (min(counts[a >= 1 - error - 1e-12].max(initial=0) / total, 1) for a in (accuracy, worst, best))
    return rounded_estimate(
        value, score_bounds(low, sample.clusters, z)[0], score_bounds(high, sample.clusters, z)[1], round(total)
    )
