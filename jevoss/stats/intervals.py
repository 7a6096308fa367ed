"""Cluster-robust confidence intervals for means and paired differences.

Every interval is a Wilson score interval on an effective sample size, or two of them combined. They need no
resampling, and keep their coverage at 0 and 100%, where a bootstrap collapses to a point.
"""

import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from jevoss.results.estimate import Estimate
from jevoss.stats.arrays import Clusters, Flags, Floats, Ints, Weights, normalised

# The confidence sequence is tightest near eight times this many clusters.
_MIXTURE_CLUSTERS = 20
# Cluster sizes count as very unequal when Kish's effective number is under this share of their number.
_UNEQUAL = 0.6


class Level(NamedTuple):
    """A significance level: how often each end of an interval may be wrong."""

    tail: float = 0.025
    sequential: bool = False
    """Whether sampling could stop on what it saw, so that bounds must hold at every size at once."""

    def z(self, clusters: float) -> float:
        if not self.sequential:
            return NormalDist().inv_cdf(1 - self.tail)
        # Robbins's (1970) normal mixture boundary, as an asymptotic confidence sequence (Waudby-Smith et al., 2024).
        growth = 1 + clusters / _MIXTURE_CLUSTERS
        return math.sqrt(growth / (growth - 1) * 2 * math.log(1 + math.sqrt(growth) / (2 * self.tail)))


FIXED = Level()


def rounded_estimate(value: float, low: float, high: float, n: int) -> Estimate:
    # Rounding hides the floating-point error that depends on the order of a sum.
    value, low, high = (round(float(x), 10) + 0.0 for x in (value, min(low, value), max(high, value)))
    return Estimate(value, low, high, int(n))


def wilson(p: Any, n: Any, z: float) -> tuple[Any, Any]:
    """Wilson's (1927) score interval, for numbers or arrays."""
    centre = p + z * z / (2 * n)
    margin = z * (p * (1 - p) / n + z * z / (4 * n * n)) ** 0.5
    return (centre - margin) / (1 + z * z / n), (centre + margin) / (1 + z * z / n)


def score_bounds(p: float, n: float, z: float) -> tuple[float, float]:
    """Wilson's interval, widened where three events or fewer make it undercover (Brown, Cai and DasGupta, 2001)."""
    low, high = wilson(p, n, z)
    alpha = 2 * NormalDist().cdf(-z)

    def poisson_bound(events: float) -> float:
        # A Poisson count reaches k with probability below rate**k / k!.
        return float((alpha * math.gamma(events + 1)) ** (1 / events) / n) if 0.01 < events <= 3.001 else math.inf

    return max(0.0, min(low, poisson_bound(p * n))), min(1.0, max(high, 1 - poisson_bound((1 - p) * n)))


def effective_n(p: float, variance: float, clusters: float) -> float:
    """The number of independent Bernoulli trials that would estimate `p` with this variance.

    One pseudo-cluster that is wholly unlike the rest is added to both sides. With one value a cluster it changes
    nothing. With few events, when the data cannot show the correlation within clusters, it shrinks the result
    towards the number of clusters, which is the worst case.
    """
    return (p * (1 - p) + 1 / clusters) / (variance + 1 / clusters**2)


def exchangeable_variance(total: Any, within: Any, n: Any, clusters: Any, squares: Any) -> Any:
    """A mean's variance if all clusters share one intraclass correlation, for numbers or arrays.

    `total` and `within` are sums of squared deviations, and `squares` is the sum of the clusters' squared sizes.
    """
    within = within / np.maximum(n - clusters, 1)
    return (total / n - within) * squares / n**2 + within / n


def few_dominate(n: Any, clusters: Any, squares: Any) -> Any:
    """Whether a few large clusters hold most rows.

    The cluster-robust variance then rests on those few and often runs low, so the exchangeable one is its floor.
    """
    return n**2 / squares < _UNEQUAL * clusters


class Mean:
    """A mean from 0 to 1 and its variance. `clusters` is Kish's effective number, which is lower when sizes differ."""

    def __init__(self, mean: float, variance: float, clusters: float, most_n: float = math.inf) -> None:
        self.mean, self.variance, self.clusters = mean, variance, clusters
        self.n = min(effective_n(mean, variance, clusters), most_n)

    def bounds(self, level: Level) -> tuple[float, float]:
        return score_bounds(self.mean, self.n, level.z(self.clusters))

    def estimate(self, n: int, level: Level, upper: float = 1) -> Estimate:
        low, high = self.bounds(level)
        return rounded_estimate(self.mean * upper, low * upper, high * upper, n)


class ClusteredMean(Mean):
    """The mean of values from 0 to 1, with its cluster-robust variance. Any weights have a mean of 1."""

    def __init__(self, values: Floats | Flags, clusters: Clusters) -> None:
        sums, n = clusters.sums(values), len(values)
        mean = min(float(sums.sum()) / n, 1.0)
        self.residuals: Floats = (sums - mean * clusters.totals) / n
        """Each cluster's influence on the mean. Their squares add up to its variance."""
        variance, squares = float(np.square(self.residuals).sum()), float(np.square(clusters.totals).sum())
        if few_dominate(n, len(clusters), np.square(clusters.sizes).sum()):
            total, between = clusters.sums(values * values).sum(), (np.square(sums) / clusters.totals).sum()
            floor = exchangeable_variance(total - n * mean**2, total - between, n, len(clusters), squares)
            variance = max(variance, float(floor))
        super().__init__(
            mean, variance, n**2 / squares, n if values.dtype == bool and clusters.weight is None else math.inf
        )


def mean(
    values: Floats | Flags, cluster: Ints, level: Level = FIXED, upper: float = 1, weight: Weights = None
) -> Estimate:
    """A rate, or the mean of values from 0 to `upper`."""
    scaled = values if upper == 1 else values / upper
    return ClusteredMean(scaled, Clusters(cluster, normalised(weight))).estimate(len(values), level, upper)


def difference(
    a: Floats | Flags, b: Floats | Flags, cluster: Ints, level: Level = FIXED, upper: float = 1, weight: Weights = None
) -> Estimate:
    """The mean of `a - b`, for paired values from 0 to `upper`."""
    change, binary = (a.astype(np.float64) - b) / upper, a.dtype == bool
    clusters = Clusters(cluster, normalised(weight))
    gain = ClusteredMean(change > 0 if binary else np.maximum(change, 0), clusters)
    loss = ClusteredMean(change < 0 if binary else np.maximum(-change, 0), clusters)
    value, low, high = gain_minus_loss(gain, loss, float((gain.residuals * loss.residuals).sum()), level)
    return rounded_estimate(value * upper, low * upper, high * upper, len(a))


def gain_minus_loss(gain: Mean, loss: Mean, covariance: float, level: Level) -> tuple[float, float, float]:
    """The value and its bounds. The two score intervals are combined by MOVER (Zou and Donner, 2008)."""
    spread = math.sqrt(gain.variance * loss.variance)
    # A positive correlation narrows the interval, and from few clusters it is easily overstated.
    correlation = covariance / (spread + (covariance > 0) / gain.clusters**2) if spread > 1e-20 else 0.0

    def margin(x: float, y: float) -> float:
        return math.sqrt(max(x * x + y * y - 2 * correlation * x * y, 0))

    (gain_low, gain_high), (loss_low, loss_high) = gain.bounds(level), loss.bounds(level)
    value = gain.mean - loss.mean
    low = max(value - margin(gain.mean - gain_low, loss_high - loss.mean), -1)
    return value, low, min(value + margin(gain_high - gain.mean, loss.mean - loss_low), 1)


def unpaired_difference(a: Estimate, b: Estimate) -> Estimate:
    """`a - b` from their two intervals, by MOVER. For estimates from the same sample it is conservative."""
    value = a.value - b.value
    low = value - math.hypot(a.value - a.low, b.high - b.value)
    high = value + math.hypot(a.high - a.value, b.value - b.low)
    return rounded_estimate(value, low, high, min(a.n, b.n))


# Accuracy rises with the probability, but a steeper fitted slope than this is mostly chance.
_STEEPEST = 1.5


def equal_chance_rows(weight: Weights, key: Ints) -> Flags:
    """Rejection sampling: each row stays with a chance in proportion to its weight. Its `key` seeds its draw."""
    if weight is None or not len(key):
        return np.ones(len(key), bool)
    kept: Flags = np.random.default_rng(0).random(key.max() + 1)[key] * weight.max() < weight
    return kept


def regression_mean(
    values: Flags, known: Flags, guess: Floats, cluster: Ints, weight: Floats, level: Level
) -> Estimate:
    """The generalised regression estimator (Särndal et al., 1992) of a rate that is `known` in a weighted sample.

    `guess` is known for every row. The better it predicts `values`, the narrower the interval.
    """
    share = np.where(known, weight, 0) / weight[known].sum()
    rate, sampled_guess = float(share @ values), float(share @ guess)
    spread = share * (guess - sampled_guess)
    slope = float(np.clip(spread @ (share * (values - rate)) / max(spread @ spread, 1e-24), 0, _STEEPEST))
    influence = share * (values - rate) - slope * spread + slope * (guess - guess.mean()) / len(guess)
    value = min(max(rate + slope * (float(guess.mean()) - sampled_guess), 0), 1)
    plain = ClusteredMean(values[known], Clusters(cluster[known], share[known] * known.sum()))
    # As a ratio, so that any floor of the plain variance carries over.
    gain = np.square(Clusters(cluster).sums(influence)).sum() / max(np.square(plain.residuals).sum(), 1e-24)
    return Mean(value, plain.variance * float(gain), plain.clusters).estimate(int(known.sum()), level)
