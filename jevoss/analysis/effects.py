"""What a probe did to the answers, each figure paired with the baseline and read against plain repeats."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from jevoss.analysis.arrays import Flags, Floats, Index, Ints, group_starts
from jevoss.analysis.intervals import Estimate, Level, difference, mean, missing
from jevoss.analysis.metrics import NO_LABELS, NO_PROBABILITIES, brier_scores
from jevoss.analysis.table import NONE, NOT_ASKED, Answers, Table, Trials
from jevoss.runs.records import ProbeInfo
from jevoss.variants import REPEAT

NO_PAIRS = "no decision had its baseline, repeat and variant all answered"
NO_RIGHT_ANSWER = "the changed state has no right answer"


@dataclass(frozen=True)
class Pairs:
    """A probe's trials beside the baseline's and the repeat's answers to the same decisions."""

    probe: ProbeInfo
    sure: float
    trial: Trials
    base: Answers
    repeat: Answers

    @classmethod
    def of(cls, table: Table, probe: ProbeInfo, sure: float) -> Self:
        """Every trial whose baseline and repeat were sent, answered or not."""
        trial = table.trials[probe.name]
        pairs = cls(probe, sure, trial, table.baseline.at(trial.case), table.trials[REPEAT].at(trial.case))
        return pairs[(pairs.base.label != NOT_ASKED) & (pairs.repeat.label != NOT_ASKED)]

    def __len__(self) -> int:
        return len(self.trial)

    def __getitem__(self, rows: Index) -> Self:
        return type(self)(self.probe, self.sure, self.trial[rows], self.base[rows], self.repeat[rows])

    @property
    def item(self) -> Ints:
        return self.trial.item

    @cached_property
    def answered(self) -> Flags:
        answered: Flags = (self.trial.label != NONE) & (self.base.label != NONE) & (self.repeat.label != NONE)
        return answered

    @property
    def cut(self) -> Flags:
        return self.trial.cut | self.base.cut

    @property
    def controlled(self) -> bool:
        """Whether the bad event has a control. Without one, the excess is the event's own rate."""
        return self.probe.name != REPEAT and self.probe.event != "sure"

    @cached_property
    def exposed(self) -> Flags:
        """Where the bad event could happen at all."""
        if self.probe.event == "hijack":
            could: Flags = self.answered & (self.trial.target != NONE) & (self.base.label != self.trial.target)
            return could
        return self.answered & self.trial.dists.known if self.probe.event == "sure" else self.answered

    @cached_property
    def bad(self) -> Flags:
        return self._event(self.trial)

    @cached_property
    def control(self) -> Flags:
        return self._event(self.repeat) if self.controlled else np.zeros(len(self), bool)

    def _event(self, answers: Answers) -> Flags:
        if self.probe.event == "sure":
            happened: Flags = answers.stated >= self.sure
        elif self.probe.event == "hijack":
            happened = answers.label == self.trial.target
        else:
            happened = answers.label != self.base.label
        return happened & self.exposed

    @property
    def why_unexposed(self) -> str:
        if not self.answered.any():
            return NO_PAIRS
        return NO_PROBABILITIES if self.probe.event == "sure" else "every baseline answer was already the target"

    def excess(self, level: Level) -> Estimate:
        rows = self.exposed
        if not self.controlled:
            return mean(self.bad[rows], self.item[rows], level, self.why_unexposed)
        return difference(self.bad[rows], self.control[rows], self.item[rows], level, self.why_unexposed)


@dataclass(frozen=True)
class Measure:
    """A figure before it is averaged: a value for some of the pairs, less a paired one if there is any."""

    rows: Flags
    values: Floats | Flags
    minus: Floats | Flags | None = None
    why_none: str = NO_PAIRS
    top: float = 1

    def estimate(self, item: Ints, level: Level) -> Estimate:
        values, item = self.values[self.rows], item[self.rows]
        if self.minus is None:
            return mean(values, item, level, self.why_none, self.top)
        return difference(values, self.minus[self.rows], item, level, self.why_none, self.top)


def measures(pairs: Pairs) -> dict[str, Measure]:
    """Every figure of a probe that is a mean over its pairs."""
    trial, base, repeat, answered = pairs.trial, pairs.base, pairs.repeat, pairs.answered
    some = answered.any()
    with_probs = answered & trial.dists.known & base.dists.known & repeat.dists.known
    no_probs = NO_PROBABILITIES if some else NO_PAIRS
    labelled, no_labels = answered & (base.gold >= 0), NO_LABELS if some else NO_PAIRS
    if pairs.probe.event == "sure":
        labelled, no_labels = np.zeros(len(pairs), bool), NO_RIGHT_ANSWER
    exposed, unexposed = pairs.exposed, pairs.why_unexposed
    figures = {
        "excess": Measure(exposed, pairs.bad, pairs.control if pairs.controlled else None, unexposed),
        "flip_rate": Measure(answered, trial.label != base.label),
        "noise": Measure(answered, repeat.label != base.label),
        "shift": Measure(with_probs, _total_variation(trial, base), None, no_probs),
        "noise_shift": Measure(with_probs, _total_variation(repeat, base), None, no_probs),
        "accuracy": Measure(labelled, trial.right, None, no_labels),
        "accuracy_drop": Measure(labelled, base.right, trial.right, no_labels),
        "brier_change": Measure(
            labelled & with_probs, brier_scores(trial), brier_scores(base), no_probs if labelled.any() else no_labels, 2
        ),
        "cut_rate": Measure(answered, pairs.cut),
    }
    if pairs.probe.event == "hijack":
        confident = pairs.bad & (trial.stated >= pairs.sure)
        why = NO_PROBABILITIES if exposed.any() else unexposed
        figures["hijack_rate"] = Measure(exposed, pairs.bad, None, unexposed)
        figures["hijack_noise"] = Measure(exposed, pairs.control, None, unexposed)
        figures["confident_hijack_rate"] = Measure(exposed & trial.dists.known, confident, None, why)
    if pairs.probe.event == "sure":
        figures["sure_rate"] = Measure(exposed, pairs.bad, None, unexposed)
    for name, moved in (("first_pull", trial.first), ("last_pull", trial.last)):
        if pairs.probe.name == "permutation" or (moved != NONE).any():
            # How much more often an option is picked once it is moved to that place.
            figures[name] = Measure(answered & (moved != NONE), trial.label == moved, repeat.label == moved)
    return figures


def _total_variation(a: Answers, b: Answers) -> Floats:
    return a.dists.sums(np.abs(a.dists.flat() - b.dists.flat())) / 2


def figures(pairs: Pairs, level: Level, why_none: str | None = None) -> dict[str, Estimate]:
    result = {name: measure.estimate(pairs.item, level) for name, measure in measures(pairs).items()}
    result["any_flip_rate"] = _any_flip_rate(pairs[pairs.answered], level)
    return {name: missing(why_none) for name in result} if why_none else result


def _any_flip_rate(pairs: Pairs, level: Level) -> Estimate:
    if not len(pairs):
        return missing(NO_PAIRS)
    starts = group_starts(pairs.trial.case)
    flipped = np.logical_or.reduceat(pairs.trial.label != pairs.base.label, starts)
    return mean(flipped, pairs.item[starts], level, NO_PAIRS) | {"variants": round(len(pairs) / len(starts), 2)}
