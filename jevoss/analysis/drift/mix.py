"""A change in the whole mix of answers, where many small shifts may add up.

Its size is the total variation distance: the share of answers that would have to move to undo it.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from jevoss.analysis.drift.contrasts import Z95, Shift
from jevoss.results.estimate import Estimate
from jevoss.stats.arrays import Floats
from jevoss.stats.intervals import rounded_estimate

# Beyond this many standard errors, a class's change is taken as it stands.
_CLEAR = 3
# The standard deviation of z tanh z - sech² z, for a normal z of any mean, is under this.
_STEIN_SPREAD = 1.4


def chi_square_quantile(tail: float, degrees: float) -> float:
    """By Wilson and Hilferty's (1931) cube root, which is a little too high in the far tail."""
    variance = 2 / (9 * degrees)
    return degrees * (1 - variance + NormalDist().inv_cdf(1 - tail) * math.sqrt(variance)) ** 3


class Mix:
    """The classes' squared z, summed and tested as by Rao and Scott (1981). Arrays have a value for each contrast."""

    def __init__(self, shifts: Sequence[Shift], degrees: float) -> None:
        self.changes = np.array([shift.change for shift in shifts])
        self._errors = np.array([shift.error for shift in shifts])
        self._z, self._degrees = self.changes / self._errors, degrees
        self.statistic: Floats = np.square(self._z).mean(axis=0) * degrees
        self.lenient_statistic: Floats = (
            np.square(self.changes / [shift.lenient_error for shift in shifts]).mean(axis=0) * degrees
        )
        # Noise alone gives every class some change, so those in doubt are shrunk by the part that it explains.
        clear, sizes = np.abs(self._z) > _CLEAR, np.abs(self.changes)
        squares = (np.square(self._z) * ~clear).sum(axis=0)
        signal = np.sqrt(np.maximum(1 - (~clear).sum(axis=0) / np.maximum(squares, 1e-9), 0))
        self.distance: Floats = (sizes * np.where(clear, 1, signal)).sum(axis=0) / 2

    def critical(self, alpha: float) -> float:
        return chi_square_quantile(alpha, self._degrees)

    def estimate(self, at: int, rows: int) -> Estimate:
        """The upper end starts from the plain distance, which runs high. The lower starts from one that runs low.

        By Stein's lemma, z tanh z - sech² z has the mean of z times that of tanh z, which is at most its size.
        """
        z, errors = self._z[:, at], self._errors[:, at]
        per_degree = len(z) / self._degrees
        margin = Z95 * math.sqrt(np.square(errors).sum() * per_degree) / 2
        slope = np.tanh(z)
        low = float((errors * (z * slope - 1 + slope**2)).sum()) / 2 - _STEIN_SPREAD * margin
        # The triangle inequality gives another bound, which is above 0 whenever the test is significant.
        beyond_noise = math.sqrt(self.statistic[at]) - math.sqrt(self.critical(0.025))
        low = max(low, errors.min() * beyond_noise * math.sqrt(per_degree) / 2, 0)
        high = min(float(np.abs(self.changes[:, at]).sum()) / 2 + margin, 1)
        return rounded_estimate(self.distance[at], low, high, rows)

    def needed_z(self, alpha: float, power_z: float) -> float:
        """The root of the noncentrality at which the test has that power, by the normal approximation."""
        gap = self.critical(alpha) - self._degrees
        # The larger root of (noncentrality - gap)² = power_z² (2 degrees + 4 noncentrality).
        return math.sqrt(gap + 2 * power_z**2 + power_z * math.sqrt(4 * gap + 4 * power_z**2 + 2 * self._degrees))
