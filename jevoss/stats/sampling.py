"""Estimating from a sample whose rows had unequal, known chances."""

import numpy as np

from jevoss.results.estimate import Estimate
from jevoss.stats.arrays import Clusters, Flags, Floats, Ints, Weights
from jevoss.stats.intervals import ClusteredMean, Level, Mean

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
