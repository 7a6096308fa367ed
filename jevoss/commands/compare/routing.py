"""Ask the cheap target, and the expensive one only when the first is unsure: what `--fallback` would have done."""

import numpy as np
from msgspec.structs import replace

from jevoss.analysis.measures import Measure
from jevoss.commands.compare.alignment import AlignedAnswers, ComparedTarget
from jevoss.commands.compare.result import Expense, Route, RouteBasis, RouteFigures, RoutePoint, WithoutRouting
from jevoss.commands.evaluate.expense import rounded_or_none
from jevoss.results.estimate import Figure
from jevoss.results.messages import Message, Reason
from jevoss.stats.arrays import Flags, Floats, segment_starts, weights_at
from jevoss.stats.intervals import mean

_CURVE_POINTS = 100
_ROUND_THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1.0)
# Medians nearer than this could swap places from one run to the next.
_SLOWER = 1.2


def route(aligned: AlignedAnswers) -> Route:
    """For two targets."""
    basis, swap = _order(*aligned.targets)
    first, second = (1, 0) if swap else (0, 1)
    cheap, expensive = aligned.targets[first].name, aligned.targets[second].name
    result = Route(cheap=cheap, expensive=expensive, ordered_by=basis, threshold=aligned.sure)
    if not len(aligned):
        return replace(result, reason=Message(Reason.NO_SHARED_DECISIONS))
    if not aligned.answers[first].dists.known.any():
        return replace(result, reason=Message(Reason.NEVER_UNSURE, target=cheap))
    return replace(result, figures=_Cascade(aligned, first, second).figures())


def _order(a: ComparedTarget, b: ComparedTarget) -> tuple[RouteBasis, bool]:
    """What tells the cheap target from the expensive one, and whether `b` is the cheap one."""
    bases: list[tuple[RouteBasis, float | None, float | None, float]] = [
        ("cost", a.result.cost.per_1000, b.result.cost.per_1000, 1.0),
        ("latency", a.result.latency.p50, b.result.latency.p50, _SLOWER),
    ]
    for basis, x, y, factor in bases:
        if x is not None and y is not None and max(x, y) > factor * min(x, y):
            return basis, y < x
    return "order", False


class _Cascade:
    def __init__(self, aligned: AlignedAnswers, first: int, second: int) -> None:
        self._aligned, self._starts = aligned, segment_starts(aligned.item)
        self._cheap, self._expensive = aligned.answers[first], aligned.answers[second]
        targets = [(aligned.targets[at], aligned.answers[at].item[self._starts]) for at in (first, second)]
        self._seconds = [_seconds_alone(target)[items] for target, items in targets]
        self._cost = [_costs(target)[items] for target, items in targets]

    def figures(self) -> RouteFigures:
        aligned, cheap, expensive = self._aligned, self._cheap.right, self._expensive.right
        unsure, passed, right = self._at(aligned.sure)
        # The route changes at each stated probability. The curve takes up to 100 of them, spread evenly.
        steps = np.quantile(
            self._cheap.stated[self._cheap.dists.known], np.linspace(0, 1, _CURVE_POINTS), method="lower"
        )
        return RouteFigures(
            accuracy=self._accuracy(right),
            over_cheap=self._accuracy(right, minus=cheap),
            over_expensive=self._accuracy(right, minus=expensive),
            share_passed_on=mean(passed, aligned.group[self._starts], aligned.level),
            share_replaced=mean(unsure, aligned.group, aligned.level),
            expense=self._expense(True, passed),
            cheap_alone=WithoutRouting(self._accuracy(cheap), self._expense(True, False)),
            expensive_alone=WithoutRouting(self._accuracy(expensive), self._expense(False, True)),
            curve=[self._point(threshold) for threshold in sorted({*_ROUND_THRESHOLDS, aligned.sure, *steps.tolist()})],
        )

    def _at(self, threshold: float) -> tuple[Flags, Flags, Flags]:
        """The unsure answers, the requests that go on to the expensive target, and the answers that end up right.

        An answer without a probability is never unsure, and a failed one always is. Where the expensive target
        fails, the unsure answer is used.
        """
        unsure = (self._cheap.label < 0) | (self._cheap.stated < threshold)
        right = np.where(unsure & (self._expensive.label >= 0), self._expensive.right, self._cheap.right)
        return unsure, np.logical_or.reduceat(unsure, self._starts), right

    def _accuracy(self, right: Flags, minus: Flags | None = None) -> Figure:
        aligned = self._aligned
        return Measure(aligned.labelled, right, Reason.NO_LABELS, minus, weight=aligned.weight).estimate(
            aligned.group, aligned.level
        )

    def _expense(self, to_cheap: bool, to_expensive: Flags | bool) -> Expense:
        """A request that is passed on pays for both."""
        seconds, cost = (
            np.where(to_cheap, x, 0) + np.where(to_expensive, y, 0) for x, y in (self._seconds, self._cost)
        )
        return Expense(rounded_or_none(seconds.mean()), rounded_or_none(1000 * cost.sum() / len(self._aligned)))

    def _point(self, threshold: float) -> RoutePoint:
        (_, passed, right), labelled = self._at(threshold), self._aligned.labelled
        weight = weights_at(self._aligned.weight, labelled)
        accuracy = round(float(np.average(right[labelled], weights=weight)), 10) if labelled.any() else None
        return RoutePoint(threshold, round(float(passed.mean()), 10), accuracy, self._expense(True, passed))


def _seconds_alone(target: ComparedTarget) -> Floats:
    """Each item's time, scaled down so that the median is one caller's and not that under the run's load."""
    seconds, alone = target.table.traffic.item_seconds, target.result.latency.p50
    if alone is None or np.isnan(seconds).all():
        return np.full(len(seconds), np.nan)
    median = float(np.nanmedian(seconds))
    return np.nan_to_num(seconds, nan=median) * (alone / median if median > alone else 1)


def _costs(target: ComparedTarget) -> Floats:
    """Each item's cost. A request that brought no reply was not billed."""
    traffic = target.table.traffic
    unbilled = np.isnan(traffic.item_seconds)
    return traffic.item_cost if unbilled.all() else np.where(unbilled, 0.0, traffic.item_cost)
