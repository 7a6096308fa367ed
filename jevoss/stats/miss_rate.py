"""A bound on the share of a class that is missed, by fixed-sequence testing with the exact binomial test.

Rules are tried from the strictest on, and each misses all that the one before it does. So the first that fails ends
the search, and no correction for their number is needed (Tong, Feng and Li, 2018).
"""

from bisect import bisect_left

import numpy as np
from scipy.special import bdtr

from jevoss.stats.arrays import Clusters, Flags, Ints
from jevoss.stats.certification import holds_over_all_rows


def most_misses(cases: int, rate: float, risk: float) -> int:
    """The most misses among independent cases that still prove `rate`, or -1."""
    return bisect_left(range(cases), True, key=lambda misses: bool(bdtr(misses, cases, rate) > risk)) - 1


def fewest_cases(misses: int, rate: float, risk: float) -> int:
    return bisect_left(range(2**31), True, misses + 1, key=lambda cases: bool(bdtr(misses, cases, rate) <= risk))


def independent_rows(cluster: Ints, cap: int, seed: int) -> Flags:
    """At most one row of each cluster, so that the binomial test holds however a cluster's rows depend on each other.

    A cluster is drawn with a chance in proportion to its size, up to `cap`. With equal chances the bound is on
    the mean over clusters, and large, hard clusters can take the share of all rows above it.
    """
    clusters = Clusters(cluster)
    place = np.random.default_rng([seed, 1]).integers(np.maximum(clusters.sizes, cap))
    first = clusters.sizes.cumsum() - clusters.sizes
    drawn = np.zeros(len(cluster), bool)
    drawn[np.argsort(clusters.index, kind="stable")[(first + place)[place < clusters.sizes]]] = True
    return drawn


def loosest_step(missed_from: Ints, steps: int, independent: Flags, cluster: Ints, rate: float, risk: float) -> int:
    """The last of the rules 0 to `steps` that proves `rate`. Each case is missed by the rules from `missed_from` on.

    Rule 0 misses nothing. There must be enough `independent` rows for it to pass.
    """
    allowed = most_misses(int(independent.sum()), rate, risk)
    last = min(int(np.sort(missed_from[independent])[allowed]) - 1, steps)
    if independent.all():
        return last
    # A stricter rule is always safe, so the rows that were not drawn may overrule a lucky draw.
    return bisect_left(
        range(1, last + 1), True, key=lambda step: not holds_over_all_rows(missed_from > step, cluster, 1 - rate, risk)
    )
