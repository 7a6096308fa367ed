"""Whether a higher probability marks a likelier answer: AUROC, and accuracy against coverage."""

import numpy as np

from jevoss.analysis.arrays import Flags, Floats, Ints, Json, group_starts
from jevoss.analysis.intervals import Estimate, Level, Sample, effective_n, estimate, missing, score_bounds, wilson

_CURVE_POINTS = 100


def auroc(probability: Floats, right: Flags, item: Ints, level: Level, why_none: str) -> Estimate:
    """The chance that a right answer has a higher probability than a wrong one, ties counting half.

    The variance is DeLong's, with each item's placements summed (Obuchowski, 1997).
    """
    if not len(item):
        return missing(why_none)
    if right.all() or not right.any():
        return missing("it needs both right and wrong answers")
    _, rank = np.unique(probability, return_inverse=True)
    rights, wrongs = np.bincount(rank, right), np.bincount(rank, ~right)
    beats = (np.cumsum(wrongs) - wrongs / 2) / wrongs.sum()
    beaten = 1 - (np.cumsum(rights) - rights / 2) / rights.sum()
    value = min(float(beats[rank[right]].mean()), 1.0)
    pull = np.where(right, (beats[rank] - value) / rights.sum(), (beaten[rank] - value) / wrongs.sum())
    variance = float(np.square(np.add.reduceat(pull, group_starts(item))).sum())
    fewest = min(len(group_starts(item[right])), len(group_starts(item[~right])))
    return estimate(value, *score_bounds(value, effective_n(value, variance, fewest), level.z(fewest)), len(item))


def above_each(probability: Floats, right: Flags) -> tuple[Floats, Floats, Floats]:
    """Each distinct probability from the highest down, with the count and accuracy of the answers at or above it."""
    values, rank = np.unique(-probability, return_inverse=True)
    counts = np.cumsum(np.bincount(rank)).astype(np.float64)
    return -values, counts, np.cumsum(np.bincount(rank, right)) / counts


def coverage_at(error: float, probability: Floats, right: Flags, item: Ints, level: Level, why_none: str) -> Estimate:
    """The largest share of answers, surest first, whose error rate is at most `error`.

    The interval runs from the largest share whose error is shown to be that low, to the largest whose error could be.
    """
    if not len(item):
        return missing(why_none)
    _, counts, accuracy = above_each(probability, right)
    sample = Sample(right, item)
    z = level.z(sample.items)
    worst, best = wilson(accuracy, counts * sample.n / len(item), z)
    value, low, high = (counts[a >= 1 - error - 1e-12].max(initial=0) / len(item) for a in (accuracy, worst, best))
    return estimate(value, score_bounds(low, sample.items, z)[0], score_bounds(high, sample.items, z)[1], len(item))


def coverage_curve(probability: Floats, right: Flags) -> list[Json]:
    """Accuracy and coverage at up to 100 thresholds, spread evenly over coverage."""
    if not len(right):
        return []
    thresholds, counts, accuracy = above_each(probability, right)
    steps = np.linspace(0, len(right), _CURVE_POINTS + 1)[1:]
    return [
        {"threshold": float(thresholds[i]), "coverage": float(counts[i]) / len(right), "accuracy": float(accuracy[i])}
        for i in dict.fromkeys(np.searchsorted(counts, steps).tolist())
    ]
