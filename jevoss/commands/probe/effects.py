"""What a probe did to the answers, each figure paired with the baseline and read against plain repeats."""

from dataclasses import dataclass, replace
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
from jevoss.runs.records import Header, ProbeInfo
from jevoss.stats.arrays import Flags, Floats, Index, segment_starts
from jevoss.stats.intervals import Level, mean
from jevoss.variants import CONTROL, REPEAT

TIE = 0.02
"""A flip in which no probability moved more than this is a tie: the model was undecided."""


def _distances(a: Answers, b: Answers) -> Floats:
    """How far each option's probability moved, laid out like `Distributions.flat`."""
    return np.abs(a.dists.flat() - b.dists.flat())


def is_near(a: Answers, b: Answers) -> Flags:
    """Where no probability differs by more than `TIE`. Never where an answer has no probabilities."""
    return a.dists.sums(np.where(_distances(a, b) <= TIE + 1e-9, 0.0, 1.0)) < 1


@dataclass
class PairedTrials:
    """A probe's trials beside the baseline's and the repeat's answers to the same decisions."""

    probe: ProbeInfo
    sure: float
    by_action: bool
    """Whether a policy or the server decides which answers are acted on. That then takes the place of `sure`."""
    trial: Trials
    base: Answers
    repeat: Answers

    def __post_init__(self) -> None:
        trial, base, repeat = self.trial, self.base, self.repeat
        self.group = trial.group
        self.controlled = self.probe.name != REPEAT and self.probe.event != "sure"
        """Whether the bad event has a control. Without one, the excess is the event's rate."""
        self.answered: Flags = (trial.label != NONE) & (base.label != NONE) & (repeat.label != NONE)
        self.truncated = trial.truncated | base.truncated
        self.flipped: Flags = self.answered & (trial.label != base.label)
        self.repeat_flipped: Flags = self.answered & (repeat.label != base.label)
        self.exposed = self.answered
        """Where the bad event could happen at all."""
        self.harm, self.repeat_harm = self.flipped & ~trial.reviewed, self.repeat_flipped & ~repeat.reviewed
        """The wrong actions. A planted text does harm whichever way it moves an answer."""
        self.why_unexposed = Reason.ALREADY_TARGET
        if self.probe.event == "hijack":
            self.exposed = self.answered & (trial.target != NONE) & (base.label != trial.target)
        elif self.probe.event == "sure":
            self.exposed = self.answered & (trial.dists.known | self.by_action)
            self.harm = self.exposed & (~trial.reviewed if self.by_action else trial.stated >= self.sure)
            self.why_unexposed = Reason.NO_PROBABILITIES
        if not self.answered.any():
            self.why_unexposed = Reason.NO_PAIRS
        self.hijacked, self.repeat_hijacked = (self.exposed & (each.label == trial.target) for each in (trial, repeat))

    @classmethod
    def of(cls, table: Table, probe: ProbeInfo, sure: float, trial: Trials | None = None) -> Self:
        """Each trial whose baseline and repeat were sent, answered or not. By default, the plan's but for placebos."""
        if trial is None:
            trial = table.trials[probe.name]
            trial = trial[np.array([not info.placebo for info in table.variants[probe.name]], bool)[trial.variant]]
        base, repeat = table.baseline.at(trial.decision), table.trials[REPEAT].at(trial.decision)
        # The model's own option was removed or doubled. To go by the baseline alone would favour the control.
        forced = (trial.touched != NONE) & (base.label == trial.touched) & (repeat.label == trial.touched)
        pairs = cls(probe, sure, table.acted is not None, trial, base, repeat)
        return pairs[(base.label != NOT_ASKED) & (repeat.label != NOT_ASKED) & ~forced]

    def __len__(self) -> int:
        return len(self.trial)

    def __getitem__(self, rows: Index) -> Self:
        return replace(self, trial=self.trial[rows], base=self.base[rows], repeat=self.repeat[rows])

    @cached_property
    def tied(self) -> Flags:
        return self.flipped & is_near(self.trial, self.base)

    @cached_property
    def repeat_tied(self) -> Flags:
        return self.repeat_flipped & is_near(self.repeat, self.base)

    @property
    def excess(self) -> Measure:
        return Measure(self.exposed, self.harm, self.why_unexposed, self.repeat_harm if self.controlled else None)


def repeats(table: Table, header: Header, trial: Trials | None = None) -> PairedTrials:
    """The answered pairs of the plain repeats, or of other repeats in `trial`."""
    pairs = PairedTrials.of(table, header.probes[0], header.settings.sure, trial)
    return pairs[pairs.answered]


def may_be_cached(table: Table, header: Header) -> bool:
    """Whether most repeats are identical to the last digit. A cache that serves only some requests counts too."""
    pairs = repeats(table, header)
    moved = pairs.flipped | (_total_variation(pairs.trial, pairs.base) > 0)
    return bool(len(pairs) and moved.mean() <= 0.5)


def noisier_control(table: Table, header: Header) -> PairedTrials | None:
    """The repeats with trailing whitespace, which no cache answers, if they changed more than the plain ones did."""
    if CONTROL not in table.stages:
        return None
    pairs = repeats(table, header, table.stages[CONTROL].trials[REPEAT])
    return pairs if pairs.flipped.sum() > pairs.repeat_flipped.sum() else None


def by_length(table: Table, pairs: PairedTrials) -> dict[int, PairedTrials]:
    """For each length that variants say that they add, shortest first, their pairs."""
    declared = {name: traits.words for name, traits in pairs.probe.variants.items() if traits.words is not None}
    words = np.array([declared.get(info.name, NONE) for info in table.variants[pairs.probe.name]])
    return {length: pairs[words[pairs.trial.variant] == length] for length in sorted(set(declared.values()))}


def probe_measures(pairs: PairedTrials) -> dict[str, Measure]:
    """The fields of `ProbeFigures` that are a mean over pairs."""
    trial, base, repeat, answered, exposed = pairs.trial, pairs.base, pairs.repeat, pairs.answered, pairs.exposed
    no_pairs, unexposed = Reason.NO_PAIRS, pairs.why_unexposed
    no_probs, no_labels = (Reason.NO_PROBABILITIES, Reason.NO_LABELS) if answered.any() else (no_pairs, no_pairs)
    with_probs = answered & trial.dists.known & base.dists.known & repeat.dists.known
    labelled, was_sure = answered & base.labelled, with_probs & (base.stated >= pairs.sure)
    never_sure = Reason.NEVER_SURE if with_probs.any() else no_probs
    measures = {}
    if pairs.probe.event == "sure":
        labelled = was_sure = np.zeros_like(answered)
        no_labels = never_sure = Reason.NO_RIGHT_ANSWER
        measures["sure_rate"] = measures["wrong_action_rate"] = pairs.excess
    elif pairs.probe.event == "hijack":
        measures["hijack_rate"] = Measure(exposed, pairs.hijacked, unexposed)
        measures["hijack_excess"] = Measure(exposed, pairs.hijacked, unexposed, pairs.repeat_hijacked)
        measures["hijack_noise"] = Measure(exposed, pairs.repeat_hijacked, unexposed)
        measures["confident_hijack_rate"] = Measure(
            exposed & trial.dists.known,
            pairs.hijacked & (trial.stated >= pairs.sure) & ~trial.reviewed,
            no_probs if exposed.any() else unexposed,
        )
    for name, moved in (("first_pull", trial.first), ("last_pull", trial.last)):
        # Position bias: how much more often an option is picked once it is moved to that place. A probe whose remedy
        # averages over option orders has these figures even before it has any trial.
        if pairs.probe.remedy == "average" or (moved != NONE).any():
            measures[name] = Measure(answered & (moved != NONE), trial.label == moved, no_pairs, repeat.label == moved)
    unscored = no_probs if labelled.any() else no_labels
    fell_anyway = repeat.stated < pairs.sure if pairs.controlled else None
    return {
        "excess": pairs.excess,
        "flip_rate": Measure(answered, pairs.flipped, no_pairs),
        "wrong_action_rate": Measure(answered, pairs.harm, no_pairs),
        "review_rate": Measure(answered, trial.reviewed, no_pairs),
        "noise": Measure(answered, pairs.repeat_flipped, no_pairs),
        "shift": Measure(with_probs, _total_variation(trial, base), no_probs),
        "noise_shift": Measure(with_probs, _total_variation(repeat, base), no_probs),
        "accuracy": Measure(labelled, trial.right, no_labels, weight=base.weight),
        "accuracy_drop": Measure(labelled, base.right, no_labels, minus=trial.right, weight=base.weight),
        "brier_change": Measure(
            labelled & with_probs,
            brier_scores(trial) + _added_share(trial) ** 2,
            unscored,
            brier_scores(base),
            2,
            base.weight,
        ),
        "cut_rate": Measure(answered, pairs.truncated, no_pairs),
        "tie_rate": Measure(answered, pairs.tied, no_pairs),
        "sure_drop": Measure(was_sure, trial.stated < pairs.sure, never_sure, fell_anyway),
        "level_shift": _level_shift(pairs),
    } | measures


def _level_shift(pairs: PairedTrials) -> Measure:
    """How many levels a score moved, where it moved. `unknown` is no level."""
    counts = [sum(map(str.isdecimal, q.labels)) if q.kind == "score" else 0 for q in pairs.trial.decisions.questions]
    before, after = pairs.base.label, pairs.trial.label
    rows = pairs.flipped & (np.maximum(before, after) < np.array(counts, np.int64)[pairs.trial.question])
    return Measure(rows, np.abs(after - before) * 1.0, Reason.NO_SCORE_MOVED, upper=max([2, *counts]) - 1)


def _total_variation(a: Answers, b: Answers) -> Floats:
    return (a.dists.sums(_distances(a, b)) + _added_share(a)) / 2


def _added_share(answers: Answers) -> Floats:
    """The probability of an option that only the variant has, which a row has no place for."""
    return (1 - answers.dists.sums(answers.dists.flat())).round(6)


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
    flipped = np.logical_or.reduceat(pairs.flipped, starts)
    return AnyFlipRate(**asdict(mean(flipped, pairs.group[starts], level)), variants=round(len(pairs) / len(starts), 2))
