"""Array types, sums by cluster, and distributions of different lengths held in one array."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Index = Ints | Flags
Weights = Floats | None
"""Sampling weights, or None when all rows count the same."""


@dataclass(frozen=True)
class Distributions:
    """A ragged array: row `i` is `pool[offset[i] : offset[i] + size[i]]`. A row with no distribution reads as NaN."""

    pool: Floats
    offset: Ints
    size: Ints

    def __getitem__(self, rows: Index) -> "Distributions":
        return Distributions(self.pool, self.offset[rows], self.size[rows])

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


class Clusters:
    """Values grouped by cluster id. With a `weight`, their sums are weighted."""

    def __init__(self, cluster: Ints, weight: Weights = None) -> None:
        self._singles = bool((cluster[1:] > cluster[:-1]).all())
        """Whether each value is a cluster of its own, in order, as it mostly is. That needs no counting."""
        self.sizes: Ints
        if self._singles:
            self.sizes = np.broadcast_to(np.int64(1), len(cluster))
        elif cluster.min() >= 0 and cluster.max() < 4 * len(cluster) + 1000:
            # Counting is much quicker than sorting, where the ids are small enough.
            used = (counts := np.bincount(cluster)) > 0
            self.sizes = counts[used]
            self.index = np.asarray(cluster, np.int64) if used.all() else np.cumsum(used, out=counts)[cluster] - 1
        else:
            _, self.index, self.sizes = np.unique(cluster, return_inverse=True, return_counts=True)
        self.weight = weight
        self.totals = self.sizes if weight is None else np.bincount(self.index, weight)
        """The sum of each cluster's weights."""

    @cached_property
    def index(self) -> Ints:
        """Each value's cluster, numbered from 0 in the order of the ids."""
        return np.arange(len(self))

    def __len__(self) -> int:
        return len(self.sizes)

    def sums(self, values: Floats | Flags) -> Floats:
        values = weighted(values, self.weight)
        return np.array(values if self._singles else np.bincount(self.index, values), np.float64)

    def means(self, values: Floats | Flags) -> Floats:
        """For each value, the mean of its cluster."""
        return (self.sums(values) / self.totals)[self.index]

    def shared(self, values: Ints) -> Ints:
        """The value that each cluster's rows have in common."""
        if self._singles:
            return np.asarray(values, np.int64)
        shared = np.empty(len(self), np.int64)
        shared[self.index] = values
        return shared


def take(column: Ints, rows: Index) -> Ints:
    """`column[rows]` for reading. It shares the column's memory when `rows` are all of its rows, in order."""
    if len(rows) != len(column) or not (rows if rows.dtype == bool else rows[1:] > rows[:-1]).all():
        return column[rows]
    view = column.view()
    view.flags.writeable = False
    return view


def look_up(values: Ints, codes: Ints) -> Ints:
    """`values[codes]` for reading. It takes no memory when all the values are equal."""
    return np.broadcast_to(values[0], len(codes)) if len(values) and (values == values[0]).all() else values[codes]


def weighted(values: Floats | Flags, weight: Weights) -> Floats | Flags:
    return values if weight is None else values * weight


def weights_at(weight: Weights, rows: Index) -> Weights:
    return None if weight is None else weight[rows]


def normalised(weight: Weights) -> Weights:
    """With a mean of 1, so that they add up to the number of rows."""
    return None if weight is None or not len(weight) else weight / weight.mean()


def segment_starts(keys: Ints) -> Ints:
    """Where each stretch of equal `keys` begins."""
    return np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1))


def rows_by_key(keys: Ints) -> list[tuple[int, Ints]]:
    """Each distinct key, in rising order, with its rows in their order."""
    order = np.argsort(keys, kind="stable")
    starts = segment_starts(keys[order])
    return [(int(keys[rows[0]]), rows) for rows in np.split(order, starts[1:]) if len(rows)]


def first_equal(digests: NDArray[np.integer], apart: Flags | bool = False) -> Ints:
    """For each row, the first that has the same digest. A row with 0, or that is kept `apart`, is its own first."""
    first, rows = np.arange(len(digests)), np.flatnonzero(np.where(apart, 0, digests))
    # Most suites have no duplicates, and a plain sort shows that quickly.
    if not np.diff(np.sort(digests[rows])).all():
        _, earliest, inverse = np.unique(digests[rows], return_index=True, return_inverse=True)
        first[rows] = rows[earliest][inverse]
    return first


def connected(a: Ints, b: Ints) -> Ints:
    """The connected components of two partitions, each given as every member's first fellow member."""
    root = a.copy()
    while (root != root[b]).any():
        # The later of two linked roots goes under the earlier, and every path is then shortened to one step.
        np.minimum.at(root, np.maximum(root, root[b]), np.minimum(root, root[b]))
        while (root != root[root]).any():
            root = root[root]
    return root
