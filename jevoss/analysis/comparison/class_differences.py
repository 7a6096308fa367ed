"""Two targets class by class: paired differences in recall, precision and F1, and in their averages over classes."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from jevoss.analysis.classes import listed_classes
from jevoss.analysis.comparison.alignment import AlignedAnswers
from jevoss.analysis.comparison.paired_tests import MeanTest, difference_of
from jevoss.analysis.table import NONE
from jevoss.results.estimate import Difference, Estimate, MissingDifference
from jevoss.results.messages import Message, Reason
from jevoss.stats.arrays import Flags, Floats, Ints, rows_by_key, weighted, weights_at
from jevoss.stats.intervals import Level, difference, rounded_estimate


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
