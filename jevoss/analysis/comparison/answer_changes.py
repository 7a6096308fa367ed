"""Whether two targets answer differently, beyond their noise, and which answers moved where. It needs no labels."""

from collections import Counter

import numpy as np

from jevoss.analysis.comparison.alignment import AlignedAnswers
from jevoss.analysis.comparison.paired_tests import difference_of
from jevoss.results.compare import Move
from jevoss.results.estimate import Difference, MissingDifference
from jevoss.results.messages import Message, Reason
from jevoss.stats.arrays import Ints
from jevoss.stats.intervals import Level, difference, mean
from jevoss.variants import REPEAT

_MOST_MOVES = 100


class AnswerChanges:
    """Two samples of one noisy model disagree as often as a sample does with its repeat."""

    def __init__(self, aligned: AlignedAnswers) -> None:
        self._aligned, self._differ = aligned, aligned.disagree(0, 1)
        self._rows = np.all([answers.label >= 0 for answers in aligned.answers], axis=0)
        self._noise, known, logged = np.zeros(len(aligned)), 0, 0
        for target, answers in zip(aligned.targets, aligned.answers, strict=True):
            repeats = target.table.trials.get(REPEAT)
            if repeats is not None and (self._rows & ((again := repeats.at(answers.decision).label) >= 0)).any():
                self._rows &= again >= 0
                self._noise += (again != answers.label) / 2
                known += 1
            elif target.header.log:
                logged += 1
        if known == logged == 1:
            # A log cannot be repeated. If its model is the one that replays it, both have the same noise.
            self._noise *= 2
        self.noise_known = known == 2 or known == logged == 1
        """A run without repeats counts as having no noise, so that a gate errs on the safe side."""

    def changed(self, level: Level, among: Ints | None = None) -> Difference | MissingDifference:
        """Its `b` is the share of answers that differ, and its `a` the noise."""
        rows = np.flatnonzero(self._rows) if among is None else among[self._rows[among]]
        if not len(rows):
            return MissingDifference(reason=Message(Reason.NOT_ANSWERED_BY_BOTH))
        differ, noise, group = self._differ[rows], self._noise[rows], self._aligned.group[rows]
        if self.noise_known or noise.any():
            return difference_of(
                difference(differ.astype(np.float64), noise, group, level), noise.mean(), differ.mean()
            )
        return difference_of(mean(differ, group, level), 0, differ.mean())

    def moves(self) -> list[Move]:
        """The commonest first."""
        a, b = self._aligned.answers
        question = np.array([info.name for info in b.decisions.questions], object)[b.question]
        before, after, differ = a.label_texts(a.label), b.label_texts(b.label), self._differ
        totals = Counter(zip(question[b.label >= 0], before[b.label >= 0], strict=True))
        moves = Counter(zip(question[differ], before[differ], after[differ], strict=True))
        commonest = sorted(moves.items(), key=lambda entry: (-entry[1], entry[0]))[:_MOST_MOVES]
        return [Move(name, old, new, count, totals[name, old]) for (name, old, new), count in commonest]
