"""Changes in a mean, or in a mix of classes, between sets of periods. Groups are the unit, and may span periods.

Every sum of squares that a contrast needs is a quadratic form in one matrix of periods by periods, so many contrasts
cost little more than one.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from jevoss.commands.drift.days import Days, shows_days
from jevoss.commands.drift.periods import Contrast
from jevoss.results.estimate import Estimate
from jevoss.stats.arrays import Clusters, Flags, Floats, Ints, Weights, rows_by_key
from jevoss.stats.intervals import FIXED, Mean, rounded_estimate, unpaired_difference, wilson

_Z95 = FIXED.z(1)
POWER_Z = NormalDist().inv_cdf(0.8)
_BLOCK_ROWS = 4096
_TINY = 1e-18
# Beyond this many standard errors, a class's change is taken as it stands.
_CLEAR = 3
# The standard deviation of z tanh z - sech² z, for a normal z of any mean, is under this.
_STEIN_SPREAD = 1.4
# Bursts count once the variance by hour is this many times that by call, since chance alone goes about so far.
_STEADY_HOURS = 1.15


class _SparseMatrix:
    """A row a group. It stands in for scipy's, which takes half as long to import as a small log takes to compare."""

    def __init__(self, row: Ints, column: Ints, width: int) -> None:
        self.cells = Clusters(row * width + column)
        self._width, self._column = width, self.cells.shared(column)
        row = self.cells.shared(row)
        # A row with one cell adds only to the diagonal. The others are multiplied in dense blocks.
        spanning = np.flatnonzero(np.bincount(row)[row] > 1)
        block, place = np.divmod(Clusters(row[spanning]).index, _BLOCK_ROWS)
        self._blocks = [(spanning[at], place[at]) for _, at in rows_by_key(block)]

    def gram(self, values: Floats) -> Floats:
        """MᵀM, where each cell of M holds the sum of its values."""
        sums, gram = self.cells.sums(values), np.zeros((self._width, self._width))
        for cells, place in self._blocks:
            block = np.zeros((place[-1] + 1, self._width))
            block[place, self._column[cells]] = sums[cells]
            gram += block.T @ block
        np.fill_diagonal(gram, np.bincount(self._column, sums**2, self._width))
        return gram


class Shift(NamedTuple):
    """One measure from 0 to 1. Each array has a value for each contrast."""

    means: Floats
    """Like `variances`, a row for before and one for after."""
    variances: Floats
    change: Floats
    error: Floats
    """The standard error of the change if nothing changed."""
    from_days: Floats
    """The share of its square that comes from days and hours."""
    score: Floats
    """The size of the change, in standard errors."""
    lenient_score: Floats
    """The same, were it no matter that a change comes from few groups or days."""
    design_effect: Floats
    """How many calls are worth one independent call."""


class Contrasts:
    """The calls that have some measure, in those contrasts that have some of them on both sides."""

    def __init__(
        self,
        group: Ints,
        period: Ints,
        contrasts: Sequence[Contrast],
        time: Floats | None = None,
        weight: Weights = None,
        large_groups: bool = False,
    ) -> None:
        """With `large_groups`, the lenient score takes calls as independent, since a large group hides its change."""
        self._groups, self._period, self._large_groups = Clusters(group), period, large_groups
        self._group_size = self._groups.sizes[self._groups.index]
        self._weight = weight = np.ones(len(group)) if weight is None else weight
        # The mean over calls with these weights counts each group once.
        self._group_weight = weight / self._group_size / (weight / self._group_size).sum()
        self._period_size = np.bincount(period)
        self._matrix = _SparseMatrix(self._groups.index, period, len(self._period_size))
        present = set(np.flatnonzero(self._period_size).tolist())
        self.kept = [contrast for contrast in contrasts if all(map(present.intersection, contrast))]
        sides = np.zeros((2, len(self.kept), len(self._period_size)))
        for at, contrast in enumerate(self.kept):
            for side, periods in zip(sides, contrast, strict=True):
                side[at, list(present.intersection(periods))] = 1
        self.calls = sides @ self._period_size
        """On each side of each contrast."""
        self._sides = sides / (sides @ np.bincount(period, weight))[..., None]
        self._weights = self._sides[1] - self._sides[0]
        sizes = self._matrix.gram(weight)
        # A change's variance for each unit of a call's, if calls are independent, and if those of a group are equal.
        self._independent = self._weights**2 @ np.bincount(period, weight**2)
        self._correlated = _quadratic(self._weights, sizes)
        # The inverses of Kish's effective numbers of groups say which side the uncertainty comes from.
        inverses = _quadratic(self._sides, sizes)
        self._parts = inverses / inverses.sum(axis=0)
        self._leverage = _quadratic((self._sides * self._parts[..., None]).sum(axis=0), sizes)
        self._days = Days(time, period, weight, self._sides) if time is not None and shows_days(time) else None

    def shift(self, values: Floats | Flags) -> Shift:
        """The variance is the largest of those by day, by hour and by group. By group there are two.

        The cluster-robust one, around a mean that ignores the periods, keeps any few groups from being significant
        alone. The one from a common intraclass correlation holds where a small side happens to have no events. That
        mean counts each group once, so that a huge group cannot pull it to itself and hide its residual.
        """
        residuals = values - (self._group_weight * values).sum()
        variance, weight = (self._group_weight * residuals**2).sum(), self._weight
        common = 1 + self._correlation(residuals, variance) * np.maximum(self._correlated / self._independent - 1, 0)
        robust = _quadratic(self._weights, self._matrix.gram(weight * residuals))
        plain = self._weights**2 @ np.bincount(self._period, (weight * residuals) ** 2)
        independent = np.maximum(plain, variance * self._independent).clip(_TINY)
        usual = np.maximum(independent, variance * self._independent * common)
        means = self._sides @ np.bincount(self._period, weight * values)
        change, of_calls = means[1] - means[0], np.maximum(robust, usual)
        expected = tested = of_calls
        if self._days:
            by_day = self._days.design_effects(residuals, np.var(values) + _TINY, change / np.sqrt(independent))
            # A burst often lies in two hours of the clock, which hides half of what it adds.
            by_hour = independent + 2 * (self._days.hourly_variance(values, means) - _STEADY_HOURS * independent)
            expected, tested = np.maximum(by_day * independent, np.maximum(by_hour, of_calls))
        return Shift(
            means=means,
            variances=(self._sides @ np.bincount(self._period, weight * values**2) - means**2).clip(0),
            change=change,
            error=np.sqrt(tested),
            from_days=1 - of_calls / tested,
            score=abs(change) / np.sqrt(tested),
            lenient_score=abs(change) / np.sqrt(independent if self._large_groups else usual),
            design_effect=np.maximum(common, np.where(plain > 1e-14, robust / plain.clip(_TINY), 1))
            * expected
            / of_calls,
        )

    def _correlation(self, residuals: Floats, variance: float) -> float:
        """Between two calls of a group. Two made-up groups of equal calls pull it to 1 where the data say little."""
        repeated = self._groups.sizes > 1
        n = self._groups.sizes[repeated]
        total, squares = self._groups.sums(residuals)[repeated], self._groups.sums(residuals**2)[repeated]
        made_up = 2 * variance + 1e-9
        covariance = ((total**2 - squares) / (n * (n - 1))).sum() + made_up
        return float(np.clip(covariance / ((squares / n).sum() + made_up), 0, 1))

    def estimate(self, shift: Shift, at: int) -> Estimate:
        """Newcombe's (1998) interval for a difference, on each side's effective sample size."""
        sizes = np.minimum(1 / (shift.design_effect * self._independent * self._parts), self.calls)
        before, after = (
            rounded_estimate(mean, *wilson(mean, Mean(mean, variance / n, n).n, _Z95), self.calls[:, at].sum())
            for mean, variance, n in zip(
                shift.means[:, at].clip(0, 1), shift.variances[:, at], sizes[:, at], strict=True
            )
        )
        return unpaired_difference(after, before)

    def needed(self, design_effect: Floats, z: float) -> Floats:
        """The change in a share near one half that comes to `z` standard errors. It is over 1 if none does.

        A change adds to the variance that it is tested with, which matters where there are few groups.
        """
        room = (1 - z**2 * self._leverage).clip(_TINY)
        return np.asarray(z * np.sqrt(design_effect * self._independent / 4 / room))

    def degrees_of_freedom(self, code: Ints) -> float:
        """Satterthwaite's, for the sum of the classes' squared z. Groups that favour the same classes lower it."""
        classes, groups, size, cells = Clusters(code), self._groups, self._group_size, self._matrix.cells
        # A group adds to a contrast's noise as far as its calls are spread over the periods unlike all calls.
        shares = self._period_size / len(code)
        uneven = groups.sums(cells.sizes[cells.index] - 2 * size * shares[self._period] + size * (shares @ shares))
        weight = uneven.clip(1e-3)
        of_call = weight[groups.index]
        products = _SparseMatrix(groups.index, classes.index, len(classes)).gram(np.sqrt(of_call) / size)
        mean, totals = classes.sums(self._group_weight), classes.sums(of_call / size)
        covariance = products - np.outer(mean, totals) - np.outer(totals, mean) + weight.sum() * np.outer(mean, mean)
        spread = np.sqrt(np.diag(covariance).clip(_TINY))
        correlations = covariance / np.outer(spread, spread)
        return max(len(classes) ** 2 / max(float((correlations**2).sum()), len(classes)), 1)


def _quadratic(weights: Floats, matrix: Floats) -> Floats:
    return np.asarray(np.vecdot(weights @ matrix, weights))


class Mix:
    """A change in the whole mix of answers, where many small shifts may add up.

    The classes' squared z are summed and tested as by Rao and Scott (1981), and a score is the root of that sum.
    The change is the total variation distance: the share of answers that would have to move to undo it.
    """

    def __init__(self, shifts: Sequence[Shift], degrees: float) -> None:
        self.changes = np.array([shift.change for shift in shifts])
        self._errors = np.array([shift.error for shift in shifts])
        # At worst, what days add moves all classes together.
        self._degrees = degrees = degrees / (
            1 + (degrees - 1) * float(np.median([shift.from_days for shift in shifts])) ** 2
        )
        self._z = z = abs(self.changes) / self._errors
        self.score = np.sqrt(np.mean(z**2, axis=0) * degrees)
        self.lenient_score = np.sqrt(np.mean([shift.lenient_score**2 for shift in shifts], axis=0) * degrees)
        # Noise alone gives every class some change, so those in doubt are shrunk by the part that it explains.
        in_doubt = z <= _CLEAR
        noise = in_doubt.sum(axis=0) / np.sum(z**2, axis=0, where=in_doubt).clip(1e-9)
        self.change = (abs(self.changes) * np.where(in_doubt, np.sqrt((1 - noise).clip(0)), 1)).sum(axis=0) / 2

    def critical(self, alpha: float) -> float:
        """The root of the chi-square quantile by Wilson and Hilferty (1931), a little too high in the far tail."""
        variance = 2 / (9 * self._degrees)
        return math.sqrt(self._degrees * (1 - variance - NormalDist().inv_cdf(alpha) * math.sqrt(variance)) ** 3)

    def estimate(self, at: int, calls: int) -> Estimate:
        """The upper end starts from the plain distance, which runs high. The lower starts from one that runs low.

        By Stein's lemma, z tanh z - sech² z has the mean of z times that of tanh z, which is at most its size.
        """
        z, errors = self._z[:, at], self._errors[:, at]
        scale = math.sqrt(len(z) / self._degrees) / 2
        margin = _Z95 * math.hypot(*errors) * scale
        slope = np.tanh(z)
        low = errors @ (z * slope - 1 + slope**2) / 2 - _STEIN_SPREAD * margin
        # The triangle inequality gives another bound, which is above 0 whenever the test is significant.
        low = max(low, errors.min() * (self.score[at] - self.critical(0.025)) * scale, 0)
        return rounded_estimate(self.change[at], low, min(errors @ z / 2 + margin, 1), calls)

    def needed_z(self, alpha: float) -> float:
        """The root of the noncentrality at which the test has the wanted power, by the normal approximation."""
        gap = self.critical(alpha) ** 2 - self._degrees
        # The larger root of (noncentrality - gap)² = POWER_Z² (2 degrees + 4 noncentrality).
        return math.sqrt(gap + 2 * POWER_Z**2 + POWER_Z * math.sqrt(4 * gap + 4 * POWER_Z**2 + 2 * self._degrees))
