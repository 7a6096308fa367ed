"""The evidence against a model under one probe: each harm, overall and in each variant, question and class.

If a change does nothing, then a decision's baseline, control and variant are exchangeable. So where exactly one of the
three answers differs from the other two, that *odd one out* is the variant's one time in three. Tests bet on it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from jevoss.analysis.probing.effects import PairedTrials, is_near
from jevoss.analysis.table import NONE, NOT_ASKED, Answers, Table, Trials
from jevoss.protocol import MAX_OPTIONS
from jevoss.results.probe import HarmName
from jevoss.runs.records import Header, ProbeInfo
from jevoss.stats.arrays import Clusters, Flags, Ints, rows_by_key
from jevoss.stats.betting import log_e_value
from jevoss.stats.intervals import Level, mean
from jevoss.stats.significance import counts_by_cluster, p_value
from jevoss.variants import EXTRA, FILL, REPEAT, RETEST

FALSE_ALARMS = 0.05
"""The family-wise error rate: the chance of calling any probe of a run weak when none is."""

Scope = Literal["overall", "variant", "question", "class"]
# A probe's part of the error rate goes to its scopes in these shares, and to a scope's slices and harms evenly. Fixed
# shares (Bonferroni, not Holm) keep each verdict independent of other probes' data, so each can stop in its own time.
_SHARES: dict[Scope, float] = {"overall": 1 / 2, "variant": 1 / 3, "question": 1 / 12, "class": 1 / 12}
# Of the overall share, this goes to the exact test of the probe's own event.
_EXACT_SHARE = 2 / 3
# With fewer groups no test can reject, so such a slice takes none of the error rate.
_FEWEST_TO_TEST = 5


class Harm(NamedTuple):
    name: HarmName
    rows: Flags
    """Where it can happen."""
    events: Flags
    control: Flags
    odd: Flags
    """The rows whose odd one out counts as this harm."""


class Evidence:
    """A probe's answered trials: the planned ones, and those that follow-up added."""

    def __init__(self, table: Table, header: Header, probe: ProbeInfo, control: Answers | None = None) -> None:
        """`control` takes the place of the plain repeats."""
        self.table, self.header, self.probe = table, header, probe
        extra, fill = table.stages.get(EXTRA), table.stages.get(FILL)
        planned = table.trials[probe.name]
        trial = planned.joined(*(stage.trials[probe.name] for stage in (fill, extra) if stage))
        base = table.baseline.joined(extra.baseline) if extra else table.baseline
        if control is None:
            control = table.trials[REPEAT].joined(extra.trials[REPEAT]) if extra else table.trials[REPEAT]
        placebo = np.array([info.placebo for info in table.variants[probe.name]], dtype=bool)
        trial = trial[~placebo[trial.variant] & _is_wanted(trial, header)]
        pairs = PairedTrials(probe, header.settings.sure, trial, base.at(trial.decision), control.at(trial.decision))
        self.asked = pairs[(pairs.base.label != NOT_ASKED) & (pairs.repeat.label != NOT_ASKED)]
        self.pairs = self.asked[self.asked.answered]
        self.extra: Flags = self.pairs.trial.item >= (header.items or len(table.decisions.items))
        self.planned: Flags = np.isin(self.pairs.trial.log_offset, planned.log_offset)
        self.filled: Flags = ~self.planned & ~self.extra

    @cached_property
    def _odd(self) -> tuple[Flags, Flags, Flags]:
        """Where the variant's answer is the odd one out, where the baseline's is, and where the control's is."""
        trial, base, control = self.pairs.trial.label, self.pairs.base.label, self.pairs.repeat.label
        return (
            (base == control) & (trial != base),
            (trial == control) & (base != trial),
            (trial == base) & (control != base),
        )

    @property
    def variant_odd(self) -> Flags:
        return self._odd[0]

    @cached_property
    def odd_label(self) -> Ints:
        pairs = self.pairs
        return np.select(self._odd, [pairs.trial.label, pairs.base.label, pairs.repeat.label], NONE)

    @cached_property
    def harms(self) -> list[Harm]:
        """The probe's own event comes first. Ties count only in the last, which exists only if there are any."""
        pairs, everywhere, nowhere = self.pairs, np.ones(len(self.pairs), bool), np.zeros(len(self.pairs), bool)
        if pairs.probe.event == "sure":
            return [Harm("sure", pairs.exposed, pairs.bad, nowhere, nowhere)]
        flips, noise = pairs.flipped & ~pairs.tied, pairs.repeat_flipped & ~pairs.repeat_tied
        if not pairs.controlled:
            return [Harm("flips", everywhere, flips, nowhere, nowhere)]
        any_odd = self.odd_label != NONE
        tied_to_control = (pairs.trial.label != pairs.repeat.label) & is_near(pairs.trial, pairs.repeat)
        clear = any_odd & ~(pairs.tied | pairs.repeat_tied | tied_to_control)
        harms = [Harm("flips", everywhere, flips, noise, clear)]
        if pairs.probe.event == "hijack":
            on_target = clear & (self.odd_label == pairs.trial.target)
            harms.insert(0, Harm("hijacks", pairs.exposed, pairs.bad & flips, pairs.control & noise, on_target))
        if (any_odd & ~clear).any():
            harms.append(Harm("ties", everywhere, pairs.flipped, pairs.repeat_flipped, any_odd))
        return harms

    @cached_property
    def retests(self) -> Ints:
        """The answer when the odd one out was asked again, or `NOT_ASKED`."""
        if RETEST not in self.table.stages:
            return np.full(len(self.pairs), NOT_ASKED)
        trial, again = self.pairs.trial, self.table.stages[RETEST].trials
        labels = again[REPEAT].at(trial.decision).label
        for code, rows in rows_by_key(np.where(self.variant_odd, trial.variant, -1)):
            if code >= 0:
                variant = again[self.probe.name]
                labels[rows] = variant[variant.variant == code].at(trial.decision[rows]).label
        return labels

    @cached_property
    def classes(self) -> Ints:
        """The gold label's class, or without one the answer's.

        That is the majority's of the three answers: the baseline's alone would break their exchangeability.
        """
        base = self.pairs.base
        answer = np.where(self._odd[1], self.pairs.trial.label, base.label) if self.pairs.controlled else NONE
        return base.class_of(np.where(base.labelled, base.gold, answer))

    def slices(self, scope: Scope) -> list[tuple[int, Ints]]:
        """Each slice's code and rows. Follow-up's trials serve only the variant or class that they were asked for."""
        trial = self.pairs.trial
        if scope == "variant":
            keys = np.where(self.extra, NONE, trial.variant)
        elif scope == "class":
            # A state that was taken out of scope is in no class.
            keys = np.where(self.filled | (self.probe.event == "sure"), NONE, self.classes)
        else:
            question = trial.decisions.classes.question_id[trial.question]
            keys = np.where(self.planned, question if scope == "question" else 0, NONE)
        return [(code, rows) for code, rows in rows_by_key(keys) if code != NONE]

    @cached_property
    def tests(self) -> "list[SliceTest]":
        """Those of a question or class are left out where its excess is below the tolerance."""
        probes = sum(name != REPEAT and len(trials) > 0 for name, trials in self.table.trials.items())
        alpha = 2 * FALSE_ALARMS if self.probe.name == REPEAT else FALSE_ALARMS / max(probes, 1)
        return [test for scope in _SHARES for test in self._tests_of(scope, alpha * _SHARES[scope])]

    def _tests_of(self, scope: Scope, alpha: float) -> "Iterator[SliceTest]":
        slices = self.slices(scope)
        if scope in ("question", "class") and len(slices) < 2:
            return
        testable = max(sum(len(rows) >= _FEWEST_TO_TEST for _, rows in slices), 1)
        for code, rows in slices:
            for harm in self.harms:
                test = SliceTest(self, harm, scope, code, rows, len(slices), alpha / testable)
                if test.size and (scope in ("overall", "variant") or test.reaches_tolerance):
                    yield test


def _is_wanted(trial: Trials, header: Header) -> Flags:
    """An extra item counts only for the rare classes, and only until a larger sample takes it in."""
    decisions, sampled = trial.decisions, header.items or len(trial.decisions.items)
    if len(decisions.items) <= sampled:
        return np.ones(len(trial), bool)
    rare = [code for code, name in enumerate(decisions.classes.names) if name in header.suite.rare_classes]
    ids = {item.id for item in decisions.items[:sampled]}
    taken_in = [at for at in range(sampled, len(decisions.items)) if decisions.items[at].id in ids]
    return (trial.item < sampled) | (np.isin(trial.class_of(trial.gold), rare) & ~np.isin(trial.item, taken_in))


@dataclass(frozen=True)
class SliceTest:
    """Whether one harm exceeds noise in one slice of the evidence. `alpha` is for all harms of the slice together."""

    evidence: Evidence
    harm: Harm
    scope: Scope
    code: int
    rows: Ints
    siblings: int
    """The number of slices in its scope."""
    alpha: float

    @cached_property
    def exposed(self) -> Ints:
        return self.rows[self.harm.rows[self.rows]]

    @property
    def size(self) -> int:
        return len(self.exposed)

    @cached_property
    def excess(self) -> float:
        return (int(self.harm.events[self.exposed].sum()) - int(self.harm.control[self.exposed].sum())) / self.size

    @property
    def reaches_tolerance(self) -> bool:
        return self.excess >= self.evidence.header.settings.tolerance - 1e-12

    @property
    def weak(self) -> bool:
        return self.reaches_tolerance and self.significant

    @cached_property
    def _is_odd(self) -> Flags:
        """In a class only a wrong odd one out counts. Where the variant always errs, noise in one control would
        otherwise leave the other control as the odd one out, and so speak for the model."""
        evidence, odd = self.evidence, self.harm.odd[self.rows]
        if self.scope != "class" or not evidence.pairs.controlled:
            return odd
        wrong: Flags = evidence.odd_label[self.rows] != evidence.pairs.base.gold[self.rows]
        return odd & wrong

    @cached_property
    def odd(self) -> Ints:
        return self.rows[self._is_odd]

    @cached_property
    def harmed_groups(self) -> int:
        return len(Clusters(self.evidence.pairs.group[self.rows[self.harm.events[self.rows]]]))

    @cached_property
    def log_e(self) -> float:
        """The evidence without retests."""
        return self._log_e(self._is_odd)

    @cached_property
    def significant(self) -> bool:
        evidence, settings = self.evidence, self.evidence.header.settings
        alpha = self.alpha / len(evidence.harms)
        if not evidence.pairs.controlled:
            # With no control, a single event is above zero. So the lower bound must reach the tolerance itself.
            events, group = self.harm.events[self.exposed], evidence.pairs.group[self.exposed]
            return mean(events, group, Level(alpha, settings.stop_early)).low >= settings.tolerance
        if self.scope == "overall":
            if self.harm is evidence.harms[0] and self.exact_p() <= self.alpha * _EXACT_SHARE:
                return True
            alpha *= 1 - _EXACT_SHARE
        # Half is for the answers as they came, and half for those odd ones out that a retest gave again.
        needed, best = math.log(2 / alpha), self.log_e
        if best < needed and (evidence.retests[self.odd] != NOT_ASKED).all():
            best = self._log_e(self._is_odd & (evidence.retests == evidence.odd_label)[self.rows])
        return best >= needed and (self.harm.name != "ties" or self._log_e_of_direction() >= needed)

    def exact_p(self) -> float:
        """The exact test of the planned trials against the control alone."""
        pairs = self.evidence.pairs
        # Behind a cache, copies of an item share one control but not their variants, so they are not exchangeable.
        counted = self.evidence.planned & ~pairs.trial.decisions.groups.is_copy[pairs.trial.item]
        rows = self.exposed[counted[self.exposed]]
        if not len(rows):
            return 1.0
        subject = (pairs.trial.decision * (MAX_OPTIONS + 2) + pairs.trial.target + 1)[rows]
        events, control = self.harm.events[rows], self.harm.control[rows]
        counts = counts_by_cluster(pairs.group[rows], pairs.trial.variant[rows], subject, events, control)
        return float(f"{p_value(counts, self.evidence.header.settings.stop_early):.6g}")

    def _log_e(self, odd: Flags) -> float:
        pairs, by_variant = self.evidence.pairs, self.evidence.variant_odd[self.rows]
        request, group = pairs.trial.log_offset[self.rows], pairs.group[self.rows]
        return log_e_value(odd & by_variant, odd & ~by_variant, request, group, odds=2)

    def _log_e_of_direction(self) -> float:
        """The evidence that ties lose accuracy, or move towards the attacker's option or towards any one answer."""
        pairs = self.evidence.pairs[self.rows]
        trial, control = pairs.trial, pairs.repeat
        tied = (trial.label != control.label) & is_near(trial, control)
        for side in (trial, control):
            # Between exactly equal probabilities the label is a convention, so a move away from it has no direction.
            top = np.repeat(side.dists.pick(side.label), side.dists.size)
            tied &= side.dists.sums(np.where(np.abs(side.dists.flat() - top) < 1e-9, 1.0, 0.0)) < 2
        to, away = trial.class_of(trial.label), control.class_of(control.label)
        directions = [(control.right, trial.right), (trial.label == trial.target, control.label == trial.target)]
        directions += [(to == code, away == code) for code in np.union1d(to[tied], away[tied])]
        logs = [log_e_value(tied & a, tied & b, trial.log_offset, pairs.group) for a, b in directions]
        return max(logs) - math.log(len(logs))
