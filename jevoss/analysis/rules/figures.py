"""What acting on some answers, and reviewing the others, comes to."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from jevoss.analysis.classes import labelled_slices, listed_classes
from jevoss.analysis.gate_slices import SliceNames
from jevoss.analysis.measures import Measure, traffic_weight
from jevoss.analysis.table import Answers
from jevoss.policy.rule import Costs
from jevoss.results.estimate import Estimate, Figure, missing
from jevoss.results.messages import Reason
from jevoss.results.rule import RuleFigures
from jevoss.stats.arrays import Clusters, Flags, Ints
from jevoss.stats.intervals import FIXED, Level, mean


class Actions:
    """For each of `answers`, the `label` that was given in the end, and whether it was `acted` on."""

    def __init__(self, answers: Answers, label: Ints, acted: Flags, costs: Mapping[str, Costs]) -> None:
        self.answers, self.label, self.acted, self._costs = answers, label, acted, costs
        self.wrong: Flags = acted & answers.labelled & (label != answers.gold)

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
        return Measure(
            answers.labelled,
            values,
            Reason.NO_LABELS,
            upper=max(c.highest for c in costs.values()) or 1,
            weight=answers.weight,
        )

    def figures(self, level: Level = FIXED, protected: Iterable[tuple[str, str]] = ()) -> RuleFigures:
        answers, decisions = self.answers, self.answers.decisions
        gold, names = answers.class_of(answers.gold), decisions.classes.names
        rows, short = (gold >= 0) & listed_classes(decisions)[gold], SliceNames(names)
        missed = labelled_slices(answers, gold[rows], rows, True).estimates(self.wrong[rows], level)
        automated = Measure(
            np.ones(len(answers), bool), self.acted, Reason.NOTHING_ASKED, weight=traffic_weight(answers)
        )
        accuracy = Measure(self.acted & answers.labelled, ~self.wrong, Reason.NONE_ACTED_ON, weight=answers.weight)
        costly = (
            (name, label) for name, c in self._costs.items() for label, cost in c.missed.items() if cost > c.mistake
        )
        return RuleFigures(
            automated=automated.estimate(answers.group, level),
            accuracy=accuracy.estimate(answers.group, level),
            cost=self.cost.estimate(answers.group, level),
            missed={short.name(names[key]): estimate for key, estimate in missed.items()},
            calls_automated=calls_automated(answers, self.acted, level),
            full_names={
                short.name(names[key]): ":".join(names[key]) for key in missed if len(decisions.classes.ids) > 1
            },
            watched=tuple(map(short.name, (*protected, *costly))),
        )


def calls_automated(answers: Answers, acted: Flags, level: Level = FIXED) -> Figure | UnsetType:
    """The share of calls that need no review. It is unset where every call has one question."""
    calls = Clusters(answers.item)
    questions = np.bincount(answers.decisions.item)[calls.shared(answers.item)]
    if (questions == 1).all():
        return UNSET
    if traffic_weight(answers) is not None:  # The answers were picked one by one, so they make no fair sample of calls.
        return missing(Reason.UNKNOWN)
    return mean(calls.sums(acted) == questions, calls.shared(answers.group), level)


def reviewing_all(answers: Answers, costs: Mapping[str, Costs]) -> RuleFigures:
    """These figures do not depend on the sample, so their intervals have no width."""
    figures = Actions(answers, answers.label, np.zeros(len(answers), bool), costs).figures()
    missed = {name: replace(estimate, high=0.0) for name, estimate in figures.missed.items()}
    calls = figures.calls_automated and _exact(figures.calls_automated)
    return RuleFigures(_exact(figures.automated), figures.accuracy, _exact(figures.cost), missed, calls)


def _exact(figure: Figure) -> Figure:
    return replace(figure, low=figure.value, high=figure.value) if isinstance(figure, Estimate) else figure
