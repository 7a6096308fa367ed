"""What averaging over option orders would do, from the orders that a run has already asked."""

import math
from typing import NamedTuple

import numpy as np

from jevoss.analysis.arrays import Floats, Ints, Json, group_starts, groups
from jevoss.analysis.effects import Pairs
from jevoss.analysis.intervals import Level, difference, mean
from jevoss.analysis.metrics import NO_LABELS
from jevoss.analysis.table import Answers
from jevoss.protocol import PLACES

_TOO_FEW = "it takes three orders to hold one out"


class _Decisions(NamedTuple):
    """A value for each decision. NaN where there are too few orders, or there is no label."""

    flips: Floats
    flips_averaged: Floats
    right: Floats
    right_averaged: Floats


def averaging(pairs: Pairs, level: Level) -> Json:
    """Flips and accuracy, with single orders and with averages.

    An average always agrees with itself, so flips are counted between two groups of orders that share none.
    """
    pairs = pairs[pairs.answered]
    starts = group_starts(pairs.trial.case)
    counts, shapes = np.diff(starts, append=len(pairs)), pairs.trial.shape[starts]
    found = _Decisions(*np.full((4, len(starts)), np.nan))
    most = 0
    for _, rows in groups(shapes * (counts.max() + 1) + counts):
        names = pairs.trial.cases.shapes[shapes[rows[0]]].labels
        # A choice with few options is asked in the same order again while the request's other choices move on.
        others = min(int(counts[rows[0]]), math.factorial(min(len(names), 8)) - 1)
        most, first = max(most, others + 1), starts[rows]
        answers = [pairs.base[first], *(pairs.trial[first + n] for n in range(others))]
        for column, values in zip(found, _measure(answers, names), strict=True):
            column[rows] = values
    item, split, labelled = pairs.item[starts], ~np.isnan(found.flips), ~np.isnan(found.right)
    return {
        "orders": most,
        "flips": mean(found.flips[split], item[split], level, _TOO_FEW),
        "flips_removed": difference(found.flips[split], found.flips_averaged[split], item[split], level, _TOO_FEW),
        "accuracy_gain": difference(
            found.right_averaged[labelled], found.right[labelled], item[labelled], level, NO_LABELS
        ),
    }


def _measure(answers: list[Answers], names: tuple[str, ...]) -> _Decisions:
    """For decisions that have the same options, and an answer in each of the same number of orders."""
    single = np.array([each.label for each in answers])
    shares = np.array([each.dists.flat().reshape(-1, len(names)) for each in answers])
    shares = np.where(np.isnan(shares), single[..., None] == np.arange(len(names)), shares)  # A bare label is a vote.
    by_name = np.array(sorted(range(len(names)), key=lambda at: (len(names[at]), names[at])))

    def averaged(orders: Ints) -> Ints:
        """Ties go by name, as they do under `--mode shuffled`."""
        best: Ints = by_name[shares[orders].mean(0).round(PLACES)[:, by_name].argmax(1)]
        return single[orders[0]] if len(orders) == 1 else best

    every, gold = np.arange(len(answers)), answers[0].gold
    flips = after = np.full(len(gold), np.nan)
    if len(every) >= 3:
        halves = [np.array_split(np.roll(every, turn), 2) for turn in every]
        flips = np.mean([(single[a][:, None] != single[b]).mean((0, 1)) for a, b in halves], 0)
        after = np.mean([averaged(a) != averaged(b) for a, b in halves], 0)
    right, right_after = (single == gold).mean(0), averaged(every) == gold
    return _Decisions(flips, after, np.where(gold < 0, np.nan, right), np.where(gold < 0, np.nan, right_after))
