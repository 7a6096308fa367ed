"""Two targets' figures on the same decisions: the difference b minus a, and whether it is significant."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from msgspec.structs import asdict

from jevoss.analysis.classes import listed_classes
from jevoss.analysis.measures import Measure
from jevoss.analysis.metrics import why_unscored
from jevoss.analysis.table import NONE
from jevoss.commands.compare.alignment import AlignedAnswers
from jevoss.results.estimate import Difference, Estimate, Figure, MissingDifference
from jevoss.results.messages import Message, Reason
from jevoss.stats.arrays import Clusters, Flags, Floats, Ints, rows_by_key, weighted, weights_at
from jevoss.stats.intervals import Level, difference, rounded_estimate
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


class _Change(NamedTuple):
    """A figure of both targets, and each row's part in their difference."""

    a: float
    b: float
    parts: Floats
    most: float
    """The largest part that any row could have had."""

    @classmethod
    def of_ratio(cls, hits: Floats | Flags, totals: Floats | Flags) -> "_Change":
        """For sum(hits) / sum(totals), from a row of each for each target. The parts are centred as in a score test."""
        sums = totals.sum(axis=1, keepdims=True)
        a, b = (hits - hits.sum() / totals.sum() * totals) / sums
        of_a, of_b = (hits / sums).sum(axis=1).tolist()
        return cls(of_a, of_b, b - a, float((totals / sums).max()))

    def difference(self, group: Ints, level: Level) -> Difference:
        n, value = len(group), self.b - self.a
        most = max(self.most, float(np.abs(self.parts).max()))
        parts = difference(self.parts * n, np.zeros(n), group, level, most * n)
        low, high = (min(max(value + end - parts.value, -1), 1) for end in (parts.low, parts.high))
        return difference_of(rounded_estimate(value, low, high, n), self.a, self.b)


def compare_classes(aligned: AlignedAnswers) -> tuple[dict[str, MeanTest], dict[str, Difference | MissingDifference]]:
    """The test of each class's recall, and the other differences. Classes go by the second target's names."""
    b, labelled, level = aligned.answers[1], aligned.labelled, aligned.level
    gold, right = b.class_of(b.gold), np.array([answers.right for answers in aligned.answers])
    said = np.where(right, gold, [b.class_of(_in_second_terms(aligned)), b.class_of(b.label)])
    names, listed = b.decisions.classes.names, listed_classes(b.decisions)
    present = set(np.unique(gold[labelled]).tolist())
    siblings = Counter(names[code][0] for code in present)
    averages = {key: _Change(0, 0, np.zeros(len(aligned)), 0) for key in ("balanced_accuracy", "macro_f1")}
    tests, differences = dict[str, MeanTest](), dict[str, Difference | MissingDifference]()
    for code, places in rows_by_key(np.where(labelled, [gold, *said], NONE).ravel()):
        if code not in present:
            continue
        rows, (question, label) = np.unique(places % len(aligned)), names[code]
        is_gold, is_said, group = np.tile(gold[rows] == code, (2, 1)), said[:, rows] == code, aligned.group[rows]
        weight = 1 / siblings[question] / len(siblings)
        hits, cases, answered = (
            weighted(x, weights_at(aligned.weight, rows)) for x in (is_gold & is_said, is_gold, is_said)
        )
        recall, f1 = (
            _Change.of_ratio(hits, cases),
            _Change.of_ratio(np.multiply(hits, 2, dtype=float), np.add(cases, answered, dtype=float)),
        )
        for (key, total), change in zip(averages.items(), (recall, f1), strict=True):
            total.parts[rows] += weight * change.parts
            averages[key] = total._replace(most=max(total.most, weight * change.most))
        if listed[code]:
            name = f"[{question}:{label}]"
            tests[f"recall{name}"] = MeanTest.of_accuracy(aligned, rows[is_gold[0]])
            differences[f"precision{name}"] = (
                _Change.of_ratio(hits, answered).difference(group, level)
                if is_said.any(axis=1).all()
                else MissingDifference(reason=Message(Reason.NEVER_THE_ANSWER))
            )
            differences[f"f1{name}"] = f1.difference(group, level)
    for key, total in averages.items():
        of_a, of_b = (metrics[key] for metrics in aligned.metrics)
        if isinstance(of_a, Estimate) and isinstance(of_b, Estimate):
            change = _Change(of_a.value, of_b.value, total.parts[labelled], total.most)
            differences[key] = change.difference(aligned.group[labelled], level)
    return tests, differences


def _in_second_terms(aligned: AlignedAnswers) -> Ints:
    """The first target's answers as indices into the second's labels, or `NONE`."""
    a, b = aligned.answers
    label = np.empty(len(aligned), np.int64)
    for _, rows in rows_by_key(a.question * len(b.decisions.questions) + b.question):
        places = {text: at for at, text in enumerate(b.question_at(rows[0]).labels)}
        mapped = [places.get(text, NONE) for text in a.question_at(rows[0]).labels]
        label[rows] = np.array([*mapped, NONE, NONE])[a.label[rows]]
    return label
