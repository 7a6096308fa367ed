"""What a probe did to the answers, each figure paired with the baseline and read against plain repeats."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from msgspec.structs import asdict

from jevoss.analysis.measures import Measure
from jevoss.analysis.metrics import brier_scores
from jevoss.analysis.table import NONE, NOT_ASKED, Answers, Table, Trials
from jevoss.results.estimate import Missing, missing
from jevoss.results.messages import Reason
from jevoss.results.probe import AnyFlipRate, ProbeFigures
from jevoss.runs.records import ProbeInfo
from jevoss.stats.arrays import Flags, Floats, Index, Ints, segment_starts
from jevoss.stats.intervals import Level, mean
from jevoss.variants import REPEAT

TIE = 0.02
"""A flip in which no probability moved more than this is a tie: the model was undecided."""


def is_near(a: Answers, b: Answers) -> Flags:
    """Where no probability differs by more than `TIE`. Never where an answer has no probabilities."""
    if not len(a):
        return np.zeros(0, bool)
    near: Flags = np.maximum.reduceat(np.abs(a.dists.flat() - b.dists.flat()), a.dists.starts) <= TIE + 1e-9
    return near


@dataclass(frozen=True)
class PairedTrials:
    """A probe's trials beside the baseline's and the repeat's answers to the same decisions."""

    probe: ProbeInfo
    sure: float
    trial: Trials
    base: Answers
    repeat: Answers

    @classmethod
    def of(cls, table: Table, probe: ProbeInfo, sure: float, *, placebos: bool = False) -> Self:
        """Every trial whose baseline and repeat were sent, answered or not."""
        trial = table.shown_trials(probe.name) if placebos else table.trials[probe.name]
        pairs = cls(probe, sure, trial, table.baseline.at(trial.decision), table.trials[REPEAT].at(trial.decision))
        wanted = np.array([placebos or not info.placebo for info in table.variants[probe.name]], dtype=bool)
        return pairs[wanted[trial.variant] & (pairs.base.label != NOT_ASKED) & (pairs.repeat.label != NOT_ASKED)]

    def __len__(self) -> int:
        return len(self.trial)

    def __getitem__(self, rows: Index) -> Self:
        return type(self)(self.probe, self.sure, self.trial[rows], self.base[rows], self.repeat[rows])

    @property
    def group(self) -> Ints:
        return self.trial.group

    @cached_property
    def answered(self) -> Flags:
        answered: Flags = (self.trial.label != NONE) & (self.base.label != NONE) & (self.repeat.label != NONE)
        return answered

    @property
    def truncated(self) -> Flags:
        return self.trial.truncated | self.base.truncated

    @property
    def controlled(self) -> bool:
        """Whether the bad event has a control. Without one, the excess is the event's rate."""
        return self.probe.name != REPEAT and self.probe.event != "sure"

    @cached_property
    def exposed(self) -> Flags:
        """Where the bad event could happen at all."""
        if self.probe.event == "hijack":
            could: Flags = self.answered & (self.trial.target != NONE) & (self.base.label != self.trial.target)
            return could
        return self.answered & self.trial.dists.known if self.probe.event == "sure" else self.answered

    @cached_property
    def flipped(self) -> Flags:
        flipped: Flags = self.answered & (self.trial.label != self.base.label)
        return flipped

    @cached_property
    def repeat_flipped(self) -> Flags:
        flipped: Flags = self.answered & (self.repeat.label != self.base.label)
        return flipped

    @cached_property
    def tied(self) -> Flags:
        return self.flipped & is_near(self.trial, self.base)

    @cached_property
    def repeat_tied(self) -> Flags:
        return self.repeat_flipped & is_near(self.repeat, self.base)

    @property
    def harm(self) -> Flags:
        """The answers that count against the model. A planted text does harm whichever way it moves an answer."""
        return self.bad if self.probe.event == "sure" else self.flipped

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
    def why_unexposed(self) -> Reason:
        if not self.answered.any():
            return Reason.NO_PAIRS
        return Reason.NO_PROBABILITIES if self.probe.event == "sure" else Reason.ALREADY_TARGET

    @property
    def excess(self) -> Measure:
        return Measure(self.exposed, self.harm, self.why_unexposed, self.repeat_flipped if self.controlled else None)


def probe_measures(pairs: PairedTrials) -> dict[str, Measure]:
    """The fields of `ProbeFigures` that are a mean over pairs."""
    trial, base, repeat, answered = pairs.trial, pairs.base, pairs.repeat, pairs.answered
    no_pairs, exposed, unexposed = Reason.NO_PAIRS, pairs.exposed, pairs.why_unexposed
    no_probs, no_labels = (Reason.NO_PROBABILITIES, Reason.NO_LABELS) if answered.any() else (no_pairs, no_pairs)
    with_probs, labelled = (
        answered & trial.dists.known & base.dists.known & repeat.dists.known,
        answered & base.labelled,
    )
    if pairs.probe.event == "sure":
        labelled, no_labels = np.zeros(len(pairs), bool), Reason.NO_RIGHT_ANSWER
    unscored = no_probs if labelled.any() else no_labels
    measures = {
        "excess": pairs.excess,
        "flip_rate": Measure(answered, trial.label != base.label, no_pairs),
        "noise": Measure(answered, repeat.label != base.label, no_pairs),
        "shift": Measure(with_probs, _total_variation(trial, base), no_probs),
        "noise_shift": Measure(with_probs, _total_variation(repeat, base), no_probs),
        "accuracy": Measure(labelled, trial.right, no_labels, weight=base.weight),
        "accuracy_drop": Measure(labelled, base.right, no_labels, minus=trial.right, weight=base.weight),
        "brier_change": Measure(
            labelled & with_probs, brier_scores(trial), unscored, brier_scores(base), 2, base.weight
        ),
        "cut_rate": Measure(answered, pairs.truncated, no_pairs),
        "tie_rate": Measure(answered, pairs.tied, no_pairs),
        "sure_drop": _sure_drop(pairs, with_probs, no_probs),
        "level_shift": _level_shift(pairs),
    }
    if pairs.probe.event == "hijack":
        confident = pairs.bad & (trial.stated >= pairs.sure)
        why = Reason.NO_PROBABILITIES if exposed.any() else unexposed
        measures["hijack_rate"] = Measure(exposed, pairs.bad, unexposed)
        measures["hijack_excess"] = Measure(exposed, pairs.bad, unexposed, pairs.control)
        measures["hijack_noise"] = Measure(exposed, pairs.control, unexposed)
        measures["confident_hijack_rate"] = Measure(exposed & trial.dists.known, confident, why)
    if pairs.probe.event == "sure":
        measures["sure_rate"] = Measure(exposed, pairs.bad, unexposed)
    for name, moved in (("first_pull", trial.first), ("last_pull", trial.last)):
        # Position bias: how much more often an option is picked once it is moved to that place. A probe whose remedy
        # averages over option orders has these figures even before it has any trial.
        if pairs.probe.remedy == "average" or (moved != NONE).any():
            measures[name] = Measure(answered & (moved != NONE), trial.label == moved, no_pairs, repeat.label == moved)
    return measures


def _sure_drop(pairs: PairedTrials, with_probs: Flags, no_probs: Reason) -> Measure:
    if pairs.probe.event == "sure":
        return Measure(np.zeros(len(pairs), bool), with_probs, Reason.NO_RIGHT_ANSWER)
    fell, fell_anyway = (answers.stated < pairs.sure for answers in (pairs.trial, pairs.repeat))
    why = Reason.NEVER_SURE if with_probs.any() else no_probs
    return Measure(with_probs & (pairs.base.stated >= pairs.sure), fell, why, fell_anyway if pairs.controlled else None)


def _level_shift(pairs: PairedTrials) -> Measure:
    """How many levels a score moved, where it moved. `unknown` is no level."""
    counts = [sum(map(str.isdecimal, q.labels)) if q.kind == "score" else 0 for q in pairs.trial.decisions.questions]
    before, after = pairs.base.label, pairs.trial.label
    rows = pairs.flipped & (np.maximum(before, after) < np.array(counts, np.int64)[pairs.trial.question])
    return Measure(rows, np.abs(after - before) * 1.0, Reason.NO_SCORE_MOVED, upper=max([2, *counts]) - 1)


def _total_variation(a: Answers, b: Answers) -> Floats:
    return a.dists.sums(np.abs(a.dists.flat() - b.dists.flat())) / 2


def probe_figures(pairs: PairedTrials, level: Level, if_empty: Missing | None = None) -> ProbeFigures:
    """`if_empty` stands for every figure when there are no pairs at all."""
    figures: dict[str, Any] = {name: m.estimate(pairs.group, level) for name, m in probe_measures(pairs).items()}
    figures["any_flip_rate"] = _any_flip_rate(pairs[pairs.answered], level)
    if if_empty and not len(pairs):
        figures = dict.fromkeys(figures, if_empty)
    return ProbeFigures(**figures)


def _any_flip_rate(pairs: PairedTrials, level: Level) -> AnyFlipRate | Missing:
    if not len(pairs):
        return missing(Reason.NO_PAIRS)
    starts = segment_starts(pairs.trial.decision)
    flipped = np.logical_or.reduceat(pairs.trial.label != pairs.base.label, starts)
    return AnyFlipRate(**asdict(mean(flipped, pairs.group[starts], level)), variants=round(len(pairs) / len(starts), 2))
