"""A figure that is a mean over rows, before it is averaged."""

from typing import NamedTuple

from jevoss.results.estimate import Figure, missing
from jevoss.results.messages import Reason
from jevoss.stats.arrays import Flags, Floats, Ints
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

    def estimate(self, cluster: Ints, level: Level = FIXED) -> Figure:
        if not self.rows.any():
            return missing(self.if_empty)
        values, cluster = self.values[self.rows], cluster[self.rows]
        if self.minus is None:
            return mean(values, cluster, level, self.upper)
        return difference(values, self.minus[self.rows], cluster, level, self.upper)

    def take(self, rows: Ints) -> "Measure":
        """These rows alone, at a cost that does not depend on the number of others."""
        minus = None if self.minus is None else self.minus[rows]
        return self._replace(rows=self.rows[rows], values=self.values[rows], minus=minus)

    def within(self, rows: Flags) -> "Measure":
        return self._replace(rows=self.rows & rows)
