"""One figure of two targets on the same decisions: the difference b minus a, and whether chance could explain it."""

import math
from dataclasses import replace
from statistics import NormalDist
from typing import Protocol

import numpy as np

from jevoss.analysis.arrays import Flags, Floats, Ints, group_starts
from jevoss.analysis.effects import Measure, measures
from jevoss.analysis.intervals import Estimate, Level, difference, estimate, missing
from jevoss.analysis.metrics import (
    NO_GOLD_DISTRIBUTIONS,
    NO_LABELS,
    NO_PROBABILITIES,
    brier_scores,
    soft_brier_scores,
    why_unscored,
)
from jevoss.analysis.pairing import Shared, SharedTrials
from jevoss.analysis.reliability import Gaps
from jevoss.analysis.significance import p_value
from jevoss.analysis.table import Answers

NOTHING_SHARED = "no decision has this figure for both"
_NEED_GOLD = ("accuracy", "accuracy_drop", "brier_change")


class Contrast(Protocol):
    def difference(self, level: Level) -> Estimate:
        """With the two sides' own values on those decisions, under "a" and "b"."""

    def beyond_chance(self, strict: Level) -> bool:
        """A two-sided test that errs with a chance of twice `strict.tail`."""


def excludes_zero(figure: Estimate) -> bool:
    return figure["value"] is not None and (figure["low"] > 0 or figure["high"] < 0)


def baseline_measures(answers: Answers, labelled: Flags, sure: float) -> dict[str, Measure]:
    """The metrics that are plain means over decisions."""
    known, why = answers.dists.known, why_unscored(answers)
    has_gold = answers.cases.gold_dist.known[answers.case]
    no_soft = why if has_gold.any() else NO_GOLD_DISTRIBUTIONS
    return {
        "accuracy": Measure(labelled, answers.right, None, NO_LABELS),
        "brier": Measure(labelled & known, brier_scores(answers), None, why, 2),
        "soft_brier": Measure(labelled & known & has_gold, soft_brier_scores(answers), None, no_soft, 2),
        "share_sure": Measure(known, answers.stated >= sure, None, NO_PROBABILITIES),
    }


def probe_measures(trials: SharedTrials) -> list[dict[str, Measure]]:
    """Each side's figures, without the decisions whose label the sides disagree on where a figure needs one."""
    return [
        {k: replace(m, rows=m.rows & trials.same_gold) if k in _NEED_GOLD else m for k, m in measures(pairs).items()}
        for pairs in trials.pairs
    ]


class Means:
    """A mean over the rows that have it on both sides."""

    def __init__(self, a: Measure, b: Measure, item: Ints) -> None:
        rows = a.rows & b.rows
        self._a, self._b, self._item = _net(a)[rows], _net(b)[rows], item[rows]
        self._top = a.top * (1 if a.minus is None else 2)
        self._counted = a.values.dtype == bool
        self._why = next((side.why_none for side in (a, b) if not side.rows.any()), NOTHING_SHARED)

    def difference(self, level: Level) -> Estimate:
        figure = difference(self._b, self._a, self._item, level, self._why, self._top)
        return _with_sides(figure, self._a.mean(), self._b.mean()) if len(self._item) else figure

    def beyond_chance(self, strict: Level) -> bool:
        if not self._counted:
            # Skewed scores can share a mean without being interchangeable, which the exact test assumes.
            return excludes_zero(self.difference(strict))
        # If the targets are alike, each item's two counts could as well be swapped. With one question an item
        # this is McNemar's exact test.
        starts = group_starts(self._item)
        sums = [np.add.reduceat(side.astype(np.float64), starts) for side in (self._a, self._b)]
        return p_value(np.column_stack(sorted(sums, key=np.sum)), strict.sequential) <= strict.tail


def _net(measure: Measure) -> Floats | Flags:
    return measure.values if measure.minus is None else measure.values.astype(np.float64) - measure.minus


class Calibrations:
    """The ECE, which chance inflates on each side by a different amount."""

    def __init__(self, shared: Shared) -> None:
        rows = shared.labelled & shared.answers[0].dists.known & shared.answers[1].dists.known
        self._item = shared.item[rows]
        self._gaps = [Gaps(x.probability[rows], x.right[rows], self._item) for x in shared.answers if rows.any()]
        self._noise = [gaps.noise() for gaps in self._gaps]
        unscored = (x for x in shared.answers if not (shared.labelled & x.dists.known).any())
        self._why = next(map(why_unscored, unscored), NOTHING_SHARED)

    def difference(self, level: Level) -> Estimate:
        """Each end moves out by the most that chance adds, on average, to the side whose inflation would mislead."""
        if not self._gaps:
            return missing(self._why)
        a, b = self._gaps
        plain = difference(b.signed, a.signed, self._item, level, self._why, top=2)
        value, share = plain["value"], NormalDist().cdf(level.z(a.items))

        def margin(noise: Floats, paired: float) -> float:
            bias = float(noise.mean())
            return bias + math.hypot(paired, float(np.quantile(noise, share)) - bias)

        low = max(value - margin(self._noise[1], value - plain["low"]), -1)
        high = min(value + margin(self._noise[0], plain["high"] - value), 1)
        return _with_sides(estimate(value, low, high, len(self._item)), a.signed.mean(), b.signed.mean())

    def beyond_chance(self, strict: Level) -> bool:
        return excludes_zero(self.difference(strict))


def unpaired(a: Estimate, b: Estimate) -> Estimate:
    """The difference of figures that are no mean over common rows, from their own intervals (MOVER).

    It ignores that both come from the same items, and so is wider than it need be.
    """
    for side in (a, b):
        if side["value"] is None:
            return missing(side["reason"])
    value = b["value"] - a["value"]
    low = value - math.hypot(b["value"] - b["low"], a["high"] - a["value"])
    high = value + math.hypot(b["high"] - b["value"], a["value"] - a["low"])
    return _with_sides(estimate(value, low, high, min(a["n"], b["n"])), a["value"], b["value"])


def _with_sides(figure: Estimate, a: float, b: float) -> Estimate:
    return figure | {"a": round(float(a), 10), "b": round(float(b), 10)}
