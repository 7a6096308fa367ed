"""Ask the cheap target, and the dear one only when the first is unsure: what `--fallback` would have done."""

import math

import numpy as np

from jevoss.analysis.arrays import Flags, Floats, Json, group_starts
from jevoss.analysis.intervals import difference, mean
from jevoss.analysis.metrics import NO_LABELS
from jevoss.analysis.pairing import Shared, Side

_CURVE_POINTS = 100
_ROUND_THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1.0)
# Medians nearer than this could swap places from one run to the next.
_SLOWER = 1.2


def route(shared: Shared, sure: float) -> Json:
    """For two sides. A route that cannot be worked out has only its names and a "reason"."""
    basis, swap = _order(*shared.sides)
    first, second = (1, 0) if swap else (0, 1)
    cheap, dear = shared.sides[first], shared.sides[second]
    names = {"cheap": cheap.name, "dear": dear.name, "ordered_by": basis, "threshold": sure}
    if not len(shared):
        return names | {"reason": "they share no decision"}
    if not shared.answers[first].dists.known.any():
        return names | {"reason": f"{cheap.name} gives no probabilities, so it is never unsure"}
    cascade = _Cascade(shared, first, second)
    unsure = cascade.unsure(sure)
    rows, level = shared.labelled, shared.level
    item, right = shared.item[rows], cascade.right(unsure)[rows]
    own = {"cheap": cascade.cheap.right[rows], "dear": cascade.dear.right[rows]}
    passed = cascade.passed(unsure)
    everyone = np.ones(len(passed), bool)
    return names | {
        "reason": None,
        "accuracy": mean(right, item, level, NO_LABELS),
        "over_cheap": difference(right, own["cheap"], item, level, NO_LABELS),
        "over_dear": difference(right, own["dear"], item, level, NO_LABELS),
        "share_passed_on": mean(passed, np.arange(len(passed)), level, ""),
        "share_replaced": mean(unsure, shared.item, level, ""),
        **cascade.expense(everyone, passed),
        "cheap_alone": {"accuracy": mean(own["cheap"], item, level, NO_LABELS), **cascade.expense(everyone, ~everyone)},
        "dear_alone": {"accuracy": mean(own["dear"], item, level, NO_LABELS), **cascade.expense(~everyone, everyone)},
        "curve": [cascade.point(threshold) for threshold in cascade.thresholds(sure)],
    }


def _order(a: Side, b: Side) -> tuple[str, bool]:
    """What tells the cheap side from the dear, and whether `b` is the cheap one."""
    for basis, key, factor in (("cost", "per_1000", 1.0), ("latency", "p50", _SLOWER)):
        x, y = a.report[basis][key], b.report[basis][key]
        if x is not None and y is not None and max(x, y) > factor * min(x, y):
            return basis, y < x
    return "order", False


class _Cascade:
    def __init__(self, shared: Shared, first: int, second: int) -> None:
        self.cheap, self.dear = shared.answers[first], shared.answers[second]
        self._labelled, self._starts = shared.labelled, group_starts(shared.item)
        self._sizes = np.diff(self._starts, append=len(shared))
        sides = [(shared.sides[at], shared.answers[at].item[self._starts]) for at in (first, second)]
        self._seconds = [_seconds_alone(side)[items] for side, items in sides]
        self._cost = [_costs(side)[items] for side, items in sides]

    def unsure(self, threshold: float) -> Flags:
        """An answer without a probability is never unsure, and a failed one always is."""
        return (self.cheap.label < 0) | (self.cheap.stated < threshold)

    def passed(self, unsure: Flags) -> Flags:
        """The requests that go on to the dear target."""
        return np.logical_or.reduceat(unsure, self._starts)

    def right(self, unsure: Flags) -> Flags:
        """Where the dear target fails, the unsure answer stands."""
        return np.where(unsure & (self.dear.label >= 0), self.dear.right, self.cheap.right)

    def expense(self, to_cheap: Flags, to_dear: Flags) -> Json:
        """Mean seconds a request, and dollars per 1,000 decisions. A request that is passed on pays for both."""
        seconds, cost = (
            np.where(to_cheap, cheap, 0) + np.where(to_dear, dear, 0) for cheap, dear in (self._seconds, self._cost)
        )
        return {"latency": _known(seconds.mean()), "cost_per_1000": _known(1000 * cost.sum() / self._sizes.sum())}

    def thresholds(self, sure: float) -> list[float]:
        """Up to 100 at which the route changes, spread evenly over the answers, with `sure` and round ones."""
        stated = self.cheap.stated[self.cheap.dists.known]
        steps = np.quantile(stated, np.linspace(0, 1, _CURVE_POINTS), method="lower")
        return sorted({*_ROUND_THRESHOLDS, sure, *steps.tolist()})

    def point(self, threshold: float) -> Json:
        unsure = self.unsure(threshold)
        passed, right = self.passed(unsure), self.right(unsure)[self._labelled]
        return {
            "threshold": threshold,
            "share_passed_on": _known(passed.mean()),
            "accuracy": _known(right.mean()) if len(right) else None,
            **self.expense(np.ones(len(passed), bool), passed),
        }


def _seconds_alone(side: Side) -> Floats:
    """Each item's time, scaled down so that the median is one caller's and not that under our own load."""
    seconds, alone = side.table.traffic.item_seconds, side.report["latency"]["p50"]
    if alone is None or np.isnan(seconds).all():
        return np.full(len(seconds), np.nan)
    median = float(np.nanmedian(seconds))
    return np.nan_to_num(seconds, nan=median) * (alone / median if median > alone else 1)


def _costs(side: Side) -> Floats:
    """Each item's cost. A request that brought no reply was not billed."""
    traffic = side.table.traffic
    unbilled = np.isnan(traffic.item_seconds)
    return traffic.item_cost if unbilled.all() else np.where(unbilled, 0.0, traffic.item_cost)


def _known(value: float) -> float | None:
    return None if math.isnan(value) else round(float(value), 10)
