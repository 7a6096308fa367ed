"""What acting on some answers, and reviewing the others, comes to."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import get_args

import numpy as np
from msgspec import UNSET, UnsetType

from jevoss.analysis.classes import ClassTable, listed_classes, lost_classes
from jevoss.analysis.measures import Measure, traffic_weight
from jevoss.analysis.slice_names import SliceNames
from jevoss.analysis.table import REVIEW_CODES, Answers
from jevoss.policy.deciding import Policy
from jevoss.policy.guards import Judged
from jevoss.policy.rule import Costs
from jevoss.protocol.types import GuardReason
from jevoss.results.estimate import Estimate, Figure, missing
from jevoss.results.messages import Reason
from jevoss.results.rule import GuardFigures, RuleFigures
from jevoss.stats.arrays import Clusters, Flags, Ints
from jevoss.stats.intervals import FIXED, Level, mean


class Actions:
    """For each of `answers`, the `label` that was given in the end, and whether it was `acted` on."""

    def __init__(self, answers: Answers, label: Ints, acted: Flags, costs: Mapping[str, Costs]) -> None:
        self.answers, self.label, self.acted, self._costs = answers, label, acted, costs
        self.wrong: Flags = acted & answers.labelled & (label != answers.gold)
        self._classes = ClassTable(answers, FIXED, listed_classes(answers.decisions))

    @cached_property
    def cost(self) -> Measure:
        answers, costs = self.answers, self._costs
        if not costs:
            return Measure(np.zeros(len(answers), bool), self.acted, Reason.NO_COSTS)
        first = next(iter(costs.values()))
        review = np.array([costs.get(info.name, first).review for info in answers.decisions.questions], float)
        values = np.where(self.acted, 0.0, review[answers.question])
        for row in np.flatnonzero(self.wrong).tolist():
            name, _, labels = answers.question_at(row)
            values[row] = costs[name].of(labels[answers.gold[row]], labels[self.label[row]])
        # The interval then allows for costly misses that this sample happens not to hold.
        highest = max(each.highest for each in costs.values()) or 1
        return Measure(answers.labelled, values, Reason.NO_LABELS, upper=highest, weight=answers.weight)

    @cached_property
    def lost(self) -> list[tuple[str, str]]:
        """The lost classes, where a case counts as a hit unless it is acted on wrongly. The worst is first."""
        lost = lost_classes(self._classes, self.answers.labelled & ~self.wrong)
        return [(each.question, each.label) for each in lost if each.label is not None]

    def by_class(self, values: Flags, level: Level = FIXED) -> dict[tuple[str, str], Estimate]:
        """The share of each class's cases that `values` marks."""
        rows, slices, _ = self._classes.by_gold
        return {self._classes.names[key]: share for key, share in slices.estimates(values[rows], level).items()}

    def figures(self, level: Level = FIXED, protected: Iterable[tuple[str, str]] = ()) -> RuleFigures:
        answers, classes = self.answers, self.answers.decisions.classes
        missed, name = self.by_class(self.wrong, level), SliceNames(classes.names).name
        automated = Measure(
            np.ones(len(answers), bool), self.acted, Reason.NOTHING_ASKED, weight=traffic_weight(answers)
        )
        accuracy = Measure(self.acted & answers.labelled, ~self.wrong, Reason.NONE_ACTED_ON, weight=answers.weight)
        watched = set(protected)
        for question, costs in self._costs.items():
            watched.update((question, label) for label, cost in costs.missed.items() if cost > costs.mistake)
        shown = sorted(missed, key=lambda key: (key not in watched, -missed[key].low))
        return RuleFigures(
            automated=automated.estimate(answers.group, level),
            accuracy=accuracy.estimate(answers.group, level),
            cost=self.cost.estimate(answers.group, level),
            missed={name(key): share for key, share in missed.items()},
            calls_automated=self._calls_automated(level),
            lost=tuple(map(name, self.lost)),
            headings={name(key): ":".join(key) if len(classes.ids) > 1 else key[1] for key in shown},
        )

    def _calls_automated(self, level: Level) -> Figure | UnsetType:
        answers, calls = self.answers, Clusters(self.answers.item)
        questions = np.bincount(answers.decisions.item)[calls.shared(answers.item)]
        if (questions == 1).all():
            return UNSET
        if traffic_weight(answers) is not None:  # Answers that were picked one by one are no fair sample of calls.
            return missing(Reason.UNKNOWN)
        return mean(calls.sums(self.acted) == questions, calls.shared(answers.group), level)


def guard_figures(answers: Answers, judged: Sequence[Judged], automated: Flags) -> GuardFigures:
    """`automated` marks the rows that are acted on without guards."""
    outcomes = [bool(each.reason) for each in judged], [each.certified for each in judged]
    weight, why = traffic_weight(answers), Reason.NOTHING_AUTOMATED
    measures = (Measure(automated, np.array(each, bool), why, weight=weight) for each in outcomes)
    return GuardFigures(*(measure.estimate(answers.group) for measure in measures))


def certified_share(answers: Answers, acted: Flags, policy: Policy) -> Figure:
    """For answers that `policy` gave."""
    automated = acted | np.isin(answers.review, [REVIEW_CODES.index(reason) for reason in get_args(GuardReason)])
    cases = answers[automated]
    judged = [
        policy.judged(cases.item_at(row).state, cases.question_at(row).name, label)
        for row, label in enumerate(cases.label_texts(cases.label))
    ]
    return guard_figures(cases, judged, np.ones(len(cases), bool)).certified
