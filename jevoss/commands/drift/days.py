"""What variation from day to day, and bursts within an hour, add to the variance of a change.

Days follow a mixed model: each has a random effect, besides the noise of its calls. A few weeks say little about the
size and pattern of those effects, so tests average over all that fit, weighted by their restricted likelihood. If days
hardly vary, that is the test of calls. If they vary much, and independently, it is Student's test of the days' means.
"""

from math import ceil

import numpy as np

from jevoss.results.evidence import is_enough
from jevoss.stats.arrays import Clusters, Flags, Floats, Ints

_DAY, _HOUR = 86400, 3600
FEWEST_DAYS = 10
# Longer logs are cut into weeks, or several weeks, which bounds the size of the matrices.
_MOST_DAYS = 100
# The variances of a day's effect that are tried, as multiples of the noise of a day's mean.
_SIZES = np.append(0, np.geomspace(0.1, 1e4, 24))
# Their prior odds. In simulations, that of 0 costs steady traffic 3 points of power, and keeps false alarms under 5%.
_SIZE_ODDS = np.where(_SIZES, 1, 600)
# The prior odds of a lasting step on any one day, against the change that is tested.
_OTHER_STEP = 0.01


def shows_days(time: Floats) -> bool:
    """Whether calls with these times show how much days vary."""
    known = time[~np.isnan(time)]
    return is_enough(len(known), len(time)) and len(np.unique(known // _DAY)) >= FEWEST_DAYS


def _patterns(day: Ints) -> Floats:
    """Correlations of days: none; of neighbours, as when customers stay a while; and of equal weekdays."""
    lag = abs(day[:, None] - day)
    weekly = lag % 7 == 0
    return np.array([lag == 0, 0.5**lag, 0.8**lag, weekly, 0.9 * weekly + 0.1 * (lag == 0)])


class Days:
    """Days and hours are cut where a period ends. `sides` has each period's weight on each side of each contrast."""

    def __init__(self, time: Floats, period: Ints, weight: Floats, sides: Floats) -> None:
        seconds = np.nan_to_num(time).astype(np.int64)
        day = seconds // _DAY
        if (count := len(Clusters(day))) > _MOST_DAYS:
            day -= day % (7 * ceil(count / 7 / _MOST_DAYS))
        self._days = days = Clusters(period * 2**32 + day, weight)
        self._hours = hours = Clusters(period * 2**32 + seconds // _HOUR, weight)
        self._sides, self._hour_period = sides, hours.shared(period)
        # The inverse of Kish's effective number of hours, on each side.
        self._per_hour = sides**2 @ np.bincount(self._hour_period, hours.totals**2)

        # In these units the noise of each day has the variance of one call, and its effect is multiplied by `scale`.
        unit = np.sqrt(days.sums(weight))
        scale = days.totals / unit
        centred = np.eye(len(days)) - np.outer(scale, scale) / (scale @ scale)
        covariances = _patterns(days.shared(day)) * np.outer(scale, scale) / np.mean(scale**2)
        # Along a pattern's eigenvectors days are independent, whatever the size of their effects.
        eigenvalues, axes = np.linalg.eigh(centred @ covariances @ centred)
        self._precision = 1 / (1 + eigenvalues[..., None] * _SIZES)
        self._to_axes = centred / unit[:, None] @ axes
        on_side = sides[:, :, days.shared(period)]
        # The shapes of a change: that of each contrast, and then a step on each day.
        self._shapes = np.vstack([on_side[1] > 0, np.tri(len(days))[:-1]]) * days.totals @ self._to_axes
        self._information = self._shapes**2 @ self._precision
        self._constant = np.log(self._precision).sum(axis=1, keepdims=True) + np.log(_SIZE_ODDS / self._information)
        change = (on_side[1] - on_side[0]) * unit
        ratios = np.vecdot(change @ covariances, change) / np.vecdot(change, change)
        self._factors = 1 + ratios[..., None] * _SIZES
        """By pattern, contrast and size."""

    def design_effects(self, residuals: Floats, variance: float, z: Floats) -> Floats:
        """The factors by which days raise the variance of each change: on average, and for a test that found `z`.

        `variance` is that of one call, and `z` takes calls as independent.
        """
        data = (self._days.sums(residuals) @ self._to_axes)[:, None] / np.sqrt(variance)
        explained = (self._shapes * data @ self._precision) ** 2 / self._information
        own, steps = np.split((self._constant + explained - data**2 @ self._precision) / 2, [len(z)], axis=1)
        # A clear step on another day is a change too, and no daily variation.
        likelihood = np.logaddexp(own, _log_sum(steps, 1) + np.log(_OTHER_STEP))
        posterior = likelihood - _log_sum(likelihood, (0, 2))
        # A normal tail falls much as exp(-z² / 2) does, so the mean of those stands for the mean of the p-values.
        half_square = z[:, None] ** 2 / 2 + 1e-6
        tested = -half_square / _log_sum(posterior - half_square / self._factors, (0, 2))
        return np.array([(np.exp(posterior) * self._factors).sum(axis=(0, 2)), tested.ravel()])

    def hourly_variance(self, values: Floats | Flags, means: Floats) -> Floats:
        """With hours as clusters, and raised much as by a jackknife, so that no one hour is significant."""
        sums, sizes = self._hours.sums(values), self._hours.totals
        squares, products = (self._sides**2 @ np.bincount(self._hour_period, sums * each) for each in (sums, sizes))
        variance = squares - 2 * means * products + means**2 * self._per_hour
        return np.asarray((variance / (1 - self._per_hour).clip(1e-3) ** 2).sum(axis=0))


def _log_sum(logs: Floats, axis: int | tuple[int, ...]) -> Floats:
    largest = logs.max(axis, keepdims=True)
    return np.asarray(largest + np.log(np.exp(logs - largest).sum(axis, keepdims=True)))
