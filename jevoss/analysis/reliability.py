"""Expected calibration error, and the bins behind a reliability diagram."""

import math
from statistics import NormalDist

import numpy as np

from jevoss.analysis.arrays import Flags, Floats, Ints, Json, group_starts
from jevoss.analysis.intervals import Estimate, Level, difference, estimate, mean, missing

BINS = 10
_DRAWS = 4000
# Below this, a variance is the residue of rounding.
_NO_VARIANCE = 1e-24


def bin_of(probability: Floats) -> Ints:
    """Right-closed bins: 0.7 is in (0.6, 0.7], and 0 in the first."""
    return np.clip(np.ceil((probability * BINS).round(8)).astype(np.int64) - 1, 0, BINS - 1)


class Gaps:
    """How far accuracy lies from the chosen answer's probability in each bin, weighted by the bin's share."""

    def __init__(self, probability: Floats, right: Flags, item: Ints) -> None:
        n, bins, gap = len(item), bin_of(probability), right - probability
        self.by_bin = np.bincount(bins, gap, BINS) / n
        self.signed: Floats = np.where(self.by_bin > 0, 1.0, -1.0)[bins] * gap
        """A value for each decision. Their mean is the ECE."""
        starts = group_starts(item)
        owner = np.repeat(np.arange(len(starts)), np.diff(starts, append=n))
        self.items = len(starts)
        centred = gap - (self.by_bin * n / np.maximum(np.bincount(bins, minlength=BINS), 1))[bins]
        by_item = np.bincount(owner * BINS + bins, centred, len(starts) * BINS).reshape(-1, BINS) / n
        seen = np.einsum("ij,ik->jk", by_item, by_item)
        # What the variance would be if the probabilities were true. A small bin can show less by luck.
        self._implied = np.bincount(bins, probability * (1 - probability), BINS) / n**2
        self._covariance = seen + np.diag(np.maximum(self._implied - np.diag(seen), 0))
        self._clustering = max(1.0, float(np.trace(seen)) / max(float(np.square(centred).sum()) / n**2, 1e-300))
        self._seen = seen

    def noise(self) -> Floats:
        """Draws of the most that chance can add to the ECE: the sum of the bins' absolute errors."""
        return _absolute_sums(self._covariance)

    def if_calibrated(self) -> Floats:
        """Draws of the ECE that a perfectly calibrated model would show on these decisions."""
        variance = self._implied * self._clustering
        # An item's questions fall in different bins, whose errors then move together as they were seen to.
        scale = np.sqrt(variance / np.maximum(np.diag(self._seen), _NO_VARIANCE))
        covariance = self._seen * np.outer(scale, scale)
        np.fill_diagonal(covariance, variance)
        return _absolute_sums(covariance)


def _absolute_sums(covariance: Floats) -> Floats:
    draws = np.random.default_rng(0).multivariate_normal(np.zeros(BINS), covariance, _DRAWS, check_valid="ignore")
    sums: Floats = np.abs(draws).sum(axis=1)
    return sums


def ece(probability: Floats, right: Flags, item: Ints, level: Level, why_none: str) -> tuple[Estimate, Estimate]:
    """The ECE, and the value that a perfectly calibrated model would get with the range that it would fall in.

    Chance only ever inflates the ECE on average, and by no more than the bins' summed errors. So the lower bound
    takes off a high quantile of that sum, and may reach 0, while the upper bound is that of an ordinary mean.
    """
    if not len(item):
        return missing(why_none), missing(why_none)
    gaps = Gaps(probability, right, item)
    plain = difference(gaps.signed, np.zeros(len(item)), item, level, why_none)
    inflation = np.sort(gaps.noise())[math.floor(NormalDist().cdf(level.z(gaps.items)) * (_DRAWS - 1))]
    low = max(min(plain["low"], plain["value"] - inflation), 0)
    floor = np.sort(gaps.if_calibrated())
    return (
        estimate(plain["value"], low, plain["high"], len(item)),
        estimate(floor.mean(), floor[_DRAWS // 40], floor[-_DRAWS // 40], len(item)),
    )


def diagram(probability: Floats, right: Flags, item: Ints, level: Level) -> list[Json]:
    """Each bin that holds an answer: its edges, mean probability and accuracy."""
    bins = bin_of(probability)
    return [
        {
            "from": b / BINS,
            "to": (b + 1) / BINS,
            "probability": round(float(probability[rows].mean()), 10),
            "accuracy": mean(right[rows], item[rows], level, ""),
        }
        for b in range(BINS)
        if (rows := bins == b).any()
    ]
