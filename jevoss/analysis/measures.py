"""A figure that is a mean over rows, before it is averaged."""

from typing import NamedTuple

from jevoss.results.estimate import Figure, missing
from jevoss.results.messages import Reason
from jevoss.stats.arrays import Flags, Floats, Ints, Weights, weights_at
from jevoss.stats.intervals import FIXED, Level, difference, mean


class Measure(NamedTuple):
    rows: Flags
    """Where it is defined."""
    values: Floats | Flags
    if_empty: Reason
    minus: Floats | Flags | None = None
    """Paired values to subtract."""
    upper: float = 1
    """The most that a value can be."""
    weight: Weights = None
    """For a figure that reads labels, `Answers.weight`."""

    def estimate(self, cluster: Ints, level: Level = FIXED) -> Figure:
        if not self.rows.any():
            return missing(self.if_empty)
        values, cluster, weight = self.values[self.rows], cluster[self.rows], weights_at(self.weight, self.rows)
        if self.minus is None:
            return mean(values, cluster, level, self.upper, weight)
        return difference(values, self.minus[self.rows], cluster, level, self.upper, weight)

    def take(self, rows: Ints) -> "Measure":
        """These rows alone, at a cost that does not depend on the number of others."""
        minus = None if self.minus is None else self.minus[rows]
        return self._replace(
            rows=self.rows[rows], values=self.values[rows], minus=minus, weight=weights_at(self.weight, rows)
        )

    def within(self, rows: Flags | bool) -> "Measure":
        return self._replace(rows=self.rows & rows)
