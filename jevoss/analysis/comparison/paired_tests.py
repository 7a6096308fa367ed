"""One figure of two targets on the same decisions: the difference b minus a, and whether it is significant."""

import numpy as np
from msgspec.structs import asdict

from jevoss.analysis.comparison.alignment import AlignedAnswers
from jevoss.analysis.measures import Measure
from jevoss.analysis.metrics import why_unscored
from jevoss.results.estimate import Difference, Estimate, Figure, MissingDifference
from jevoss.results.messages import Message, Reason
from jevoss.stats.arrays import Clusters, Flags, Floats, Ints, weights_at
from jevoss.stats.intervals import Level, difference
from jevoss.stats.reliability import CalibrationError
from jevoss.stats.significance import p_value

_FEWEST_DISCORDANT = 7


def difference_of(estimate: Estimate, a: float, b: float) -> Difference:
    return Difference(**asdict(estimate), a=round(float(a), 10), b=round(float(b), 10))


def excludes_zero(figure: Figure) -> bool:
    return isinstance(figure, Estimate) and (figure.low > 0 or figure.high < 0)


class MeanTest:
    """For a mean, over the rows that have it for both targets."""

    def __init__(self, a: Measure, b: Measure, item: Ints) -> None:
        rows = a.rows & b.rows
        self._a, self._b, self._item = _net(a)[rows], _net(b)[rows], item[rows]
        self._upper = a.upper * (1 if a.minus is None else 2)
        self._weight = weights_at(a.weight, rows)
        self._counts_events = a.values.dtype == bool and a.weight is None
        self._if_empty = next((measure.if_empty for measure in (a, b) if not measure.rows.any()), Reason.NOT_SHARED)

    @classmethod
    def of_accuracy(cls, aligned: AlignedAnswers, rows: Ints) -> "MeanTest":
        labelled, weight = aligned.labelled[rows], weights_at(aligned.weight, rows)
        a, b = (Measure(labelled, answers.right[rows], Reason.NO_LABELS, weight=weight) for answers in aligned.answers)
        return cls(a, b, aligned.group[rows])

    @classmethod
    def of_overall_accuracy(cls, aligned: AlignedAnswers) -> "MeanTest":
        """Equal answers differ by nothing, with or without a label, which makes picked labels go much further."""
        labelled, weight = aligned.labelled, aligned.weight
        if weight is None or not ((same := aligned.same_answer) & labelled).any() or same[labelled].all():
            return cls.of_accuracy(aligned, np.arange(len(aligned)))
        shared = np.average(aligned.answers[0].right[same & labelled], weights=weight[same & labelled])
        a, b = (
            Measure(
                same | labelled, np.where(same, shared, x.right), Reason.NO_LABELS, weight=np.where(same, 1, weight)
            )
            for x in aligned.answers
        )
        return cls(a, b, aligned.group)

    @property
    def could_be_significant(self) -> bool:
        """Whether enough groups differ. That says nothing of the direction, so it may pick the tests (Tarone, 1990)."""
        return len(np.flatnonzero(Clusters(self._item).sums(1.0 * self._b - self._a))) >= _FEWEST_DISCORDANT

    def difference(self, level: Level) -> Difference | MissingDifference:
        if not len(self._item):
            return MissingDifference(reason=Message(self._if_empty))
        estimate = difference(self._b, self._a, self._item, level, self._upper, self._weight)
        return difference_of(estimate, *(float(np.average(x, weights=self._weight)) for x in (self._a, self._b)))

    def significant(self, level: Level) -> bool:
        """A two-sided test, of size twice `level.tail`."""
        if not self._counts_events:
            # Skewed scores can share a mean without being exchangeable, which the exact test assumes.
            return excludes_zero(self.difference(level))
        # If the targets are alike, each item's two counts are exchangeable. With one question an item this is
        # McNemar's exact test.
        counts = [Clusters(self._item).sums(values) for values in (self._a, self._b)]
        return p_value(np.column_stack(sorted(counts, key=np.sum)), level.sequential) <= level.tail


def _net(measure: Measure) -> Floats | Flags:
    return measure.values if measure.minus is None else measure.values.astype(np.float64) - measure.minus


class EceTest:
    """For the ECE, whose bias differs between the targets."""

    def __init__(self, aligned: AlignedAnswers) -> None:
        scored = [aligned.labelled & answers.dists.known for answers in aligned.answers]
        rows = scored[0] & scored[1]
        self._errors = [
            CalibrationError(x.probability[rows], x.right[rows], aligned.group[rows], weights_at(aligned.weight, rows))
            for x in aligned.answers
            if rows.any()
        ]
        unscored = (answers for answers, known in zip(aligned.answers, scored, strict=True) if not known.any())
        self._if_empty = next(map(why_unscored, unscored), Reason.NOT_SHARED)

    def difference(self, level: Level) -> Difference | MissingDifference:
        if not self._errors:
            return MissingDifference(reason=Message(self._if_empty))
        a, b = self._errors
        return difference_of(b.minus(a, level), a.value, b.value)

    def significant(self, level: Level) -> bool:
        return excludes_zero(self.difference(level))
