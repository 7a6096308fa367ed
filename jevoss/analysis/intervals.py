"""Estimates with intervals. The item is the unit: `item` gives each value's item, with each item's values together.

Every interval is a Wilson score interval on an effective number of items, or two of them combined. They need no
resampling, and stay honest at 0 and 100%, where a bootstrap collapses to a point.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from jevoss.analysis.arrays import Flags, Floats, Ints, Json, group_starts

Estimate = Json
"""`{"value", "low", "high", "n"}`, or `{"value": None, "reason"}`."""

# The confidence sequence is tightest near eight times this many items.
_MIXTURE_ITEMS = 20


@dataclass(frozen=True)
class Level:
    """How often each end of an interval may be wrong."""

    tail: float = 0.025
    sequential: bool = False
    """Whether the run could stop on what it saw, so that bounds must hold at every size at once."""

    def z(self, items: float) -> float:
        if not self.sequential:
            return NormalDist().inv_cdf(1 - self.tail)
        # Robbins's (1970) normal mixture boundary, as an asymptotic confidence sequence (Waudby-Smith et al., 2024).
        growth = 1 + items / _MIXTURE_ITEMS
        return math.sqrt(growth / (growth - 1) * 2 * math.log(1 + math.sqrt(growth) / (2 * self.tail)))


FIXED = Level()


def missing(reason: str) -> Estimate:
    return {"value": None, "reason": reason}


def estimate(value: float, low: float, high: float, n: int) -> Estimate:
    # Rounding hides the float residue that depends on the order of a sum.
    value, low, high = (round(float(x), 10) + 0.0 for x in (value, min(low, value), max(high, value)))
    return {"value": value, "low": low, "high": high, "n": int(n)}


def wilson(p: Any, n: Any, z: float) -> tuple[Any, Any]:
    """Wilson's (1927) score interval, for numbers or arrays."""
    centre = p + z * z / (2 * n)
    margin = z * (p * (1 - p) / n + z * z / (4 * n * n)) ** 0.5
    return (centre - margin) / (1 + z * z / n), (centre + margin) / (1 + z * z / n)


def score_bounds(p: float, n: float, z: float) -> tuple[float, float]:
    """Wilson's interval, widened where three events or fewer make it too bold (Brown, Cai and DasGupta, 2001)."""
    low, high = wilson(p, n, z)
    chance = 2 * NormalDist().cdf(-z)

    def rare(events: float) -> float:
        # A Poisson count reaches k with probability below rate**k / k!.
        return float((chance * math.gamma(events + 1)) ** (1 / events) / n) if 0.01 < events <= 3.001 else math.inf

    return max(0.0, min(low, rare(p * n))), min(1.0, max(high, 1 - rare((1 - p) * n)))


def effective_n(p: float, variance: float, items: float) -> float:
    """The number of independent yes/no trials that would estimate `p` with this variance.

    One imagined item that is wholly unlike the rest is added to both sides. With one value an item it changes
    nothing. With few events, when the data cannot show how an item's values move together, it pulls the result
    towards the number of items, which is the worst case.
    """
    return (p * (1 - p) + 1 / items) / (variance + 1 / items**2)


class Sample:
    """Values from 0 to 1, summed by item."""

    def __init__(self, values: Floats | Flags, item: Ints) -> None:
        starts = group_starts(item)
        sizes = np.diff(starts, append=len(item))
        sums = np.add.reduceat(values.astype(np.float64), starts)
        self.mean = min(float(sums.sum()) / len(item), 1.0)
        self.residuals: Floats = (sums - self.mean * sizes) / len(item)
        """Each item's pull on the mean. Their squares add up to its variance."""
        self.items = len(item) ** 2 / float(np.square(sizes).sum())
        """Kish's count of items, which is lower when their sizes differ."""
        self.variance = float(np.square(self.residuals).sum())
        self.n = effective_n(self.mean, self.variance, self.items)
        if values.dtype == bool:
            self.n = min(self.n, len(item))

    def bounds(self, level: Level) -> tuple[float, float]:
        return score_bounds(self.mean, self.n, level.z(self.items))


def mean(values: Floats | Flags, item: Ints, level: Level, why_none: str, top: float = 1) -> Estimate:
    """A rate, or the mean of values from 0 to `top`."""
    if not len(values):
        return missing(why_none)
    sample = Sample(values if top == 1 else values / top, item)
    low, high = sample.bounds(level)
    return estimate(sample.mean * top, low * top, high * top, len(values))


def difference(
    a: Floats | Flags, b: Floats | Flags, item: Ints, level: Level, why_none: str, top: float = 1
) -> Estimate:
    """The mean of `a - b`, for paired values from 0 to `top`.

    It is the mean gain minus the mean loss, and their score intervals are combined by MOVER (Zou and Donner, 2008).
    """
    if not len(a):
        return missing(why_none)
    change = (a.astype(np.float64) - b) / top
    binary = a.dtype == bool
    gain = Sample(change > 0 if binary else np.maximum(change, 0), item)
    loss = Sample(change < 0 if binary else np.maximum(-change, 0), item)
    spread = math.sqrt(gain.variance * loss.variance)
    # A positive correlation narrows the interval, and from few items it is easily overstated.
    shared = float((gain.residuals * loss.residuals).sum())
    correlation = shared / (spread + (shared > 0) / gain.items**2) if spread > 1e-20 else 0.0

    def margin(x: float, y: float) -> float:
        return math.sqrt(max(x * x + y * y - 2 * correlation * x * y, 0))

    (gain_low, gain_high), (loss_low, loss_high) = gain.bounds(level), loss.bounds(level)
    value = gain.mean - loss.mean
    low = max(value - margin(gain.mean - gain_low, loss_high - loss.mean), -1)
    high = min(value + margin(gain_high - gain.mean, loss.mean - loss_low), 1)
    return estimate(value * top, low * top, high * top, len(a))
