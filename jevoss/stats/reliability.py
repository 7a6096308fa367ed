"""Expected calibration error (ECE), with intervals that allow for its upward bias."""

import math
from functools import cache, cached_property
from statistics import NormalDist

import numpy as np

from jevoss.results.estimate import Estimate
from jevoss.stats.arrays import Clusters, Flags, Floats, Ints, Weights, normalised, weighted, weights_at
from jevoss.stats.intervals import (
    FIXED,
    ClusteredMean,
    Level,
    difference,
    effective_n,
    rounded_estimate,
    score_bounds,
    wilson,
)

BINS = 10
_DRAWS = 4000
# Below this, a variance is rounding error.
_NO_VARIANCE = 1e-24


def bin_of(probability: Floats) -> Ints:
    """Right-closed bins: 0.7 is in (0.6, 0.7], and 0 in the first."""
    return np.clip(np.ceil((probability * BINS).round(8)).astype(np.int64) - 1, 0, BINS - 1)


class CalibrationError:
    """How far accuracy lies from the chosen answer's probability in each bin, weighted by the bin's share."""

    def __init__(self, probability: Floats, right: Flags, cluster: Ints, weight: Weights = None) -> None:
        n, bins, gap, clusters = len(cluster), bin_of(probability), right - probability, Clusters(cluster)
        self._weight = weight = normalised(weight)
        by_bin = np.bincount(bins, weighted(gap, weight), BINS) / n
        self.value = float(np.abs(by_bin).sum())
        self.signed_gaps: Floats = np.where(by_bin > 0, 1.0, -1.0)[bins] * gap
        """A value for each answer. Their mean is the ECE."""
        self._cluster, self._count = cluster, len(clusters)
        centred = weighted(gap - (by_bin * n / np.maximum(np.bincount(bins, weight, BINS), 1e-12))[bins], weight)
        if len(clusters) == n:  # No cluster has answers in two bins.
            self._covariance = np.diag(np.bincount(bins, np.square(centred / n), BINS))
        else:
            by_cluster = np.bincount(clusters.index * BINS + bins, centred / n, len(clusters) * BINS).reshape(-1, BINS)
            self._covariance = np.einsum("ij,ik->jk", by_cluster, by_cluster)
        # Each bin's variance if the probabilities were true. A small bin can show less by chance.
        self._implied = (
            np.bincount(bins, weighted(weighted(probability * (1 - probability), weight), weight), BINS) / n**2
        )
        independent = max(float(np.square(centred).sum()) / n**2, 1e-300)
        self._design_effect = max(1.0, float(np.trace(self._covariance)) / independent)

    @cached_property
    def _noise(self) -> Floats:
        """Draws of the most that chance can add to the ECE: the sum of the bins' absolute errors."""
        return _absolute_sums(self._covariance + np.diag(np.maximum(self._implied - np.diag(self._covariance), 0)))

    def estimate(self, level: Level = FIXED) -> Estimate:
        """Chance only inflates the ECE on average, and by no more than the bins' summed errors.

        So the lower bound takes off a high quantile of that sum, while the upper bound is that of an ordinary mean.
        """
        plain = difference(self.signed_gaps, np.zeros(len(self._cluster)), self._cluster, level, weight=self._weight)
        inflation = np.sort(self._noise)[math.floor(NormalDist().cdf(level.z(self._count)) * (_DRAWS - 1))]
        return rounded_estimate(plain.value, max(min(plain.low, plain.value - inflation), 0), plain.high, plain.n)

    def if_calibrated(self) -> Estimate:
        """The ECE that a perfectly calibrated model would show on this sample, and its 95% range."""
        variance = self._implied * self._design_effect
        # A cluster's answers fall in different bins, whose errors keep the correlation that they were seen to have.
        scale = np.sqrt(variance / np.maximum(np.diag(self._covariance), _NO_VARIANCE))
        covariance = self._covariance * np.outer(scale, scale)
        np.fill_diagonal(covariance, variance)
        draws = np.sort(_absolute_sums(covariance))
        return rounded_estimate(draws.mean(), draws[_DRAWS // 40], draws[-_DRAWS // 40], len(self._cluster))

    def minus(self, other: "CalibrationError", level: Level = FIXED) -> Estimate:
        """The paired difference. Each end moves out by the bias of the side whose inflation would mislead."""
        plain = difference(self.signed_gaps, other.signed_gaps, self._cluster, level, 2, self._weight)
        share = NormalDist().cdf(level.z(self._count))

        def margin(noise: Floats, paired: float) -> float:
            bias = float(noise.mean())
            return bias + math.hypot(paired, float(np.quantile(noise, share)) - bias)

        low = max(plain.value - margin(self._noise, plain.value - plain.low), -1)
        high = min(plain.value + margin(other._noise, plain.high - plain.value), 1)
        return rounded_estimate(plain.value, low, high, plain.n)


@cache
def _standard_draws() -> Floats:
    return np.random.default_rng(0).standard_normal((_DRAWS, BINS))


def _absolute_sums(covariance: Floats) -> Floats:
    axes, variances, _ = np.linalg.svd(covariance)
    sums: Floats = np.abs(_standard_draws() @ (axes * np.sqrt(variances)).T) @ np.ones(BINS)
    return sums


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
