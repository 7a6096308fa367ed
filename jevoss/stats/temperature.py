"""Temperature scaling: fitting what `policy.calibration.temper` applies, and applying it to many rows at once."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize

from jevoss.protocol import FLOOR, HIGHEST_FLOOR, PLACES
from jevoss.results.fit_messages import FitReason
from jevoss.results.messages import Message
from jevoss.stats.arrays import Clusters, Distributions, Floats, Ints, Weights

LOWEST, HIGHEST = 0.02, 50.0
# The standard deviation of a prior on the floor's logarithm. It settles what the data leave open.
_FLOOR_SPREAD = 3.0


class Fit(NamedTuple):
    temperature: float = 1.0
    floor: float = FLOOR
    failure: Message | None = None


def _logits(dists: Distributions, logs: Floats) -> Floats:
    """`logs`, which are laid out like `flat()`, less each row's largest."""
    logits: Floats = logs - np.repeat(np.maximum.reduceat(logs, dists.starts), dists.size)
    return logits


def _softmax(dists: Distributions, logits: Floats) -> Floats:
    weights = np.exp(logits)
    shares: Floats = weights / np.repeat(dists.sums(weights), dists.size)
    return shares


def temper_rows(dists: Distributions, scales: Floats) -> Distributions:
    """`scales` has a temperature and a floor for each row."""
    temperature, floor = np.repeat(scales, dists.size, axis=0).T
    shares = _softmax(dists, _logits(dists, np.log(np.maximum(dists.flat(), floor))) / temperature)
    return Distributions(shares.round(PLACES), dists.starts, dists.size)


def fit_temperature(dists: Distributions, gold: Ints, cluster: Ints, weight: Weights = None) -> Fit:
    """The temperature and floor with the least log loss. A failed fit leaves the temperature at 1.

    The labels are smoothed by one miss in `clusters + 2`, as in Platt scaling. Otherwise a sample with no wrong
    answer would send the temperature to zero, and every probability to 1.
    """
    if not len(gold):
        return Fit(failure=Message(FitReason.NO_ANSWERS))
    smoothing = 1 / (len(Clusters(cluster)) + 2)
    truth = np.repeat(smoothing / np.maximum(dists.size - 1, 1), dists.size)
    truth[dists.starts + gold] = np.where(dists.size > 1, 1 - smoothing, 1)
    logs = np.log(np.maximum(dists.flat(), 10.0**-PLACES / 2))
    weight = np.ones(len(gold)) if weight is None else weight / weight.mean()
    floor, by_option = _fit_floor(dists, logs, truth, weight), np.repeat(weight, dists.size)
    logits = _logits(dists, np.maximum(logs, math.log(floor)))
    if logits.min() > -1e-9:
        return Fit(failure=Message(FitReason.UNIFORM))

    def slope(log_temperature: float) -> float:
        # The loss is convex in 1 / T, and this is its derivative, so a root is the one minimum.
        return float(((_softmax(dists, logits * math.exp(-log_temperature)) - truth) * logits * by_option).sum())

    low, high = math.log(LOWEST), math.log(HIGHEST)
    if slope(high) >= 0:
        return Fit(failure=Message(FitReason.TOO_SURE, temperature=HIGHEST))
    if slope(low) <= 0:
        return Fit(failure=Message(FitReason.TOO_UNSURE, temperature=LOWEST))
    return Fit(float(f"{math.exp(brentq(slope, low, high, xtol=1e-5)):.4g}"), floor)


def _fit_floor(dists: Distributions, logs: Floats, truth: Floats, weight: Floats) -> float:
    """The value to use for a probability of about zero, judged by how often such options are right.

    With a fixed floor the temperature would have to make up for it, and on replies with two decimals would come out
    some 15% too high. Any floor is valid, so the search need not converge.
    """
    usual, rows, by_option = math.log(FLOOR), len(dists.size), np.repeat(weight, dists.size)
    if logs.min() >= math.log(HIGHEST_FLOOR):
        return FLOOR

    def loss(point: Floats) -> tuple[float, list[float]]:
        sharpness, deviation = math.exp(-point[0]), float(point[1])
        log_floor = usual + deviation * _FLOOR_SPREAD
        logits = _logits(dists, np.maximum(logs, log_floor)) * sharpness
        shares = _softmax(dists, logits)
        # Each row's largest logit is 0, so its largest share is one over the softmax's sum.
        normalisers = -np.log(np.maximum.reduceat(shares, dists.starts))
        total = (weight * normalisers).sum() - (by_option * truth * logits).sum() + deviation**2 / 2
        excess = (shares - truth) * by_option
        slopes = [-(excess * logits).sum(), excess[logs < log_floor].sum() * sharpness * _FLOOR_SPREAD + deviation]
        return total / rows, [slope / rows for slope in slopes]

    least, most = ((math.log(floor) - usual) / _FLOOR_SPREAD for floor in (10.0**-PLACES, HIGHEST_FLOOR))
    bounds = [(math.log(LOWEST), math.log(HIGHEST)), (least, most)]
    best = minimize(loss, [0.0, 0.0], jac=True, method="L-BFGS-B", bounds=bounds, options={"maxfun": 40})
    return float(f"{math.exp(usual + best.x[1] * _FLOOR_SPREAD):.2g}")
