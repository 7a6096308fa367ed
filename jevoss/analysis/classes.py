"""Figures by class, and which classes are lost. A class is a question's id with a label. A failed answer is a miss."""

from typing import NamedTuple

import numpy as np

from jevoss.analysis.measures import traffic_weight
from jevoss.analysis.table import NONE, Answers, Decisions
from jevoss.results.estimate import Estimate, Figure, missing
from jevoss.results.messages import Reason
from jevoss.results.run_parts import ClassFigures, LostClass
from jevoss.stats.arrays import Clusters, Flags, Index, Ints, look_up, take, weights_at
from jevoss.stats.intervals import Level, equal_chance_rows
from jevoss.stats.slices import Slices, f1_of, lost_slices, macro_average

FALSE_CLAIMS = 0.05
"""The chance of any false claim of a lost class in a run, and likewise of a miscalibrated slice."""
_FEWEST_GROUPS = 5


def listed_classes(decisions: Decisions) -> Flags:
    """Which classes get figures. An option that only one of several items offers is no class."""
    classes, times_asked = decisions.classes, np.bincount(decisions.question)
    offers = np.bincount(classes.codes, np.repeat(times_asked, classes.sizes))
    return offers >= min(len(decisions.items), 2)


def labelled_slices(answers: Answers, key: Ints, rows: Index, by_label: bool = False) -> Slices:
    """For figures that read labels. `key` is for `rows`."""
    weight = answers.weight_in_class if by_label else answers.weight
    return Slices(key, take(answers.group, rows), weights_at(weight, rows), by_label=by_label)


def overconfidence(answers: Answers, key: Ints, level: Level) -> dict[int, Estimate]:
    """Mean probability minus accuracy, for each `key` but `NONE`."""
    rows = answers.labelled & answers.dists.known & (key >= 0)
    slices = labelled_slices(answers, take(key, rows), rows)
    return slices.differences(answers.probability[rows], answers.right[rows], level)


class Hits(NamedTuple):
    """Some rows of the answers, in slices, and which of them were right."""

    rows: Ints
    slices: Slices
    right: Flags

    @classmethod
    def of(cls, answers: Answers, key: Ints, rows: Ints | None = None, *, by_label: bool = False) -> "Hits":
        """`key` is for `rows`. Without them it is for every row, and those with a label and a key are taken."""
        if rows is None:
            rows = np.flatnonzero(answers.labelled & (key >= 0))
            key = take(key, rows)
        return cls(rows, labelled_slices(answers, key, rows, by_label), answers.right[rows])

    def rates(self, level: Level) -> dict[int, Estimate]:
        return self.slices.estimates(self.right, level)


class ClassTable:
    """Answers by class. `gold` and `said` index `names`. They are `NONE` for a class that is not `listed`."""

    def __init__(self, answers: Answers, level: Level, listed: Flags | None = None) -> None:
        classes = answers.decisions.classes
        self.answers, self.level, self.names, self._listed = answers, level, classes.names, listed
        self.gold, self.said = answers.class_of(answers.gold), answers.class_of(answers.label)
        if listed is not None:
            self.gold, self.said = (np.where(listed[key], key, NONE) for key in (self.gold, self.said))
        self.question_id = look_up(classes.question_id, answers.question)
        self.by_gold = Hits.of(answers, self.gold, by_label=True)

    def _by_either(self) -> Hits:
        """Each row under its label, and a wrong one under its answer too."""
        wrong = np.flatnonzero(self.answers.labelled & ~self.answers.right & (self.said >= 0))
        rows = self.by_gold.rows
        return Hits.of(self.answers, np.r_[self.gold[rows], self.said[wrong]], np.r_[rows, wrong], by_label=True)

    def macro_averages(self) -> list[Figure]:
        """Balanced accuracy and macro F1: the mean over each question's classes, and then over the questions."""
        labelled, slices, _ = self.by_gold
        if not len(labelled):
            return [missing(Reason.NO_LABELS)] * 2
        if (fewest := int(slices.clusters.min())) < _FEWEST_GROUPS:
            question, label = self.names[slices.keys[slices.clusters.argmin()]]
            why = missing(Reason.SMALL_CLASS, question=question, label=label, groups=fewest, needed=_FEWEST_GROUPS)
            return [why] * 2
        if (classes := self._siblings(self.by_gold)).min() == 1:
            return [missing(Reason.ONE_CLASS, question=self.names[slices.keys[classes.argmin()]][0])] * 2
        return [self._macro_average(self.by_gold, f1=False), self._macro_average(self._by_either(), f1=True)]

    def _macro_average(self, hits: Hits, *, f1: bool) -> Figure:
        weights = 1 / self._siblings(hits)
        return macro_average(
            hits.slices, hits.right, weights / weights.sum(), len(self.by_gold.rows), self.level, f1=f1
        )

    def _siblings(self, hits: Hits) -> Ints:
        """For each slice, how many its question has."""
        questions = Clusters(hits.slices.rows.shared(self.question_id[hits.rows]))
        return questions.sizes[questions.index]

    def figures(self) -> dict[str, dict[str, ClassFigures]]:
        """By question id and label."""
        answers, level, by_gold = self.answers, self.level, self.by_gold.slices
        ids = {name: at for at, name in enumerate(answers.decisions.classes.ids)}
        keys = range(len(self.names)) if self._listed is None else np.flatnonzero(self._listed).tolist()
        question_of = {key: ids[self.names[key][0]] for key in keys}
        recall, jaccard = self.by_gold.rates(level), self._by_either().rates(level)
        precision, gaps = Hits.of(answers, self.said).rates(level), overconfidence(answers, self.said, level)
        shares = Slices(self.question_id, answers.group, traffic_weight(answers)).shares(self.said, question_of, level)
        groups = dict(zip(by_gold.keys.tolist(), by_gold.clusters.tolist(), strict=True))
        labelled, right, unanswered, answered = (
            np.bincount(key[key >= 0], minlength=len(self.names)).tolist()
            for key in (self.gold, self.gold[answers.right], self.gold[answers.label == NONE], self.said)
        )
        no_case = missing(Reason.NO_CASES if answers.labelled.any() else Reason.NO_LABELS)
        no_answer = missing(Reason.NEVER_THE_ANSWER) if answers.labelled.any() else no_case
        result: dict[str, dict[str, ClassFigures]] = {}
        for key in keys:
            question, label = self.names[key]
            result.setdefault(question, {})[label] = ClassFigures(
                labelled=labelled[key],
                groups=groups.get(key, 0),
                right=right[key],
                unanswered=unanswered[key],
                answered=answered[key],
                recall=recall.get(key, no_case),
                precision=precision.get(key, no_answer),
                f1=f1_of(jaccard[key]) if key in jaccard else no_case,
                share_answered=shares.get(key) or missing(Reason.NOTHING_ASKED),
                overconfidence=gaps.get(key) or (missing(Reason.NO_PROBABILITIES) if key in precision else no_answer),
            )
        return result

    def confusion_matrix(self) -> dict[str, dict[str, dict[str, int]]]:
        """Counts by question id, label and answer."""
        said = self.answers.class_of(self.answers.label)
        rows = (self.gold >= 0) & (said >= 0)
        pairs, counts = np.unique(self.gold[rows] * len(self.names) + said[rows], return_counts=True)
        matrix: dict[str, dict[str, dict[str, int]]] = {}
        for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
            (question, label), (_, answer) = (self.names[key] for key in divmod(pair, len(self.names)))
            matrix.setdefault(question, {}).setdefault(label, {})[answer] = count
        return matrix


def lost_classes(table: ClassTable, right: Flags | None = None) -> list[LostClass]:
    """Each class is judged against the rest of its question, and each question against the others. The worst is first.

    `right` says which rows count as a hit, such as those that a rule did not act on wrongly. By default, right answers.
    """
    answers, ids, lost = table.answers, table.answers.decisions.classes.ids, []
    right = answers.right if right is None else right
    one_whole = np.broadcast_to(np.int64(0), len(answers))
    questions: list[tuple[str, str | None]] = [(question, None) for question in ids]
    for hits, key, whole, names in (
        (table.by_gold, table.gold, table.question_id, table.names),
        (Hits.of(answers, table.question_id), table.question_id, one_whole, questions),
    ):
        rows, slices = hits.rows, hits.slices
        if answers.weight is not None:  # The test is exact, so it takes no weights.
            rows = rows[equal_chance_rows(answers.weight_in_class, answers.decision)[rows]]
            slices = Slices(key[rows], answers.group[rows])
        wholes = Slices(take(whole, rows), take(answers.group, rows))
        rests = lost_slices(slices, right[rows], wholes, FALSE_CLAIMS / min(len(ids), 2))
        recalls = hits.slices.estimates(right[hits.rows], table.level) if rests else {}
        for code, rest in rests.items():
            question, label = names[code]
            lost.append(
                LostClass(question, label, int(right[answers.labelled & (key == code)].sum()), recalls[code], rest)
            )
    return sorted(lost, key=lambda entry: entry.recall.high)
