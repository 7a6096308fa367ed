"""Conformal prediction sets: the options to keep so that the right one is among them a stated share of the time."""

import numpy as np

from jevoss.protocol import PLACES
from jevoss.stats.arrays import Clusters, Distributions, Flags, Floats, Ints

# As text, since JevAlt looks a level up by Python's `str(float)`.
LEVELS = ("0.8", "0.9", "0.95", "0.99")


def cutoffs(dists: Distributions, gold: Ints, cluster: Ints) -> dict[str, float]:
    """For each level that there are enough clusters for, the q of "keep each option with 1 - p <= q".

    This is conformal risk control (Angelopoulos et al., 2022), where a cluster's loss is the share of its rows whose
    set misses. With one row a cluster it is ordinary split conformal prediction.
    """
    clusters, scores = Clusters(cluster), (1 - dists.pick(gold)).round(PLACES)
    order = np.argsort(scores)
    covered = np.cumsum((1 / clusters.sizes)[clusters.index][order])
    places = {level: np.searchsorted(covered, (len(clusters) + 1) * float(level) - 1e-7) for level in LEVELS}
    return {level: float(scores[order[at]]) for level, at in places.items() if at < len(scores)}


def prediction_sets(dists: Distributions, gold: Ints, cutoff: Floats) -> tuple[Flags, Floats]:
    """Whether each row's set holds its gold label, and its size. The likeliest option is always kept."""
    flat = dists.flat()
    least = np.minimum(1 - cutoff, np.maximum.reduceat(flat, dists.starts)) - 10.0**-PLACES
    return dists.pick(gold) >= least, dists.sums((flat >= np.repeat(least, dists.size)).astype(np.float64))
