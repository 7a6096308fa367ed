"""Whether a probe's variants cause more bad events than plain repeats do.

If the change does nothing, an item's repeat and its variants are the same kind of request, and which of them we call
the control is arbitrary. So the control's count of bad events is compared with what it would be if each item's
control were drawn by lot. That is exact for any noise and any correlation between an item's questions. With one
variant and one question it is McNemar's exact test.
"""

import math
from statistics import NormalDist

import numpy as np

from jevoss.analysis.arrays import Flags, Floats, Ints, group_starts

# Above this many items that differ, the normal limit is as good as the exact sum.
_EXACT_ITEMS = 2000
# The effects, as log odds, over which the e-value is averaged.
_EFFECTS = np.array([0.25, 0.5, 1.0, 2.0, 4.0])


def counts_by_item(item: Ints, variant: Ints, decision: Ints, bad: Flags, control: Flags) -> Floats:
    """A row an item: the bad events of its control, then of each variant (NaN where it has none).

    Only variants that cover the same `decision`s as the item's first are interchangeable, so the others are left out.
    """
    width = int(variant.max()) + 1
    pairs, row = np.unique(item * width + variant, return_inverse=True)
    # Multiplying by a large odd number and keeping the top bits scatters ids, so equal sums mean equal sets.
    scattered = (decision.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    scattered = (scattered ^ (scattered >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(32)
    covered = np.bincount(row, scattered.astype(np.float64))
    firsts = group_starts(pairs // width)
    owner = np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(pairs)))
    alike = covered == covered[firsts][owner]
    counts = np.full((len(firsts), width + 1), np.nan)
    counts[:, 0] = np.bincount(row, control)[firsts]
    counts[owner[alike], pairs[alike] % width + 1] = np.bincount(row, bad)[alike]
    return counts


def p_value(counts: Floats, sequential: bool) -> float:
    """One-sided, for `counts_by_item`. A `sequential` one stays valid however often it is looked at."""
    counts = counts - np.nanmin(counts, axis=1, keepdims=True)
    counts = counts[np.nanmax(counts, axis=1) > 0]
    if not len(counts):
        return 1.0
    if sequential:
        return math.exp(-max(_log_e_value(counts), 0))
    seen = int(counts[:, 0].sum())
    if len(counts) > _EXACT_ITEMS:
        spread = math.sqrt(np.nanvar(counts, axis=1).sum())
        return NormalDist(float(np.nanmean(counts, axis=1).sum()), spread).cdf(seen + 0.5)
    total = np.ones(1)
    for row in counts:
        slots = row[~np.isnan(row)].astype(np.int64)
        total = np.convolve(total, np.bincount(slots) / len(slots))[: seen + 1]
    return min(float(total.sum()), 1.0)


def _log_e_value(counts: Floats) -> float:
    """Each item's factor has mean 1 when the control is drawn by lot, so Ville's inequality bounds the product."""
    shares = counts / np.nanmax(counts, axis=1, keepdims=True)
    logs = [(-e * shares[:, 0] - np.log(np.nanmean(np.exp(-e * shares), axis=1))).sum() for e in _EFFECTS]
    return float(np.logaddexp.reduce(logs)) - math.log(len(logs))
