"""Changes in a mean between sets of periods, with groups as the unit. A group may span periods.

A contrast sets some periods against others. Every sum of squares that it needs is a quadratic form in one matrix of
periods by periods, so many contrasts cost little more than one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jevoss.results.estimate import Estimate
from jevoss.stats.arrays import Clusters, Flags, Floats, Ints, rows_by_key
from jevoss.stats.intervals import FIXED, effective_n, rounded_estimate, wilson

Z95 = FIXED.z(1)
_BLOCK = 2**20
_TINY = 1e-18


class Shift(NamedTuple):
    """One measure from 0 to 1. Each array has a value for each contrast."""

    before: Floats
    after: Floats
    error: Floats
    """The standard error of the change if nothing changed."""
    lenient_error: Floats
    """The same, were it no matter that a change comes from few groups."""
    design_effect: Floats
    """How many calls are worth one independent call."""
    variance_before: Floats
    variance_after: Floats

    @property
    def change(self) -> Floats:
        return self.after - self.before

    @property
    def z(self) -> Floats:
        return self.change / self.error


class Contrasts:
    """The rows that have some measure, and those contrasts that have rows on both sides."""

    def __init__(self, group: Ints, period: Ints, before: Flags, after: Flags, *, large_groups: bool = False) -> None:
        """`before` and `after` have a row a contrast, and a column a period.

        With `large_groups`, the lenient error takes calls as independent, since a large group hides its own change.
        """
        self._large_groups = large_groups
        self._periods = periods = before.shape[1]
        self._groups = groups = Clusters(group)
        # A cell is one group's rows in one period.
        keys, self._cell, sizes = np.unique(groups.index * periods + period, return_inverse=True, return_counts=True)
        self._cell_group, self._cell_period = np.divmod(keys, periods)
        self._cell_size = sizes.astype(np.float64)
        self._spanning = np.bincount(self._cell_group) > 1
        self._repeated = int(np.count_nonzero(groups.sizes > 1))
        self._period_size = np.bincount(period, minlength=periods).astype(np.float64)
        self.kept: Ints = np.flatnonzero((before @ self._period_size > 0) & (after @ self._period_size > 0))
        """The contrasts, among those given, that every array is about."""
        before, after = before[self.kept], after[self.kept]
        self.rows_before, self.rows_after = before @ self._period_size, after @ self._period_size
        self._before, self._after = before / self.rows_before[:, None], after / self.rows_after[:, None]
        self._weights = self._after - self._before
        sizes_squared, _ = self._products(np.arange(len(keys)), self._cell_size)
        self._independent = 1 / self.rows_before + 1 / self.rows_after
        self._correlated = _quadratic(self._weights, sizes_squared)
        # The inverses of Kish's effective numbers of groups say which side the uncertainty comes from.
        inverse_before, inverse_after = _quadratic(self._before, sizes_squared), _quadratic(self._after, sizes_squared)
        self._part_before = inverse_before / (inverse_before + inverse_after)
        part = self._part_before[:, None]
        self._leverage = _quadratic(self._before * part + self._after * (1 - part), sizes_squared)

    def of_values(self, values: Floats | Flags) -> Shift:
        sums = np.asarray(np.bincount(self._cell, values), np.float64)
        squares = sums if values.dtype == bool else np.asarray(np.bincount(self._cell, values * values), np.float64)
        cells = np.flatnonzero(sums)
        return self._shift(cells, sums[cells], squares[cells])

    def of_classes(self, code: Ints) -> Iterator[tuple[int, Shift]]:
        """The share of each code that occurs. The work grows with the rows, and not with the number of codes."""
        keys, counts = np.unique(code * len(self._cell_size) + self._cell, return_counts=True)
        codes, cells = np.divmod(keys, len(self._cell_size))
        for key, rows in rows_by_key(codes):
            sums = counts[rows].astype(np.float64)
            yield key, self._shift(cells[rows], sums, sums)

    def _shift(self, cells: Ints, sums: Floats, squares: Floats) -> Shift:
        """From the cells whose sum is not 0.

        The variance is the larger of two. The cluster-robust one, around a mean that ignores the periods, keeps any
        few groups from being significant alone. The one from a common intraclass correlation holds where a small
        side happens to have no events. That mean counts each group once, so that a huge group cannot pull it to
        itself and hide its residual.
        """
        period, sizes = self._cell_period[cells], self._groups.sizes[self._cell_group[cells]]
        totals, total_squares = (np.bincount(period, values, self._periods) for values in (sums, squares))
        mean = float((sums / sizes).sum()) / len(self._groups)
        variance = max(float((squares / sizes).sum()) / len(self._groups) - mean**2, 0.0)
        correlation = self._correlation(cells, sums, squares, mean, variance)
        common = np.maximum(1 + correlation * (self._correlated / self._independent - 1), 1)
        with_sums, with_sizes = self._products(cells, sums)
        robust = _quadratic(self._weights, with_sums - 2 * mean * with_sizes) + mean**2 * self._correlated
        plain = np.square(self._weights) @ (total_squares - 2 * mean * totals + mean**2 * self._period_size)
        independent = np.maximum(np.maximum(plain, variance * self._independent), _TINY)
        usual = np.maximum(independent, variance * self._independent * common)
        before, after = self._before @ totals, self._after @ totals
        return Shift(
            before,
            after,
            np.sqrt(np.maximum(robust, usual)),
            np.sqrt(independent if self._large_groups else usual),
            np.maximum(common, np.where(plain > 1e-14, robust / np.maximum(plain, _TINY), 1)),
            np.maximum(self._before @ total_squares - before**2, 0),
            np.maximum(self._after @ total_squares - after**2, 0),
        )

    def _correlation(self, cells: Ints, sums: Floats, squares: Floats, mean: float, variance: float) -> float:
        """Between two rows of a group. Two made-up groups of equal rows pull it to 1 where the data say little."""
        repeated = self._groups.sizes[self._cell_group[cells]] > 1
        group = self._cell_group[cells[repeated]]
        groups = Clusters(group)
        n = self._groups.sizes[groups.shared(group)]
        total, total_squares = groups.sums(sums[repeated]), groups.sums(squares[repeated])
        centring = self._repeated * mean**2 - 2 * mean * (total / n).sum() + 2 * variance + 1e-9
        covariance = ((total**2 - total_squares) / (n * (n - 1))).sum() + centring
        return float(np.clip(covariance / ((total_squares / n).sum() + centring), 0, 1))

    def _products(self, cells: Ints, sums: Floats) -> tuple[Floats, Floats]:
        """Over groups, each period's sum times each period's sum, and times each period's number of rows."""
        group, period = self._cell_group[cells], self._cell_period[cells]
        single = ~self._spanning[group]
        with_sums, with_sizes = (
            np.diag(np.bincount(period[single], (sums * other)[single], self._periods).astype(np.float64))
            for other in (sums, self._cell_size[cells])
        )
        if single.all():
            return with_sums, with_sizes
        wanted = np.zeros(len(self._groups), bool)
        wanted[group[~single]] = True
        everywhere, whole = np.zeros(len(self._cell_size)), wanted[self._cell_group]
        everywhere[cells] = sums
        place = (self._cell_group[whole], self._cell_period[whole], self._periods)
        for block, sizes in zip(
            _blocks(*place, everywhere[whole]), _blocks(*place, self._cell_size[whole]), strict=True
        ):
            with_sums += block.T @ block
            with_sizes += block.T @ sizes
        return with_sums, with_sizes

    def estimate(self, shift: Shift, at: int) -> Estimate:
        """Newcombe's (1998) interval for a difference, on each side's effective sample size."""
        inverse = shift.design_effect[at] * self._independent[at]
        margins = []
        for mean, variance, rows, part in (
            (shift.before[at], shift.variance_before[at], self.rows_before[at], self._part_before[at]),
            (shift.after[at], shift.variance_after[at], self.rows_after[at], 1 - self._part_before[at]),
        ):
            n, mean = min(1 / (inverse * part), rows), min(mean, 1.0)
            low, high = wilson(mean, effective_n(mean, variance / n, n), Z95)
            margins.append((mean - low, high - mean))
        (down_before, up_before), (down_after, up_after) = margins
        value, rows = shift.change[at], self.rows_before[at] + self.rows_after[at]
        return rounded_estimate(
            value, value - np.hypot(down_after, up_before), value + np.hypot(up_after, down_before), rows
        )

    def needed(self, design_effect: Floats, z: Floats | float) -> Floats:
        """The change in a share near one half that comes to `z` standard errors. Infinite if none does.

        A change adds to the variance that it is tested with, which matters where there are few groups.
        """
        room = 1 - z**2 * self._leverage
        size = z * np.sqrt(design_effect * self._independent / 4 / np.maximum(room, _TINY))
        return np.asarray(np.where(size <= 1, size, np.inf))

    def degrees_of_freedom(self, code: Ints) -> float:
        """Satterthwaite's, for the sum of the classes' squared z. Groups that favour the same classes lower it."""
        classes, groups = Clusters(code), self._groups
        width, shares = len(classes), self._period_size / self._period_size.sum()
        # A group adds to a contrast's noise as far as its rows are spread over the periods unlike all rows.
        expected = groups.sizes[self._cell_group] * shares[self._cell_period]
        uneven = np.bincount(self._cell_group, self._cell_size * (self._cell_size - 2 * expected))
        weight = np.maximum(uneven + np.square(groups.sizes) * np.square(shares).sum(), 1e-3)
        keys, counts = np.unique(groups.index * width + classes.index, return_counts=True)
        group, column = np.divmod(keys, width)
        share = counts / groups.sizes[group]
        pure = share == 1
        products = np.diag(np.bincount(column[pure], weight[group[pure]], width).astype(np.float64))
        for block in _blocks(group[~pure], column[~pure], width, (share * np.sqrt(weight[group]))[~pure]):
            products += block.T @ block
        mean, totals = np.bincount(column, share) / len(groups), np.bincount(column, share * weight[group])
        covariance = products - np.outer(mean, totals) - np.outer(totals, mean) + weight.sum() * np.outer(mean, mean)
        spread = np.sqrt(np.maximum(np.diag(covariance), _TINY))
        return max(width**2 / max(float(np.square(covariance / np.outer(spread, spread)).sum()), width), 1.0)


def _quadratic(weights: Floats, matrix: Floats) -> Floats:
    return np.asarray(((weights @ matrix) * weights).sum(axis=1))


def _blocks(row: Ints, column: Ints, width: int, values: Floats) -> Iterator[Floats]:
    """A sparse matrix, whose entries are in the order of `row`, as dense blocks of its rows that have any."""
    row = np.cumsum(np.diff(row, prepend=row[:1]) > 0)
    height = _BLOCK // width
    for top in range(0, int(row[-1]) + 1 if len(row) else 0, height):
        start, stop = np.searchsorted(row, (top, top + height))
        block = np.zeros((row[stop - 1] - top + 1, width))
        block[row[start:stop] - top, column[start:stop]] = values[start:stop]
        yield block
