"""What averaging over option orders would do, from the orders that a run has already asked."""

import math

import numpy as np

from jevoss.analysis.measures import Measure
from jevoss.analysis.probing.effects import PairedTrials
from jevoss.analysis.table import Answers
from jevoss.protocol import PLACES
from jevoss.results.messages import Reason
from jevoss.results.remedy import AveragingEvidence
from jevoss.stats.arrays import Floats, Ints, rows_by_key, segment_starts
from jevoss.stats.intervals import Level


def averaging_evidence(pairs: PairedTrials, level: Level) -> AveragingEvidence:
    """Flips and accuracy, with single orders and with averages.

    An average always agrees with itself, so flips are counted between two disjoint sets of orders.
    """
    pairs = pairs[pairs.answered]
    starts = segment_starts(pairs.trial.decision)
    counts, questions = np.diff(starts, append=len(pairs)), pairs.trial.question[starts]
    outcomes, orders = np.full((4, len(starts)), np.nan), 0
    for _, rows in rows_by_key(questions * (counts.max() + 1) + counts):
        first = starts[rows]
        names = pairs.trial.question_at(first[0]).labels
        # A choice with few options is asked in the same order again while the request's other choices move on.
        others = min(int(counts[rows[0]]), math.factorial(min(len(names), 8)) - 1)
        orders = max(orders, others + 1)
        outcomes[:, rows] = _outcomes([pairs.base[first], *(pairs.trial[first + n] for n in range(others))], names)
    flips, flips_averaged, right, right_averaged = outcomes
    group, split, labelled = pairs.group[starts], ~np.isnan(flips), pairs.base.labelled[starts]
    return AveragingEvidence(
        orders=orders,
        flips=Measure(split, flips, Reason.FEW_ORDERS).estimate(group, level),
        flips_removed=Measure(split, flips, Reason.FEW_ORDERS, minus=flips_averaged).estimate(group, level),
        accuracy_gain=Measure(
            labelled, right_averaged, Reason.NO_LABELS, right, weight=pairs.base[starts].weight
        ).estimate(group, level),
    )


def _outcomes(answers: list[Answers], names: tuple[str, ...]) -> Floats:
    """Four rows: each decision's flip rate without and with averaging (NaN under three orders), then its accuracy.

    The decisions have the same options, and `answers` has an entry for each order.
    """
    single = np.array([order.label for order in answers])
    shares = np.array([order.dists.flat().reshape(-1, len(names)) for order in answers])
    shares = np.where(np.isnan(shares), single[..., None] == np.arange(len(names)), shares)  # A bare label is a vote.
    by_name = np.array(sorted(range(len(names)), key=lambda at: (len(names[at]), names[at])))

    def averaged(orders: Ints) -> Ints:
        """Ties go by name, as they do under `--mode shuffled`."""
        best: Ints = by_name[shares[orders].mean(0).round(PLACES)[:, by_name].argmax(1)]
        return single[orders[0]] if len(orders) == 1 else best

    every, gold = np.arange(len(answers)), answers[0].gold
    flips = flips_averaged = np.full(len(gold), np.nan)
    if len(every) >= 3:
        halves = [np.array_split(np.roll(every, turn), 2) for turn in every]
        flips = np.mean([(single[a][:, None] != single[b]).mean((0, 1)) for a, b in halves], 0)
        flips_averaged = np.mean([averaged(a) != averaged(b) for a, b in halves], 0)
    return np.array([flips, flips_averaged, (single == gold).mean(0), averaged(every) == gold], np.float64)
