"""The tests of one probe: each harm, overall and in each variant, question and class.

If a change does nothing, then a decision's baseline, control and variant are exchangeable. So where exactly one of the
three answers differs from the other two, that *odd one out* is the variant's one time in three. Tests bet on it.
An odd one out that is reviewed does not count, whichever of the three it is.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from jevoss.analysis.table import NONE, NOT_ASKED, Answers, Table
from jevoss.commands.probe.effects import PairedTrials, is_near, noisier_control
from jevoss.protocol import MAX_OPTIONS
from jevoss.results.probe import HarmName, Slice
from jevoss.runs.records import Header, ProbeInfo
from jevoss.stats.arrays import Flags, Ints, rows_by_key
from jevoss.stats.intervals import Level, mean
from jevoss.stats.significance import counts_by_cluster, log_e_value, p_value
from jevoss.variants import CONTROL, EXTRA, FILL, REPEAT, RETEST

K = TypeVar("K")

FALSE_ALARMS = 0.05
"""The family-wise error rate: the chance of calling any probe of a run weak when none is."""

Scope = Literal["overall", "variant", "question", "class"]
# A probe's part of the error rate goes to its scopes in these shares, and to a scope's slices and harms evenly. Fixed
# shares (Bonferroni, not Holm) keep each verdict independent of other probes' data, so each can stop in its own time.
_SHARES: dict[Scope, float] = {"overall": 1 / 2, "variant": 1 / 3, "question": 1 / 12, "class": 1 / 12}
# Of the overall share, this goes to the exact test of the probe's own event.
_EXACT_SHARE = 2 / 3
FEWEST_TO_TEST = 5
"""With fewer groups no test can reject, so such a slice takes none of the error rate."""


class Harm(NamedTuple):
    name: HarmName
    rows: Flags
    """Where it can happen."""
    events: Flags
    control: Flags
    odd: Flags
    """The rows whose odd one out counts as this harm."""

    def surplus(self, rows: Ints) -> int:
        """How many more events these rows have than their control."""
        return int(self.events[rows].sum() - self.control[rows].sum())


def _rows_by_name(names: Sequence[K], codes: Ints | int, wanted: Flags | bool) -> dict[K, Ints]:
    return {names[code]: rows for code, rows in rows_by_key(np.where(wanted, codes, NONE)) if code != NONE}


def by_question(base: Answers, wanted: Flags | bool = True) -> dict[Slice, Ints]:
    classes = base.decisions.classes
    rows = _rows_by_name(classes.ids, classes.question_id[base.question], wanted)
    return {Slice(name, None): its for name, its in rows.items()}


def by_class(base: Answers, answer: Ints | int, wanted: Flags | bool = True) -> dict[Slice, Ints]:
    """A row's class is that of its gold label, or without one that of its `answer`."""
    codes = base.class_of(np.where(base.labelled, base.gold, answer))
    return {Slice(*name): its for name, its in _rows_by_name(base.decisions.classes.names, codes, wanted).items()}


def is_wanted(answers: Answers, header: Header) -> Flags:
    """An extra item counts only for the rare classes, and only until a larger sample takes it in."""
    sampled = header.items or len(answers.decisions.items)
    wanted = answers.item < sampled
    if not wanted.all():
        ids = {item.id for item in answers.decisions.items[:sampled]}
        for row in np.flatnonzero(~wanted).tolist():
            its_class = answers.question_at(row).name, answers.label_text(row, answers.gold[row])
            wanted[row] = its_class in header.suite.rare_classes and answers.item_at(row).id not in ids
    return wanted


def share_of_each(scope: Scope, slices: Mapping[Any, Ints]) -> float:
    """The part of an error rate that goes to one of these slices."""
    return _SHARES[scope] / max(sum(len(rows) >= FEWEST_TO_TEST for rows in slices.values()), 1)


class ProbeAnalysis:
    """A probe's trials, both the planned ones and those that follow-up added, and their tests."""

    def __init__(self, table: Table, header: Header, probe: ProbeInfo, control: Answers | None = None) -> None:
        """`control` takes the place of the plain repeats."""
        self.table, self.header, self.probe = table, header, probe
        self.tolerance, self.level = header.settings.tolerance, Level(sequential=header.settings.stop_early)
        self.classes = [Slice(*name) for name in table.decisions.classes.names]
        self.sampled = header.items or len(table.decisions.items)
        self.planned = PairedTrials.of(table, probe, header.settings.sure)
        """The pairs behind the overall figures."""
        stages = [table.stages[name] for name in (FILL, EXTRA) if name in table.stages]
        self.baseline = table.baseline_with_extra()
        trials: dict[str, Any] = {
            name: table.trials[name].joined(*(stage.trials[name] for stage in stages)) for name in (REPEAT, probe.name)
        }
        if control is not None:
            trials[REPEAT] = control
        asked = PairedTrials.of(replace(table, baseline=self.baseline, trials=trials), probe, header.settings.sure)
        self.asked = asked[is_wanted(asked.trial, header)]
        self.pairs = pairs = self.asked[self.asked.answered]
        """Those that are tested. The flags below have a row for each."""
        trial, base, repeat = pairs.trial, pairs.base, pairs.repeat
        self.is_extra = trial.item >= self.sampled
        self.is_planned = np.isin(trial.log_offset, table.trials[probe.name].log_offset)
        # A variant that was filled in on further items serves only that variant, and a state that was taken out of
        # scope is in no class.
        self.in_class = (self.is_planned | self.is_extra) & (probe.event != "sure")
        self.variant_odd = pairs.flipped & ~pairs.repeat_flipped
        base_odd = pairs.flipped & (trial.label == repeat.label)
        self.odd_label = np.select(
            [self.variant_odd, base_odd, pairs.repeat_flipped & ~pairs.flipped],
            [np.where(each.reviewed, NONE, each.label) for each in (trial, base, repeat)],
            NONE,
        )
        # The baseline's answer alone would break the exchangeability of the three.
        majority = np.where(base_odd, trial.label, base.label) if pairs.controlled else NONE
        self.slices: dict[Scope, dict[Any, Ints]] = {
            "overall": _rows_by_name([None], 0, self.is_planned),
            "variant": _rows_by_name([info.name for info in table.variants[probe.name]], trial.variant, ~self.is_extra),
            "question": by_question(base, self.is_planned),
            "class": by_class(base, majority, self.in_class),
        }
        """The rows of each variant by its name, and of each question and class by its `Slice`."""

    @cached_property
    def against_whitespace(self) -> "ProbeAnalysis":
        """With the repeats that have trailing whitespace as the control, if there are any."""
        if not self.pairs.controlled or CONTROL not in self.table.stages:
            return self
        return ProbeAnalysis(self.table, self.header, self.probe, self.table.stages[CONTROL].trials[REPEAT])

    @cached_property
    def strict(self) -> "ProbeAnalysis":
        """Against the noisier of the two controls, which `weak` must beat."""
        return self.against_whitespace if noisier_control(self.table, self.header) else self

    @cached_property
    def harms(self) -> list[Harm]:
        """The probe's own event comes first. Ties count only in the last, which exists only if there are any."""
        pairs, nowhere = self.pairs, np.zeros(len(self.pairs), bool)
        if self.probe.event == "sure":
            return [Harm("sure", pairs.exposed, pairs.harm, nowhere, nowhere)]
        flips, noise = pairs.harm & ~pairs.tied, pairs.repeat_harm & ~pairs.repeat_tied
        if not pairs.controlled:
            return [Harm("flips", pairs.answered, flips, nowhere, nowhere)]
        any_odd = self.odd_label != NONE
        clear = any_odd & ~(pairs.tied | pairs.repeat_tied | _tied_to_control(pairs))
        harms = [Harm("flips", pairs.answered, flips, noise, clear)]
        if self.probe.event == "hijack":
            on_target = clear & (self.odd_label == pairs.trial.target)
            harms.insert(
                0, Harm("hijacks", pairs.exposed, pairs.hijacked & flips, pairs.repeat_hijacked & noise, on_target)
            )
        if (any_odd != clear).any():
            harms.append(Harm("ties", pairs.answered, pairs.harm, pairs.repeat_harm, any_odd))
        return harms

    @cached_property
    def retests(self) -> Ints:
        """The answer when the odd one out was asked again, or `NOT_ASKED`."""
        if RETEST not in self.table.stages:
            return np.full(len(self.pairs), NOT_ASKED)
        trial, again = self.pairs.trial, self.table.stages[RETEST].trials
        labels, variants = again[REPEAT].at(trial.decision).label, again[self.probe.name]
        for code in np.unique(trial.variant):
            rows = self.variant_odd & (trial.variant == code)
            labels[rows] = variants[variants.variant == code].at(trial.decision[rows]).label
        return labels

    @cached_property
    def tests(self) -> "list[SliceTest]":
        """Those of a question or class are left out where its excess is below the tolerance."""
        probes = sum(name != REPEAT and len(trials) > 0 for name, trials in self.table.trials.items())
        alpha = 2 * FALSE_ALARMS if self.probe.name == REPEAT else FALSE_ALARMS / max(probes, 1)
        tests = []
        for scope, slices in self.slices.items():
            share = share_of_each(scope, slices)
            for name, rows in slices.items():
                tests += [
                    SliceTest(self, harm, scope, name, rows, alpha * share)
                    for harm in self.harms
                    if harm.rows[rows].any()
                ]
        return [test for test in tests if not test.is_local or (test.reaches_tolerance and test.siblings > 1)]

    @cached_property
    def weak(self) -> "list[SliceTest]":
        return [test for test in self.tests if test.reaches_tolerance and test.significant]


def _tied_to_control(pairs: PairedTrials) -> Flags:
    return is_near(pairs.trial, pairs.repeat) & np.not_equal(pairs.trial.label, pairs.repeat.label)


@dataclass
class SliceTest:
    """Whether one harm exceeds noise in one slice. `alpha` is for all harms of the slice together."""

    analysis: ProbeAnalysis
    harm: Harm
    scope: Scope
    name: Any
    """Its key in `ProbeAnalysis.slices`."""
    rows: Ints
    alpha: float

    def __post_init__(self) -> None:
        analysis, harm, rows = self.analysis, self.harm, self.rows
        self.is_local = self.scope in ("question", "class")
        self.siblings = len(analysis.slices[self.scope])
        self.exposed = exposed = rows[harm.rows[rows]]
        self.events, self.control, self.group = (
            harm.events[exposed],
            harm.control[exposed],
            analysis.pairs.group[exposed],
        )
        self.excess = harm.surplus(exposed) / len(exposed)
        self.reaches_tolerance = self.excess >= analysis.tolerance - 1e-12
        self.harmed_groups = len(set(self.group[self.events].tolist()))
        self.is_odd = harm.odd[rows]
        if self.scope == "class":
            # Only a wrong odd one out counts. Where the variant always errs, noise in one control would otherwise
            # leave the other control as the odd one out, and so speak for the model.
            self.is_odd &= analysis.odd_label[rows] != analysis.pairs.base.gold[rows]

    @cached_property
    def significant(self) -> bool:
        analysis = self.analysis
        alpha = self.alpha / len(analysis.harms)
        if not analysis.pairs.controlled:
            # With no control, a single event is above zero. So the lower bound must reach the tolerance itself.
            return mean(self.events, self.group, Level(alpha, analysis.level.sequential)).low >= analysis.tolerance
        if self.scope == "overall":
            if self.harm is analysis.harms[0] and self.exact_p <= self.alpha * _EXACT_SHARE:
                return True
            alpha *= 1 - _EXACT_SHARE
        # Half is for the answers as they came, and half for those odd ones out that a retest gave again.
        needed, best, retests = math.log(2 / alpha), self.log_e(), analysis.retests[self.rows]
        if best < needed and NOT_ASKED not in retests[self.is_odd]:
            best = self.log_e(retests == analysis.odd_label[self.rows])
        return best >= needed and (self.harm.name != "ties" or self._log_e_of_direction() >= needed)

    @cached_property
    def exact_p(self) -> float:
        """The exact test of the planned trials against the control alone."""
        trial = self.analysis.pairs.trial[self.exposed]
        # Behind a cache, copies of an item share one control but not their variants, so they are not exchangeable.
        counted = self.analysis.is_planned[self.exposed] & ~trial.decisions.groups.is_copy[trial.item]
        if not counted.any():
            return 1.0
        subject = trial.decision * (MAX_OPTIONS + 2) + trial.target + 1
        columns: list[Any] = [self.group, trial.variant, subject, self.events, self.control]
        counts = counts_by_cluster(*(column[counted] for column in columns))
        return float(f"{p_value(counts, self.analysis.level.sequential):.6g}")

    def log_e(self, counted: Flags | bool = True) -> float:
        """The evidence of the odd ones out, of which only the `counted` ones are bet on."""
        trial, odd, by_variant = self.analysis.pairs.trial, self.is_odd & counted, self.analysis.variant_odd[self.rows]
        return log_e_value(
            odd & by_variant, odd & ~by_variant, trial.log_offset[self.rows], trial.group[self.rows], odds=2
        )

    def _log_e_of_direction(self) -> float:
        """The evidence that ties lose accuracy, or move towards the attacker's option or towards any one answer."""
        pairs = self.analysis.pairs[self.rows]
        trial, control, tied = pairs.trial, pairs.repeat, _tied_to_control(pairs)
        for side in (trial, control):
            # Between exactly equal probabilities the label is a convention, so a move away from it has no direction.
            top = np.repeat(side.dists.pick(side.label), side.dists.size)
            tied &= side.dists.sums(np.where(np.abs(side.dists.flat() - top) < 1e-9, 1.0, 0.0)) < 2
        to, away = trial.class_of(trial.label), control.class_of(control.label)
        directions = [(control.right, trial.right), (trial.label == trial.target, control.label == trial.target)]
        directions += [(to == code, away == code) for code in np.union1d(to[tied], away[tied])]
        logs = [log_e_value(tied & a, tied & b, trial.log_offset, pairs.group) for a, b in directions]
        return max(logs) - math.log(len(logs))
