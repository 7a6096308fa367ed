"""Names for array types, and many distributions of different lengths held in one array."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Index = Ints | Flags
Json = dict[str, Any]


@dataclass(frozen=True)
class Dists:
    """Row `i` is `pool[offset[i] : offset[i] + size[i]]`. A row with no distribution reads as NaN."""

    pool: Floats
    offset: Ints
    size: Ints

    def __getitem__(self, rows: Index) -> "Dists":
        return Dists(self.pool, self.offset[rows], self.size[rows])

    @cached_property
    def known(self) -> Flags:
        return ~np.isnan(self.pool[self.offset])

    @cached_property
    def starts(self) -> Ints:
        """Where each row begins in `flat()`."""
        return np.cumsum(self.size) - self.size

    def flat(self) -> Floats:
        """All rows, end to end."""
        places: Ints = np.repeat(self.offset - self.starts, self.size) + np.arange(self.size.sum())
        return self.pool[places]

    def sums(self, values: Floats) -> Floats:
        """The sum in each row of `values`, which is laid out like `flat()`."""
        return np.add.reduceat(values, self.starts) if len(values) else values

    def pick(self, label: Ints) -> Floats:
        """Each row's probability of `label`, or NaN where that is negative."""
        return np.where(label >= 0, self.pool[self.offset + np.maximum(label, 0)], np.nan)


def group_starts(keys: Ints) -> Ints:
    """Where each run of equal `keys` begins."""
    return np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1))


def group_sizes(keys: Ints) -> Ints:
    """The length of each run of equal `keys`."""
    return np.diff(group_starts(keys), append=len(keys))


def groups(keys: Ints) -> list[tuple[int, Ints]]:
    """Each distinct key, in rising order, with its rows in their own order."""
    order = np.argsort(keys, kind="stable")
    starts = group_starts(keys[order])
    return [(int(keys[rows[0]]), rows) for rows in np.split(order, starts[1:]) if len(rows)]
