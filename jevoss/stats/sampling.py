"""Sampling with unequal, known chances."""

import numpy as np

from jevoss.stats.arrays import Flags, Floats, Ints


def equal_chance_rows(weight: Floats | None, key: Ints) -> Flags:
    """Rejection sampling: each row stays with a chance in proportion to its weight. Its `key` seeds its draw."""
    if weight is None or not len(key):
        return np.ones(len(key), bool)
    kept: Flags = np.random.default_rng(0).random(key.max() + 1)[key] * weight.max() < weight
    return kept
